"""Batches that were drawn, their losses at an embedding, and the means of those."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, sums_by, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batch, Batching
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem, collapsed_loss
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.weights.lazy import Weights

_SAMPLED_PAIRS, _FEWEST_BATCHES, _MOST_BATCHES = 5e7, 8, 4_000
_SAMPLED_TOWER_PAIRS, _MOST_PAIR_BATCHES = 5e6, 1_000  # Two towers have no classes to save work.
_SCORED_PAIRS = 2**21  # of one batch; past this, only some of its anchors are scored


class Expectation(NamedTuple):
    """Means over the batches, in nats."""

    floor: float
    gap: float  # the least that was found
    least_gap: float  # a proved lower bound on it
    collapsed: float
    log_positives: float  # the entropy of an anchor's normalised weights, under either loss
    dim: int | None  # the width that was assumed
    assumed: str  # what has that gap, in words
    is_estimate: bool = False  # whether it is that of a model of the optimum, with no search
    standard_error: float = 0.0
    prototypes: Callable[[], Floats | None] = lambda: None  # They are built only if asked for.


def random_directions(count: int, dim: int, seed: int | np.random.Generator) -> Floats:
    return unit_rows(np.random.default_rng(seed).standard_normal((count, dim)))


@dataclass(frozen=True)
class ScoredBatches:
    """The batches that a result is reported on."""

    problem: Problem
    batching: Batching
    batches: list[Batch]
    are_all: bool  # whether the sampler has no other batches
    fitted: Indices  # the steps of the batches that an embedding may be fitted to
    rng: np.random.Generator

    @classmethod
    def drawn(cls, problem: Problem, batching: Batching, seed: int, wanted: int) -> Self:
        """Draw as many batches as can be afforded, out of ``wanted`` steps."""
        rng = np.random.default_rng(seed)
        steps = batching.sampler.steps(wanted, batching.queue, rng)
        groups = min(batching.rows, 4 * problem.weights.class_count)  # a class may spread a little
        pairs = min(batching.rows - batching.queue, groups) * groups + 20 * batching.rows
        count = int(np.clip(_SAMPLED_PAIRS / pairs, _FEWEST_BATCHES, _MOST_BATCHES))
        listed, most = len(steps.reported), min(count, limits.EXACT_PAIRS / pairs)
        if batching.pairs:  # A formula may only need to count them, so a longer list is read whole.
            most = _MOST_PAIR_BATCHES
            count = int(np.clip(_SAMPLED_TOWER_PAIRS / batching.rows**2, _FEWEST_BATCHES, most))
        are_all = steps.are_all and listed <= most
        count = listed if are_all else max(min(listed, count), _FEWEST_BATCHES)
        batches = list(batching.batches(np.resize(steps.reported, count), rng))
        return cls(problem, batching, batches, are_all, steps.fitted, rng)

    @cached_property
    def is_exact(self) -> bool:
        """Whether a mean has no sampling error, as every anchor of every batch is scored."""
        most = 4 * self.problem.weights.class_count
        pairs = sum(min(batch.anchors, most) * min(len(batch.rows), most) for batch in self.batches)
        return self.are_all and pairs <= limits.EXACT_PAIRS

    def with_anchors(self) -> tuple[Self, Floats]:
        """Leave out the batches that have no anchor, and return the floors of the others too."""
        floors = self.floors(self.problem.weights)
        batches = list(itertools.compress(self.batches, has_anchor := ~np.isnan(floors)))
        if len(batches) < (1 if self.is_exact else 2):
            raise ValueError(
                f"{len(batches)} of {len(floors):,} sampled batches had a positive pair; "
                "raise batch_size, add views, or use per_class=2"
            )
        return replace(self, batches=batches), floors[has_anchor]

    def floors(self, weights: Weights) -> Floats:
        """Return each batch's floor under these weights, or NaN if it has no anchor."""

        def pairs(classes: Indices, sizes: Indices) -> Pairs:
            kinds = None if weights.log_epsilon is None else sizes
            return Pairs(weights, classes, sizes, kinds=kinds)

        return self._means(weights.class_index, pairs)

    def gaps(self, embedding: BlockEmbedding) -> Floats:
        weights, similarity = self.problem.weights, self.problem.similarity
        codes = weights.class_index + weights.class_count * embedding.point_of_sample

        def pairs(distinct: Indices, sizes: Indices) -> Pairs:
            points, classes = np.divmod(distinct, weights.class_count)
            return Pairs(weights, classes, sizes).at_points(embedding, points, similarity)

        return self._means(codes, pairs)

    def gaps_of_random_directions(self, dim: int) -> Floats:
        """Score random directions. Only a batch's own classes get one, however many there are."""
        weights, similarity = self.problem.weights, self.problem.similarity

        def pairs(classes: Indices, sizes: Indices) -> Pairs:
            points = random_directions(len(classes), dim, self.rng)
            return Pairs(weights, classes, sizes).at_rows(points, similarity)

        return self._means(weights.class_index, pairs)

    def collapsed_loss(self) -> float:
        weights, temperature = self.problem.weights, self.problem.similarity.temperature
        if weights.bias is None and weights.leaves_pairs_out:
            point = BlockEmbedding.of_points(np.ones((1, 1)), np.zeros_like(weights.class_index))
            return float(np.mean(self.floors(weights) + self.gaps(point)))
        if weights.bias is None:
            itself = weights.sides[0].leaves_out_itself
            return float(np.mean([math.log(len(batch.rows) - itself) for batch in self.batches]))
        parts = (weights[batch.rows[: batch.anchors], batch.rows] for batch in self.batches)
        return float(np.mean([collapsed_loss(part, temperature) for part in parts]))

    def _means(self, codes: Indices, pairs_of: Callable[[Indices, Indices], Pairs]) -> Floats:
        """Average the terms over each batch's anchors. Equal batches are scored only once."""
        known: dict[bytes, float] = {}
        means, by_tower = [], [codes[tower.samples] for tower in self.problem.weights.towers]
        for batch in self.batches:
            distinct, sizes, anchors = counts = np.hstack([batch.counts(own) for own in by_tower])
            if (key := counts.tobytes()) not in known or len(distinct) ** 2 > _SCORED_PAIRS:
                known[key] = self._mean(pairs_of(distinct, sizes), anchors)
            means.append(known[key])
        return np.array(means)

    def _mean(self, pairs: Pairs, anchors_by_group: Indices) -> float:
        groups, kind_of_group = pairs.representatives()
        anchors = sums_by(kind_of_group, anchors_by_group)
        chosen = np.flatnonzero(anchors)
        affordable = (_SCORED_PAIRS // len(pairs.sizes) + 16) * len(pairs.spans)
        if len(chosen) > affordable and not self.is_exact:
            if pairs.weights.log_epsilon == -np.inf:  # so that no draw is spent on a lone sample
                chosen = chosen[pairs.sizes[groups[chosen]] > 1]
            chosen = self.rng.permutation(chosen)[:affordable]
        values, is_anchor = pairs.terms(groups[chosen], Budget())
        shares = pairs.shares(groups[chosen], anchors[chosen] * is_anchor)
        return float(shares @ values) if shares.any() else np.nan
