"""Cosine in one dimension, where the sphere is two points and there is no gradient to follow."""

from typing import Any

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.solvers.block_descent import Found, PointLandscape
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.descent import Iterate

_CUTS = 16
_FLIPPED_POINTS = 64  # trying every flip costs B³


def best_signs(landscape: PointLandscape[Any], scores: Floats, budget: Budget) -> Found:
    """Cut the points in two by their ``scores``, and then flip one at a time while that helps."""

    def best_of(candidates: np.ndarray) -> Iterate:
        positions = (BlockPoints.collapsed(signs[:, None]).as_vector() for signs in candidates)
        return min(map(landscape.evaluate, positions), key=lambda found: found.gap)

    cuts = np.unique(np.append(np.quantile(scores, np.linspace(0, 1, _CUTS), method="lower"), 0))
    best = best_of(np.where(scores >= cuts[:, None], 1.0, -1.0))
    while len(scores) <= _FLIPPED_POINTS:
        flipped = best_of(best.position[: len(scores)] * (1 - 2 * np.eye(len(scores))))
        budget.step("flipping signs", best.gap)
        if flipped.gap >= best.gap:
            break
        best = flipped
    return Found(BlockPoints.of_vector(best.position, len(scores)), best.gap, best.imbalance)
