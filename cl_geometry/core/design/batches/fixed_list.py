"""The best embedding for a list of batches that never changes.

Two samples that share no batch never meet, so a class need not stay on one point, and samples of
different classes may share one. Each sample is therefore fitted to the very batches that it is in.
"""

import math

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, members, padded
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batch
from cl_geometry.core.design.batches.stacked_loss import StackedLoss
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.descent import Progress, Stop
from cl_geometry.core.solvers.large.descents import descend_on_samples
from cl_geometry.core.solvers.large.starts import random_points

# Work is counted in pairs × (dim + 40): for the first start, for all the others, and for one step.
_WORK, _WORK_ON_STARTS = 1e10, 5e9
_LARGEST_STEP = 3e9
_FEWEST_STEPS, _MOST_STEPS, _MOST_STARTS = 20, 500, 8
_STORED_PAIRS = 2 * 10**7
_SPARE_AXES = 8
_JITTER = 0.05  # in kernel widths
_SHAKEN_STEPS, _SHAKE = 100, 2.0  # Long steps of Adam let points pass each other in few dimensions.


def fit_to_list(
    problem: Problem, batches: list[Batch], start: BlockEmbedding | None, seed: int, budget: Budget
) -> BlockEmbedding | None:
    """Descend from ``start`` and from random points. Return None if the list is too long."""
    weights, similarity = problem.weights, problem.similarity
    cells, rng = _cells(problem, batches), np.random.default_rng(seed)
    count = int(cells.max()) + 1
    widest = max(len(np.unique(cells[batch.rows])) for batch in batches)
    dim = problem.dim or min(count, max(widest, start.dim if start else 0) + _SPARE_AXES)
    pairs = len(batches) * widest**2 * len(weights.sides)
    work = (pairs + 100 * count) * (dim + 40) + 2e6
    steps = int(np.clip(_WORK / work, _FEWEST_STEPS, _MOST_STEPS))
    if work > _LARGEST_STEP or pairs > _STORED_PAIRS or (dim == 1 and similarity.spherical):
        return None
    loss, samples = StackedLoss.of(problem, cells, batches), members(cells)

    def noise() -> Floats:
        """The row and the column of a pair get the same point."""
        _, rows = np.unique(samples % len(weights), return_inverse=True)
        return random_points(count, dim, similarity, rng)[rows].astype(np.float64)

    def shaken(points: Floats) -> Floats:
        def gradient_at(points: Floats) -> Floats:
            return loss.evaluate(points.ravel()).gradient.reshape(points.shape)

        return descend_on_samples(points, gradient_at, similarity, _SHAKEN_STEPS, _SHAKE, budget)

    def minimise(points: Floats) -> tuple[float, Floats]:
        stop = Stop(steps, progress=Progress(*tolerances.NEGLIGIBLE_GAIN, _FEWEST_STEPS))
        last = loss.minimise(points, stop, budget)
        return last.gap, last.position.reshape(count, dim)

    first = noise()
    if start is not None and start.dim <= dim:
        first *= _JITTER * similarity.width / math.sqrt(np.mean(first**2) * dim)
        first += padded(start.coordinates(start.point_of_sample[samples], start.dim), dim)
    ends = [minimise(first)]
    if problem.dim is not None:  # With no limit on the width, the problem is convex.
        more = min(int(_WORK_ON_STARTS / (2 * _SHAKEN_STEPS * work)), _MOST_STARTS)
        ends += [minimise(shaken(noise())) for _ in range(more)]
    return BlockEmbedding.of_points(min(ends, key=lambda end: end[0])[1], cells)


def _cells(problem: Problem, batches: list[Batch]) -> Indices:
    """Give each sample a cell, or of many, tie those of a class that are in the same batches."""
    weights = problem.weights
    if len(weights) <= limits.SPLIT_POINTS:
        return np.arange(weights.sample_count)
    salts = np.random.default_rng(0).integers(2**62, size=len(batches))
    signatures = np.zeros(len(weights), np.int64)
    for batch, salt in zip(batches, salts, strict=True):
        np.add.at(signatures, batch.rows, salt)
    keys = np.column_stack([weights.class_index, np.tile(signatures, weights.tower_count)])
    cells: Indices = np.unique(keys, axis=0, return_inverse=True)[1]
    return cells
