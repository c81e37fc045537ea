"""What the weights ask of some anchors, with a column for each single candidate.

Under a softmax each row sums to 1, unless it is empty. Under the sigmoid loss it has the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Array, Floats, Indices, ranks_within
from cl_geometry.base.sigmoid import binary_entropies
from cl_geometry.core.scoring.ranking import NO_CANDIDATE, top_columns
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.sides import Side
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_LEAST_LOG = -80.0  # The exponential of a lower number is subnormal in float32, and slow.
_GRADES = 3  # Among tied candidates, those with about this many different weights are told apart.


@dataclass(frozen=True, eq=False)
class SparseTargets:
    """The positive pairs alone, in the order of their columns."""

    shape: tuple[int, int]
    rows: Indices
    columns: Indices
    values: Floats
    is_sigmoid: bool

    def _by_row(self, terms: Floats, pairs: slice = slice(None)) -> Floats:
        return np.asarray(np.bincount(self.rows[pairs], terms, self.shape[0]), np.float64)

    @cached_property
    def totals(self) -> Floats:
        return self._by_row(self.values)

    @cached_property
    def positives(self) -> Indices:
        return np.bincount(self.rows, minlength=self.shape[0])

    @cached_property
    def entropies(self) -> Floats:
        own = self.values
        return self._by_row(binary_entropies(own) if self.is_sigmoid else -own * np.log(own))

    def _within(self, columns: slice) -> tuple[slice, tuple[Indices, Indices]]:
        pairs = slice(*self.columns.searchsorted([columns.start, columns.stop]))
        return pairs, (self.rows[pairs], self.columns[pairs] - columns.start)

    def attraction(self, table: Array, columns: slice) -> Floats:
        """Sum each row's targets times this part of its logits."""
        pairs, places = self._within(columns)
        return self._by_row(self.values[pairs] * table[places], pairs)

    def column_sums(self, table: Array, means: Floats) -> Floats:
        """Sum p, p (s - its row's mean) and p (log p + its row's entropy) over each column."""
        logits = table[self.rows, self.columns] - means[self.rows]
        factors = 1, logits, np.log(self.values) + self.entropies[self.rows]
        return np.array(
            [np.bincount(self.columns, self.values * f, self.shape[1]) for f in factors]
        )

    def demote(self, table: Array, columns: slice, tolerance: float) -> None:
        """Lower the positives by a rounding error, so that they lose every tie."""
        pairs, places = self._within(columns)
        table[places] -= tolerance * (1 + _GRADES * self._grades[pairs])

    @cached_property
    def _grades(self) -> Floats:
        peaks = np.zeros(self.shape[0])
        np.maximum.at(peaks, self.rows, self.values)
        return self.values / peaks[self.rows]

    def at(self, columns: Indices) -> Floats:
        """Return each row's targets for these of its columns."""
        keys, wanted = self.columns * self.shape[0] + self.rows, columns * self.shape[0]
        wanted += np.arange(self.shape[0])[:, None]
        places = keys.searchsorted(wanted)
        return np.where(np.append(keys, -1)[places] == wanted, np.append(self.values, 0)[places], 0)

    def best(self, count: int) -> Indices:
        """Return the columns of each row's largest targets."""
        order = np.argsort(-self.values, kind="stable")
        ranks, best = ranks_within(self.rows[order]), np.full((self.shape[0], count), NO_CANDIDATE)
        kept = ranks < count
        best[self.rows[order[kept]], ranks[kept]] = self.columns[order[kept]]
        return best


@dataclass(frozen=True, eq=False)
class DenseTargets:
    """A whole table of a softmax's targets. Its methods do what those of ``SparseTargets`` do."""

    values: Array
    logs: Array
    totals: Floats

    @classmethod
    def of(cls, log_weights: Floats, dtype: np.dtype[Any]) -> "DenseTargets":
        peaks = log_weights.max(axis=1, keepdims=True)
        log_weights -= np.nan_to_num(peaks, neginf=0)
        logs = np.maximum(log_weights, _LEAST_LOG).astype(dtype, copy=False)
        values = np.exp(logs)
        values *= logs > _LEAST_LOG
        sums = np.maximum(values.sum(axis=1, keepdims=True), 1)
        values /= sums
        logs -= np.log(sums)
        return cls(values, logs, (peaks[:, 0] > -np.inf).astype(np.float64))

    @property
    def positives(self) -> Indices:
        return np.asarray(np.count_nonzero(self.values, axis=1))

    @cached_property
    def entropies(self) -> Floats:
        return -self.attraction(self.logs, slice(None))

    def attraction(self, table: Array, columns: slice) -> Floats:
        return np.asarray(np.vecdot(self.values[:, columns], table), np.float64)

    def column_sums(self, table: Array, means: Floats) -> Floats:
        by_row = np.array([self.totals, -means, self.entropies], self.values.dtype)
        sums = np.asarray(by_row @ self.values, np.float64)
        sums[1:] += [np.einsum("ij,ij->j", self.values, own) for own in (table, self.logs)]
        return sums

    def demote(self, table: Array, columns: slice, tolerance: float) -> None:
        peaks = np.maximum(self.values.max(axis=1, keepdims=True), 1e-30)
        table -= self.values[:, columns] * ((1 + _GRADES) * tolerance / peaks)

    def at(self, columns: Indices) -> Floats:
        found = np.take_along_axis(self.values, columns, axis=1) * (columns != NO_CANDIDATE)
        return np.asarray(found, np.float64)

    def best(self, count: int) -> Indices:
        return top_columns(self.values, count)


Targets: TypeAlias = SparseTargets | DenseTargets
TargetsOf: TypeAlias = Callable[[Indices, np.dtype[Any]], Targets]
"""A function from some anchors, and the type of their logits, to their targets."""


def targets_of(weights: Weights, side: Side) -> TargetsOf:
    from scipy.sparse import eye_array

    if isinstance(weights, TwoTowerWeights):
        return _from_pairs(weights.sparse_table(side.anchors.number), side, weights.bias)
    if weights.log_epsilon == -np.inf:
        logs = eye_array(weights.class_count, format="csr")
        logs.data[:] = 0
    else:
        logs = weights.sparse_logs()
    return from_table(side) if logs is None else _from_pairs(logs, side, None)


def from_table(side: Side) -> TargetsOf:
    def targets(anchors: Indices, dtype: np.dtype[Any]) -> Targets:
        logs = side.log_weights(side.anchors.class_index[anchors], slice(None))
        logs = logs.take(side.candidates.class_index, axis=1)
        if side.leaves_out_itself:
            logs[np.arange(len(anchors)), anchors] = -np.inf
        return DenseTargets.of(logs, dtype)

    return targets


def _from_pairs(logs: Any, side: Side, bias: float | None) -> TargetsOf:
    """``logs`` is a CSR matrix of the log-weights between classes."""

    def targets(anchors: Indices, dtype: np.dtype[Any]) -> Targets:
        stored = logs[side.anchors.class_index[anchors]].tocsc()[:, side.candidates.class_index]
        pairs = stored.tocoo()
        rows, columns, values = pairs.row.astype(np.intp), pairs.col.astype(np.intp), pairs.data
        if side.leaves_out_itself:
            others = anchors[rows] != columns
            rows, columns, values = rows[others], columns[others], values[others]
        if bias is None:
            peaks = np.full(len(anchors), -np.inf)
            np.maximum.at(peaks, rows, values)
            values = values - peaks[rows]
        values = np.exp(np.maximum(values, _LEAST_LOG))
        if bias is None:
            values /= np.bincount(rows, values)[rows]
        return SparseTargets(stored.shape, rows, columns, values, bias is not None)

    return targets
