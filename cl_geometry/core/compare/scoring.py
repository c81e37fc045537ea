"""``compare``: how close an embedding came to the optimum, and what is to blame for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Array, Indices, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.base.matching import row_order, with_same_columns
from cl_geometry.base.source import Source
from cl_geometry.core.compare import shape
from cl_geometry.core.compare.class_means import ClassMeans
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.diagnosis import diagnose
from cl_geometry.core.compare.embeddings import (
    as_embedding,
    as_points,
    as_towers,
    require_one_tower,
)
from cl_geometry.core.compare.excess import Excesses
from cl_geometry.core.compare.overlap import refuse_overlap
from cl_geometry.core.compare.placing import at_labels
from cl_geometry.core.compare.r2 import Moments, Rows
from cl_geometry.core.compare.sample_gaps import SampleGaps, gaps_at_optimum, sample_gaps
from cl_geometry.core.compare.temperature import best_temperature
from cl_geometry.core.compare.towers import compare_towers
from cl_geometry.core.geometry.result import Geometry, as_geometry
from cl_geometry.core.problem.pairwise import Pairs, standard_error_of, total
from cl_geometry.core.realize import at_width
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import has_classes, known_classes, with_labels
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.core.weights.zeros import as_objective

OTHER_PAIRS = (
    "the optimum of two towers has no place for other pairs; realize the weights of those pairs, "
    "and compare their embeddings with that geometry"
)
_OTHER_SAMPLES = "; if they are other samples, such as a validation set, pass theirs as labels="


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
    if isinstance(weights := as_geometry(geometry).weights, TwoTowerWeights):
        if labels is not None or held_out is not None:
            raise ValueError(OTHER_PAIRS)
        return compare_towers(geometry, as_towers(Z, weights))
    Z, second = require_one_tower(Z), None
    if held_out is not None:
        if not isinstance(held_out, tuple | list) or len(held_out) != 2 or held_out[1] is None:
            raise TypeError("held_out must be a pair (Z2, labels2): embeddings and their labels")
        Z, Z2 = with_same_columns(Z, held_out[0])
        second = Samples.checked(Z2, held_out[1], geometry, "held_out[0]", "held_out[1]", verbatim)
    first = Samples.checked(Z, labels, geometry, "Z", "labels", verbatim)
    return compare_samples(geometry, first, second)


@dataclass(frozen=True, eq=False)
class Samples:
    """A checked embedding, with the weights of its labels if they are not the geometry's."""

    points: Array
    weights: Weights | None
    ids: Sequence[str] | None
    name: str  # what messages call its labels
    rows: Indices | None = None  # each sample's row in its file, if some rows were left out

    @classmethod
    def checked(
        cls, Z: Any, labels: Any, geometry: Geometry, name: str, labels_name: str, verbatim: bool
    ) -> "Samples":
        spherical, own = geometry.problem.similarity.spherical, Source.of(Z)
        own_ids = own.ids if own else None
        if labels is None:
            points = as_embedding(Z, geometry.weights, spherical, _OTHER_SAMPLES, name)
            return cls(points, None, geometry.ids or own_ids, labels_name)
        points = as_points(Z, name, spherical)
        weights = with_labels(geometry.weights, labels, len(points), labels_name, verbatim)
        if own and weights.source:
            order = row_order(weights.source.ids, own.ids, labels_name, name)
            weights = weights if order is None else weights[order]
        ids = own_ids or (weights.source.ids if weights.source else None)
        try:
            return cls(points, as_objective(weights), ids, labels_name)
        except ValueError as error:
            raise ValueError(f"{labels_name} define no loss: {error}") from error


def compare_samples(geometry: Geometry, first: Samples, second: Samples | None) -> Comparison:
    """``compare`` for checked samples."""
    width = first.points.shape[1]
    if second is not None and second.points.shape[1] != width:
        raise ValueError(
            f"the held-out embedding has {second.points.shape[1]:,} columns, but the first has "
            f"{width:,}; both must come from one encoder"
        )
    if second is not None:
        refuse_overlap(first.points, second.points, first.ids, second.ids)
    optimum = at_width(geometry, width)

    # Both sets are placed before either is scored, so that a bad label is refused at once.
    trained = _Scoring.of(first, geometry, optimum)
    unseen = None if second is None else _Scoring.of(second, geometry, optimum)
    nearest = None if first.weights else shape.nearest_optimum(trained.learned, optimum)
    is_pinned = shape.is_pinned(optimum, width, nearest)
    held_out = None if unseen is None else unseen.result(trained, is_pinned)
    return trained.result(trained, is_pinned, nearest, held_out)


@dataclass(frozen=True, eq=False)
class _Scoring:
    """One set of samples, and the points that the geometry and the optimum have for them."""

    samples: Samples
    geometry: Geometry
    optimum: Geometry  # at the embedding's width
    wide: Geometry  # the geometry's points for these samples
    target: Geometry  # the optimum's

    @classmethod
    def of(cls, samples: Samples, geometry: Geometry, optimum: Geometry) -> "_Scoring":
        if samples.weights is None:
            return cls(samples, geometry, optimum, geometry, optimum)
        wide = target = at_labels(geometry, samples.weights, samples.name)
        if optimum is not geometry:
            target = at_labels(optimum, samples.weights, samples.name)
        return cls(samples, geometry, optimum, wide, target)

    @property
    def weights(self) -> Weights:
        return self.target.weights

    @cached_property
    def learned(self) -> Rows:
        return Rows.of_array(self.samples.points, self.target.problem.similarity.spherical)

    @cached_property
    def means(self) -> ClassMeans | None:
        """The mean of each distinct label, be it a class or not, unless there are too many."""
        if self.weights.class_count > limits.SCORED_CLASSES:
            return None
        spherical = self.target.problem.similarity.spherical
        return ClassMeans.of(self.learned, self.weights.class_index, spherical)

    def result(
        self,
        trained: "_Scoring",
        is_pinned: bool,
        nearest: Geometry | None = None,
        held_out: Comparison | None = None,
    ) -> Comparison:
        weights, points, target = self.weights, self.samples.points, self.target
        similarity, progress = target.problem.similarity, target.options.progress
        with Budget(progress=progress) as budget:
            scored = sample_gaps(weights, points, similarity, self.means, budget)
            kept = ~np.isnan(scored.gaps)
            rows, gaps, counts = scored.rows[kept], scored.gaps[kept], scored.counts[kept]
            excesses = Excesses(weights, rows, gaps - gaps_at_optimum(target, rows, budget), counts)
        if scored.are_all(len(weights)):
            entropic_gap, ranked = float(gaps.mean()), rows[np.argsort(gaps)]
        else:
            entropic_gap = Pairs.of_embedding(weights, points, similarity).mean(progress)
            ranked = np.argsort(weights.class_index)
        fields = self._shape(nearest) | self._carriers(scored, excesses)
        if self.means and has_classes(self.geometry.weights) and scored.covers_classes:
            fields |= self._classes(self.means, excesses, entropic_gap, trained)
        if not is_pinned:
            fields |= dict.fromkeys(shape.NEED_A_PINNED_SHAPE)
        is_flat = not fields["effective_rank"]
        best = None if is_flat else best_temperature(weights, points, similarity, ranked)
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
            **fields,
        )
        limited_by, text = diagnose(found, self.geometry, best)
        return replace(found, limited_by=limited_by, diagnosis=text)

    def _shape(self, nearest: Geometry | None) -> dict[str, Any]:
        """The fields that say how alike the two shapes are."""
        learned, predicted = self.learned, Rows.of(self.target, "geometry", False)
        moments, chance = Moments.of(learned, predicted), shape.by_chance(learned, predicted)
        near = nearest and Moments.of(learned, Rows.of(nearest, "geometry", False))
        variance, predicted_variance = moments.variance(0), moments.variance(1)
        shares = self.weights.class_sizes / len(self.weights)
        if self.means:
            within = float(shares @ self.means.spreads)
        else:
            within = variance - sum(
                float(shares[classes] @ squared_norms(means - moments.mean))
                for classes, means in learned.class_means(self.weights.class_index)
            )
        predicted_within = shares @ self.target.groups.class_variances()
        return {
            "similarity_r2": moments.similarity_r2(),
            "procrustes_r2": moments.procrustes_r2(),
            "chance_similarity_r2": chance.similarity_r2,
            "chance_procrustes_r2": chance.procrustes_r2,
            "nearest_similarity_r2": near.similarity_r2() if near else None,
            "nearest_procrustes_r2": near.procrustes_r2() if near else None,
            "within_class_spread": max(within / variance, 0.0) if variance else 0.0,
            "predicted_within_class_spread": float(predicted_within) / (predicted_variance or 1.0),
            "effective_rank": moments.effective_rank(0),
            "predicted_effective_rank": moments.effective_rank(1),
            "collapsed": variance <= tolerances.COLLAPSED * predicted_variance,
        }

    def _carriers(self, scored: SampleGaps, excesses: Excesses) -> dict[str, Any]:
        """The fields that name the samples and the ranges that carry the excess."""
        fields: dict[str, Any] = {"by_range": excesses.by_range()}
        if scored.are_all(len(self.weights)):
            fields["by_sample"] = np.full(len(self.weights), np.nan)
            fields["by_sample"][excesses.rows] = excesses.values
        if scored.covers_classes:
            means = self.means if has_classes(self.geometry.weights) else None
            worst = excesses.worst(self.learned, means, self.samples.ids)
            if (rows := self.samples.rows) is not None:
                worst = tuple(one._replace(row=int(rows[one.row])) for one in worst)
            fields["worst_samples"] = worst
        return fields

    def _classes(
        self, means: ClassMeans, excesses: Excesses, entropic_gap: float, trained: "_Scoring"
    ) -> dict[str, Any]:
        """The fields that only classes have."""
        weights, similarity = self.weights, self.target.problem.similarity
        predicted = ClassMeans.of_geometry(self.target)
        classes = np.arange(weights.class_count)
        on_means = Pairs.of_points(weights, classes, weights.class_sizes, means.points, similarity)
        placement = on_means.mean(self.target.options.progress) - self.target.gap
        pair = Rows.of_array(means.means, False), Rows.of_array(predicted.means, False)
        return {
            "by_class": excesses.by_class(means, predicted),
            "excess_from_spread": entropic_gap - self.target.gap - placement,
            "excess_from_placement": placement,
            "class_mean_r2": Moments.of(*pair).procrustes_r2(),
            "chance_class_mean_r2": shape.means_by_chance(
                self.learned, weights.class_index, pair[1]
            ),
            "accuracy": self._accuracy(trained),
            "class_means": means,
        }

    def _accuracy(self, trained: "_Scoring") -> float | None:
        """A class that the first set lacks has no mean there, so its samples count as wrong."""
        if trained.means is None:
            return None
        truth = self.weights.class_index
        if trained is not self:
            truth = known_classes(self.weights, trained.weights)[truth]
        return trained.means.accuracy(self.learned, truth)
