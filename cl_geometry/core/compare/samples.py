"""``Samples``: one set of a user's embeddings, checked against a geometry and the training set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cl_geometry.base.arrays import Array, Indices
from cl_geometry.base.matching import in_order_of, row_order
from cl_geometry.base.source import Source
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.problem import as_objective, as_solvable
from cl_geometry.core.scoring.checking import (
    as_towers,
    as_views,
    for_each_view,
    require_one_tower,
    require_rows,
)
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.overlap import refuse_overlap
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import require_labels, with_labels
from cl_geometry.core.weights.schemes.classes import ntxent

_OTHER_SAMPLES = "; if they are other samples, such as a validation set, pass theirs as labels="


@dataclass(frozen=True, eq=False)
class Samples:
    """A checked embedding, with the weights of its labels if they are not the geometry's."""

    towers: tuple[Array, ...]
    weights: Weights | None
    ids: Sequence[str] | None
    name: str  # what messages call its labels
    rows: Indices | None = None  # each sample's row in its file, if some rows were left out
    views: int = 1
    are_apart: bool = False  # whether the geometry has no place for them, so they get their own

    @classmethod
    def checked(
        cls, Z: Any, labels: Any, geometry: Geometry, name: str, labels_name: str, verbatim: bool
    ) -> "Samples":
        spherical, own = geometry.problem.similarity.spherical, Source.of(Z)
        own_ids = own.ids if own else None
        if labels is None and geometry.weights.tower_count > 1:
            towers = as_towers(Z, geometry.weights, spherical, name=name)
            return cls(towers, None, geometry.ids or own_ids, labels_name)
        if labels is None:
            Z = in_order_of(require_one_tower(Z), geometry.weights.source, name, "the labels")
            points, views = as_views(Z, name, spherical)
            weights = for_each_view(geometry.weights, len(points), views)
            require_rows(points, views, weights, name, _OTHER_SAMPLES)
            if weights is geometry.weights:
                return cls((points,), None, geometry.ids or own_ids, labels_name, views=views)
            require_labels(geometry.weights, f"the views of {name}")
            return cls((points,), weights, geometry.ids and geometry.ids * views, name, views=views)
        require_labels(geometry.weights, labels_name)
        points, views = as_views(require_one_tower(Z), name, spherical)
        weights = with_labels(geometry.weights, labels, len(points) // views, labels_name, verbatim)
        if own and weights.source:
            order = row_order(weights.source.ids, own.ids, labels_name, name)
            weights = weights if order is None else weights[order]
        weights = for_each_view(weights, len(points), views)
        ids = own_ids or (weights.source.ids if weights.source else None)
        are_apart = weights.groups is not None  # A group's optimum depends on all its samples.
        try:
            return cls((points,), as_objective(weights), ids, labels_name, None, views, are_apart)
        except ValueError as error:
            raise ValueError(f"{labels_name} define no loss: {error}") from error

    @classmethod
    def held_out(
        cls, Z: Any, labels: Any, first: "Samples", geometry: Geometry, verbatim: bool
    ) -> "Samples":
        """Check a second set. Other pairs or views have weights and an optimum of their own."""
        name, labels_name, weights = "held_out[0]", "held_out[1]", geometry.weights
        if weights.tower_count > 1:
            if not (isinstance(labels, Weights) and labels.tower_count > 1):
                raise TypeError(
                    "for two towers, held_out must be ((U2, V2), W2), where W2 is the weights of "
                    "those queries and documents, such as weights.two_tower(matrix, 'rows')"
                )
            ids = labels.source.sample_ids if labels.source else None
            towers = as_towers(Z, as_solvable(labels), True, name=name)
            return cls(towers, labels, ids, labels_name, are_apart=True)
        if labels is not None:
            return cls.checked(Z, labels, geometry, name, labels_name, verbatim)
        trained = Embedding(first.weights or weights, first.towers, geometry.problem.similarity)
        if not Subject(trained, first.views).has_views:
            raise TypeError("held_out must be a pair (Z2, labels2): embeddings and their labels")
        points, stacked = as_views(require_one_tower(Z), name, trained.similarity.spherical)
        views = stacked if stacked > 1 else int(weights.class_sizes.max())
        if len(points) % views:
            raise ValueError(
                f"{name} has {len(points):,} rows, which are not {views} views of each sample"
            )
        return cls(
            (points,),
            as_objective(ntxent(len(points) // views, views)),
            None,
            name,
            None,
            views,
            True,
        )

    @property
    def width(self) -> int:
        return int(self.towers[0].shape[1])

    def require_held_out_from(self, trained: "Samples") -> None:
        if self.width != trained.width:
            raise ValueError(
                f"the held-out embedding has {self.width:,} columns, but the first has "
                f"{trained.width:,}; both must come from one encoder"
            )
        ids = (own.ids and own.ids[: len(own.towers[0])] for own in (trained, self))
        refuse_overlap(trained.towers[0], self.towers[0], *ids)
