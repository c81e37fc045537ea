"""Run the solvers that were chosen for a problem, and say what must be said of their result."""

from dataclasses import replace

from cl_geometry.base import tolerances
from cl_geometry.core.distance.tower_assessment import is_open
from cl_geometry.core.distance.verdict import hinges_on_free_pairs
from cl_geometry.core.solvers.choice import Plan
from cl_geometry.core.solvers.solution import NO_MINIMISER, STOPPED_EARLY, Job, Solution, Solver
from cl_geometry.core.weights.zeros import is_connected


def find_optimum(plan: Plan, job: Job, wider: Solution | None = None) -> Solution:
    """Run the plan. ``wider`` is the same problem's optimum in more dimensions, if it is known."""
    problem, is_rough = job.problem, wider is None
    wider = wider or unlimited_optimum(plan, job)
    if wider is not None and (problem.dim is None or wider.embedding.dim <= problem.dim):
        return _with_caveat(wider, job)
    if wider is None:
        return _with_caveat(_limited_optimum(plan, job), job)
    hinted = replace(job, starts=(*job.starts, wider.embedding), wider=wider)
    found = _limited_optimum(plan, hinted)
    if is_rough and not wider.converged and _needs_tight_bound(found, wider, job):
        job.budget.needs_tight_bound = True
        tight = unlimited_optimum(plan, replace(job, starts=(wider.embedding,))) or wider
        found = replace(found, gap_bound=max(found.gap_bound, tight.gap_bound))
        found = tight if tight.embedding.dim <= problem.width() else found
    return _with_caveat(found, job)


def _limited_optimum(plan: Plan, job: Job) -> Solution:
    found = _first(plan.limited, job)
    assert found is not None  # the last solver of that list never declines
    gap_bound = max(found.gap_bound, job.wider.gap_bound if job.wider else 0.0)
    return replace(found, gap_bound=gap_bound, limited=True)


def _needs_tight_bound(found: Solution, wider: Solution, job: Job) -> bool:
    """Say whether the width may have been enough, or only the bound lacks for a certificate."""
    if not job.problem.similarity.spherical:
        return False
    gap, wider_gap = job.gap_of(found), job.gap_of(wider)
    return gap <= wider_gap or found.gap_bound < gap - tolerances.CERTIFIED <= wider_gap


def unlimited_optimum(plan: Plan, job: Job) -> Solution | None:
    """Return the optimum with no limit on dimension, or None if it is too large to find."""
    return _first(plan.unlimited, replace(job, problem=replace(job.problem, dim=None)))


def _first(solvers: list[Solver], job: Job) -> Solution | None:
    return next(filter(None, (solver(job) for solver in solvers)), None)


def _with_caveat(solution: Solution, job: Job) -> Solution:
    problem, weights = job.problem, job.problem.weights
    if hinges_on_free_pairs(problem, job.analysis) and job.gap_of(solution) <= tolerances.INFIMUM:
        return replace(solution, converged=True, unique=None, caveat="", uses_free_pairs=True)
    if is_open(problem, job.analysis) and job.gap_of(solution) <= tolerances.ATTAINED:
        width = solution.embedding.dim
        return replace(solution, converged=True, unique=None, caveat="", attained_in=width)
    if solution.loose and (problem.dim or solution.embedding.dim) >= len(weights) - 1:
        return replace(solution, unique=False)
    if solution.caveat:
        return solution
    if not problem.similarity.spherical and job.analysis.zero and not is_connected(weights):
        return replace(solution, converged=False, unique=None, caveat=NO_MINIMISER)
    return solution if solution.converged else replace(solution, caveat=STOPPED_EARLY)
