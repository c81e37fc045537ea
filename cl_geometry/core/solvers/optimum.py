"""Run the solvers that were chosen for a problem, and say what must be said of their result."""

from dataclasses import replace

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.verdict import hinges_on_free_pairs
from cl_geometry.core.problem.block_embedding import BlockEmbedding, Groups
from cl_geometry.core.problem.pairwise import Pairs
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.choice import Plan, choose_solvers
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import NO_MINIMISER, STOPPED_EARLY, Job, Solution
from cl_geometry.core.weights.zeros import is_connected


def find_optimum(plan: Plan, job: Job, wider: Solution | None = None) -> Solution:
    """``wider`` is the optimum of the same problem in more dimensions, if that is known."""
    problem, weights = job.problem, job.problem.weights
    wider = wider or unlimited_optimum(plan, job)
    if wider is not None and (problem.dim is None or wider.embedding.dim <= problem.dim):
        return _with_caveat(wider, job)
    if plan.limited is None:
        raise ValueError(
            f"W has {weights.class_count:,} classes, past the limit of {limits.DIRECT_CLASSES:,} "
            "for a solve in limited dimension; use dim=None, or a subset W[index]"
        )
    found = plan.limited(replace(job, starts=(*job.starts, wider.embedding)) if wider else job)
    assert found is not None  # only the solvers with no limit on dimension ever decline
    gap_bound = max(found.gap_bound, wider.gap_bound if wider else 0.0)
    return _with_caveat(replace(found, gap_bound=gap_bound), job)


def unlimited_optimum(plan: Plan, job: Job) -> Solution | None:
    """The optimum with no limit on dimension, or None if it is too large to find."""
    unlimited = replace(job, problem=replace(job.problem, dim=None))
    return next(filter(None, (solver(unlimited) for solver in plan.unlimited)), None)


def nearest_optimum(
    problem: Problem, points: Floats, options: SolveOptions
) -> BlockEmbedding | None:
    """The optimum that descent reaches from these points, or None if there are too many."""
    unanalysed = WeightAnalysis(problem.weights)  # which leaves descent as the only choice
    descend = choose_solvers(problem, unanalysed).limited
    with Budget(progress=options.progress) as budget:
        found = descend and descend(Job(problem, unanalysed, options.seed, budget, near=points))
    return found.embedding if found else None


def _with_caveat(solution: Solution, job: Job) -> Solution:
    problem, weights = job.problem, job.problem.weights
    if hinges_on_free_pairs(problem, job.analysis):
        groups = Groups.of(solution.embedding, weights.class_index)
        if Pairs.of_groups(weights, groups, problem.similarity).mean(False) <= tolerances.INFIMUM:
            return replace(solution, converged=True, unique=None, caveat="", uses_free_pairs=True)
    if solution.loose and (problem.dim or solution.embedding.dim) >= len(weights) - 1:
        return replace(solution, unique=False)
    if solution.caveat:
        return solution
    if not problem.similarity.spherical and job.analysis.zero and not is_connected(weights):
        return replace(solution, converged=False, unique=None, caveat=NO_MINIMISER)
    return solution if solution.converged else replace(solution, caveat=STOPPED_EARLY)
