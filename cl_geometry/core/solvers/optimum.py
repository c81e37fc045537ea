"""Run the solvers that were chosen for a problem, and say what must be said of their result."""

from dataclasses import replace

from cl_geometry.base import tolerances
from cl_geometry.core.distance.tower_assessment import is_open
from cl_geometry.core.distance.verdict import hinges_on_free_pairs
from cl_geometry.core.problem.block_embedding import Groups
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.solvers.choice import Plan
from cl_geometry.core.solvers.solution import NO_MINIMISER, STOPPED_EARLY, Job, Solution, Solver
from cl_geometry.core.weights.zeros import is_connected


def find_optimum(plan: Plan, job: Job, wider: Solution | None = None) -> Solution:
    """Run the plan. ``wider`` is the same problem's optimum in more dimensions, if it is known."""
    problem = job.problem
    wider = wider or unlimited_optimum(plan, job)
    if wider is not None and (problem.dim is None or wider.embedding.dim <= problem.dim):
        return _with_caveat(wider, job)
    found = _first(
        plan.limited, replace(job, starts=(*job.starts, wider.embedding)) if wider else job
    )
    assert found is not None  # the last solver of that list never declines
    gap_bound = max(found.gap_bound, wider.gap_bound if wider else 0.0)
    return _with_caveat(replace(found, gap_bound=gap_bound, limited=True), job)


def unlimited_optimum(plan: Plan, job: Job) -> Solution | None:
    """Return the optimum with no limit on dimension, or None if it is too large to find."""
    return _first(plan.unlimited, replace(job, problem=replace(job.problem, dim=None)))


def _first(solvers: list[Solver], job: Job) -> Solution | None:
    return next(filter(None, (solver(job) for solver in solvers)), None)


def _gap(solution: Solution, job: Job) -> float:
    weights = job.problem.weights
    groups = Groups.of(solution.embedding, weights.class_index)
    return Pairs.of_groups(weights, groups, job.problem.similarity).mean(False)


def _with_caveat(solution: Solution, job: Job) -> Solution:
    problem, weights = job.problem, job.problem.weights
    if hinges_on_free_pairs(problem, job.analysis) and _gap(solution, job) <= tolerances.INFIMUM:
        return replace(solution, converged=True, unique=None, caveat="", uses_free_pairs=True)
    if is_open(problem, job.analysis) and _gap(solution, job) <= tolerances.ATTAINED:
        width = solution.embedding.dim
        return replace(solution, converged=True, unique=None, caveat="", attained_in=width)
    if solution.loose and (problem.dim or solution.embedding.dim) >= len(weights) - 1:
        return replace(solution, unique=False)
    if solution.caveat:
        return solution
    if not problem.similarity.spherical and job.analysis.zero and not is_connected(weights):
        return replace(solution, converged=False, unique=None, caveat=NO_MINIMISER)
    return solution if solution.converged else replace(solution, caveat=STOPPED_EARLY)
