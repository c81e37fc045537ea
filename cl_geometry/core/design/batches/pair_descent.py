"""Descent on the loss of two towers in drawn batches."""

import math

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Singles, members, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batching
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.large.descents import descend_on_samples
from cl_geometry.core.solvers.towers.loss import TowerLoss

_PASSES, _BATCHES_IN_A_PASS, _WORK = 60, 8, 2e11  # the last in pairs × (dim + 40)
_RATE = 0.2  # in kernel widths; the start is good, and batches are noisy


def descend_on_pairs(
    optimum: Geometry, batching: Batching, steps: Indices, budget: Budget
) -> Floats:
    """Start from the optimum of all the pairs, and return a point for each class."""
    weights, similarity = optimum.problem.tower_weights, optimum.problem.similarity
    start = optimum.rows.read(members(weights.class_index)).astype(np.float32)
    pairs = math.prod(min(batching.rows, size) for size in weights.table_shape)
    count = int(np.clip(_WORK / (_PASSES * pairs * (optimum.dim + 40)), 1, _BATCHES_IN_A_PASS))
    rng = np.random.default_rng([optimum.seed, 1])
    batches = batching.batches(np.resize(steps, _PASSES * count), rng)

    def gradient_at(points: Singles) -> Singles:
        total = np.zeros_like(points)
        for _ in range(count):
            rows = next(batches).rows
            part = weights[rows, rows]
            samples = np.append(rows, len(weights) + rows)[members(part.class_index)]
            classes, loss = weights.class_index[samples], TowerLoss.of_classes(part)
            own = BlockPoints.collapsed(points[classes].astype(np.float64))
            total[classes] += loss.at_points(own, similarity.sharpness)[1].centres
        return total

    moved = descend_on_samples(start, gradient_at, similarity, _PASSES, _RATE, budget)
    return unit_rows(moved.astype(np.float64))
