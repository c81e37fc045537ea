"""How likely each kind of label is, given where its sample lies among samples of other folds."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import (
    Array,
    Floats,
    Indices,
    Labels,
    diagonal_of,
    means_by,
    row_blocks,
)
from cl_geometry.core.audit.mixture import Mixture
from cl_geometry.core.head.blocks import similarities
from cl_geometry.core.scoring.evaluation.measures import NEIGHBOURS, labels_of
from cl_geometry.core.scoring.ranking import top_columns
from cl_geometry.core.weights.lazy import Weights

_ALIKE, _FADING = 8, 0.7  # A swap goes to one of so many classes, each less likely than the last.
_SPREAD_SAMPLES, _LEAST_SPREAD = 1_000, 1e-4
# If classes are tight, a soft softmax would explain wrong labels as well as noise does. Gaussian
# classes need a scale of at least 0.23 in any dimension, so one far below that is ruled out.
_SOFTEST = 0.15
_TAIL = 4  # The degrees of freedom of an honest error in a measure.


class LabelModel(ABC):
    """The ``evidence`` of a sample is a row of numbers that its own label has no part in."""

    task: ClassVar[str]
    first: ClassVar[list[float]] = [0.0]  # the parameters that the fit starts from
    smallest_class: ClassVar[int] = 0  # A label needs this many samples to be judged.
    doubtful_ways: ClassVar[int] = 0  # So many last ways of being wrong need clear evidence.

    def __init__(self, weights: Weights, features: Array) -> None:
        self.weights, self.index, self.features = weights, weights.class_index, features

    @abstractmethod
    def reference(self, points: Floats, trained: Indices) -> tuple[Floats, Any]:
        """Reduce the points of the ``trained`` samples to some that judge, with their labels."""

    @abstractmethod
    def evidence(self, points: Floats, known: Floats, labels: Any) -> Array:
        """``known`` and ``labels`` are a ``reference``."""

    @abstractmethod
    def terms(self, evidence: Array, rows: Indices, parameters: Floats) -> Floats:
        """Return the log-likelihoods of these rows' labels, as a ``Mixture`` takes them."""

    @abstractmethod
    def blind(self, rows: Indices) -> Floats:
        """Return their log-likelihoods with no features."""

    @abstractmethod
    def guesses(self, evidence: Array, rows: Indices, parameters: Floats) -> Array:
        """Return the label that the features favour, with classes as their numbers."""

    def others(self, evidence: Array, rows: Indices, mixture: Mixture) -> Array:
        """Return the likeliest label if a sample's own is wrong."""
        return self.guesses(evidence, rows, mixture.parameters)

    @property
    @abstractmethod
    def given(self) -> Array:
        """Each sample's label, in the form of the guesses."""

    @property
    def width(self) -> int:
        """The number of columns in the evidence."""
        return int(self.given.shape[1])

    @abstractmethod
    def spelled(self, labels: Array) -> Labels:
        """Turn guesses into labels as the user gave them."""


class ClassModel(LabelModel):
    """A softmax over the class means gives the true class, from which a wrong label has moved.

    It has moved to any other class, to the class of any other sample, to the most alike class,
    or to one of several alike classes.
    """

    task, first = "classes", [0.5]
    smallest_class, doubtful_ways = 3, 2

    def reference(self, points: Floats, trained: Indices) -> tuple[Floats, Any]:
        present, codes = np.unique(self.index[trained], return_inverse=True)
        means, some = means_by(codes, points), points[:: len(points) // _SPREAD_SAMPLES + 1]
        spread = -float(np.median(similarities(some, means, True).max(axis=1)))
        return means, (present, max(spread, _LEAST_SPREAD))

    def evidence(self, points: Floats, known: Floats, labels: Any) -> Array:
        """It is minus the squared distance to each mean, in units of a usual one to the nearest."""
        (present, spread), own = labels, similarities(points, known, True)
        table = np.full((len(points), self.weights.class_count), -1e12, np.float32)
        table[:, present] = (own - own.max(axis=1, keepdims=True)) / spread
        return table

    def _logits(self, evidence: Array, parameters: Floats) -> Array:
        scale = _SOFTEST + math.exp(parameters[0])
        return evidence * scale + np.log(self._frequencies, dtype=np.float32)

    @cached_property
    def _frequencies(self) -> Floats:
        return self.weights.class_sizes / len(self.index)

    def terms(self, evidence: Array, rows: Indices, parameters: Floats) -> Floats:
        logits, own = self._logits(evidence, parameters), (np.arange(len(rows)), self.index[rows])
        logits -= logits.max(axis=1, keepdims=True)
        chances = np.exp(np.maximum(logits, -60))
        sums, frequencies = chances.sum(axis=1, dtype=np.float64), self._frequencies
        chances[own] = 0
        anywhere = chances.sum(axis=1) / (len(frequencies) - 1)
        by_size = chances @ (1 / (1 - frequencies)) * frequencies[own[1]]
        to_alike = (one[own[1]].multiply(chances).sum(axis=1) for one in self._swaps)
        ways = np.log(np.column_stack([anywhere, by_size, *to_alike]) + 1e-300)
        return np.asarray(np.column_stack([logits[own], ways]) - np.log(sums)[:, None])

    @cached_property
    def _swaps(self) -> list[Any]:
        """Entry (l, k) of each sparse matrix is the chance that a swap from class k gives l."""
        from scipy.sparse import csr_array

        means, count = means_by(self.index, self.features), self.weights.class_count
        means = directions((means - means.mean(axis=0)) / (means.std(axis=0) + 1e-300))
        depth, alike = min(_ALIKE, count - 1), []
        for block in row_blocks(count, count, least=128):
            table = means[block] @ means.T
            table[diagonal_of(block)] = -np.inf
            alike.append(top_columns(table, depth))
        places = np.concatenate(alike).ravel(), np.arange(count).repeat(depth)
        ways = np.eye(depth)[0], _FADING ** np.arange(depth)
        return [
            csr_array((np.tile(own / own.sum(), count), places), (count, count)) for own in ways
        ]

    def blind(self, rows: Indices) -> Floats:
        return np.log(self._frequencies[self.index[rows]])

    def guesses(self, evidence: Array, rows: Indices, parameters: Floats) -> Array:
        return self._logits(evidence, parameters).argmax(axis=1)

    def others(self, evidence: Array, rows: Indices, mixture: Mixture) -> Array:
        (_, anywhere, by_size, *to_alike), own = mixture.shares, self.index[rows]
        moves = sum(a * one[own].toarray() for a, one in zip(to_alike, self._swaps, strict=True))
        moves += anywhere / (self.weights.class_count - 1)
        moves += by_size * self._frequencies[own, None] / (1 - self._frequencies)
        logits = self._logits(evidence, mixture.parameters) + np.log(moves)
        logits[np.arange(len(rows)), own] = -np.inf
        return logits.argmax(axis=1)

    @property
    def given(self) -> Array:
        return self.index

    @property
    def width(self) -> int:
        return self.weights.class_count

    def spelled(self, labels: Array) -> Labels:
        return np.asarray(self.weights.classes[labels])


class _NeighbourModel(LabelModel):
    @cached_property
    def given(self) -> Array:
        return labels_of(self.weights)

    def reference(self, points: Floats, trained: Indices) -> tuple[Floats, Any]:
        drawn = np.random.default_rng(0).permutation(len(points))[: limits.HEAD_GALLERY]
        return points[drawn], self.given[trained[drawn]]

    def evidence(self, points: Floats, known: Floats, labels: Any) -> Array:
        count, found = min(NEIGHBOURS, math.isqrt(len(known))), []
        for block in row_blocks(len(points), len(known), least=128):
            nearest = top_columns(similarities(points[block], known, True), count)
            found.append(self._summed(labels[nearest]))
        return np.concatenate(found)

    @abstractmethod
    def _summed(self, labels: Floats) -> Floats:
        """Reduce the labels of each sample's neighbours, which lie along the second axis."""


class MeasureModel(_NeighbourModel):
    """A right measure lies near the median of its neighbours', and a wrong one lies anywhere."""

    task, first = "numbers", [-1.0]

    def _summed(self, labels: Floats) -> Floats:
        return np.asarray(np.median(labels, axis=1))

    @cached_property
    def _spreads(self) -> Floats:
        offsets = np.abs(self.given - np.median(self.given, axis=0))
        spreads: Floats = 1.48 * np.median(offsets, axis=0)  # which no wild value moves
        return np.where(spreads > 0, spreads, offsets.mean(axis=0) + 1e-300)

    def terms(self, evidence: Array, rows: Indices, parameters: Floats) -> Floats:
        scales = self._spreads * math.exp(parameters[0])
        right = _student(self.given[rows] - evidence, scales, _TAIL)
        wild = _student(self.given[rows] - np.median(self.given, axis=0), 3 * self._spreads, 1)
        return np.column_stack([right, self.blind(rows), wild])

    def blind(self, rows: Indices) -> Floats:
        return _student(self.given[rows] - np.median(self.given, axis=0), self._spreads, 2 * _TAIL)

    def guesses(self, evidence: Array, rows: Indices, parameters: Floats) -> Array:
        return evidence

    def spelled(self, labels: Array) -> Labels:
        return np.asarray(labels[:, 0] if labels.shape[1] == 1 else labels)


class TagModel(_NeighbourModel):
    """The neighbours vote on each tag. A wrong set is another sample's, or has one tag flipped."""

    task = "tags"

    def _summed(self, labels: Floats) -> Floats:
        return np.asarray(labels.mean(axis=1))

    def _odds(self, evidence: Array, parameters: Floats) -> Floats:
        """Return each tag's log-odds, which the parameter moves towards or from the usual ones."""
        votes = (NEIGHBOURS * evidence + self._frequencies) / (NEIGHBOURS + 1)
        usual, own = (np.log(one / (1 - one)) for one in (self._frequencies, votes))
        odds: Floats = usual + math.exp(min(parameters[0], 1.5)) * (own - usual)
        return odds

    @cached_property
    def _frequencies(self) -> Floats:
        return np.asarray((self.given.sum(axis=0) + 0.5) / (len(self.index) + 1))

    def terms(self, evidence: Array, rows: Indices, parameters: Floats) -> Floats:
        support = self._odds(evidence, parameters) * (2 * self.given[rows] - 1)
        right = -np.logaddexp(0, -support).sum(axis=1)
        flipped = right + np.logaddexp.reduce(-support, axis=1) - math.log(support.shape[1])
        return np.column_stack([right, self.blind(rows), flipped])

    def blind(self, rows: Indices) -> Floats:
        return np.asarray(
            np.log(np.where(self.given[rows], self._frequencies, 1 - self._frequencies)).sum(1)
        )

    def guesses(self, evidence: Array, rows: Indices, parameters: Floats) -> Array:
        return self._odds(evidence, parameters) > 0

    def spelled(self, labels: Array) -> Labels:
        return np.asarray(labels, bool)


def _student(errors: Floats, scales: Floats, freedom: float) -> Floats:
    """Sum the logarithms of Student's density over the columns."""
    constant = (
        math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    )
    logs = (
        constant - np.log(scales) - (freedom + 1) / 2 * np.log1p((errors / scales) ** 2 / freedom)
    )
    return np.asarray(logs.sum(axis=1))
