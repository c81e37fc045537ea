"""Which solver answers a request, and what must be said of its result."""

import math
from dataclasses import replace

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.limited import Search
from cl_geometry.core.solvers.options import Request
from cl_geometry.core.solvers.reference import solve_with_cvxpy
from cl_geometry.core.solvers.solution import NO_MINIMISER, STOPPED_EARLY, Solution
from cl_geometry.core.solvers.unlimited import distant_classes, is_affordable, solve_unlimited
from cl_geometry.core.weights.zeros import is_connected


def dimension_for(demand: WeightAnalysis, request: Request) -> tuple[int | None, str]:
    """The dimension to solve in, and why, if it is not the one that was asked for."""
    if request.dim is not None or request.method == "cvxpy":
        return request.dim, ""
    if request.method == "landmarks":
        return limits.FALLBACK_DIM, ""
    if is_affordable(demand, request.similarity):
        return None, ""
    return limits.FALLBACK_DIM, (
        f"{demand.weights.class_count:,} distinct labels are too many to solve with no limit on "
        f"dimension, so this is the answer in {limits.FALLBACK_DIM} dimensions."
    )


def find_optimum(
    demand: WeightAnalysis, request: Request, wider: Solution | None, start: BlockEmbedding | None
) -> Solution:
    similarity, weights = request.similarity, demand.weights
    with Budget(request.max_iterations, request.progress, request.dim) as budget:
        if request.method == "cvxpy":
            solution = _reference(demand, request)
        else:
            if wider is None and request.method == "auto" and is_affordable(demand, similarity):
                wider = solve_unlimited(demand, similarity, request.seed, budget, start)
            solution = _within_dimension(demand, request, budget, wider, start)

    if solution.loose and (request.dim or solution.arrangement.dim) >= len(weights) - 1:
        return replace(solution, unique=False)
    if solution.caveat:
        return solution
    if not similarity.spherical and demand.zero is not None and not is_connected(weights):
        return replace(solution, converged=False, unique=None, caveat=NO_MINIMISER)
    return solution if solution.converged else replace(solution, caveat=STOPPED_EARLY)


def _within_dimension(
    demand: WeightAnalysis,
    request: Request,
    budget: Budget,
    wider: Solution | None,
    start: BlockEmbedding | None,
) -> Solution:
    weights, similarity, dim = demand.weights, request.similarity, request.dim
    if wider is not None and (dim is None or wider.arrangement.dim <= dim):
        return wider
    assert dim is not None  # dimension_for leaves it open only when there is a wider solution
    if not similarity.spherical and weights.log_epsilon == -math.inf:
        return distant_classes(weights, similarity, dim)
    limits.require_fits("the solution", weights.class_count, dim, "pass a smaller dim=")
    hints = [hint for hint in (start, wider.arrangement if wider else None) if hint is not None]
    rng = np.random.default_rng(request.seed)
    found = Search(weights, similarity, dim, rng, budget, request.method == "landmarks").best(hints)
    return replace(found, gap_bound=max(found.gap_bound, wider.gap_bound if wider else 0.0))


def _reference(demand: WeightAnalysis, request: Request) -> Solution:
    if request.dim is not None and request.dim < len(demand.weights):
        raise ValueError(
            "method='cvxpy' solves the convex problem, which has no limit on dimension; "
            "leave dim=None, or use method='auto'"
        )
    solution = solve_with_cvxpy(demand.weights, request.similarity)
    if demand.shape is not None and demand.shape.fit(request.similarity) is not None:
        return replace(solution, caveat="cvxpy returns any one optimum, seldom the narrowest.")
    if request.similarity.spherical and not solution.converged:
        return replace(
            solution, caveat="cvxpy's shape meets the optimality conditions only roughly."
        )
    return solution
