"""Find the classes that a plain matrix came from."""

import numpy as np

from cl_geometry.core import limits, tolerances
from cl_geometry.core.arrays import Floats, Indices, members, row_blocks
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.schemes import SameClass
from cl_geometry.core.weights.tables import DenseTable

_ZERO = 7.0  # stands for a zero weight among log-weights whose rows peak at 0


def with_blocks(weights: Weights) -> Weights:
    """The same weighting, up to the scale of its rows, with exchangeable samples in one class.

    Two samples are exchangeable if swapping them leaves the matrix as it is. A random hash finds
    the candidates in O(n²), and every entry is checked before they are merged.
    """
    has_classes = weights.labelled or weights.class_count < len(weights)
    if has_classes or len(weights) > limits.TWIN_SAMPLES:
        return weights
    rows = _PeakedRows(weights)
    twins = _verified(rows, _candidates(rows))
    first, class_index = np.unique(twins, return_inverse=True)
    merged = weights
    if len(first) < weights.class_count and 8 * len(first) ** 2 <= limits.ARRAY_BYTES:
        last = len(twins) - 1 - members(class_index[::-1])
        table = weights.log_table(first, last) - rows.peaks[first, None]
        factor = Factor("matrix", DenseTable(table), np.arange(len(first)), None, weights.precision)
        merged = Weights((factor,), class_index[weights.class_index])
    return _as_class_scheme(merged, rows.noise) or merged


class _PeakedRows:
    """Finite log-weights with each row lowered to a peak of 0, and a hash of every sample."""

    def __init__(self, weights: Weights) -> None:
        self.weights, size = weights, weights.class_count
        self.salt = np.random.default_rng(0).uniform(-1, 1, size)
        self.peaks, self.hashes, magnitude = np.zeros(size), np.zeros(size), 0.0
        for rows, table, _ in weights.scan():
            inside = np.arange(len(table))
            table[inside, inside + rows.start] = -np.inf
            peaks = table.max(axis=1)
            self.peaks[rows] = np.where(peaks > -np.inf, peaks, 0)
            table = self._lowered(table, rows)
            table[inside, inside + rows.start] = 0
            magnitude = max(magnitude, -table.min() + np.abs(self.peaks[rows]).max())
            self.hashes[rows] += table @ self.salt
            self.hashes += self.salt[rows] @ table
        # Half precision rounds distinct labels together, so it gets no more room than float32.
        precision = min(weights.precision, float(np.finfo(np.float32).eps))
        self.noise = tolerances.log_weight_noise(precision, magnitude)

    def _lowered(self, table: Floats, rows: slice | Indices) -> Floats:
        table -= self.peaks[rows, None]
        if not self.weights.positive:
            table[table == -np.inf] = _ZERO
        return table

    def table(self, rows: slice | Indices, columns: slice = slice(None)) -> Floats:
        return self._lowered(self.weights.log_table(rows, columns), rows)


def _candidates(rows: _PeakedRows) -> Indices:
    """For each sample, the first one whose hash differs just as a twin's would."""
    size = len(rows.salt)
    first, tolerance = np.arange(size), 4 * rows.noise * np.sqrt(size)
    for block in row_blocks(size, size, least=4):
        earlier = slice(0, block.stop)
        mutual = rows.table(block, earlier)
        mismatch = (rows.salt[block, None] - rows.salt[earlier]) * 2 * mutual
        mismatch += rows.hashes[block, None] - rows.hashes[earlier]
        later, twin = np.divmod(np.flatnonzero(np.abs(mismatch) <= tolerance), block.stop)
        attracted = mutual[later, twin] != _ZERO  # two strangers are no class
        np.minimum.at(first, later[attracted] + block.start, twin[attracted])
    return np.where(first[first] == first, first, np.arange(size))


def _verified(rows: _PeakedRows, first: Indices) -> Indices:
    """Keep the candidates whose rows and columns equal their twin's in every entry."""
    size = len(first)
    moved = np.flatnonzero(first != np.arange(size))
    if not len(moved):
        return first
    differs = np.zeros(len(moved), dtype=bool)
    for block in row_blocks(len(moved), size, least=4):
        mine, theirs, inside = (
            moved[block],
            first[moved[block]],
            np.arange(block.stop - block.start),
        )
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
    """The same weights as SupCon or Soft SupCon, if that is what they are."""
    largest = int(weights.class_sizes.argmax())
    if weights.class_count == 1 or weights.class_sizes[largest] == 1:
        return None
    row = weights.log_table(np.array([largest]))[0]
    log_epsilon = row[largest - 1] - row[largest] if row[largest] > -np.inf else 0.0
    if not (log_epsilon == -np.inf or -700 < log_epsilon < -noise):
        return None
    for rows, table, _ in weights.scan():
        inside = np.arange(len(table))
        within = table[inside, inside + rows.start]
        if log_epsilon > -np.inf:  # a lone sample has no pair within its class to compare with
            between = table[inside, inside + rows.start - 1]
            within = np.where(weights.class_sizes[rows] > 1, within, between - log_epsilon)
        table[inside, inside + rows.start] = within + log_epsilon
        expected = within[:, None] + log_epsilon
        if np.isinf(within).any() or not np.allclose(table, expected, rtol=0, atol=noise):
            return None
    ids = np.arange(weights.class_count, dtype=np.float64)[:, None]
    factor = Factor("matrix", SameClass(float(np.exp(log_epsilon))), ids, None, weights.precision)
    return Weights((factor,), weights.class_index)
