"""The logits of an embedding that may be too large to copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import (
    EVERY,
    Array,
    Floats,
    Indices,
    Selection,
    row_blocks,
    squared_norms,
)
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.sides import Side

_COPIED_ENTRIES = 2**25  # A tower up to this size is prepared once, and kept.

Logits: TypeAlias = Callable[[Side, Indices], Floats]
"""A function from some anchors of a side to a new table of their logits for all its candidates."""


def logits_of(towers: Sequence[Array], similarity: Similarity) -> Logits:
    """Return the logits among these rows of each tower. Cosine normalises the rows."""
    # Only an estimate, whose sampling error is far larger, may round as float32 does.
    is_exact = len(towers[0]) * len(towers[-1]) <= limits.EXACT_PAIRS
    dtype = np.dtype(np.float64) if is_exact else np.result_type(*towers, np.float32)
    placed = place(towers, similarity.metric)

    def logits(side: Side, anchors: Indices) -> Floats:
        own, others = placed[side.anchors.number].rows(anchors), placed[side.candidates.number]
        table = others.similarities(own, 1 / similarity.temperature, dtype)
        return np.asarray(table, np.float64)

    return logits


def place(towers: Sequence[Array], metric: str) -> list["PlacedTower"]:
    # Under euclidean, a far origin would cost digits.
    origin = towers[0].mean(axis=0, dtype=np.float64) if metric == "euclidean" else None
    return [PlacedTower(points, metric, origin) for points in towers]


@dataclass(frozen=True, eq=False)
class PlacedTower:
    """A tower's rows as the loss sees them: at unit length, about an origin, or as they are."""

    points: Array
    metric: str
    origin: Floats | None
    _copies: dict[np.dtype[Any], Array] = field(default_factory=dict)

    def rows(self, chosen: Selection) -> Floats:
        rows = self.points[chosen]
        if self.metric == "cosine":
            return directions(rows)
        return np.asarray(rows if self.origin is None else rows - self.origin, np.float64)

    @property
    def longest(self) -> float:
        return 1.0 if self.metric == "cosine" else float(self._squared_norms.max()) ** 0.5

    def similarities(
        self, anchors: Floats, scale: float, dtype: np.dtype[Any], columns: slice = EVERY
    ) -> Array:
        """Return a new table of ``scale`` times the similarities of these placed anchors."""
        is_distance = self.metric == "euclidean"
        left = ((1 + is_distance) * scale * anchors).astype(dtype, copy=False)
        if self.points.size <= _COPIED_ENTRIES:
            if dtype not in self._copies:
                self._copies[dtype] = np.concatenate([self._read(b, dtype) for b in self._blocks()])
            table = left @ self._copies[dtype][columns].T
        else:
            start, stop, _ = columns.indices(len(self.points))
            table = np.empty((len(left), stop - start), dtype)
            for block in self._blocks(columns):
                own = table[:, block.start - start : block.stop - start]
                np.matmul(left, self._read(block, dtype).T, out=own)
        if is_distance:
            table -= (scale * self._squared_norms[columns]).astype(dtype)
            table -= (scale * squared_norms(anchors)).astype(dtype)[:, None]
        return table

    def _blocks(self, part: slice = EVERY) -> list[slice]:
        start, stop, _ = part.indices(len(self.points))
        blocks = row_blocks(stop - start, self.points.shape[1], least=1_024)
        return [slice(start + block.start, start + block.stop) for block in blocks]

    def _read(self, block: slice, dtype: np.dtype[Any]) -> Array:
        """Return ``rows`` in this type. Rows of a usual length are not widened on the way."""
        if self.metric == "cosine" and np.can_cast(self.points.dtype, dtype):
            rows = self.points[block].astype(dtype, copy=False)
            with np.errstate(over="ignore"):
                squares = squared_norms(rows)
            if squares.min() > 1e-20 and squares.max() < 1e20:
                return rows / np.sqrt(squares)[:, None]
        return self.rows(block).astype(dtype, copy=False)

    @cached_property
    def _squared_norms(self) -> Floats:
        return np.concatenate([squared_norms(self.rows(block)) for block in self._blocks()])
