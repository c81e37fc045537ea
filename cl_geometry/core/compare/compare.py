"""``compare``: how close an embedding came to the optimum, and what is to blame for the rest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base.budget import Budget
from cl_geometry.base.matching import with_same_columns
from cl_geometry.core.compare import shape
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.diagnosis import diagnose
from cl_geometry.core.compare.excess import Excesses, ranged_columns
from cl_geometry.core.compare.likeness import likeness, means_by_chance
from cl_geometry.core.compare.placing import at_labels
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.geometry.result import Geometry, as_geometry
from cl_geometry.core.realize import at_width
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.estimate import standard_error_of, total
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.scoring.sample_gaps import SampleGaps, drawn_gaps, sample_gaps
from cl_geometry.core.scoring.temperature import best_temperature
from cl_geometry.core.weights.other_labels import has_classes, known_classes, require_labels


def compare(
    Z: Any,
    geometry: Geometry,
    *,
    labels: Any = None,
    held_out: tuple[Any, Any] | None = None,
    verbatim: bool = False,
) -> Comparison:
    """Compare an embedding with the optimum that ``realize`` found, and say what to change.

        L(Z) - H = gap + dimension_cost + excess

    The objective is to blame for the first term, the width of Z for the second, and the encoder
    for the third. If Z is narrower than the geometry, the optimum is solved again at Z's width.

    Args:
        Z: The embedding, of shape (n, d), in the order of the geometry's samples unless there are
            ``labels``. Under cosine its rows are normalised. For two towers it is the pair (U, V),
            which takes neither ``labels`` nor ``held_out``. A DataFrame is matched to labels from
            pandas by its index, and to another DataFrame by its columns' names.
        geometry: What ``realize`` or ``load`` returned.
        labels: The labels of Z's rows, if those are other samples than the geometry's, in the form
            that its scheme took. A product takes one array for each factor, or a table. Each class
            is then expected at its prototype, and a new continuous label where one more sample
            with it would have the least loss.
        held_out: A pair ``(Z2, labels2)`` of samples that the encoder was not trained on. They are
            scored beside Z, which tells generalisation from training.
        verbatim: Whether a value such as -999 among these labels is a measure. It is refused
            otherwise, as it often means unlabelled.

    Returns:
        The three terms, the classes and samples that carry the excess, how alike the two shapes
        are, and a diagnosis. Print it to read them.

    Examples:
        >>> geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]), temperature=1)
        >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
        >>> comparison = clg.compare(Z, geometry)
        >>> round(comparison.gap, 4), round(comparison.excess, 4)
        (0.2395, 0.3119)
        >>> held_out = [[1, 0], [0, 1], [0, 1], [0, 1]], [0, 0, 1, 1]
        >>> clg.compare(Z, geometry, held_out=held_out).held_out.accuracy
        0.75
    """
    geometry, second = as_geometry(geometry), None
    if held_out is not None:
        require_labels(geometry.weights, "held_out[1]")
        if not isinstance(held_out, tuple | list) or len(held_out) != 2 or held_out[1] is None:
            raise TypeError("held_out must be a pair (Z2, labels2): embeddings and their labels")
        Z, Z2 = with_same_columns(Z, held_out[0])
        second = Samples.checked(Z2, held_out[1], geometry, "held_out[0]", "held_out[1]", verbatim)
    first = Samples.checked(Z, labels, geometry, "Z", "labels", verbatim)
    return compare_samples(geometry, first, second)


def compare_samples(geometry: Geometry, first: Samples, second: Samples | None) -> Comparison:
    """``compare`` for checked samples."""
    if second is not None:
        second.require_held_out_from(first)
    optimum = at_width(geometry, first.width)

    # Both sets are placed before either is scored, so that a bad label is refused at once.
    trained = _ScoredSet.of(first, geometry, optimum)
    unseen = None if second is None else _ScoredSet.of(second, geometry, optimum)
    nearest = None
    if first.weights is None:
        nearest = shape.NearestOptimum.of(trained.embedding, trained.moments, optimum)
    is_pinned = shape.is_pinned(optimum, first.width, nearest)
    held_out = None if unseen is None else unseen.result(trained, is_pinned)
    return trained.result(trained, is_pinned, nearest, held_out)


@dataclass(frozen=True, eq=False)
class _ScoredSet:
    """One set of samples, and the points that the geometry and the optimum have for them."""

    samples: Samples
    embedding: Embedding
    geometry: Geometry
    optimum: Geometry  # at the embedding's width
    wide: Geometry  # the geometry's points for these samples
    target: Geometry  # the optimum's

    @classmethod
    def of(cls, samples: Samples, geometry: Geometry, optimum: Geometry) -> Self:
        wide, target = geometry, optimum
        if samples.weights is not None:
            wide = target = at_labels(geometry, samples.weights, samples.name)
            if optimum is not geometry:
                target = at_labels(optimum, samples.weights, samples.name)
        embedding = Embedding(target.weights, samples.towers, target.problem.similarity)
        return cls(samples, embedding, geometry, optimum, wide, target)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.embedding.rows, self.target.rows)

    def result(
        self,
        trained: Self,
        is_pinned: bool,
        nearest: shape.NearestOptimum | None = None,
        held_out: Comparison | None = None,
    ) -> Comparison:
        embedding, target, progress = self.embedding, self.target, self.target.options.progress
        with Budget(progress=progress) as budget:
            scored = sample_gaps(embedding, budget)
            if scored and scored.are_all:
                shares = embedding.pairs.shares(scored.rows, scored.counts)
                entropic_gap = float(shares @ scored.gaps)
                ranked = scored.rows[np.argsort(scored.gaps)]
            else:
                entropic_gap = embedding.pairs.mean(progress)
                ranked = np.argsort(embedding.weights.class_index)
            fields = self._carriers(scored, entropic_gap, trained, budget)
        fields |= likeness(embedding, target, self.moments, is_pinned)
        if not is_pinned:
            fields |= {"class_mean_r2": None, "chance_class_mean_r2": None}
        best = best_temperature(embedding, ranked) if fields["effective_rank"] else None
        found = Comparison(
            loss=total(self.wide.entropic_bound, entropic_gap),
            entropic_bound=self.wide.entropic_bound,
            entropic_gap=entropic_gap,
            gap=self.wide.gap,
            dimension_cost=target.gap - self.wide.gap,
            excess=entropic_gap - target.gap,
            standard_error=standard_error_of(entropic_gap, target.gap),
            optimum=self.optimum,
            shape_is_pinned=is_pinned,
            best_temperature=best.temperature if best else None,
            held_out=held_out,
            placed=None if self.samples.weights is None else target,
            _nearest=nearest,
            **fields,
        )
        limited_by, text = diagnose(found, self.geometry, best)
        return replace(found, limited_by=limited_by, diagnosis=text)

    def _carriers(
        self, scored: SampleGaps | None, entropic_gap: float, trained: Self, budget: Budget
    ) -> dict[str, Any]:
        """Return the fields that name the samples, classes and ranges that carry the excess."""
        embedding, samples, target = self.embedding, self.samples, self.target
        if scored is None and not ranged_columns(embedding.weights):
            return {}
        excesses = Excesses.of(embedding, scored or drawn_gaps(embedding, budget), target, budget)
        fields: dict[str, Any] = {"by_range": excesses.by_range()}
        if scored is None:  # Past the limits, a few random anchors can only fill in the ranges.
            return fields
        fields["by_sample"] = excesses.by_sample()
        if embedding.weights.tower_count > 1:
            return fields | {"worst_queries": excesses.worst_queries(samples.ids)}
        means = embedding.means if has_classes(self.geometry.weights) else None
        if means:
            fields |= self._classes(means, excesses, entropic_gap, trained)
        return fields | {"worst_samples": excesses.worst_samples(means, samples.ids, samples.rows)}

    def _classes(
        self, means: ClassMeans, excesses: Excesses, entropic_gap: float, trained: Self
    ) -> dict[str, Any]:
        """Return the fields that only classes have."""
        weights, predicted = self.target.weights, self.target.class_means
        on_means = Pairs.of_weights(weights).at_rows(means.points, self.embedding.similarity)
        placement = on_means.mean(self.target.options.progress) - self.target.gap
        pair = Rows.of(means.means, False), Rows.of(predicted.means, False)
        return {
            "by_class": excesses.by_class(means, predicted),
            "excess_from_spread": entropic_gap - self.target.gap - placement,
            "excess_from_placement": placement,
            "class_mean_r2": Moments.of(*pair).procrustes_r2(),
            "chance_class_mean_r2": means_by_chance(self.embedding, pair[1]),
            "accuracy": self._accuracy(trained.embedding),
            "class_means": means,
        }

    def _accuracy(self, trained: Embedding) -> float | None:
        """A class that the first set lacks has no mean there, so its samples count as wrong."""
        if trained.means is None:
            return None
        weights, truth = self.embedding.weights, self.embedding.weights.class_index
        if trained is not self.embedding:
            truth = known_classes(weights, trained.weights)[truth]
        return trained.means.accuracy(self.embedding.rows, truth)
