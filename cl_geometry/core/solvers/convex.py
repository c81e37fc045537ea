"""The proved optimum on the sphere, for any weights, with no limit on dimension."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.core import limits, tolerances
from cl_geometry.core.arrangement import Arrangement
from cl_geometry.core.arrays import Floats, unit_rows
from cl_geometry.core.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.budget import Budget
from cl_geometry.core.solvers.certificate import Certificate, block_cosines, tightened_gap_bound
from cl_geometry.core.solvers.interior_point import follow_path
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.solvers.staircase import climb
from cl_geometry.core.solvers.starts import class_centres, smoothed_noise
from cl_geometry.core.weights.lazy import Weights

# In the units of BlockLoss.work. Past the first, a certified loss is enough; the second ends it.
_PATIENCE, _MOST_WORK = 5e10, 3e11
_FIRST_RANK = 8


@dataclass(frozen=True)
class BlockOptimum:
    coordinates: Floats  # unit rows: each block's centre, then its radius
    gap_bound: float
    converged: bool
    method: str

    def solution(self, arrangement: Arrangement) -> Solution:
        return Solution(arrangement, self.method, self.gap_bound, self.converged)


def factor_gram(gram: Floats, negligible: float = tolerances.NEGLIGIBLE_VARIANCE) -> Floats:
    """Unit rows of centre and radius whose centres have nearly this Gram matrix."""
    values, vectors = np.linalg.eigh(gram)
    axes = np.flatnonzero(values > negligible)[::-1]
    room = 1 - gram.diagonal()
    radii = np.sqrt(np.where(room > negligible, room, 0))
    return unit_rows(np.column_stack([vectors[:, axes] * np.sqrt(values[axes]), radii]))


def solve_classes(
    weights: Weights, similarity: Similarity, seed: int, budget: Budget, start: Arrangement | None
) -> Solution:
    loss = BlockLoss.of_classes(weights)
    if start is None:
        centres = smoothed_noise(loss, min(len(loss), _FIRST_RANK), np.random.default_rng(seed))
        coordinates = np.column_stack([unit_rows(centres), np.zeros(len(loss))])
    else:
        centres, radii = class_centres(start, weights)
        coordinates = np.column_stack([centres, radii * (loss.counts > 1)])
    optimum = solve_blocks(loss, similarity, coordinates, budget)
    centres, radii = optimum.coordinates[:, :-1], np.abs(optimum.coordinates[:, -1])
    return optimum.solution(Arrangement.of_classes(centres, radii, weights.class_index))


def solve_blocks(
    loss: BlockLoss, similarity: Similarity, start: Floats, budget: Budget
) -> BlockOptimum:
    """Descent first, and for small problems the interior-point method if descent crawls."""
    method = "low-rank descent"
    if len(loss) > limits.INTERIOR_POINT_BLOCKS or budget.max_iterations is not None:
        coordinates, certificate, bound = _descend(loss, similarity, start, budget)
    else:
        # Descent gets about a third of the time that the interior-point method would take.
        iterations = int(np.clip(len(loss) ** 6 / 1e8, 500, 10_000))
        *_, (coordinates, certificate) = climb(loss, similarity, start, iterations, budget)
        if not certificate.optimal:
            method = "interior-point method"
            gram = follow_path(loss, similarity.temperature, coordinates[:, :-1], budget)
            rounds = climb(loss, similarity, factor_gram(gram, 1e-14), 200, budget)
            coordinates, certificate = min(reversed(list(rounds)), key=_shortfall)
        bound = _bound(loss, similarity, coordinates, certificate)
    resolved = certificate.gap > 100 * loss.rounding  # or rounding hides the forces on the shape
    return BlockOptimum(coordinates, bound, certificate.optimal and resolved, method)


def _shortfall(outcome: tuple[Floats, Certificate]) -> float:
    return 0.0 if outcome[1].optimal else outcome[1].slack


def _bound(
    loss: BlockLoss, similarity: Similarity, coordinates: Floats, certificate: Certificate
) -> float:
    if certificate.gap - certificate.gap_bound <= tolerances.CERTIFIED:
        return certificate.gap_bound
    return tightened_gap_bound(loss, block_cosines(loss, coordinates), similarity.temperature)


def _descend(
    loss: BlockLoss, similarity: Similarity, start: Floats, budget: Budget
) -> tuple[Floats, Certificate, float]:
    """Climb until the shape converges, or for a hard problem until the loss is certified."""
    work, counted, bound = 0.0, budget.spent, 0.0
    for coordinates, certificate in climb(loss, similarity, start, budget.allow(10**5), budget):
        work += (budget.spent - counted) * loss.work(coordinates.shape[1])
        counted, bound = budget.spent, max(bound, certificate.gap_bound)
        if work > _PATIENCE and budget.max_iterations is None:
            if certificate.slack < 300 * tolerances.CERTIFIED:  # within reach of tightening
                bound = max(bound, _bound(loss, similarity, coordinates, certificate))
            if certificate.gap - bound <= tolerances.CERTIFIED or work > _MOST_WORK:
                break
    return coordinates, certificate, bound
