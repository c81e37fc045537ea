"""What the weights ask of a set of points, in a form that never holds all pairs.

Point i stands for n_i candidates and for a share α_i of the anchors. With Y_i the sum of its
weights, it gives T_ij = α_i n_j w_ij / Y_i to point j. The loss needs only the attraction T + Tᵀ,
which is held times the number of points, so that its entries stay within the range of float32.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, Singles, log_or_minus_infinity, row_blocks
from cl_geometry.core.weights.lazy import Weights

TILE_EDGE = 512  # a float32 tile of 1 MiB stays in a processor's cache
KEPT_TILES = 160  # of each kind; the others are built again whenever they are needed
KEPT_PAIRS = 2 * KEPT_TILES * TILE_EDGE**2
LEAST_LOG = -60.0  # smaller exponentials would turn subnormal, and slow, in later products
_FAINT = -18.0  # the log of a share of a row that float32 cannot add to the rest
_SPARSE_ROW, _SPARSE_ENTRIES = 0.02, 10**7  # the fullest rows, and the most entries, kept sparse


class Crowd(NamedTuple):
    """The samples that each point stands for."""

    classes: Indices
    candidates: Floats  # how often a point counts in the softmax of another
    copies: Floats  # the other samples on an anchor's own point
    anchors: Floats  # each point's share of the anchors

    @classmethod
    def of_counts(cls, classes: Indices, counts: Indices, anchors: Indices) -> "Crowd":
        sizes = counts.astype(np.float64)
        return cls(classes, sizes, sizes - 1, anchors / anchors.sum())

    def sample(self, points: Indices) -> "Crowd":
        """Take these points, with their candidates scaled up to stand for all the points."""
        scaled = self.candidates[points] * ((len(self.classes) - 1) / (len(points) - 1))
        return Crowd(self.classes[points], scaled, self.copies[points], self.anchors[points])


def tiles_of(points: int) -> list[tuple[slice, slice]]:
    """Return the tiles of one triangle of the table of pairs."""
    edges = [slice(start, min(start + TILE_EDGE, points)) for start in range(0, points, TILE_EDGE)]
    return list(itertools.combinations_with_replacement(edges, 2))


@dataclass(frozen=True, eq=False)
class Target:
    """An attraction that is a sparse matrix, or uvᵀ + vuᵀ, or nothing. Its products are cheap."""

    crowd: Crowd  # in which a point with no positive weight has lost its share of the anchors
    entropy: float = 0.0
    matrix: Any = None
    factors: tuple[Singles, Singles] | None = None
    left_out: Any = None  # a sparse matrix of the pairs that no softmax has

    @property
    def is_linear(self) -> bool:
        """Whether there is an attraction, and ``attract`` applies it without visiting tiles."""
        return self.matrix is not None or self.factors is not None

    def attract(self, points: Singles) -> Singles:
        """Multiply these rows by the matrix of attractions."""
        if self.factors is not None:
            pair = np.stack(self.factors)
            return pair[::-1].T @ (pair @ points)
        return np.zeros_like(points) if self.matrix is None else np.asarray(self.matrix @ points)

    def tile(self, rows: slice, columns: slice) -> Singles | None:
        """Return a tile of the attractions, for reading only, or None if there are no tiles."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseTarget(Target):
    weights: Weights
    log_shares: Singles  # log(α_i / Y_i)
    kept: dict[tuple[int, int], Singles] = field(default_factory=dict)

    def attract(self, points: Singles) -> Singles:
        products = np.zeros_like(points)
        for rows, columns in tiles_of(len(points)):
            products[rows] += (tile := self.tile(rows, columns)) @ points[columns]
            if rows != columns:
                products[columns] += tile.T @ points[rows]
        return products

    def tile(self, rows: slice, columns: slice) -> Singles:
        if (rows.start, columns.start) in self.kept:
            return self.kept[rows.start, columns.start]
        classes, log_sizes = self.crowd.classes, np.log(self.crowd.candidates, dtype=np.float32)
        forward = self.weights.log_table(classes[rows], classes[columns]).astype(np.float32)
        symmetric = self.weights.symmetric
        backward = (
            forward if symmetric else self.weights.log_table(classes[columns], classes[rows]).T
        )
        backward = (backward + log_sizes[rows, None]).astype(np.float32, copy=False)
        backward += self.log_shares[columns]
        forward += log_sizes[columns]
        forward += self.log_shares[rows, None]
        if rows == columns:
            np.fill_diagonal(forward, LEAST_LOG)
            np.fill_diagonal(backward, LEAST_LOG)
        return _exponentiated(forward) + _exponentiated(backward)


def cheap_target(weights: Weights, crowd: Crowd) -> Target | None:
    """Build the target of class weights or sparse weights, which needs no pass over all pairs."""
    if weights.log_epsilon is not None:
        return _class_target(np.exp(weights.log_epsilon), crowd)
    logs = weights.sparse_logs(crowd.classes)
    return None if logs is None else _sparse_target(logs.tocoo(), crowd)


def thinned_target(weights: Weights, crowd: Crowd) -> Target | None:
    """Build a sparse target, if sampled rows show that only a few entries matter."""
    from scipy.sparse import coo_array

    count = len(crowd.classes)

    def strong(rows: slice) -> tuple[Floats, Indices, Indices]:
        table = weights.log_table(crowd.classes[rows], crowd.classes)
        points = np.arange(count)[rows]
        own = np.arange(len(points)), points
        diagonal, table[own] = table[own], -np.inf
        floors = table.max(axis=1, keepdims=True) + _FAINT
        table[own] = diagonal
        inside, columns = np.nonzero(table > floors)
        return table[inside, columns], points[inside], columns

    probe = slice(0, count, max(count // 64, 1))
    entries = len(strong(probe)[0]) * probe.step
    if entries > min(_SPARSE_ROW * count**2, _SPARSE_ENTRIES) or count > limits.SCANNED_CLASSES:
        return None
    parts = map(strong, row_blocks(count, count, least=32))
    logs, anchors, others = map(np.concatenate, zip(*parts, strict=True))
    return _sparse_target(coo_array((logs, (anchors, others)), shape=(count, count)), crowd)


def dense_target(weights: Weights, crowd: Crowd) -> DenseTarget:
    """Normalise every row in one pass, and keep the first tiles that this gives."""
    count, log_sizes = len(crowd.classes), np.log(crowd.candidates, dtype=np.float32)
    log_totals, entropies = np.empty(count), np.empty(count)
    kept = {}
    for rows, columns in tiles_of(count)[:KEPT_TILES]:
        shape = rows.stop - rows.start, columns.stop - columns.start
        kept[rows.start, columns.start] = np.zeros(shape, np.float32)
    for start in range(0, count, TILE_EDGE):
        rows = slice(start, min(start + TILE_EDGE, count))
        table = weights.log_table(crowd.classes[rows], crowd.classes)
        shares = np.empty(table.shape, np.float32)
        for block in row_blocks(*table.shape):
            points = np.arange(count)[rows][block]
            # A point's own entry is for its copies, of which a lone sample has none.
            logs, own = table[block], (np.arange(len(points)), points)
            logs[own] = np.where(crowd.copies[points] > 0, logs[own], -np.inf)
            peaks = logs.max(axis=1)
            logs -= np.nan_to_num(peaks, neginf=0)[:, None]
            logs = np.maximum(logs, LEAST_LOG, dtype=np.float32)
            terms = np.exp(logs + log_sizes)
            terms[own] = np.exp(logs[own]) * crowd.copies[points]
            totals = terms.sum(axis=1).astype(np.float64)
            log_totals[points] = peaks + np.log(totals)
            entropies[points] = np.log(totals) - np.einsum("ij,ij->i", terms, logs) / totals
            terms[own] = 0
            scales = crowd.anchors[points] * count * (peaks > -np.inf) / totals
            np.multiply(terms, scales[:, None], out=shares[block], dtype=np.float32)
        # A tile of the attraction takes these rows of T, and their transpose.
        for (first, second), tile in kept.items():
            if first == start:
                tile += shares[:, second : second + TILE_EDGE]
            if second == start:
                tile += shares[:, first : first + TILE_EDGE].T
    crowd = crowd._replace(anchors=crowd.anchors * (log_totals > -np.inf))
    log_shares = log_or_minus_infinity(crowd.anchors * count) - np.nan_to_num(log_totals, neginf=0)
    entropy = float(crowd.anchors @ entropies)
    return DenseTarget(
        crowd, entropy, weights=weights, log_shares=log_shares.astype(np.float32), kept=kept
    )


def _exponentiated(logs: Singles) -> Singles:
    return np.exp(np.maximum(logs, LEAST_LOG, out=logs), out=logs)


def _class_target(epsilon: float, crowd: Crowd) -> Target:
    strangers = epsilon * (crowd.candidates.sum() - crowd.candidates)
    totals = crowd.copies + strangers
    crowd = crowd._replace(anchors=crowd.anchors * (totals > 0))
    totals[totals == 0] = 1
    entropy = crowd.anchors @ np.log(totals)
    if not epsilon:
        return Target(crowd, float(entropy))
    entropy -= crowd.anchors @ (strangers / totals) * np.log(epsilon)
    shares = crowd.anchors * len(totals) * (epsilon / totals)
    return Target(
        crowd,
        float(entropy),
        factors=(shares.astype(np.float32), crowd.candidates.astype(np.float32)),
    )


def _sparse_target(logs: Any, crowd: Crowd) -> Target:
    from scipy.sparse import csr_array

    count = len(crowd.classes)
    counts = np.where(logs.row == logs.col, crowd.copies[logs.row], crowd.candidates[logs.col])
    rows, columns, values, counts = (
        part[counts > 0] for part in (logs.row, logs.col, logs.data, counts)
    )
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, rows, values)
    values = values - peaks[rows]
    log_p = values - np.log(np.bincount(rows, counts * np.exp(values), count)[rows])
    crowd = crowd._replace(anchors=crowd.anchors * (peaks > -np.inf))
    shares = crowd.anchors[rows] * counts * np.exp(log_p)
    entries = (count * shares * (rows != columns)).astype(np.float32)
    matrix = csr_array((entries, (rows, columns)), shape=(count, count))
    return Target(crowd, -float(shares @ log_p), matrix + matrix.T)
