"""Drawn batches as rows of the weights, and their losses at an embedding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, sums_by, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.samplers import Sampler, Steps, Uniform
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.pairwise import Pairs
from cl_geometry.core.problem.problem import Problem

_SAMPLED_PAIRS, _FEWEST_BATCHES, _MOST_BATCHES = 5e7, 8, 4_000
_SCORED_PAIRS = 2**21  # of one batch; past this, only some of its anchors are scored


class Batch(NamedTuple):
    rows: Indices  # of the weights with their views: first the anchors, and then the queue
    anchors: int

    def counts(self, codes: Indices) -> tuple[Indices, Indices, Indices]:
        """Return the distinct codes of the rows, and how many candidates and anchors have each."""
        distinct, index, candidates = np.unique(
            codes[self.rows], return_inverse=True, return_counts=True
        )
        return distinct, candidates, np.bincount(index[: self.anchors], minlength=len(distinct))


@dataclass(frozen=True)
class Batching:
    """A sampler, the views of each sample that it draws, and the rows of a queue."""

    sampler: Sampler
    views: int
    queue: int

    @property
    def rows(self) -> int:
        return self.sampler.batch_size * self.views + self.queue

    @property
    def pools_its_queue(self) -> bool:
        """Whether the anchors are a random part of the batch and queue, all with positives."""
        weights = self.sampler.weights
        only_views = weights.class_count == len(weights) and self.views > 1
        return (
            only_views
            and isinstance(self.sampler, Uniform)
            and self.rows <= len(weights) * self.views
        )

    def batches(self, steps: Indices, rng: np.random.Generator) -> Iterator[Batch]:
        offsets, more = (
            len(self.sampler.weights) * np.arange(self.views),
            -(-self.queue // self.views),
        )
        for step in steps:
            samples, queued = self.sampler.draw_with_queue(rng, int(step), more)
            rows = (np.append(samples, queued)[:, None] + offsets).ravel()
            anchors = len(samples) * self.views
            yield Batch(rows[: anchors + self.queue], anchors)


def random_directions(count: int, dim: int, seed: int | np.random.Generator) -> Floats:
    return unit_rows(np.random.default_rng(seed).standard_normal((count, dim)))


@dataclass(frozen=True)
class ScoredBatches:
    """The batches that a result is reported on."""

    problem: Problem
    batches: list[Batch]
    is_exact: bool  # whether they are all the batches that there are, with every anchor scored
    rng: np.random.Generator

    @classmethod
    def drawn(
        cls, problem: Problem, batching: Batching, steps: Steps, rng: np.random.Generator
    ) -> "ScoredBatches":
        groups = min(batching.rows, 4 * problem.weights.class_count)  # a class may spread a little
        pairs = min(batching.rows - batching.queue, groups) * groups + 20 * batching.rows
        count = int(np.clip(_SAMPLED_PAIRS / pairs, _FEWEST_BATCHES, _MOST_BATCHES))
        few = len(steps.reported) <= count and len(steps.reported) * pairs <= limits.EXACT_PAIRS
        is_exact = steps.are_all and few
        chosen = (
            steps.reported
            if is_exact
            else np.resize(
                steps.reported[:count], max(min(len(steps.reported), count), _FEWEST_BATCHES)
            )
        )
        return cls(problem, list(batching.batches(chosen, rng)), is_exact, rng)

    def floors(self) -> Floats:
        """Return each batch's entropic bound, or NaN if it has no anchor."""
        weights = self.problem.weights

        def pairs(classes: Indices, sizes: Indices) -> Pairs:
            return Pairs(weights, classes, sizes, kinds=None if weights.kinds is None else sizes)

        return self._means(weights.class_index, pairs)

    def gaps(self, embedding: BlockEmbedding) -> Floats:
        weights, sharpness = self.problem.weights, self.problem.similarity.sharpness

        def pairs(codes: Indices, sizes: Indices) -> Pairs:
            points, classes = np.divmod(codes, weights.class_count)

            def logits(groups: Indices) -> Floats:
                return -sharpness * embedding.squared_distances(points[groups], points)

            return Pairs(weights, classes, sizes, logits)

        return self._means(
            weights.class_index + weights.class_count * embedding.point_of_sample, pairs
        )

    def gaps_of_random_directions(self, dim: int) -> Floats:
        """Score random directions. Only a batch's own classes get one, however many there are."""
        weights, similarity = self.problem.weights, self.problem.similarity

        def pairs(classes: Indices, sizes: Indices) -> Pairs:
            points = random_directions(len(classes), dim, self.rng)
            return Pairs.of_points(weights, classes, sizes, points, similarity)

        return self._means(weights.class_index, pairs)

    def _means(self, codes: Indices, pairs_of: Callable[[Indices, Indices], Pairs]) -> Floats:
        """Average the terms over each batch's anchors. Equal batches are scored only once."""
        known: dict[bytes, float] = {}
        means = []
        for batch in self.batches:
            distinct, sizes, anchors = counts = batch.counts(codes)
            key = np.concatenate(counts).tobytes()
            if key not in known or len(distinct) ** 2 > _SCORED_PAIRS:
                known[key] = self._mean(pairs_of(distinct, sizes), anchors)
            means.append(known[key])
        return np.array(means)

    def _mean(self, pairs: Pairs, anchors_by_group: Indices) -> float:
        groups, kind_of_group = pairs.representatives()
        anchors = sums_by(kind_of_group, anchors_by_group)
        chosen, affordable = np.flatnonzero(anchors), _SCORED_PAIRS // len(pairs.sizes) + 16
        if len(chosen) > affordable and not self.is_exact:
            if pairs.weights.log_epsilon == -np.inf:  # so that no draw is spent on a lone sample
                chosen = chosen[pairs.sizes[groups[chosen]] > 1]
            chosen = self.rng.permutation(chosen)[:affordable]
        values, is_anchor = pairs.terms(groups[chosen], Budget())
        shares = anchors[chosen] * is_anchor
        return float(shares @ values / shares.sum()) if shares.any() else np.nan
