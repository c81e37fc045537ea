"""What each sample's nearest neighbours show: copies, hubs, and documents that were not judged."""

import math
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.logits import PlacedTower, place
from cl_geometry.core.scoring.neighbours import JudgedNeighbours, Neighbours
from cl_geometry.core.scoring.sweep import Sweep
from cl_geometry.core.scoring.targets import TargetsOf, targets_of
from cl_geometry.core.weights.lazy import Weights

NEAREST = 10
_CLOSE = 0.35  # A copy is at most this share as far away as the last of the nearest is.
_BY_CHANCE = 0.1  # so many pairs of a whole set may be taken for copies, or samples for hubs
_ROUNDING = 1e-6  # of a row's length
_HEAVIER = 1.25  # Real tails reach further than a geometric one, so a hub needs this margin.
_HUB = 5  # A hub is among the nearest of at least this many times the usual number of anchors.


class Neighbourhoods(NamedTuple):
    """Its fields are those of an ``Audit``. They are None if nobody looked."""

    duplicates: Indices | None = None
    conflicts: int = 0
    hubs: Indices | None = None
    hub_counts: Indices | None = None
    outranking: Indices | None = None

    @classmethod
    def of_one_tower(cls, features: Embedding, groups: Indices | None, budget: Budget) -> Self:
        (tower,), index = (
            place(features.towers, features.similarity.metric),
            features.weights.class_index,
        )
        nearest = _nearest(tower, tower, None, budget).nearest
        copies, is_copy = _copies(tower, nearest)
        codes = [index] if groups is None else [index, groups]
        return cls(*_conflicts_first(copies, codes), *_hubs(nearest[~is_copy], len(index)))

    @classmethod
    def of_documents(cls, features: Embedding, weights: Weights, budget: Budget) -> Self:
        """The first side of the ``weights`` has the queries as its anchors."""
        queries, documents = place(features.towers, features.similarity.metric)
        ranked = _nearest(queries, documents, targets_of(weights, weights.sides[0]), budget)
        assert isinstance(ranked, JudgedNeighbours)
        copies = _copies(documents, _nearest(documents, documents, None, budget).nearest)[0]
        duplicates = _conflicts_first(copies, [weights.towers[1].class_index])
        return cls(*duplicates, *_hubs(ranked.nearest, weights.shape[1]), _outranking(ranked))


def _conflicts_first(copies: Indices, codes: list[Indices]) -> tuple[Indices, int]:
    differs = np.any([own[copies[:, 0]] != own[copies[:, 1]] for own in codes], axis=0)
    return copies[np.argsort(~differs, kind="stable")], int(differs.sum())


def _nearest(
    anchors: PlacedTower, candidates: PlacedTower, targets: TargetsOf | None, budget: Budget
) -> Neighbours:
    rows = np.arange(len(anchors.points))
    sweep = Sweep(anchors, candidates, targets, anchors is not candidates)
    depth = min(NEAREST, sweep.width - (anchors is candidates))
    reader = (JudgedNeighbours if targets else Neighbours)(len(rows), max(depth, 1))
    sweep.run(rows, 1 / (sweep.reach(1.0) or 1), [reader], budget)
    return reader


def _copies(tower: PlacedTower, neighbours: Indices) -> tuple[Indices, np.ndarray]:
    """Return the pairs that are nearly one point, the closest first, and which neighbours they are.

    In few dimensions, unrelated samples come close by chance, and a copy must then be closer still.
    """
    distances = np.empty(neighbours.shape)
    for block in row_blocks(len(neighbours), neighbours.shape[1] * tower.points.shape[1], least=16):
        points, others = tower.rows(block), tower.rows(neighbours[block].ravel())
        offsets = others.reshape(len(points), neighbours.shape[1], -1) - points[:, None]
        distances[block] = np.linalg.norm(offsets, axis=2)
    reach = distances.max(axis=1, keepdims=True)
    reach = np.maximum(reach, np.median(reach) / 2)  # Over ten copies are each other's nearest.
    share = min((_BY_CHANCE / distances.size) ** (1 / _dimension(distances)), _CLOSE)
    is_copy = distances <= share * reach + _ROUNDING * tower.longest
    is_copy &= neighbours != np.arange(len(neighbours))[:, None]
    pairs = np.sort(np.column_stack([is_copy.nonzero()[0], neighbours[is_copy]]), axis=1)
    pairs, first = np.unique(pairs, axis=0, return_index=True)
    return pairs[np.argsort(distances[is_copy][first], kind="stable")], is_copy


def _dimension(distances: Floats) -> float:
    """Estimate the dimension of the data from how distances grow, as Levina and Bickel do."""
    ordered = np.sort(distances[distances.min(axis=1) > 0], axis=1)
    if not ordered[:, 1:].size:
        return 1.0
    return max(
        1 / (float(np.median(np.log(ordered[:, -1:] / ordered[:, :-1]).mean(axis=1))) or 1), 1
    )


def _hubs(neighbours: Indices, candidates: int) -> tuple[Indices, Indices]:
    """Return the candidates that are listed far more often than the tail of the others explains."""
    counts = np.bincount(neighbours.ravel(), minlength=candidates)
    low, high = np.quantile(counts, [0.75, 0.95])
    # The tail falls fivefold between those two, and this is how far it would reach at that pace.
    reach = high + max(high - low, 1) * math.log(0.05 * candidates / _BY_CHANCE + 1, 5)
    found = np.flatnonzero(counts > max(_HEAVIER * reach, _HUB * counts.mean()))
    found = found[np.argsort(-counts[found], kind="stable")]
    return found, counts[found]


def _outranking(ranked: JudgedNeighbours) -> Indices:
    """Return each query with the documents of no weight that it ranks above all its positives."""
    is_above = (np.cumsum(ranked.gains, axis=1) == 0) & (ranked.positives[:, None] > 0)
    return np.column_stack([is_above.nonzero()[0], ranked.nearest[is_above]])
