"""The proved optimum on the sphere, for any weights, with no limit on dimension."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, squared_norms, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_descent import BlockLandscape, PointLandscape
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import (
    Proof,
    pins_shape,
)
from cl_geometry.core.solvers.interior_point import follow_path
from cl_geometry.core.solvers.rank_growth import grow_rank
from cl_geometry.core.solvers.scaling import on_principal_axes
from cl_geometry.core.solvers.solution import UNRESOLVED, Job, Solution
from cl_geometry.core.solvers.starts import class_points, smoothed_noise

# In the units of BlockLoss.work. Past the first, a certified loss is enough; the second ends it.
_PATIENCE, _MOST_WORK = 3e10, 3e11
_WITHIN_REACH = 150 * tolerances.CERTIFIED  # a slack that tightening may close
_TIGHTENING = 10  # Tightening a bound shrinks its slack by at least about this factor.
_TOO_WIDE = 1e-4  # Axes that hold this much variance are not among those that descent will drop.
_FIRST_RANK = 8


@dataclass(frozen=True)
class BlockOptimum:
    points: BlockPoints
    gap_bound: float
    balanced: bool  # whether the optimality conditions hold
    pinned: bool  # whether they are sharp enough to fix the shape
    method: str

    def solution(self, embedding: BlockEmbedding, all_seen: bool = True) -> Solution:
        """Wrap the result. A converged optimum is unique, as the loss fixes each cosine it sees."""
        converged, caveat = self.balanced and self.pinned, "" if self.pinned else UNRESOLVED
        unique = True if converged and all_seen else None
        return Solution(embedding, self.method, self.gap_bound, converged, unique, caveat=caveat)


def factor_gram(gram: Floats, nullity: int = 0) -> tuple[BlockPoints, float]:
    """Return blocks on the sphere that nearly have this Gram matrix, and its least eigenvalue."""
    values, vectors = np.linalg.eigh(gram)
    axes = nullity + np.flatnonzero(values[nullity:] > tolerances.NEGLIGIBLE_VARIANCE)[::-1]
    room = 1 - gram.diagonal()
    radii = np.sqrt(np.where(room > tolerances.NEGLIGIBLE_VARIANCE, room, 0))
    points = BlockPoints(vectors[:, axes] * np.sqrt(values[axes]), radii)
    return points.on_sphere(), float(values[0])


def solve_convex(job: Job) -> Solution:
    weights = job.problem.weights
    loss = BlockLoss.of_classes(weights)
    if job.starts:
        centres, radii = class_points(job.starts[0], weights)
        start = BlockPoints(centres, radii * (loss.counts > 1))
    else:
        centres = smoothed_noise(loss, min(len(loss), _FIRST_RANK), np.random.default_rng(job.seed))
        start = BlockPoints.collapsed(unit_rows(centres))
    optimum = solve_blocks(loss, job.problem.similarity, start, job.budget)
    centres, radii = optimum.points
    embedding = BlockEmbedding.of_classes(centres, np.abs(radii), weights.class_index)
    return optimum.solution(embedding, all_seen=bool(loss.sizes[loss.share == 0].sum() < 2))


def solve_blocks(
    loss: BlockLoss, similarity: Similarity, start: BlockPoints, budget: Budget
) -> BlockOptimum:
    """Solve by descent, and turn to the interior-point method if a small problem crawls."""
    landscape = BlockLandscape(loss, similarity)
    # Descent gets about a fifth of the time that the interior-point method would take.
    iterations = int(np.clip(len(loss) ** 6 / 1e8, 500, 10_000))
    if len(loss) > limits.INTERIOR_POINT_BLOCKS or budget.allow(iterations) < iterations:
        points, certificate, bound = descend_until_proved(landscape, start, budget)
        pinned = pins_shape(loss, certificate.gap, similarity.temperature)
        return BlockOptimum(points, bound, certificate.optimal, pinned, "low-rank descent")
    *_, (points, certificate) = grow_rank(landscape, start, iterations, budget)
    if certificate.optimal and pins_shape(loss, certificate.gap, similarity.temperature):
        return BlockOptimum(points, certificate.gap_bound, True, True, "low-rank descent")
    if certificate.slack <= tolerances.CERTIFIED and _serves_as_bound(landscape, points, budget):
        return BlockOptimum(points, certificate.gap_bound, False, True, "low-rank descent")
    return _by_interior_point(landscape, points.centres, budget)


def _serves_as_bound(landscape: PointLandscape[Any], points: BlockPoints, budget: Budget) -> bool:
    """Say whether these points are clearly too wide to be the answer, and a rough bound will do."""
    if budget.useful_dim is None or budget.needs_tight_bound:
        return False
    kept = on_principal_axes(landscape.loss, points).centres[:, : budget.useful_dim]
    return bool(1 - landscape.loss.fractions @ squared_norms(kept) > _TOO_WIDE)


def _by_interior_point(landscape: BlockLandscape, centres: Floats, budget: Budget) -> BlockOptimum:
    loss, temperature = landscape.loss, landscape.similarity.temperature
    gram, settled = follow_path(loss, temperature, centres, budget)
    points, _ = factor_gram(gram)
    certificate: Proof = landscape.certify(points)
    pinned = pins_shape(loss, certificate.gap, temperature)
    if pinned or not certificate.optimal:  # descent can drop more of the thin axes
        rounds = [(points, certificate), *grow_rank(landscape, points, 300, budget)]
        points, certificate = min(
            reversed(rounds), key=lambda outcome: 0 if outcome[1].optimal else outcome[1].slack
        )
    bound = landscape.best_bound(points, certificate)
    fixed = pinned or settled
    return BlockOptimum(points, bound, certificate.optimal, fixed, "interior-point method")


def descend_until_proved(
    landscape: PointLandscape[Any], start: BlockPoints, budget: Budget
) -> tuple[BlockPoints, Proof, float]:
    """Descend until the shape converges, or for a hard problem until the loss is certified."""
    work, counted, bound = 0.0, budget.spent, 0.0
    for points, certificate in grow_rank(landscape, start, budget.allow(10**5), budget):
        work += (budget.spent - counted) * landscape.loss.work(points.dim)
        counted, bound = budget.spent, max(bound, certificate.gap_bound)
        share, nats = tolerances.ROUGH_BOUND
        allowed = max(share * certificate.gap, nats)
        is_near = work > limits.FREE_WORK and certificate.slack < _TIGHTENING * allowed
        if is_near and _serves_as_bound(landscape, points, budget):
            if certificate.gap - bound > allowed:
                bound = max(bound, landscape.best_bound(points, certificate))
            if certificate.gap - bound <= allowed:
                break
        only_a_bound = budget.useful_dim is not None and points.dim > budget.useful_dim
        if work > _PATIENCE and (only_a_bound or budget.max_iterations is None):
            if only_a_bound or certificate.slack < _WITHIN_REACH:
                bound = max(bound, landscape.best_bound(points, certificate))
            if only_a_bound or certificate.gap - bound <= tolerances.CERTIFIED or work > _MOST_WORK:
                break
    return points, certificate, bound
