"""Which route leads to the optimum when the dimension is free."""

import math
from dataclasses import replace

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import block_cosines, certify
from cl_geometry.core.solvers.class_sizes import solve_by_sizes
from cl_geometry.core.solvers.convex import solve_classes
from cl_geometry.core.solvers.solution import NO_MINIMISER, Solution
from cl_geometry.core.solvers.starts import class_centres
from cl_geometry.core.solvers.symmetrised import best_compromise
from cl_geometry.core.weights.lazy import Weights


def is_affordable(demand: WeightAnalysis, similarity: Similarity) -> bool:
    """Whether ``solve_unlimited`` stays within the limits."""
    classes = demand.weights.class_count
    fit = None if demand.shape is None else demand.shape.fit(similarity)
    if demand.weights.log_epsilon is not None or (fit is not None and fit.tight):
        return True
    by_eigenvectors = fit is not None or not similarity.spherical
    return classes <= (limits.EIGEN_CLASSES if by_eigenvectors else limits.CONVEX_CLASSES)


def solve_unlimited(
    demand: WeightAnalysis,
    similarity: Similarity,
    seed: int,
    budget: Budget,
    start: BlockEmbedding | None,
) -> Solution:
    weights, shape = demand.weights, demand.shape
    fit = None if shape is None else shape.fit(similarity)
    if shape is not None and fit is not None:
        unique = True if demand.non_anchors < 2 else None
        return Solution(shape.embed(similarity, fit), "closed form", unique=unique, loose=fit.loose)
    if weights.log_epsilon is not None:
        if not similarity.spherical:
            return distant_classes(weights, similarity, None)
        return solve_by_sizes(weights, weights.log_epsilon, similarity, budget)
    if shape is None:
        compromise = _compromise(demand, similarity, budget)
        if compromise is not None:
            return compromise
    return solve_classes(weights, similarity, seed, budget, start)


def _compromise(demand: WeightAnalysis, similarity: Similarity, budget: Budget) -> Solution | None:
    """The best similarities with the geometry left free, if they fit this one."""
    weights = demand.weights
    if similarity.spherical and _has_mutual_zero(demand):
        return None
    shape, exists, solved = best_compromise(weights, budget)
    fit = shape.fit(similarity)
    if fit is None or (similarity.spherical and not (exists and solved)):
        return None
    arrangement = shape.embed(similarity, fit)
    if not solved:
        return Solution(arrangement, "symmetrised weights", converged=False)
    if not exists:
        return Solution(arrangement, "symmetrised weights", converged=False, caveat=NO_MINIMISER)
    unique = True if demand.non_anchors < 2 else None
    solution = Solution(arrangement, "symmetrised weights", unique=unique, loose=fit.loose)
    if similarity.spherical:
        loss = BlockLoss.of_classes(weights)
        cosines = block_cosines(loss, np.column_stack(class_centres(arrangement, weights)))
        solution = replace(
            solution, gap_bound=certify(loss, cosines, similarity.temperature).gap_bound
        )
    return solution


def _has_mutual_zero(demand: WeightAnalysis) -> bool:
    if demand.zero is None:
        return False
    anchor, other = demand.weights.class_index[list(demand.zero), None]
    return bool(demand.weights.log_table(other, anchor)[0, 0] == -math.inf)


def distant_classes(weights: Weights, similarity: Similarity, dim: int | None) -> Solution:
    """SupCon off the sphere: collapsed classes, far enough apart, on a simplex or else a grid."""
    logit, count = math.log(tolerances.INFIMUM / (2 * len(weights))), weights.class_count
    if dim is None:
        arrangement = TightShape.simplex(weights.class_index, logit, 0.0).arrangement
    else:
        side = max(math.ceil(count ** (1 / dim) + 1e-9), 2)
        powers = side ** np.arange(min(dim, math.ceil(math.log(count, side)) + 1))
        grid = math.sqrt(-logit) * (np.arange(count)[:, None] // powers % side)
        arrangement = BlockEmbedding.of_points(grid - grid.mean(axis=0), weights.class_index)
    scaled = arrangement.scaled(similarity.sharpness**-0.5)
    return Solution(scaled, "closed form", converged=False, caveat=NO_MINIMISER)
