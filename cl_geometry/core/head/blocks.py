"""``Block``: the loss among a few thousand samples, with its gradient by their logits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Floats, Indices, ranks_within, squared_norms
from cl_geometry.base.sigmoid import binary_cross_entropies
from cl_geometry.core.scoring.sweep import LEFT_OUT
from cl_geometry.core.scoring.targets import DenseTargets
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_LOWEST_LOGIT = -60.0  # The exponential of a lower one soon turns subnormal in float32, and slow.
_RUN = 16  # So many related samples go into a block together, so that each has its positives.


@dataclass(frozen=True, eq=False)
class Block:
    rows: Indices  # among the samples of the first tower
    columns: Indices  # among those of the last
    targets: Array  # Each is multiplied by its anchor's share of the loss.
    shares: dict[int, Array]  # of the anchors, by the axis along which their softmax runs
    offsets: Array | float  # which are added to the logits of each row
    left_out: Any  # an index of the pairs that count for nothing, as a sample with itself does

    @classmethod
    def of(
        cls, weights: Weights, rows: Indices, columns: Indices, is_balanced: bool, dtype: Any
    ) -> Self:
        """With ``is_balanced``, each class counts the same, as an anchor and as a candidate."""
        own, others = weights.towers[0].class_index[rows], weights.towers[-1].class_index[columns]
        is_two, offsets = isinstance(weights, TwoTowerWeights), np.zeros(())
        kinds, places = np.unique(others, return_inverse=True)
        logs = (weights.log_table(own, kinds) + weights.log_scale).take(places, axis=1)
        left_out: Any = tuple(
            np.intersect1d(rows, columns[: 0 if is_two else None], return_indices=True)[1:]
        )
        if (first := weights.sides[0]).left_out is not None:
            mask = (
                first.left_out(others, own).T
                if first.anchors.number
                else first.left_out(own, others)
            )
            mask[left_out] = True
            left_out = mask
        logs[left_out] = -np.inf
        if weights.bias is not None:
            targets = (np.exp(logs) / len(rows)).astype(dtype)
            return cls(rows, columns, targets, {}, weights.bias, left_out)
        if is_balanced:
            logs += (offsets := np.log(sample_shares(others, True)))
        targets, shares = np.zeros(logs.shape, dtype), {}
        for side in weights.sides:
            turned = np.transpose if side.anchors.number else np.asarray
            found = DenseTargets.of(turned(logs).copy(), np.dtype(dtype))
            share = found.totals * (sample_shares(own, True) if is_balanced else 1)
            if side.anchors.number and weights.known_anchors is not None:
                share *= weights.known_anchors[side.anchors.classes][others]
            share = (share * side.share / (share.sum() or 1)).astype(dtype)[:, None]
            targets += turned(found.values * share)
            shares[1 - side.anchors.number] = turned(share)
        return cls(rows, columns, targets, shares, offsets.astype(dtype), left_out)

    def loss(self, logits: Array) -> tuple[float, Array]:
        """Return the loss and its gradient. The logits are overwritten."""
        logits += self.offsets
        if not self.shares:
            logits[self.left_out] = LEFT_OUT
            losses, slopes = binary_cross_entropies(logits, len(logits) * self.targets)
            return float(losses.sum(dtype=np.float64)) / len(logits), slopes / len(logits)
        loss, gradient = -np.vecdot(self.targets, logits).sum(dtype=np.float64), -self.targets
        logits[self.left_out] = LEFT_OUT
        for axis, shares in self.shares.items():
            peaks = logits.max(axis, keepdims=True)
            terms = np.subtract(logits, peaks, out=None if len(self.shares) > 1 else logits)
            np.exp(np.maximum(terms, _LOWEST_LOGIT, out=terms), out=terms)
            sums = terms.sum(axis, keepdims=True)
            loss += (shares * (peaks + np.log(sums))).sum(dtype=np.float64)
            gradient += np.multiply(terms, shares / sums, out=terms)
        return float(loss), gradient


def similarities(rows: Array, columns: Array, is_distance: bool) -> Array:
    """Return the inner products, or else the negative squared distances."""
    if not is_distance:
        return rows @ columns.copy().T  # NumPy's path for a matrix times itself is the slower one.
    table = 2 * rows @ columns.T
    table -= squared_norms(rows)[:, None]
    table -= squared_norms(columns)
    return table


def sample_shares(classes: Indices, is_balanced: bool) -> Floats:
    """Return shares that sum to 1, and are equal for all samples or else for all classes."""
    shares: Floats = 1 / np.bincount(classes)[classes] if is_balanced else np.ones(len(classes))
    return shares / float(shares.sum())


def neighbourly_order(weights: Weights) -> Indices:
    """Order the classes at random, or those of a sparse matrix so that neighbours stay near."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if (links := weights.sparse_logs()) is None:
        return np.random.default_rng(0).permutation(weights.class_count)
    links.data[:] = 1
    return np.asarray(reverse_cuthill_mckee(links), np.intp)


def mixed_rows(weights: Weights) -> Iterator[Indices]:
    """Yield the rows of one tower in blocks that each have many classes, and positives of each."""
    rng, index = np.random.default_rng(0), weights.class_index
    shuffled, places = rng.permutation(len(index)), np.argsort(neighbourly_order(weights))[index]
    ranks = np.empty_like(index)
    ranks[shuffled] = ranks_within(index[shuffled])
    is_sparse = weights.sparse_logs(slice(1)) is not None
    runs = places // (4 * _RUN) if is_sparse else places + len(index) * (ranks // _RUN)
    runs = np.unique(runs, return_inverse=True)[1]
    order = np.lexsort((places, rng.permutation(runs.max() + 1)[runs]))
    yield from np.array_split(order, -(-len(order) // limits.HEAD_BLOCK))


def queries_with_documents(weights: TwoTowerWeights) -> Iterator[tuple[Indices, Indices]]:
    """Yield blocks of queries, each with its positives and as many random documents as fit."""
    rng, (height, width) = np.random.default_rng(0), weights.shape
    if height * width <= limits.HEAD_BLOCK**2:
        yield np.arange(height), np.arange(width)
        return
    (rows, columns), support = weights.towers, weights.support
    for own in np.array_split(rng.permutation(height), -(-3 * height // limits.HEAD_BLOCK)):
        is_positive = support[rows.class_index[own]].sum(axis=0)[columns.class_index] > 0
        is_listed = is_positive
        if weights.left_out is not None and weights.left_out.lists_candidates:
            is_listed = (
                weights.left_out.marked(rows.class_index[own], columns.class_index).sum(axis=0) > 0
            )
        order = np.lexsort((rng.random(width), ~is_listed, ~is_positive))
        yield own, order[: limits.HEAD_BLOCK**2 // len(own)]
