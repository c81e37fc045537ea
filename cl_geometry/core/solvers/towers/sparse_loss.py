"""The loss of two towers with few positive pairs, in float32 and with no table of all pairs.

The positive pairs are summed exactly, from a sparse matrix. The negatives only repel, so they are
summed a tile at a time, over all the candidates or over a random part of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Singles, row_blocks, sums_by
from cl_geometry.base.sigmoid import binary_cross_entropies, binary_entropies
from cl_geometry.core.solvers.large.targets import LEAST_LOG
from cl_geometry.core.weights.sides import Side
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_TILE_ROWS = 256
_NO_WEIGHT = -600.0  # This log-weight stands for a zero in a table that must store the pair.


@dataclass(frozen=True, eq=False)
class SparseSide:
    """One side of the loss, with a point for each class."""

    anchors: Indices  # the places of their points
    candidates: slice
    counts: Floats  # the samples on each candidate's point
    shares: Floats  # of each anchor in the loss
    weights: Any  # a CSR matrix of anchors × candidates; under a softmax, of probabilities
    temperature: float
    bias: float | None
    left_out: Any = None  # a CSR matrix of further pairs that do not repel
    is_listed: bool = False  # whether ``weights`` stores every pair that counts

    @classmethod
    def of(cls, weights: TwoTowerWeights, side: Side, temperature: float) -> Self:
        own = np.flatnonzero(weights.known_anchors[side.anchors.classes])
        logs = weights.sparse_table(side.anchors.number)[own]
        marks, is_listed = None, False
        if weights.left_out is not None:
            marks, is_listed = weights.left_out.marked(), weights.left_out.lists_candidates
            marks = (marks.T.tocsr() if side.anchors.number else marks)[own]
        if is_listed:
            logs, marks = _with_candidates(logs, marks), None
        sizes, counts = side.anchors.class_sizes[own], side.candidates.class_sizes.astype(float)
        rows = np.repeat(np.arange(len(own)), np.diff(logs.indptr))
        if weights.bias is None:
            logs.data -= np.maximum.reduceat(logs.data, logs.indptr[:-1])[rows]
            logs.data -= np.log(np.bincount(rows, counts[logs.indices] * np.exp(logs.data)))[rows]
        logs.data = np.exp(np.maximum(logs.data, _NO_WEIGHT))
        points = own + side.anchors.classes.start, side.candidates.classes
        return cls(
            *points,
            counts,
            side.share * sizes / sizes.sum(),
            logs,
            temperature,
            weights.bias,
            marks,
            is_listed,
        )

    @cached_property
    def _rows(self) -> Indices:
        """The anchor of each positive pair."""
        return np.repeat(np.arange(len(self.anchors)), np.diff(self.weights.indptr))

    def add_gradient(
        self, points: Singles, gradient: Singles, columns: Iterator[Indices] | None = None
    ) -> float:
        """Add this side's gradient and return its gap. Each tile may draw its own ``columns``."""
        own, others = points[self.anchors] / np.float32(self.temperature), points[self.candidates]
        rows, positives, target = self._rows, self.weights.indices, self.weights.data
        blocks = row_blocks(len(rows), points.shape[1])
        products = [np.einsum("ij,ij->i", own[rows[b]], others[positives[b]]) for b in blocks]
        logits, counts = np.concatenate(products, dtype=np.float64), self.counts[positives]
        pulls = np.zeros_like(own), gradient[self.candidates]
        if self.bias is None:
            peaks = np.maximum.reduceat(logits, self.weights.indptr[:-1])
            logits -= peaks[rows]
            totals = sums_by(rows, counts * np.exp(logits))
            self._repel(own, others, -peaks, totals, pulls, columns)
            log_chances = logits - np.log(totals)[rows]
            gaps, slopes = target * (np.log(target) - log_chances), np.exp(log_chances) - target
            gap = 0.0
        else:
            totals = np.zeros(len(own))
            self._repel(own, others, np.full(len(own), self.bias), totals, pulls, columns)
            gaps, slopes = binary_cross_entropies(logits + self.bias, target)
            gaps, gap = gaps - binary_entropies(target), float(self.shares @ totals)
        residuals = self.weights.astype(np.float32)
        residuals.data[:] = self.shares[rows] * counts * slopes
        gradient[self.anchors] += (pulls[0] + residuals @ others) / np.float32(self.temperature)
        gradient[self.candidates] += residuals.T @ own
        return gap + float(self.shares[rows] * counts @ gaps)

    def _repel(
        self,
        own: Singles,
        others: Singles,
        shifts: Floats,
        totals: Floats,
        pulls: tuple[Singles, Singles],
        columns: Iterator[Indices] | None,
    ) -> None:
        """Add what the negatives give to the gradients, and to each normaliser or sigmoid loss."""
        for rows in row_blocks(0 if self.is_listed else len(own), len(others), _TILE_ROWS):
            drawn: Any = slice(None) if columns is None else next(columns)
            tile = own[rows] @ (chosen := others[drawn]).T
            tile += shifts[rows, None].astype(np.float32)
            np.exp(np.clip(tile, LEAST_LOG, -LEAST_LOG, out=tile), out=tile)
            tile[self.weights[rows][:, drawn].nonzero()] = 0
            if self.left_out is not None:
                tile[self.left_out[rows][:, drawn].nonzero()] = 0
            counts = (self.counts[drawn] * (len(others) / len(chosen))).astype(np.float32)
            if self.bias is None:
                totals[rows] += tile @ counts
                factors = self.shares[rows] / totals[rows]
            else:
                totals[rows], factors = np.log1p(tile) @ counts, self.shares[rows]
                tile /= 1 + tile
            scales = factors[:, None].astype(np.float32)
            pulls[0][rows] = scales * (tile @ (counts[:, None] * chosen))
            pulls[1][drawn] += counts[:, None] * (tile.T @ (scales * own[rows]))


def _with_candidates(logs: Any, candidates: Any) -> Any:
    """Store the candidates that have no weight too, so that no other pair need be visited."""
    places = logs.copy()
    places.data = np.arange(2.0, 2 + logs.nnz)
    listed = places.maximum(candidates.astype(np.float64)).tocsr()
    listed.data = np.append([np.nan, -np.inf], logs.data)[listed.data.astype(np.intp)]
    return listed
