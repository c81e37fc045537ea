"""Find the classes that a plain matrix came from."""

from dataclasses import replace

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, diagonal_of, members, row_blocks
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.tables import DenseTable

_HASHES = 3  # in float32, one alone pairs many samples by chance
_ZERO = 7.0  # stands for a zero weight among log-weights whose rows peak at 0


def with_blocks(weights: Weights) -> Weights:
    """Put exchangeable samples into one class. The rows of W may be rescaled on the way.

    Two samples are exchangeable if swapping them leaves the matrix as it is. Random hashes find
    the candidates in O(n²), and every entry is checked before they are merged.
    """
    has_classes = weights.labelled or weights.class_count < len(weights)
    if has_classes or len(weights) > limits.TWIN_SAMPLES or _is_sparse_graph(weights):
        return weights
    rows = _PeakedRows(weights)
    twins = _verified(rows, _candidates(rows))
    first, class_index = np.unique(twins, return_inverse=True)
    merged = weights
    if len(first) < weights.class_count and 8 * len(first) ** 2 <= limits.ARRAY_BYTES:
        last = len(twins) - 1 - members(class_index[::-1])
        table = weights.log_table(first, last) - rows.peaks[first, None]
        factor = Factor("matrix", DenseTable(table), np.arange(len(first)), None, weights.precision)
        merged = OneTowerWeights((factor,), class_index[weights.class_index])
    return replace(_as_class_scheme(merged, rows.noise) or merged, source=weights.source)


def _is_sparse_graph(weights: Weights) -> bool:
    """Say whether W is large and sparse, and nearly every sample has neighbours of its own.

    Twins have the same neighbours, themselves included. Merging a few would save nothing.
    """
    if len(weights) <= limits.CONVEX_CLASSES or (links := weights.sparse_logs()) is None:
        return False
    links.data = np.ones_like(links.data)
    salts = np.random.default_rng(0).integers(2**30, size=(2, len(weights))).astype(np.float64)
    return len(np.unique(links @ salts[0] + salts[1] @ links)) > 0.9 * len(weights)


class _PeakedRows:
    """Finite log-weights with each row lowered to a peak of 0, and hashes of every sample."""

    def __init__(self, weights: Weights) -> None:
        self.weights, size = weights, weights.class_count
        self.salts = np.random.default_rng(0).uniform(-1, 1, (_HASHES, size))
        self.peaks, self.hashes, depths = np.zeros(size), np.zeros_like(self.salts), np.zeros(size)
        for rows, table in weights.scan():
            table[diagonal_of(rows)] = -np.inf
            peaks = table.max(axis=1)
            self.peaks[rows] = np.where(peaks > -np.inf, peaks, 0)
            table = self._lowered(table, rows)
            table[diagonal_of(rows)] = 0
            depths[rows] = np.ptp(table, axis=1)
            self.hashes[:, rows] += self.salts @ table.T
            self.hashes += self.salts[:, rows] @ table
        magnitude = float((depths + np.abs(self.peaks)).max())
        # Half precision rounds distinct labels together, so it gets no more room than float32.
        precision = min(weights.precision, float(np.finfo(np.float32).eps))
        self.noise = tolerances.log_weight_noise(precision, magnitude)
        # A row that prefers no sample marks a class of one, unless W is constant.
        self.flat = depths <= self.noise
        self.flat &= not self.flat.all()

    def _lowered(self, table: Floats, rows: slice | Indices) -> Floats:
        table -= self.peaks[rows, None]
        if not self.weights.positive:
            table[table == -np.inf] = _ZERO
        return table

    def table(self, rows: slice | Indices, columns: slice = slice(None)) -> Floats:
        return self._lowered(self.weights.log_table(rows, columns), rows)


def _candidates(rows: _PeakedRows) -> Indices:
    """For each sample, find the first one that its hashes suggest it can be swapped with."""
    salts, hashes, size = rows.salts, rows.hashes, len(rows.peaks)
    first, tolerance = np.arange(size), 4 * rows.noise * np.sqrt(size)

    def matches(which: int, i: Indices, j: Indices, mutual: Floats) -> np.ndarray:
        mismatch = 2 * mutual * (salts[which, i] - salts[which, j])
        mismatch += hashes[which, i] - hashes[which, j]
        return np.asarray(np.abs(mismatch) <= tolerance)

    for block in row_blocks(size, size, least=4):
        table, indices = rows.table(block, slice(0, block.stop)), np.arange(block.stop)
        pairs = np.flatnonzero(matches(0, indices[block, None], indices, table))
        later, twin = np.divmod(pairs, block.stop)
        mutual, later = table[later, twin], later + block.start
        kept = (mutual != _ZERO) & ~rows.flat[later]  # two strangers are no class
        for which in range(1, _HASHES):
            kept &= matches(which, later, twin, mutual)
        np.minimum.at(first, later[kept], twin[kept])
    return np.where(first[first] == first, first, np.arange(size))


def _verified(rows: _PeakedRows, first: Indices) -> Indices:
    """Keep the candidates whose rows and columns equal their twin's in every entry."""
    size = len(first)
    moved = np.flatnonzero(first != np.arange(size))
    if not len(moved):
        return first
    differs = np.zeros(len(moved), dtype=bool)
    for block in row_blocks(len(moved), size, least=4):
        mine = moved[block]
        theirs, inside = first[mine], np.arange(len(mine))
        own, twin = rows.table(mine), rows.table(theirs)
        twin[inside, theirs], twin[inside, mine] = twin[inside, mine], own[inside, mine]
        differs[block] = np.abs(own - twin).max(axis=1) > rows.noise
    for block in row_blocks(size, size, least=4):
        table, row = rows.table(block), np.arange(size)[block, None]
        unequal = np.abs(table[:, moved] - table[:, first[moved]]) > rows.noise
        differs |= (unequal & (row != moved) & (row != first[moved])).any(axis=0)
    first[moved[differs]] = moved[differs]
    return first


def _as_class_scheme(weights: Weights, noise: float) -> Weights | None:
    """Return the same weights as SupCon or Soft SupCon, if that is what they are."""
    largest = int(weights.class_sizes.argmax())
    if weights.class_count == 1 or weights.class_sizes[largest] == 1:
        return None
    row = weights.log_table(np.array([largest]))[0]
    log_epsilon = row[largest - 1] - row[largest] if row[largest] > -np.inf else 0.0
    if not (log_epsilon == -np.inf or -700 < log_epsilon < -noise):
        return None
    for rows, table in weights.scan():
        inside, own = diagonal_of(rows)
        within = table[inside, own]
        if log_epsilon > -np.inf:  # a lone sample has no pair within its class to compare with
            lone = weights.class_sizes[rows] == 1
            within[lone] = table[inside, own - 1][lone] - log_epsilon
        table[inside, own] = within + log_epsilon
        expected = within[:, None] + log_epsilon
        if np.isinf(within).any() or not np.allclose(table, expected, rtol=0, atol=noise):
            return None
    ids = np.arange(weights.class_count, dtype=np.float64)[:, None]
    factor = Factor("matrix", SameClass(float(np.exp(log_epsilon))), ids, None, weights.precision)
    return OneTowerWeights((factor,), weights.class_index)
