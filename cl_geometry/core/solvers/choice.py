"""Which solvers a problem gets. docs/limits.md has the same choice as a table."""

from typing import NamedTuple

from cl_geometry.base import limits
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.class_sizes import solve_by_sizes
from cl_geometry.core.solvers.closed_forms import distant_classes, tight_shape
from cl_geometry.core.solvers.convex import solve_convex
from cl_geometry.core.solvers.limited import solve_by_descent, solve_on_landmarks
from cl_geometry.core.solvers.reference import solve_with_cvxpy
from cl_geometry.core.solvers.solution import Solver
from cl_geometry.core.solvers.symmetrised import solve_symmetrised


class Plan(NamedTuple):
    unlimited: list[Solver]
    """The solvers with no limit on dimension, to be tried in turn until one answers."""
    limited: Solver | None
    """The solver for when that answer is missing or too wide. None refuses the problem."""


def choose_solvers(problem: Problem, analysis: WeightAnalysis, method: str = "auto") -> Plan:
    weights, spherical = problem.weights, problem.similarity.spherical
    labels, class_weights = weights.class_count, weights.log_epsilon is not None
    fit = analysis.fit(problem.similarity)

    unlimited: list[Solver] = []
    if method == "cvxpy":
        return Plan([solve_with_cvxpy], None)
    if method == "landmarks":
        pass
    elif fit is not None and (fit.tight or class_weights or labels <= limits.EIGEN_CLASSES):
        unlimited = [tight_shape]
    elif class_weights:
        unlimited = [solve_by_sizes if spherical else distant_classes]
    elif not spherical and labels <= limits.EIGEN_CLASSES:
        unlimited = [solve_symmetrised]
    elif spherical and labels <= limits.CONVEX_CLASSES:
        unlimited = [solve_convex] if analysis.shape else [solve_symmetrised, solve_convex]

    if class_weights and not spherical and analysis.zero is not None:
        return Plan(unlimited, distant_classes)
    if class_weights and method == "landmarks":
        raise ValueError("method='landmarks' needs continuous labels: classes have no neighbours")
    if class_weights:
        return Plan(unlimited, solve_by_descent if labels <= limits.DIRECT_CLASSES else None)
    most = limits.DIRECT_LABELS if weights.labelled else limits.DIRECT_CLASSES
    direct = method == "auto" and labels <= most
    return Plan(unlimited, solve_by_descent if direct else solve_on_landmarks)
