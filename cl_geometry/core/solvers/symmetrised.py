"""The best symmetric similarities for weights that are asymmetric or have zeros.

With the geometry left free, optimality asks that q + qᵀ = p + pᵀ. So exp(s_ij) is proportional to
(p_ij + p_ji) / (u_i + u_j), where the u that normalise the rows solve a Bradley–Terry problem.
"""

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, log_or_minus_infinity
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER, log_softmax
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.from_table import shape_of_dissimilarity
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import block_cosines, certify
from cl_geometry.core.solvers.solution import NO_MINIMISER, Job, Solution
from cl_geometry.core.solvers.starts import class_points
from cl_geometry.core.weights.lazy import Weights

_NEWTON_STEPS = 200


def solve_symmetrised(job: Job) -> Solution | None:
    """Find the best symmetric similarities, and return them if the metric has room for them."""
    weights, similarity = job.problem.weights, job.problem.similarity
    if similarity.spherical and _has_mutual_zero(job.analysis):
        return None
    shape, exists, solved = _best_similarities(weights, job.budget)
    fit = shape.fit(similarity)
    if fit is None or (similarity.spherical and not (exists and solved)):
        return None
    embedding, method = shape.embed(similarity, fit), "symmetrised weights"
    if not (exists and solved):
        return Solution(embedding, method, converged=False, caveat=NO_MINIMISER if solved else "")
    bound = 0.0
    if similarity.spherical:
        loss = BlockLoss.of_classes(weights)
        cosines = block_cosines(loss, class_points(embedding, weights))
        bound = certify(loss, cosines, similarity.temperature).gap_bound
    unique = job.analysis.sees_every_pair or None
    return Solution(embedding, method, bound, unique=unique, loose=fit.loose)


def _has_mutual_zero(analysis: WeightAnalysis) -> bool:
    if analysis.zero is None:
        return False
    anchor, other = analysis.weights.class_index[list(analysis.zero), None]
    return bool(analysis.weights.log_table(other, anchor)[0, 0] == -np.inf)


def _best_similarities(weights: Weights, budget: Budget) -> tuple[TightShape, bool, bool]:
    """Return their tight shape, whether a minimiser exists, and whether Newton's method finished.

    If no minimiser exists, the shape is within ``tolerances.INFIMUM`` of the infimum.
    """
    from scipy.sparse.csgraph import connected_components

    sizes = weights.class_sizes
    log_pairs = log_or_minus_infinity(weights.sides[0].candidate_counts())
    table = np.where(log_pairs > -np.inf, weights.log_table(), -np.inf)
    probabilities, log_p = log_softmax(table + log_pairs)
    anchor, linked = probabilities.any(axis=1), table > -np.inf
    log_p = np.where(linked, log_p - np.maximum(log_pairs, 0), -np.inf)  # now for one pair

    among = np.ix_(anchor, anchor)
    log_u = np.full(len(sizes), NEVER)
    joint = (sizes[:, None] * probabilities)[among] / sizes[anchor].sum()
    log_u[anchor], solved = _bradley_terry(joint, log_p[anchor].max(axis=1), budget)

    either = linked | linked.T
    far = log_u.max() + np.log(2 * len(weights) / tolerances.INFIMUM)
    dissimilarity = np.logaddexp.outer(log_u, log_u) - np.logaddexp(log_p, log_p.T)
    dissimilarity[~either] = far
    strongly_connected = connected_components(linked[among], connection="strong")[0] == 1
    exists = strongly_connected and (either | (log_pairs == -np.inf))[anchor].all()
    noise = tolerances.log_weight_noise(0.0, float(np.abs(dissimilarity).max()))
    return shape_of_dissimilarity(dissimilarity, weights, noise), bool(exists), solved


def _bradley_terry(joint: Floats, log_u: Floats, budget: Budget) -> tuple[Floats, bool]:
    """Minimise Σ p_ij log(1 + u_j / u_i) over log u, by Newton's method with a step limit."""
    total, wanted = joint + joint.T, joint.sum(axis=1)

    def value(log_u: Floats) -> float:
        return float(np.vdot(joint, np.logaddexp(0, log_u - log_u[:, None])))

    for _ in range(budget.allow(_NEWTON_STEPS)):
        wins = 0.5 + 0.5 * np.tanh((log_u[:, None] - log_u) / 2)
        gradient = (total * wins).sum(axis=1) - wanted
        if np.abs(gradient).sum() < 0.01 * tolerances.INFIMUM:
            return log_u, True
        coupling = total * wins * wins.T
        ridge = 1e-3 * np.abs(gradient) + 1e-14 * total.sum(axis=1) + 1e-300
        step = np.linalg.solve(np.diag(coupling.sum(axis=1) + ridge) - coupling, gradient)
        step /= max(np.abs(step).max() / 5, 1)
        before = value(log_u)
        while value(log_u - step) > before + 1e-14:
            step /= 2
        log_u = log_u - step
        budget.step("symmetrising the weights")
    return log_u, False
