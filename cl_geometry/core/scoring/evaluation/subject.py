"""``Subject``: a user's embedding, weights and gallery, checked and lined up."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.matching import in_order_of, with_same_columns
from cl_geometry.base.source import Source
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.checking import (
    as_towers,
    as_views,
    for_each_view,
    require_one_tower,
    require_rows,
)
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.overlap import refuse_overlap
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import as_one_tower
from cl_geometry.core.weights.other_labels import has_views, takes_other_labels, with_labels
from cl_geometry.core.weights.schemes.classes import ntxent

METRICS = ("cosine", "euclidean", "dot")
_FEWEST_ANCHORS = 1_000


@dataclass(frozen=True, eq=False)
class Subject:
    embedding: Embedding
    views: int = 1  # The rows have view 1 of all samples, then view 2, and so on.
    gallery: Embedding | None = None

    @classmethod
    def checked(cls, Z: Any, W: Any, metric: str, gallery: Any, name: str) -> Self:
        similarity, weights = Similarity(metric, 1.0), None if W is None else _as_weights(W)
        if gallery is not None:
            if not isinstance(gallery, tuple | list) or len(gallery) != 2:
                raise TypeError(
                    "gallery must be a pair (Z_train, labels): embeddings and their labels"
                )
            Z, points = with_same_columns(Z, gallery[0])
        if weights is not None and weights.tower_count > 1:
            towers, views = as_towers(Z, weights, similarity.spherical, name=name), 1
        else:
            Z = in_order_of(
                require_one_tower(Z), weights.source if weights else None, name, "the labels"
            )
            rows, views = as_views(Z, name, similarity.spherical)
            if weights is None and views == 1:
                raise TypeError(
                    f"W is missing, so {name} must have the shape (n, views, d) with two views or "
                    f"more, but has {np.shape(Z)}; for labels, pass W from cl_geometry.weights"
                )
            weights = for_each_view(weights or ntxent(len(rows) // views, views), len(rows), views)
            towers = (require_rows(rows, views, weights, name),)
        subject = cls(Embedding(as_objective(weights), towers, similarity), views)
        return subject if gallery is None else subject._with_gallery(points, gallery[1], name)

    def _with_gallery(self, points: Any, labels: Any, name: str) -> Self:
        weights, similarity = self.embedding.weights.ungrouped, self.embedding.similarity
        if self.has_views or not takes_other_labels(weights):
            raise ValueError(
                "a gallery needs weights that come from labels, such as classes or numbers; two "
                "towers rank their own documents, and views and a plain matrix their own rows"
            )
        whose = "the gallery" if name == "Z" else f"the gallery of {name}"
        labels = in_order_of(labels, Source.of(points), f"the labels of {whose}", "its embeddings")
        rows, views = as_views(points, whose, similarity.spherical)
        if rows.shape[1] != (width := self.embedding.towers[0].shape[1]):
            raise ValueError(f"{whose} has width {rows.shape[1]:,}, but {name} has width {width:,}")
        own = with_labels(
            weights, labels, len(rows) // views, f"the labels of {whose}", False, True
        )
        ids = (
            one.source.sample_ids if one.source and views == self.views == 1 else None
            for one in (own, weights)
        )
        try:
            refuse_overlap(rows, self.embedding.towers[0], *ids)
        except ValueError as error:
            raise ValueError(
                f"{name} repeats its gallery: {error}, or leave the gallery out"
            ) from error
        gallery = Embedding(for_each_view(own, len(rows), views), (rows,), similarity)
        return type(self)(self.embedding, self.views, gallery)

    @property
    def weights(self) -> Weights:
        return self.embedding.weights

    def ungrouped(self) -> Self:
        """Return the subject with its weights as they were before ``within``."""
        if self.weights.groups is None:
            return self
        return replace(self, embedding=replace(self.embedding, weights=self.weights.ungrouped))

    def for_its_task(self) -> Self:
        """A gallery has no groups, so each of its samples is a neighbour to every anchor."""
        return self if self.gallery is None else self.ungrouped()

    @cached_property
    def has_views(self) -> bool:
        """Whether each sample's only positives are its own views, whatever the scheme's name."""
        weights, samples = self.weights.ungrouped, len(self.weights) // self.views
        is_by_sample = (
            self.views > 1 and weights.log_epsilon == -np.inf and weights.class_count == samples
        )
        by_view = weights.class_index.reshape(self.views, -1)
        return has_views(weights) or bool(is_by_sample and (by_view == by_view[0]).all())

    @cached_property
    def owners(self) -> Indices:
        """The sample of each row that can be an anchor of the first side."""
        if has_views(self.weights):
            return self.weights.ungrouped.class_index
        rows = len(self.weights.sides[0].anchors.class_index)
        return np.arange(rows) % (rows // self.views)

    @property
    def sample_count(self) -> int:
        return int(self.owners.max()) + 1

    def anchors(self, most_pairs: int) -> list[Indices]:
        """Return each side's anchors. If their pairs are too many, return a random part."""
        found, known, rng = [], self.weights.known_anchors, np.random.default_rng(0)
        for side in self.weights.sides:
            own, width = side.anchors.class_index, len(side.candidates.class_index)
            width += len(self.gallery.weights) if self.gallery else 0
            # A lone sample has no loss, but a gallery may still have its class.
            takes_all = known is None or side.leaves_out_itself
            rows = (
                np.arange(len(own))
                if takes_all or known is None
                else np.flatnonzero(known[side.anchors.classes][own])
            )
            if len(rows) * width > most_pairs:
                rows = np.sort(rng.permutation(rows)[: max(most_pairs // width, _FEWEST_ANCHORS)])
            found.append(rows)
        return found


def _as_weights(W: Any) -> Weights:
    """Whether there is a positive pair shows only once each view has its row."""
    return W if isinstance(W, Weights) else as_one_tower(W)
