"""The logits of an embedding that may be too large to copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats, Indices, Selection, row_blocks, squared_norms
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
    # Under euclidean, a far origin would cost digits.
    origin = None if similarity.spherical else towers[0].mean(axis=0, dtype=np.float64)
    placed = [_PlacedTower(points, origin, dtype) for points in towers]

    def logits(side: Side, anchors: Indices) -> Floats:
        own, others = placed[side.anchors.number].rows(anchors), placed[side.candidates.number]
        table = others.products(2 * similarity.sharpness * own)
        if not similarity.spherical:
            table -= similarity.sharpness * others.squared_norms
            table -= similarity.sharpness * squared_norms(own)[:, None]
        return table

    return logits


@dataclass(frozen=True, eq=False)
class _PlacedTower:
    """A tower's rows as the loss sees them: about an origin, or with none at unit length."""

    points: Array
    origin: Floats | None
    dtype: np.dtype[Any]  # of the matrix products

    def rows(self, chosen: Selection) -> Floats:
        rows = self.points[chosen]
        return directions(rows) if self.origin is None else rows - self.origin

    @cached_property
    def _blocks(self) -> list[slice]:
        return list(row_blocks(len(self.points), self.points.shape[1], least=1_024))

    @cached_property
    def squared_norms(self) -> Floats:
        return np.concatenate([squared_norms(self.rows(block)) for block in self._blocks])

    @cached_property
    def _lengths(self) -> Floats:
        """The length of each row as it came, found with no square that could overflow."""
        parts = (np.einsum("ij,ij->i", self.rows(b), self.points[b]) for b in self._blocks)
        return np.concatenate([*parts])

    @cached_property
    def _copy(self) -> Array:
        copy = np.empty(self.points.shape, self.dtype)
        for block in self._blocks:
            copy[block] = self.rows(block)
        return copy

    def products(self, anchors: Floats) -> Floats:
        """Return the inner product of each anchor with each of these rows."""
        rounded = anchors.astype(self.dtype, copy=False)
        if self.points.size <= _COPIED_ENTRIES:
            return np.asarray(rounded @ self._copy.T, np.float64)
        # The product takes the rows as they came, and its result is placed instead.
        table = np.empty((len(anchors), len(self.points)))
        for block in self._blocks:
            table[:, block] = rounded @ self.points[block].astype(self.dtype, copy=False).T
        if self.origin is None:
            table /= self._lengths
        else:
            table -= (rounded @ self.origin)[:, None]
        return table
