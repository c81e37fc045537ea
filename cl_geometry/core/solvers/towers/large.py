"""Two towers with too many pairs for a table: sampled negatives, then all pairs while that pays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Array, Indices, Singles, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.descent import Iterate, Progress, Stop, descend
from cl_geometry.core.solvers.large import starts
from cl_geometry.core.solvers.large.descents import along_sphere, descend_on_samples, projected
from cl_geometry.core.solvers.scaling import Scaling
from cl_geometry.core.solvers.solution import GOOD_ENOUGH, Job, Solution
from cl_geometry.core.solvers.towers.sparse_loss import SparseSide

# Work is counted in pairs × (dim + 40), as it is for one tower.
_WORK_ON_ALL_PAIRS, _WORK_ON_SAMPLES = 1.2e12, 4e11
_FEWEST_STEPS, _MOST_STEPS = 3, 1_000
_FIRST_STEPS = 15  # These gain little while the curvature is being learned, so they end no descent.
_FEWEST_PASSES, _MOST_PASSES = 30, 300
_NEGATIVES = 512  # for each anchor, in each pass
_RATE = 0.5  # the length of Adam's first step, in kernel widths


def solve_sparse_towers(job: Job) -> Solution:
    weights = job.problem.tower_weights
    similarity = job.problem.similarity
    dim = job.problem.width()
    sides = [SparseSide.of(weights, side, similarity.temperature) for side in weights.sides]
    landscape = SparseLandscape(sides, similarity, dim)
    rng, asked = np.random.default_rng(job.seed), job.budget.max_iterations
    points, stages = _start(sides[0], weights.class_count, dim, similarity, rng), []
    steps = min(int(_WORK_ON_ALL_PAIRS / landscape.work()), _MOST_STEPS)
    if dim > 1:  # In one dimension the sphere is two points, and has no gradient.
        affordable = _WORK_ON_SAMPLES / landscape.work(_NEGATIVES)
        passes = int(np.clip(affordable, _FEWEST_PASSES, _MOST_PASSES))
        passes = passes if steps >= _FEWEST_STEPS else asked or passes
        points = landscape.descend_on_samples(points, passes, rng, job.budget)
        stages.append("sampled negatives")
    if dim > 1 and steps >= _FEWEST_STEPS:
        progress = Progress(tolerances.NEGLIGIBLE_PROGRESS, free_steps=_FIRST_STEPS)
        stop = Stop(asked) if asked else Stop(steps, gap=tolerances.FLOAT32_GAP, progress=progress)
        points = landscape.descend_on_all_pairs(points, stop, job.budget)
        stages.append("all pairs")
    embedding = BlockEmbedding.of_points(unit_rows(points.astype(np.float64)), weights.class_index)
    method = f"float32 descent on {', then on '.join(stages)}" if stages else "a choice of signs"
    return Solution(embedding, method, converged=False, caveat=GOOD_ENOUGH)


def _start(
    side: SparseSide, count: int, dim: int, similarity: Similarity, rng: np.random.Generator
) -> Singles:
    """Draw random directions, and move each candidate to the anchors that it is a positive of."""
    points = starts.random_points(count, dim, similarity, rng)
    points[side.candidates] *= 0.01
    points[side.candidates] += side.weights.T @ points[side.anchors]
    return projected(points, similarity)


@dataclass(frozen=True)
class SparseLandscape:
    sides: list[SparseSide]
    similarity: Similarity
    dim: int
    rounding = 1e-8

    def work(self, negatives: float = math.inf) -> float:
        """Return the cost of one gradient. A positive pair costs as much as a hundred negatives."""
        pairs = (
            len(side.anchors) * min(len(side.counts), negatives) * (not side.is_listed)
            + 100 * side.weights.nnz
            for side in self.sides
        )
        return sum(pairs) * (self.dim + 40)

    def project(self, position: Array) -> Any:
        points = position.astype(np.float32, copy=False).reshape(-1, self.dim)
        return projected(points, self.similarity).ravel()

    def evaluate(self, position: Array) -> Iterate:
        points = position.reshape(-1, self.dim)
        gradient = np.zeros_like(points)
        gap = sum(side.add_gradient(points, gradient) for side in self.sides)
        slope: Array = along_sphere(gradient, points, self.similarity).ravel()
        return Iterate(position, max(gap, 0.0), slope, math.inf)

    def descend_on_samples(
        self, start: Singles, passes: int, rng: np.random.Generator, budget: Budget
    ) -> Singles:
        draws = [_in_turn(len(side.counts), rng) for side in self.sides]

        def gradient_at(points: Singles) -> Singles:
            gradient = np.zeros_like(points)
            for side, columns in zip(self.sides, draws, strict=True):
                side.add_gradient(points, gradient, columns)
            return gradient

        return descend_on_samples(start, gradient_at, self.similarity, passes, _RATE, budget)

    def descend_on_all_pairs(self, points: Singles, stop: Stop, budget: Budget) -> Singles:
        """Run L-BFGS, with each point scaled by its part in the loss."""
        masses, width = np.zeros(len(points)), self.similarity.width
        for side in self.sides:
            masses[side.anchors] += side.shares
            masses[side.candidates] += side.counts * (side.shares @ side.weights)
            masses[side.candidates] += 0.1 * side.counts / side.counts.sum()
        here = self.evaluate(points.ravel())
        reach = width * (masses + 1e-3 * masses.mean()) ** -0.5
        scaling = Scaling(np.repeat(reach.astype(np.float32), self.dim))
        stage = f"descending on all pairs in {self.dim} dimensions"
        last = descend(self, here, scaling, (0.01 * width, width), stop, budget, stage)
        return last.position.astype(np.float32, copy=False).reshape(points.shape)


def _in_turn(candidates: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Yield random sets of candidates for ever, so that each is drawn as often as any other."""
    while True:
        yield from np.array_split(rng.permutation(candidates), math.ceil(candidates / _NEGATIVES))
