"""A faster way to each sample's entropic gap, for many samples of one tower and few labels.

The gap is an attraction, which needs only the class means, plus the logarithm of a sum over all
samples, which needs no weights.
"""

import math

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import (
    Array,
    Floats,
    Indices,
    cut,
    log_or_minus_infinity,
    ranks_within,
    row_blocks,
    squared_norms,
)
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.weights.lazy import Weights

_TILE, _BAND = 1_024, 16  # The rows of a tile, and the tiles whose factors are kept.
_SUSPECTS = 200
_FLOAT32_LOGITS = 1e3  # Larger logits would lose more than 1e-4 nats to rounding in float32.
_LOWEST_LOGIT = -80.0  # The exponential of a lower one is subnormal in float32, and slow.


def attractions(weights: Weights, learned: Rows, means: ClassMeans, sharpness: float) -> Floats:
    """Σ_j p_ij (log p_ij - s_ij) for each sample, or NaN if it is no anchor.

    The logits are quadratic in the points, so this needs only each class's mean and spread.
    """
    sizes, centres = weights.class_sizes, means.means - means.origin
    moments = np.column_stack([centres, squared_norms(centres) + means.spreads, 0 * sizes + 1])
    sums, entropies = np.empty_like(moments), np.empty(len(sizes))
    for tile in Pairs.of_weights(weights).tiles(np.arange(len(sizes)), Budget()):
        rows, shares, (entropy, is_anchor) = tile.places, tile.targets(), tile.terms()
        entropies[rows] = np.where(is_anchor, entropy, np.nan)
        # The anchor is at no distance from itself, so it may be counted with its class.
        shares[np.arange(len(rows)), rows] *= sizes[rows] / np.maximum(sizes[rows] - 1, 1)
        sums[rows] = shares @ moments
    distances = np.empty(len(weights))
    for block in row_blocks(*learned.shape):
        z, mine = learned.read(block) - means.origin, sums[weights.class_index[block]]
        products = np.einsum("ij,ij->i", z, mine[:, :-2])
        distances[block] = mine[:, -1] * squared_norms(z) - 2 * products + mine[:, -2]
    return sharpness * distances - entropies[weights.class_index]


def representatives(weights: Weights, attraction: Floats, most: int) -> tuple[Indices, Floats]:
    """Pick samples at even quantiles of each class's attraction, and the furthest outliers."""
    sizes, class_index = weights.class_sizes, weights.class_index
    order, taken = np.lexsort((attraction, class_index)), np.minimum(sizes, most)
    starts, classes = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), taken)
    places = (ranks_within(classes) + 0.5) * (sizes / taken)[classes]
    counts = np.zeros(len(weights))
    counts[order[starts[classes] + places.astype(np.intp)]] = (sizes / taken)[classes]
    beyond_median = attraction - attraction[order[starts + sizes // 2]][class_index]
    rows = np.union1d(np.flatnonzero(counts), np.argsort(-beyond_median)[:_SUSPECTS])
    return rows, counts[rows]


def log_normalisers(
    learned: Rows,
    rows: Indices,
    similarity: Similarity,
    means: ClassMeans,
    budget: Budget,
) -> Floats:
    """log Σ_j exp(s_ij) for these anchors, a tile at a time.

    If they are all the samples, each tile serves its rows and its columns. Past the limit of
    an exact loss the tiles are in float32.
    """
    samples, root = learned.shape[0], math.sqrt(2 * similarity.sharpness)
    reach = similarity.sharpness * (squared_norms(means.means - means.origin) + means.spreads).max()
    may_round = samples**2 > limits.EXACT_PAIRS and reach < _FLOAT32_LOGITS
    dtype = np.float32 if may_round else np.float64

    def factor(chosen: slice | Indices, side: int) -> Array:
        """The product of a left and a right factor is -sharpness × the squared distance."""
        z = root * (learned.read(chosen) - means.origin)
        extras = [-squared_norms(z) / 2, np.ones(len(z))][::side]
        return np.column_stack([z, *extras]).astype(dtype)

    def log_sums(table: Array, axes: list[int]) -> list[Floats]:
        if is_shallow:  # No exponential underflows, so one serves both axes.
            np.exp(table, out=table)
            both = ones[: len(table)] @ table, table @ ones[: table.shape[1]]
            return [log_or_minus_infinity(both[axis].astype(np.float64)) for axis in axes]
        found = []
        for axis in axes:
            peaks = table.max(axis=axis, keepdims=True)
            terms = np.maximum(table - peaks, _LOWEST_LOGIT)
            sums = np.exp(terms, out=terms).sum(axis=axis)
            found.append(np.log(sums, dtype=np.float64) + peaks.ravel())
        return found

    is_shallow = similarity.spherical and -4 * similarity.sharpness >= _LOWEST_LOGIT
    ones = np.ones(_TILE, dtype)
    totals, is_whole = np.full(len(rows), -np.inf), len(rows) == samples
    # Preparing a factor costs as much as using it, so the left ones are kept for many tiles.
    for band in cut(0, len(rows), _BAND * _TILE):
        tiles = cut(band.start, band.stop, _TILE)
        lefts = [factor(rows[tile], 1) for tile in tiles]
        for columns in cut(band.start if is_whole else 0, samples, _TILE):
            right, start = factor(columns, -1), columns.start
            for tile, left in zip(tiles, lefts, strict=True):
                if is_whole and tile.start > start:
                    break
                table = left @ right.T
                own = np.flatnonzero((rows[tile] >= start) & (rows[tile] < columns.stop))
                table[own, rows[tile][own] - start] = -1e30
                axes = [1, 0] if is_whole and tile.start < start else [1]
                for anchors, logs in zip((tile, columns), log_sums(table, axes), strict=False):
                    totals[anchors] = np.logaddexp(totals[anchors], logs)
            budget.step("scoring samples")
    return totals
