"""Each sample's own term of the entropic gap, KL(p_i ‖ q_i), as far as their number allows."""

import math
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import (
    Array,
    Floats,
    Indices,
    diagonal_of,
    log_or_minus_infinity,
    ranks_within,
    row_blocks,
    squared_norms,
)
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER, log_softmax
from cl_geometry.core.compare.class_means import ClassMeans
from cl_geometry.core.compare.r2 import Rows
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.pairwise import Pairs
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights

_EXACT_PAIRS = 5_000**2  # Up to here every term keeps the digits of float64, however small.
_TILE, _BAND = 1_024, 16  # The rows of a tile, and the tiles whose factors are kept.
_FEWEST_PER_CLASS, _MOST_PER_CLASS = 2, 64
_SUSPECTS = 200
_DRAWN_PAIRS, _FEWEST_DRAWN = 10**8, 100
_FLOAT32_LOGITS = 1e3  # Larger logits would lose more than 1e-4 nats to rounding in float32.
_LOWEST_LOGIT = -80.0  # The exponential of a lower one is subnormal in float32, and slow.


class SampleGaps(NamedTuple):
    """The terms of all the samples, or of some that stand for the others."""

    rows: Indices
    gaps: Floats  # NaN for a sample that is no anchor
    counts: Floats  # the samples that each stands for; 0 for one that was picked as a suspect
    covers_classes: bool = True  # whether each class has its share, and its outliers are here

    def are_all(self, samples: int) -> bool:
        return len(self.rows) == samples


def sample_gaps(
    weights: Weights,
    points: Array,
    similarity: Similarity,
    means: ClassMeans | None,
    budget: Budget,
) -> SampleGaps:
    samples, sizes = len(weights), weights.class_sizes
    per_class = min(limits.SCORED_PAIRS // (samples * len(sizes)), _MOST_PER_CLASS)
    is_whole = samples**2 <= limits.SCORED_PAIRS
    is_small = samples**2 <= _EXACT_PAIRS
    if is_small or means is None or not (is_whole or per_class >= _FEWEST_PER_CLASS):
        rows = np.arange(samples)
        if not is_small:
            drawn = max(_DRAWN_PAIRS // samples, _FEWEST_DRAWN)
            rows = np.sort(np.random.default_rng(0).permutation(samples)[:drawn])
        values, is_anchor = Pairs.of_embedding(weights, points, similarity).terms(rows, budget)
        counts = np.full(len(rows), samples / len(rows))
        return SampleGaps(rows, np.where(is_anchor, values, np.nan), counts, is_small)

    learned = Rows.of_array(points, similarity.spherical)
    attraction = _attraction(weights, learned, means, similarity.sharpness)
    rows, counts = np.arange(samples), np.ones(samples)
    if not is_whole:
        rows, counts = _representatives(weights, attraction, per_class)
    gaps = attraction[rows] + _log_normalisers(points, learned, rows, similarity, means, budget)
    return SampleGaps(rows, np.maximum(gaps, 0), counts)


def gaps_at_optimum(geometry: Geometry, rows: Indices, budget: Budget) -> Floats:
    """The same terms at a geometry's points, where samples that look alike are summed once."""
    pairs = geometry.pairs
    groups, kind_of_group = pairs.representatives()
    kinds, kind_of_row = np.unique(kind_of_group[geometry.groups.of_sample[rows]], False, True)
    values: Floats = pairs.terms(groups[kinds], budget)[0][kind_of_row]
    return values


def _attraction(weights: Weights, learned: Rows, means: ClassMeans, sharpness: float) -> Floats:
    """Σ_j p_ij (log p_ij - s_ij) for each sample, or NaN if it is no anchor.

    The logits are quadratic in the points, so this needs only each class's mean and spread.
    """
    sizes, centres = weights.class_sizes, means.means - means.origin
    moments = np.column_stack([centres, squared_norms(centres) + means.spreads, 0 * sizes + 1])
    sums, entropies = np.empty_like(moments), np.empty(len(sizes))
    for rows in row_blocks(len(sizes), len(sizes), least=128):
        log_counts, own = np.tile(np.log(sizes), (rows.stop - rows.start, 1)), diagonal_of(rows)
        log_counts[own] = np.maximum(log_or_minus_infinity(sizes[rows] - 1.0), NEVER)
        shares, logs = log_softmax(weights.log_table(rows) + log_counts)
        entropy = np.einsum("ij,ij->i", shares, log_counts - logs)
        entropies[rows] = np.where(shares.any(axis=1), entropy, np.nan)
        # The anchor is at no distance from itself, so it may be counted with its class.
        shares[own] *= sizes[rows] / np.maximum(sizes[rows] - 1, 1)
        sums[rows] = shares @ moments
    distances = np.empty(len(weights))
    for block in row_blocks(*learned.shape):
        z, mine = learned.read(block) - means.origin, sums[weights.class_index[block]]
        products = np.einsum("ij,ij->i", z, mine[:, :-2])
        distances[block] = mine[:, -1] * squared_norms(z) - 2 * products + mine[:, -2]
    return sharpness * distances - entropies[weights.class_index]


def _representatives(weights: Weights, attraction: Floats, most: int) -> tuple[Indices, Floats]:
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


def _log_normalisers(
    points: Array,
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
    samples, root = len(points), math.sqrt(2 * similarity.sharpness)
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
    for band in _cut(0, len(rows), _BAND * _TILE):
        tiles = _cut(band.start, band.stop, _TILE)
        lefts = [factor(rows[tile], 1) for tile in tiles]
        for columns in _cut(band.start if is_whole else 0, samples, _TILE):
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


def _cut(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
