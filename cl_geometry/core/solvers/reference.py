"""The same optimum from cvxpy: slow, but it shares no formulation with the other solvers."""

import contextlib
import warnings
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import block_cosines, certify, tightened_gap_bound
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.weights.lazy import Weights

ROUGH = "cvxpy's shape meets the optimality conditions only roughly."
_RESOLUTION = 1e-9  # of the cone solver, in squared distance


class SolverFailure(RuntimeError):
    """The problem was sound, but cvxpy found no solution."""


def solve_with_cvxpy(job: Job) -> Solution:
    weights, similarity = job.problem.weights, job.problem.similarity
    require_few_classes(weights)
    gram, squared_radii, accurate = _solve(weights, similarity)
    values, vectors = np.linalg.eigh(gram)
    axes = np.flatnonzero(values > _RESOLUTION)[::-1]
    centres = vectors[:, axes] * np.sqrt(values[axes])
    radii = np.sqrt(squared_radii * (squared_radii > _RESOLUTION) * (weights.class_sizes > 1))
    attains_bound = job.analysis.fit(similarity) is not None
    caveat = "cvxpy returns any one optimum, seldom the narrowest." if attains_bound else ""
    if not similarity.spherical:
        centres -= weights.class_sizes @ centres / len(weights)
        embedding = BlockEmbedding.of_classes(centres, radii, weights.class_index)
        return Solution(embedding, "cvxpy", converged=accurate, caveat=caveat)

    points, loss = BlockPoints(centres, radii).on_sphere(), BlockLoss.of_classes(weights)
    cosines = block_cosines(loss, points)
    converged = certify(loss, cosines, similarity.temperature).optimal
    if not (caveat or converged):
        caveat = ROUGH
    bound = tightened_gap_bound(loss, cosines, similarity.temperature)
    embedding = BlockEmbedding.of_classes(*points, weights.class_index)
    return Solution(embedding, "cvxpy", bound, converged, caveat=caveat)


def _solve(weights: Weights, similarity: Similarity) -> tuple[Floats, Floats, bool]:
    """Return the Gram matrix of the class means, and each class's variance about its mean."""
    import cvxpy as cp

    sizes, count = weights.class_sizes, weights.class_count
    gram, spreads = cp.Variable((count, count), PSD=True), cp.Variable(count, nonneg=True)
    norms = cp.diag(gram) + spreads if count > 1 else gram[0] + spreads
    constraints = [norms == 1] if similarity.spherical else []
    if (sizes == 1).any():
        constraints.append(spreads[sizes == 1] == 0)

    losses: list[Any] = []
    anchors, table = 0, weights.log_table()
    for k, size in enumerate(sizes):
        own = np.arange(count) == k
        present = np.flatnonzero(sizes - own)
        log_counts = np.log((sizes - own)[present])
        log_target = table[k, present] + log_counts
        if log_target.max() == -np.inf:
            continue
        distances = norms[k] + norms - 2 * gram[k] + own * (2 * spreads[k] / max(size - 1, 1))
        logits = -similarity.sharpness * distances[present]
        target = np.exp(log_target - np.logaddexp.reduce(log_target))
        losses.append(size * (cp.log_sum_exp(logits + log_counts) - target @ logits))
        anchors += size

    problem = cp.Problem(cp.Minimize(sum(losses) / anchors), constraints)
    run_clarabel(problem)
    assert gram.value is not None
    assert spreads.value is not None
    return gram.value, np.maximum(spreads.value, 0), problem.status == cp.OPTIMAL


def require_few_classes(weights: Weights) -> None:
    if weights.class_count > limits.REFERENCE_CLASSES:
        raise ValueError(
            f"W has {weights.class_count:,} distinct labels, past the limit of "
            f"{limits.REFERENCE_CLASSES} for method='cvxpy'; use method='auto'"
        )


def run_clarabel(problem: Any) -> None:
    """Give the variables of a cvxpy problem their values, with cautious steps if need be."""
    import cvxpy as cp

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the certificate tells
        for options in ({"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}, {"max_step_fraction": 0.8}):
            with contextlib.suppress(cp.SolverError):
                problem.solve(solver=cp.CLARABEL, **options)
            if all(variable.value is not None for variable in problem.variables()):
                return
    raise SolverFailure("cvxpy (Clarabel) failed on this problem; use method='auto'")
