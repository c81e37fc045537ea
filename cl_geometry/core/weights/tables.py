"""Schemes that look their log-weights up. Their features are row numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Selection
from cl_geometry.core.weights.scheme import Scheme


def _as_slice(indices: Indices) -> Selection:
    """Turn a run of consecutive indices into a slice, which is several times faster to take."""
    first, stop = indices[0], indices[0] + len(indices)
    return slice(first, stop) if np.array_equal(indices, np.arange(first, stop)) else indices


@dataclass(frozen=True, eq=False)
class DenseTable(Scheme):
    """A matrix of log-weights, whose diagonal is for two samples that share a row."""

    kind = "dense_table"

    entries: Floats

    @cached_property
    def positive(self) -> bool:
        return bool(self.entries.min() > -np.inf)

    def log_weights(self, anchors: Indices, others: Indices) -> Floats:
        rows, columns = _as_slice(anchors), _as_slice(others)
        if isinstance(rows, slice) or isinstance(columns, slice):
            table = self.entries[rows, columns]
            return table if table.base is None else table.copy()
        return self.entries[np.ix_(rows, columns)]


@dataclass(frozen=True, eq=False)
class SparseTable(Scheme):
    """A CSR matrix of log-weights, in which an entry that is not stored has zero weight."""

    kind = "sparse_table"

    entries: Any

    def log_weights(self, anchors: Indices, others: Indices) -> Floats:
        stored = self.entries[_as_slice(anchors)][:, _as_slice(others)].tocoo()
        table = np.full(stored.shape, -np.inf)
        table[stored.row, stored.col] = stored.data
        return table
