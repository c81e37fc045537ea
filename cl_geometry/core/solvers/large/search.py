"""A large solve: a start, then sampled blocks, then all pairs for as long as that pays.

Each stage is given a fixed amount of work. As the labels grow in number, the steps on all pairs
dwindle to none and the sampled blocks carry the solve, so that no size is a cliff.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Singles, members
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.solvers.descent import Progress, Stop
from cl_geometry.core.solvers.large import starts, targets
from cl_geometry.core.solvers.large.descents import (
    descend_on_all_pairs,
    descend_on_samples,
    projected,
)
from cl_geometry.core.solvers.large.sampled_blocks import dense_gradient, linear_gradient
from cl_geometry.core.solvers.large.targets import Crowd, Target
from cl_geometry.core.solvers.solution import GOOD_ENOUGH, Job, Solution
from cl_geometry.core.solvers.width_bound import gap_bounds
from cl_geometry.core.weights.lazy import Weights

# Work is counted in pairs × (dim + 40), of which two cores do about 2e10 a second.
_WORK_ON_ALL_PAIRS, _WORK_ON_SAMPLES = 1.2e12, 4e11
_FEWEST_DENSE_STEPS, _MOST_STEPS = 6, 1_000
_FEWEST_PASSES, _MOST_PASSES = 10, 30
_THIN_DIM = 50  # with fewer columns, a tile's products get no cheaper
_SMALLEST_BLOCK = 256
_RATE = 0.5  # the length of Adam's first step, in kernel widths
_SMOOTHED_DIM = 32  # in more dimensions, points pass each other freely and noise is start enough


def solve_at_scale(job: Job) -> Solution:
    search = LargeSearch.of(job.problem, job.seed, job.budget)
    return search.solution(*search.refine(search.start(job)))


def _until_negligible(steps: int, progress: float) -> Stop:
    return Stop(steps, gap=tolerances.FLOAT32_GAP, progress=Progress(progress))


@dataclass(frozen=True, eq=False)
class LargeSearch:
    """A search with one point for each of the crowd's classes."""

    problem: Problem
    dim: int
    crowd: Crowd
    rng: np.random.Generator
    budget: Budget

    @classmethod
    def of(cls, problem: Problem, seed: int, budget: Budget) -> "LargeSearch":
        sizes = problem.weights.class_sizes
        crowd = Crowd.of_counts(np.arange(len(sizes)), sizes, sizes)
        return cls(problem, problem.width(), crowd, np.random.default_rng(seed), budget)

    def __len__(self) -> int:
        return len(self.crowd.classes)

    def start(self, job: Job) -> Singles:
        weights, similarity = self.problem.weights, self.problem.similarity
        shape = job.analysis.shape
        noise = starts.random_points(len(self), self.dim, similarity, self.rng)
        # The wide optimum of class weights is all in private axes, and so is no start.
        known = list(job.starts) if weights.kinds is None else []
        if not known and weights.kinds is None and shape is not None and shape.rank >= self.dim / 2:
            known = [shape.embedding.scaled(similarity.sharpness**-0.5)]
        if known:
            samples = members(weights.class_index)[self.crowd.classes]
            return starts.narrowed(known[0], samples, self.dim, similarity, noise)
        smoothing_pays = self.dim <= _SMOOTHED_DIM or len(self) <= limits.LANDMARKS
        if weights.kinds is not None:
            noise = starts.whitened(noise, self.crowd.anchors.astype(np.float32), similarity)
        elif smoothing_pays and (self._linear_target or self._affordable_steps > 50):
            noise = starts.smoothed(noise, self._target, similarity)
        if weights.kinds is not None and not weights.positive:  # SupCon's classes only repel
            return noise
        # The few passes over sampled blocks spread points far faster than they gather them.
        is_sparse = self._linear_target is not None and self._linear_target.matrix is not None
        return starts.in_cap(noise, similarity, 2.0 if self._samples and not is_sparse else 0.1)

    def refine(
        self, points: Singles, progress: float = tolerances.NEGLIGIBLE_PROGRESS
    ) -> tuple[Singles, str]:
        """Run both descents, and return the points with a description of what was done."""
        similarity, asked = self.problem.similarity, self.budget.max_iterations
        if similarity.spherical and self.dim == 1:  # the sphere is two points, with no gradient
            return min(points, np.abs(points), key=self._sampled_gap), "a choice of signs"
        if asked is None and self._random_points_are_near_the_bound():
            return points, "whitened random directions, which are near the entropic bound"
        steps, stages = self._affordable_steps, []
        if self._samples:
            points = self._descend_on_samples(points, None if steps else asked)
            stages.append("sampled blocks")
        if steps:
            stop = Stop(asked) if asked else _until_negligible(steps, progress)
            points = descend_on_all_pairs(points, self._target, similarity, stop, self.budget)
            stages.append("all pairs")
        return points, f"float32 descent on {', then on '.join(stages)}"

    def nearest(self, start: Floats) -> Floats:
        """Descend by small steps on all pairs, from a given point for each class."""
        similarity = self.problem.similarity
        points = start + 1e-4 * starts.random_points(len(self), self.dim, similarity, self.rng)
        points -= 0 if similarity.spherical else points.mean(axis=0)
        rounded = projected(points, similarity).astype(np.float32)
        if not (similarity.spherical and self.dim == 1):
            stop = _until_negligible(self._affordable_steps, tolerances.NEGLIGIBLE_PROGRESS)
            rounded = descend_on_all_pairs(rounded, self._target, similarity, stop, self.budget)
        return rounded.astype(np.float64)

    def solution(self, points: Singles, method: str) -> Solution:
        weights, wide = self.problem.weights, points.astype(np.float64)
        if not self.problem.similarity.spherical:
            wide -= weights.class_sizes @ wide / len(weights)
        embedding = BlockEmbedding.of_points(
            projected(wide, self.problem.similarity), weights.class_index
        )
        return Solution(embedding, method, converged=False, caveat=GOOD_ENOUGH)

    @property
    def _samples(self) -> bool:
        """Whether there are enough points for sampled blocks to pay."""
        return len(self) > 3 * limits.SAMPLED_BLOCK

    @property
    def _affordable_steps(self) -> int:
        # Dense tiles that are not kept have their weights computed anew in every step.
        rebuilt = 0 if self._linear_target else max(1 - targets.KEPT_PAIRS / len(self) ** 2, 0)
        columns = self.problem.weights.columns
        extra = rebuilt * (100 + (columns if math.isfinite(columns) else 0))
        steps = _WORK_ON_ALL_PAIRS / (len(self) ** 2 * (max(self.dim, _THIN_DIM) + 40 + extra))
        # Sampled blocks serve dense weights well, so a few steps would not repay their set-up.
        return (
            min(int(steps), _MOST_STEPS) if steps >= (_FEWEST_DENSE_STEPS if rebuilt else 2) else 0
        )

    @cached_property
    def _weights(self) -> Weights:
        return self.problem.weights.in_float32()

    @cached_property
    def _linear_target(self) -> Target | None:
        cheap = targets.cheap_target(self.problem.weights, self.crowd)
        if cheap is None and self._samples:
            return targets.thinned_target(self._weights, self.crowd)
        return cheap

    @cached_property
    def _target(self) -> Target:
        return self._linear_target or targets.dense_target(self._weights, self.crowd)

    def _random_points_are_near_the_bound(self) -> bool:
        """Say whether a proof puts random directions so near the optimum that steps won't pay."""
        if not self._samples:
            return False
        lowest, of_random_points = gap_bounds(self.problem)
        return of_random_points <= lowest * (1 + tolerances.NEGLIGIBLE_INTERVAL)

    def _sampled_gap(self, points: Singles) -> float:
        """Estimate the gap from anchors that never change, so that two estimates compare well."""
        pairs = Pairs(
            self.problem.weights, self.crowd.classes, self.crowd.candidates.astype(np.intp)
        )
        return pairs.at_rows(points, self.problem.similarity).estimate(512, Budget())

    def _descend_on_samples(self, start: Singles, asked_passes: int | None) -> Singles:
        similarity, linear = self.problem.similarity, self._linear_target
        affordable = _WORK_ON_SAMPLES / (len(self) * (self.dim + 40))  # block size × passes
        size = int(np.clip(affordable / _MOST_PASSES, _SMALLEST_BLOCK, limits.SAMPLED_BLOCK))
        passes = asked_passes or int(np.clip(affordable / size, _FEWEST_PASSES, _MOST_PASSES))

        def gradient_at(points: Singles) -> Singles:
            blocks = np.array_split(self.rng.permutation(len(self)), math.ceil(len(self) / size))
            if linear is None:
                return dense_gradient(points, blocks, self._weights, self.crowd, similarity)
            return linear_gradient(points, blocks, linear, similarity)

        moved = descend_on_samples(start, gradient_at, similarity, passes, _RATE, self.budget)
        return min(start, moved, key=self._sampled_gap)  # noise can spoil a start that was good
