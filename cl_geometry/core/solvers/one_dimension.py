"""Cosine in one dimension, where the sphere is two points and there is no gradient to follow."""

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.descent import Iterate, evaluate

_CUTS = 16
_FLIPPED_POINTS = 64  # trying every flip costs B³


def best_signs(loss: BlockLoss, similarity: Similarity, scores: Floats, budget: Budget) -> Iterate:
    """The best cut of the points by their ``scores``, improved by flipping one at a time."""

    def best_of(candidates: np.ndarray) -> Iterate:
        rows = (np.column_stack([signs, np.zeros(len(signs))]) for signs in candidates)
        return min((evaluate(loss, similarity, row) for row in rows), key=lambda found: found.gap)

    cuts = np.unique(np.append(np.quantile(scores, np.linspace(0, 1, _CUTS), method="lower"), 0))
    best = best_of(np.where(scores >= cuts[:, None], 1.0, -1.0))
    while len(loss) <= _FLIPPED_POINTS:
        flipped = best_of(best.coordinates[:, 0] * (1 - 2 * np.eye(len(loss))))
        budget.step("flipping signs", best.gap)
        if flipped.gap >= best.gap:
            break
        best = flipped
    return best
