"""Which solvers a problem gets. docs/limits.md has the same choice as a table."""

import math
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.class_sizes import solve_by_sizes
from cl_geometry.core.solvers.closed_forms import distant_classes, tight_shape
from cl_geometry.core.solvers.convex import solve_convex
from cl_geometry.core.solvers.large.landmarks import landmarks_if_close, landmarks_regardless
from cl_geometry.core.solvers.large.search import solve_at_scale
from cl_geometry.core.solvers.limited import solve_precisely
from cl_geometry.core.solvers.reference import solve_with_cvxpy
from cl_geometry.core.solvers.solution import Solver
from cl_geometry.core.solvers.symmetrised import solve_symmetrised
from cl_geometry.core.solvers.towers.closed_forms import equal_pairs, factored_logits
from cl_geometry.core.solvers.towers.convex import solve_towers
from cl_geometry.core.solvers.towers.large import solve_sparse_towers
from cl_geometry.core.solvers.towers.limited import solve_many_pairs, solve_towers_in_dim
from cl_geometry.core.solvers.towers.reference import solve_towers_with_cvxpy
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights


class Plan(NamedTuple):
    """Two lists of solvers. The solvers of a list are tried in turn until one answers."""

    unlimited: list[Solver]  # with no limit on dimension
    limited: list[Solver]  # for when that answer is missing or too wide


def choose_solvers(problem: Problem, analysis: WeightAnalysis, method: str = "auto") -> Plan:
    weights, spherical = problem.weights, problem.similarity.spherical
    if isinstance(weights, TwoTowerWeights):
        return _for_two_towers(problem, analysis, method)
    if weights.groups is not None:  # Each group is a problem of its own, with its own plan.
        return Plan([], [])
    labels, class_weights = weights.class_count, weights.log_epsilon is not None
    fit = analysis.fit(problem.similarity)
    # An optimum that is wider than dim serves only as a start and a bound, and so must be cheap.
    narrow = problem.dim is not None and problem.dim < labels - 2
    decomposable = labels <= (limits.CONVEX_CLASSES if narrow else limits.EIGEN_CLASSES)

    if method == "cvxpy":
        return Plan([solve_with_cvxpy], [])
    if method == "landmarks" and class_weights:
        if spherical or analysis.zero is None:
            raise ValueError(
                "method='landmarks' needs continuous labels: classes have no neighbours"
            )
        return Plan([], [distant_classes])
    if method == "landmarks":
        return Plan([], [landmarks_regardless])

    unlimited: list[Solver] = []
    if fit is not None and (fit.tight or class_weights or decomposable):
        unlimited = [tight_shape]
    elif class_weights:
        unlimited = [solve_by_sizes if spherical else distant_classes]
    elif not spherical and decomposable:
        unlimited = [solve_symmetrised]
    elif spherical and labels <= limits.CONVEX_CLASSES:
        unlimited = [solve_convex] if analysis.shape else [solve_symmetrised, solve_convex]

    if class_weights and not spherical and analysis.zero is not None:
        return Plan(unlimited, [distant_classes])
    if limits.is_small(labels, problem.dim or limits.FALLBACK_DIM):
        return Plan(unlimited, [solve_precisely])
    is_smooth = weights.positive and weights.columns <= 2 and not class_weights
    if is_smooth and labels > limits.DIRECT_LABELS:
        return Plan(unlimited, [landmarks_if_close, solve_at_scale])
    return Plan(unlimited, [solve_at_scale])


def _for_two_towers(problem: Problem, analysis: WeightAnalysis, method: str) -> Plan:
    if method == "cvxpy":
        return Plan([solve_towers_with_cvxpy], [])
    if method == "landmarks":
        raise ValueError("method='landmarks' needs the continuous labels of one tower")
    weights, logits = problem.tower_weights, analysis.logits
    blocks = weights.table_shape
    if (kinds := weights.kinds) is not None:
        blocks = int(kinds[blocks[0] :].min()), int(np.ptp(kinds[blocks[0] :])) + 1
    unlimited: list[Solver] = []
    if logits is not None and logits.points(problem.similarity.temperature) is not None:
        unlimited = [factored_logits]
    elif blocks == (1, 1) and weights.pair_count > 1:
        unlimited = [equal_pairs]
    elif math.prod(blocks) <= limits.TOWER_CONVEX_PAIRS:
        unlimited = [solve_towers]
    if weights.pair_count > limits.TOWER_MATCHED_CLASSES:
        return Plan(unlimited, [solve_many_pairs])
    is_large = math.prod(weights.table_shape) > limits.TOWER_PAIRS
    return Plan(unlimited, [solve_sparse_towers if is_large else solve_towers_in_dim])
