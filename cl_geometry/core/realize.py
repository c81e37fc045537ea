"""``realize``: judge a weighting, and take the shortest route to its optimum."""

import math
from dataclasses import replace
from typing import Any

from cl_geometry.base import tolerances
from cl_geometry.core.distance.advice import advise
from cl_geometry.core.distance.analysis import WeightAnalysis, analyse
from cl_geometry.core.distance.verdict import Verdict, judge
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers import choice as routes
from cl_geometry.core.solvers.options import Request
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.zeros import as_objective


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
    request = Request.checked(metric, temperature, dim, seed, method, max_iterations, progress)
    return answer(analyse(with_blocks(as_objective(W))), request)


def answer(
    demand: WeightAnalysis,
    request: Request,
    wider: Solution | None = None,
    start: BlockEmbedding | None = None,
) -> Geometry:
    """``wider`` solves the same problem in more dimensions; ``start`` solves a similar one."""
    similarity, shape = request.similarity, demand.shape
    dim, why_this_dim = routes.dimension_for(demand, request)
    verdict, reason = judge(demand, similarity, dim)
    solution = routes.find_optimum(demand, replace(request, dim=dim), wider, start)

    min_dim = max_temperature = None
    if shape is not None:
        fit = shape.fit(similarity)
        min_dim = None if fit is None else fit.dim
        max_temperature = shape.max_temperature if similarity.spherical else math.inf
    geometry = Geometry(
        verdict=verdict,
        reason=" ".join(filter(None, [reason, why_this_dim, solution.caveat])),
        advice=() if verdict is Verdict.REALIZABLE else advise(demand, similarity, request.dim),
        dim=dim or max(solution.arrangement.dim, 1),
        min_dim=min_dim,
        max_temperature=max_temperature,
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
