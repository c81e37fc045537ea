"""The bound and the gap of two towers, summed over their pairs or estimated from some anchors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.problem.block_embedding import Groups, SharedAxesEmbedding
from cl_geometry.core.problem.pairwise import Pairs
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.problem.tower_terms import binary_cross_entropies, binary_entropies
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import ROWS, TwoTowerWeights

_BATCH_ENTRIES = 2**21
_COPIED_ENTRIES = 2**25  # a tower up to this size is held in float64

Towers: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class TowerPairs(Pairs):
    """Groups of rows followed by groups of columns. An anchor sees the other tower alone.

    ``logits`` is asked for groups of one tower at a time, and answers for the other tower.
    """

    weights: TwoTowerWeights

    @classmethod
    def of_towers(
        cls, weights: TwoTowerWeights, towers: Towers, temperature: float
    ) -> "TowerPairs":
        """Build the pairs of an embedding that has a row for each sample of each tower."""
        sizes = np.ones_like(weights.class_index)
        return cls(weights, weights.class_index, sizes, logits_between(towers, temperature))

    @classmethod
    def of_groups(cls, weights: Weights, groups: Groups, similarity: Similarity) -> "TowerPairs":
        assert isinstance(weights, TwoTowerWeights)
        embedding, points = groups.embedding, groups.points
        split = weights.table_shape[ROWS]  # an optimum has one point for each class
        if not isinstance(embedding, SharedAxesEmbedding):
            centres = embedding.centres[groups.blocks]
            logits = logits_between((centres[:split], centres[split:]), similarity.temperature)
            return cls(weights, groups.classes, groups.sizes, logits)

        def by_structure(own: Indices) -> Floats:
            others = points[split:] if own[0] < split else points[:split]
            distances = embedding.squared_distances(points[own], others)
            return (1 - distances / 2) / similarity.temperature

        return cls(weights, groups.classes, groups.sizes, by_structure, weights.kinds)

    @cached_property
    def towers(self) -> tuple[slice, slice]:
        """The places of the groups of rows and of the groups of columns."""
        split = int(np.count_nonzero(self.classes < self.weights.table_shape[ROWS]))
        return slice(0, split), slice(split, len(self.classes))

    @property
    def width(self) -> float:
        rows, columns = self.towers[0].stop, len(self.classes) - self.towers[0].stop
        return float(len(self.weights.anchor_towers) * rows * columns / (rows + columns))

    def terms(self, groups: Indices, budget: Budget) -> tuple[Floats, np.ndarray]:
        """Return each group's term, scaled so that in the mean each tower counts the same."""
        values, is_anchor = self.unscaled_terms(groups, budget)
        anchors = self.sizes * self.weights.known_anchors[self.classes]
        for tower in self.weights.anchor_towers:
            own = self.towers[tower]
            share = len(self.weights.anchor_towers) * anchors[own].sum() / anchors.sum()
            values[(groups >= own.start) & (groups < own.stop)] /= share
        return values, is_anchor

    def unscaled_terms(self, groups: Indices, budget: Budget) -> tuple[Floats, np.ndarray]:
        """Return the gap of an anchor of each group, or its entropy if there are no logits."""
        weights, values = self.weights, np.zeros(len(groups))
        is_anchor = weights.known_anchors[self.classes[groups]]
        for tower in weights.anchor_towers:
            own, other = self.towers[tower], self.towers[1 - tower]
            first, other_first = (weights.towers[side].classes.start for side in (tower, 1 - tower))
            places = np.flatnonzero(is_anchor & (groups >= own.start) & (groups < own.stop))
            candidates, counts = self.classes[other] - other_first, self.sizes[other]
            # A matrix product needs many rows at a time to be fast.
            for batch in row_blocks(
                len(places), len(counts), min(128, _BATCH_ENTRIES // len(counts))
            ):
                rows = groups[places[batch]]
                log_weights = weights.cross_table(self.classes[rows] - first, candidates, tower)
                logits = self.logits(rows) if self.logits else None
                values[places[batch]] = anchor_terms(log_weights, logits, counts, weights.bias)
                budget.step("summing over pairs")
        return np.maximum(values, 0), is_anchor


def pairs_type(weights: Weights) -> type[Pairs]:
    """Return the class that sums the loss of these weights."""
    return TowerPairs if isinstance(weights, TwoTowerWeights) else Pairs


def weight_entropy(weights: Weights) -> float:
    """Return the mean entropy of an anchor's normalised weights, the log of its positives.

    Under a softmax this is the entropic bound. The sigmoid loss has the same positives.
    """
    if isinstance(weights, TwoTowerWeights):
        weights = replace(weights, bias=None)
    return pairs_type(weights).of_weights(weights).mean()


def logits_between(towers: Towers, temperature: float) -> Callable[[Indices], Floats]:
    """Return a function from some samples of one tower to their logits against the other.

    The samples of the second tower are numbered after those of the first. Rows are normalised.
    """
    held = [directions(tower) if tower.size <= _COPIED_ENTRIES else None for tower in towers]

    def logits(samples: Indices) -> Floats:
        side = int(samples[0] >= len(towers[0]))
        anchors = directions(towers[side][samples - side * len(towers[0])]) / temperature
        others, unit = towers[1 - side], held[1 - side]
        if unit is not None:
            return anchors @ unit.T
        return np.hstack([anchors @ directions(others[b]).T for b in row_blocks(*others.shape)])

    return logits


def collapsed_loss(weights: TwoTowerWeights, temperature: float) -> float:
    """Return the least loss with each tower on one point, where nothing has been learned."""
    rows, columns = weights.shape
    if weights.bias is None:
        return float(np.mean([math.log(weights.shape[1 - t]) for t in weights.anchor_towers]))
    return columns * constant_sigmoid_loss(
        weights.total / (rows * columns), weights.bias, temperature
    )


def constant_sigmoid_loss(mean_target: float, bias: float, temperature: float) -> float:
    """Return the least mean loss of a pair, if all pairs have one and the same cosine."""
    with np.errstate(divide="ignore"):
        best = np.log(mean_target) - np.log1p(-min(mean_target, 1.0))
    logit = np.clip(best, bias - 1 / temperature, bias + 1 / temperature)
    return float(binary_cross_entropies(np.array(logit), np.array(mean_target))[0])


def anchor_terms(
    log_weights: Floats, logits: Floats | None, counts: Indices, bias: float | None
) -> Floats:
    """Return each row's gap or, with no logits, its entropy. Column j stands for ``counts[j]``."""
    if bias is not None:
        target = np.exp(log_weights)
        table = binary_entropies(target)
        if logits is not None:
            table = binary_cross_entropies(logits + bias, target)[0] - table
        sums: Floats = table @ counts
        return sums
    log_counts = np.log(counts)
    target, log_p = log_softmax(log_weights + log_counts)
    table = log_counts - log_p if logits is None else log_p - log_softmax(logits + log_counts)[1]
    means: Floats = np.einsum("ij,ij->i", target, table)
    return means
