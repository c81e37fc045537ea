"""The proved optimum on the sphere, for any weights, with no limit on dimension."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import (
    Certificate,
    block_cosines,
    certify,
    pins_shape,
    tightened_gap_bound,
)
from cl_geometry.core.solvers.interior_point import follow_path
from cl_geometry.core.solvers.rank_growth import climb
from cl_geometry.core.solvers.solution import UNRESOLVED, Solution
from cl_geometry.core.solvers.starts import class_centres, smoothed_noise
from cl_geometry.core.weights.lazy import Weights

# In the units of BlockLoss.work. Past the first, a certified loss is enough; the second ends it.
_PATIENCE, _MOST_WORK = 3e10, 3e11
_WITHIN_REACH = 150 * tolerances.CERTIFIED  # a slack that tightening may close
_FIRST_RANK = 8


@dataclass(frozen=True)
class BlockOptimum:
    coordinates: Floats  # unit rows: each block's centre, then its radius
    gap_bound: float
    balanced: bool  # whether the optimality conditions hold
    pinned: bool  # whether they are sharp enough to fix the shape
    method: str

    @property
    def centres_and_radii(self) -> tuple[Floats, Floats]:
        return self.coordinates[:, :-1], np.abs(self.coordinates[:, -1])

    def solution(self, arrangement: BlockEmbedding, all_seen: bool = True) -> Solution:
        """The geometry binds, so S is not zero and the loss fixes each cosine that it sees."""
        converged, caveat = self.balanced and self.pinned, "" if self.pinned else UNRESOLVED
        unique = True if converged and all_seen else None
        return Solution(arrangement, self.method, self.gap_bound, converged, unique, caveat=caveat)


def factor_gram(gram: Floats, nullity: int = 0) -> tuple[Floats, float]:
    """Unit rows of centre and radius with nearly this Gram matrix, and its least eigenvalue."""
    values, vectors = np.linalg.eigh(gram)
    axes = nullity + np.flatnonzero(values[nullity:] > tolerances.NEGLIGIBLE_VARIANCE)[::-1]
    room = 1 - gram.diagonal()
    radii = np.sqrt(np.where(room > tolerances.NEGLIGIBLE_VARIANCE, room, 0))
    rows = np.column_stack([vectors[:, axes] * np.sqrt(values[axes]), radii])
    return unit_rows(rows), float(values[0])


def solve_classes(
    weights: Weights,
    similarity: Similarity,
    seed: int,
    budget: Budget,
    start: BlockEmbedding | None,
) -> Solution:
    loss = BlockLoss.of_classes(weights)
    if start is None:
        centres = smoothed_noise(loss, min(len(loss), _FIRST_RANK), np.random.default_rng(seed))
        coordinates = np.column_stack([unit_rows(centres), np.zeros(len(loss))])
    else:
        centres, radii = class_centres(start, weights)
        coordinates = np.column_stack([centres, radii * (loss.counts > 1)])
    optimum = solve_blocks(loss, similarity, coordinates, budget)
    arrangement = BlockEmbedding.of_classes(*optimum.centres_and_radii, weights.class_index)
    return optimum.solution(arrangement, all_seen=bool(loss.sizes[loss.share == 0].sum() < 2))


def solve_blocks(
    loss: BlockLoss, similarity: Similarity, start: Floats, budget: Budget
) -> BlockOptimum:
    """Descent first, and for small problems the interior-point method if descent crawls."""
    # Descent gets about a fifth of the time that the interior-point method would take.
    iterations = int(np.clip(len(loss) ** 6 / 1e8, 500, 10_000))
    if len(loss) > limits.INTERIOR_POINT_BLOCKS or budget.allow(iterations) < iterations:
        coordinates, certificate, bound = _descend(loss, similarity, start, budget)
        pinned = pins_shape(loss, certificate.gap, similarity.temperature)
        return BlockOptimum(coordinates, bound, certificate.optimal, pinned, "low-rank descent")
    *_, (coordinates, certificate) = climb(loss, similarity, start, iterations, budget)
    if certificate.optimal and pins_shape(loss, certificate.gap, similarity.temperature):
        return BlockOptimum(coordinates, certificate.gap_bound, True, True, "low-rank descent")
    return _by_interior_point(loss, similarity, coordinates[:, :-1], budget)


def _by_interior_point(
    loss: BlockLoss, similarity: Similarity, centres: Floats, budget: Budget
) -> BlockOptimum:
    temperature = similarity.temperature
    gram, settled = follow_path(loss, temperature, centres, budget)
    coordinates, _ = factor_gram(gram)
    certificate = certify(loss, block_cosines(loss, coordinates), temperature)
    pinned = pins_shape(loss, certificate.gap, temperature)
    if pinned or not certificate.optimal:  # descent can drop more of the thin axes
        rounds = [(coordinates, certificate), *climb(loss, similarity, coordinates, 300, budget)]
        coordinates, certificate = min(
            reversed(rounds), key=lambda outcome: 0 if outcome[1].optimal else outcome[1].slack
        )
    bound = _bound(loss, similarity, coordinates, certificate)
    return BlockOptimum(
        coordinates, bound, certificate.optimal, pinned or settled, "interior-point method"
    )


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
        rank = coordinates.shape[1] - 1
        work += (budget.spent - counted) * loss.work(rank)
        counted, bound = budget.spent, max(bound, certificate.gap_bound)
        only_a_bound = budget.useful_dim is not None and rank > budget.useful_dim
        if work > _PATIENCE and (only_a_bound or budget.max_iterations is None):
            if only_a_bound or certificate.slack < _WITHIN_REACH:
                bound = max(bound, _bound(loss, similarity, coordinates, certificate))
            if only_a_bound or certificate.gap - bound <= tolerances.CERTIFIED or work > _MOST_WORK:
                break
    return coordinates, certificate, bound
