"""Who carries the excess: which classes, which part of a label's range, and which samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Labels, sums_by
from cl_geometry.base.budget import Budget
from cl_geometry.base.wording import label_values
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.parts import ClassScore
from cl_geometry.core.scoring.sample_gaps import SampleGaps
from cl_geometry.core.weights.lazy import Weights

LISTED_SAMPLES = 20
_RANGES, _MOST_COLUMNS = 10, 8


class ClassExcess(NamedTuple):
    """How one class fares. Under euclidean, cosines are taken about the mean of the class means."""

    label: Any
    """The class."""
    samples: int
    """The number of its samples."""
    excess: float | None
    """The mean loss of its samples, less theirs at the optimum. None if none is an anchor."""
    spread: float
    """The mean squared distance of its samples from their mean."""
    rival: Any
    """The other class with the nearest mean, or None if there is no other."""
    rival_cosine: float | None
    """The cosine between the two means."""
    predicted_cosine: float | None
    """That cosine at the optimum."""
    accuracy: float | None
    """The share of its samples that lie nearest to its mean, as ``evaluate`` gives it."""


class RangeExcess(NamedTuple):
    """How the samples in one part of a continuous label's range fare."""

    column: int
    """The label's place among the y-Aware columns, from 0."""
    low: float
    """The least label in this part."""
    high: float
    """The greatest label in this part."""
    samples: int
    """The number of its samples."""
    excess: float | None
    """Their mean loss, less theirs at the optimum. None if no anchor was scored."""


class SampleExcess(NamedTuple):
    """A sample whose loss lies far above what it would be at the optimum."""

    row: int
    """Its row of the embedding, from 0. On the command line it is its row among the labels."""
    id: str | None
    """Its id, if the command line read one with its label."""
    label: Any
    """The label that it was given."""
    excess: float
    """Its loss, less its loss at the optimum."""
    nearest: Any
    """The class whose mean it lies nearest to, or None for continuous labels."""


class QueryExcess(NamedTuple):
    """An anchor of two towers whose loss lies far above what it would be at the optimum.

    It is a row, unless the direction is ``"columns"``, in which case the two towers swap roles.
    """

    row: int
    """Its row of U, from 0."""
    id: str | None
    """Its id, if the command line read one."""
    excess: float
    """Its loss, less its loss at the optimum."""
    rival: int
    """The row of V that it overrates most: its probability is furthest above the weight's share."""
    rival_id: str | None
    """The id of that row, if the command line read one."""


@dataclass(frozen=True, eq=False)
class Excesses:
    """The excess of each anchor that was scored."""

    embedding: Embedding
    scored: SampleGaps
    values: Floats

    @classmethod
    def of(cls, embedding: Embedding, scored: SampleGaps, target: Geometry, budget: Budget) -> Self:
        """Subtract the gaps at the target's points, where alike samples are summed only once."""
        pairs = target.pairs
        groups, kind_of_group = pairs.representatives()
        own_kinds = kind_of_group[target.groups.of_sample[scored.rows]]
        kinds, kind_of_row = np.unique(own_kinds, return_inverse=True)
        return cls(
            embedding, scored, scored.gaps - pairs.terms(groups[kinds], budget)[0][kind_of_row]
        )

    @property
    def weights(self) -> Weights:
        return self.embedding.weights

    def by_sample(self) -> Floats | None:
        if not self.scored.are_all:
            return None
        values = np.full(self.weights.sample_count, np.nan)
        values[self.scored.rows] = self.values
        return values

    def _means(self, codes: Indices, count: int) -> list[float | None]:
        """The mean excess for each code, given a code for every sample."""
        own = np.append(
            codes[self.scored.rows], count
        )  # The further code gives each sum its length.
        totals, counts = (
            sums_by(own, np.append(terms, 0))[:count].tolist()
            for terms in (self.values * self.scored.counts, self.scored.counts)
        )
        return [total / size if size else None for total, size in zip(totals, counts, strict=True)]

    def by_class(
        self, learned: ClassMeans, predicted: ClassMeans, scores: Sequence[ClassScore] | None
    ) -> tuple[ClassExcess, ...]:
        labels, sizes = label_values(self.weights.classes), self.weights.class_sizes.tolist()
        about: list[list[Any]] = [[None]] * 3
        if len(labels) > 1:
            rivals = learned.rivals()
            about = [[labels[rival] for rival in rivals]] + [
                np.einsum("ij,ij->i", unit, unit[rivals]).clip(-1, 1).tolist()
                for unit in (learned.directions, predicted.directions)
            ]
        excesses = self._means(self.weights.class_index, len(labels))
        about.append(
            [None if np.isnan(row.score) else row.score for row in scores]
            if scores
            else [None] * len(labels)
        )
        rows = map(ClassExcess, labels, sizes, excesses, learned.spreads.tolist(), *about)
        return tuple(sorted(rows, key=lambda row: np.inf if row.excess is None else -row.excess))

    def by_range(self) -> tuple[RangeExcess, ...] | None:
        """Cut each y-Aware column into ten parts of about as many samples."""
        if not (columns := ranged_columns(self.weights)):
            return None
        found = []
        for number, column in enumerate(columns):
            labels = column[self.weights.class_index].astype(np.float64)
            lows = np.unique(np.quantile(labels, np.arange(_RANGES) / _RANGES, method="higher"))
            parts = np.searchsorted(lows, labels, side="right") - 1
            for part, excess in enumerate(self._means(parts, len(lows))):
                inside = labels[parts == part]
                ends = float(inside.min()), float(inside.max())
                found.append(RangeExcess(number, *ends, len(inside), excess))
        return tuple(found)

    def worst_samples(
        self, means: ClassMeans | None, ids: Sequence[str] | None, file_rows: Indices | None
    ) -> tuple[SampleExcess, ...]:
        (rows, excesses), classes = self._worst(), self.weights.classes
        labels = label_values(classes[self.weights.class_index[rows]])
        nearest = [None] * len(rows)
        if means:
            nearest = label_values(classes[means.nearest(self.embedding.rows, rows)])
        shown = (rows if file_rows is None else file_rows[rows]).tolist()
        return tuple(map(SampleExcess, shown, _ids_of(rows, ids), labels, excesses, nearest))

    def worst_queries(self, ids: Sequence[str] | None) -> tuple[QueryExcess, ...]:
        (rows, excesses), side = self._worst(), self.weights.sides[0]
        tiles = self.embedding.pairs.tiles(rows, Budget())
        rivals = np.concatenate([tile.rivals() for tile in tiles])
        queries = (rows - side.anchors.samples.start).tolist(), _ids_of(rows, ids)
        documents = rivals.tolist(), _ids_of(rivals + side.candidates.samples.start, ids)
        return tuple(map(QueryExcess, *queries, excesses, *documents))

    def _worst(self) -> tuple[Indices, list[float]]:
        """Return the anchors of the first side that have the largest excess, with that excess."""
        _, places = next(self.embedding.pairs.by_side(self.scored.rows))
        order = places[np.argsort(-self.values[places], kind="stable")[:LISTED_SAMPLES]]
        return self.scored.rows[order], self.values[order].tolist()


def ranged_columns(weights: Weights) -> list[Labels]:
    """Return each y-Aware column's value for each class, unless there are too many columns."""
    labels = [factor.labels for factor in weights.factors if factor.name == "y_aware"]
    columns = [one for own in labels if own is not None for one in own.reshape(len(own), -1).T]
    return columns if len(columns) <= _MOST_COLUMNS else []


def _ids_of(samples: Indices, ids: Sequence[str] | None) -> list[str | None]:
    return [None if ids is None else ids[sample] for sample in samples]
