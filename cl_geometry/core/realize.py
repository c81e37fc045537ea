"""``realize``: judge a weighting, and take the shortest route to its optimum."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_geometry.core import limits, tolerances
from cl_geometry.core.advice import advise
from cl_geometry.core.arrangement import Arrangement
from cl_geometry.core.budget import Budget
from cl_geometry.core.distance.demand import Demand, analyse
from cl_geometry.core.geometry import Geometry
from cl_geometry.core.inputs import as_choice, as_integer
from cl_geometry.core.similarity import Similarity
from cl_geometry.core.solvers import routes
from cl_geometry.core.solvers.limited import Search, choose_landmarks
from cl_geometry.core.solvers.reference import solve_with_cvxpy
from cl_geometry.core.solvers.solution import NO_MINIMISER, Solution
from cl_geometry.core.verdict import Verdict, dimensions, judge
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.matrix import as_objective

METHODS = ("auto", "cvxpy", "landmarks")


def realize(
    W: Any,
    metric: str = "cosine",
    temperature: float = 0.1,
    dim: int | None = None,
    seed: int = 0,
    method: str = "auto",
    *,
    max_iterations: int | None = None,
    progress: bool = True,
) -> Geometry:
    """Can the geometry that these weights ask for exist, and what is the loss's true optimum?

    Args:
        W: ``Weights``, or an n × n matrix (dense, sparse or torch) whose diagonal is ignored.
        metric: "cosine" for logits cos / τ, or "euclidean" for -‖z_i - z_j‖² / τ.
        temperature: τ.
        dim: the dimension of the embedding; None for the least in which the optimum fits.
        seed: of the starting points.
        method: "auto"; "cvxpy" for the slow reference solver, which has no limit on dimension;
            or "landmarks" for the approximation that large sets of continuous labels get.
        max_iterations: replaces the default limit on each descent, which falls with its size.
        progress: show a progress bar on stderr once a solve has taken two seconds.

    >>> import cl_geometry as clg
    >>> labels = [0] * 10 + [1] * 5 + [2] * 3 + [3] * 2
    >>> clg.realize(clg.weights.soft_supcon(labels, epsilon=0.01), temperature=0.5)
    inconsistent: these weights need τ ≤ 0.289 on the sphere, and τ is 0.5.
      optimum   1.8985 (certified, 3 dimensions)      entropic bound   1.7840
      method    Newton's method
      to make it realizable: temperature ≤ 0.289, epsilon ≥ 0.07, or metric="euclidean"
    """
    request = replace(
        Request.checked(metric, temperature, dim, seed),
        method=as_choice(method, "method", METHODS),
        max_iterations=None
        if max_iterations is None
        else as_integer(max_iterations, "max_iterations"),
        progress=bool(progress),
    )
    return answer(analyse(with_blocks(as_objective(W))), request)


@dataclass(frozen=True)
class Request:
    similarity: Similarity
    dim: int | None
    seed: int
    method: str = "auto"
    max_iterations: int | None = None
    progress: bool = True

    @classmethod
    def checked(cls, metric: Any, temperature: Any, dim: Any, seed: Any) -> "Request":
        similarity = Similarity.checked(metric, temperature)
        width = None if dim is None else as_integer(dim, "dim")
        return cls(similarity, width, as_integer(seed, "seed", least=0))


def answer(
    demand: Demand,
    request: Request,
    wider: Solution | None = None,
    start: Arrangement | None = None,
) -> Geometry:
    """``wider`` solves the same problem in more dimensions; ``start`` solves a similar one."""
    similarity, dim, notes = request.similarity, request.dim, []
    unlimited = request.method != "landmarks" and routes.is_affordable(demand, similarity)
    if dim is None and not unlimited and request.method != "cvxpy":
        dim = limits.FALLBACK_DIM
        if request.method == "auto":
            notes.append(
                f"{demand.weights.class_count:,} distinct labels are too many to solve with no "
                f"limit on dimension, so this is the answer in {dimensions(dim)}."
            )
    verdict, reason = judge(demand, similarity, dim)

    with Budget(request.max_iterations, request.progress, dim) as budget:
        if request.method == "cvxpy":
            solution = _reference(demand, request)
        else:
            if wider is None and unlimited:
                wider = routes.solve_unlimited(demand, similarity, request.seed, budget, start)
            solution = _within(dim, demand, request, budget, wider, start)

    shape = demand.shape
    fit = None if shape is None else shape.fit(similarity)
    solved_dim = dim or max(solution.arrangement.dim, 1)
    if solution.loose and solved_dim >= len(demand.weights) - 1:
        solution = replace(solution, unique=False)
    if not similarity.spherical and routes.has_no_minimiser(demand, solution):
        solution = replace(solution, converged=False, unique=None, caveat=NO_MINIMISER)
    elif not solution.converged and not solution.caveat:
        notes.append(
            "The solver stopped early, before the shape converged"
            + ("." if request.method == "cvxpy" else "; a larger max_iterations= goes further.")
        )
    limit = None if shape is None else shape.max_temperature if similarity.spherical else math.inf
    geometry = Geometry(
        verdict=verdict,
        reason=" ".join(filter(None, [reason, *notes, solution.caveat])),
        advice=() if verdict is Verdict.REALIZABLE else advise(demand, similarity, request.dim),
        dim=solved_dim,
        min_dim=None if fit is None else fit.dim,
        max_temperature=limit,
        metric=similarity.metric,
        temperature=similarity.temperature,
        seed=request.seed,
        weights=demand.weights,
        _solution=solution,
        _progress=request.progress,
    )
    # The analysis fills in the pairs that no anchor sees, and another filling may do better.
    guessed = demand.non_anchors > 1 and verdict is Verdict.INCONSISTENT
    if not guessed or geometry.gap > tolerances.INFIMUM:
        return geometry
    return replace(
        geometry,
        verdict=Verdict.DEGENERATE,
        reason="the bound is attained, and the rows with no weights leave their samples free.",
        advice=(),
        min_dim=None,
        _solution=replace(solution, converged=True, unique=None, caveat=""),
    )


def _within(
    dim: int | None,
    demand: Demand,
    request: Request,
    budget: Budget,
    wider: Solution | None,
    start: Arrangement | None,
) -> Solution:
    """The optimum in at most ``dim`` dimensions."""
    if wider is not None and (dim is None or wider.arrangement.dim <= dim):
        return wider
    assert dim is not None
    weights, similarity = demand.weights, request.similarity
    if not similarity.spherical and weights.log_epsilon == -math.inf:
        return routes.distant_classes(weights, similarity, dim)
    with_landmarks = choose_landmarks(weights, request.method)
    limits.require_fits("the solution", weights.class_count, dim, "pass a smaller dim=")
    hints = [hint for hint in (start, wider.arrangement if wider else None) if hint is not None]
    search = Search(weights, similarity, dim, np.random.default_rng(request.seed), budget)
    found = search.best(hints, with_landmarks)
    return replace(found, gap_bound=max(found.gap_bound, wider.gap_bound if wider else 0.0))


def _reference(demand: Demand, request: Request) -> Solution:
    if request.dim is not None and request.dim < len(demand.weights):
        raise ValueError(
            "method='cvxpy' solves the convex problem, which has no limit on dimension; "
            "leave dim=None, or use method='auto'"
        )
    solution = solve_with_cvxpy(demand.weights, request.similarity)
    if demand.shape is not None and demand.shape.fit(request.similarity) is not None:
        return replace(solution, caveat="cvxpy returns any one optimum, seldom the narrowest.")
    return solution
