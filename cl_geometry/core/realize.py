"""``realize``: analyse the weights, choose a solver, find the optimum, and give the verdict."""

from dataclasses import replace
from typing import Any

from cl_geometry.base import limits
from cl_geometry.base.budget import Budget
from cl_geometry.base.wording import short_label
from cl_geometry.core.distance.analysis import WeightAnalysis, analyse
from cl_geometry.core.distance.assessment import assess
from cl_geometry.core.distance.group_assessment import assess_groups
from cl_geometry.core.distance.tower_assessment import assess_towers
from cl_geometry.core.distance.verdict import require_decidable
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.choice import choose_solvers
from cl_geometry.core.solvers.groups import joined, parts_of
from cl_geometry.core.solvers.optimum import find_optimum, unlimited_optimum
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Job, Solution

_FEW_PARTS = 20  # More groups than this share one progress bar.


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
    """Say whether the geometry that these weights ask for can exist, and find the true optimum.

    The optimum is the embedding z with the least weighted InfoNCE loss,

        L = mean over anchors i of -Σ_j p_ij log softmax_j(s_ij),   where p_ij = w_ij / Σ_k w_ik

    No embedding goes below the entropic bound H, the mean entropy of the rows of p. The verdict
    says whether the optimum attains H. The same arguments always give the same result.

    Args:
        W: ``Weights``, or a matrix of shape (n, n), dense or sparse, whose diagonal is ignored.
            For two encoders, pass ``weights.clip``, ``weights.siglip`` or ``weights.two_tower``,
            and read the optimum from ``towers``.
        metric: ``"cosine"`` for s_ij = cos(z_i, z_j) / τ, or ``"euclidean"`` for
            s_ij = -‖z_i - z_j‖² / τ.
        temperature: The temperature τ that divides the similarities.
        dim: The width of the embedding. None takes the least width in which the optimum fits.
        seed: The seed of the random starting points.
        method: ``"auto"`` chooses the solver. ``"landmarks"`` solves a few hundred labels and
            places the others among them. ``"cvxpy"`` is the slow reference solver, which has no
            limit on dimension: it returns any one optimum, with the verdict of ``dim=None``.
        max_iterations: The most steps that each descent may take, in place of a default that
            falls with the size of the problem. A large solve then takes that many steps, and
            does not stop early when they gain little.
        progress: Whether to show a progress bar on stderr once a solve has taken two seconds.

    Returns:
        The optimum with its verdict, its proof and any advice. Print it to read them.

    Examples:
        >>> labels = [0] * 10 + [1] * 5 + [2] * 3 + [3] * 2
        >>> geometry = clg.realize(clg.weights.soft_supcon(labels, epsilon=0.01), temperature=0.5)
        >>> print(geometry.verdict, geometry.reason, sep=": ")
        inconsistent: these weights need τ ≤ 0.289 on the sphere, and τ is 0.5.
        >>> round(geometry.loss, 4), round(geometry.entropic_bound, 4), geometry.certified
        (1.8985, 1.784, True)
        >>> geometry.suggestion
        'clg.realize(W, temperature=0.289)'
    """
    options = SolveOptions.checked(seed, method, max_iterations, progress)
    problem = Problem.checked(W, metric, temperature, dim)
    samples = problem.weights.sample_count
    if options.method == "cvxpy" and (problem.dim or samples) < samples:
        raise ValueError(
            "method='cvxpy' solves the convex problem, which has no limit on dimension; "
            "leave dim=None, or use method='auto'"
        )
    return solve(problem, analyse(problem.weights), options)


def solve(
    asked: Problem,
    analysis: WeightAnalysis,
    options: SolveOptions,
    wider: Solution | None = None,
    starts: tuple[BlockEmbedding, ...] = (),
) -> Geometry:
    """``wider`` solves the same problem in more dimensions, and ``starts`` solve similar ones."""
    if asked.weights.groups is not None:
        return _by_groups(asked, options)
    plan, problem, remarks = choose_solvers(asked, analysis, options.method), asked, []
    if asked.dim is None and not plan.unlimited:
        problem = replace(asked, dim=limits.FALLBACK_DIM)
        if options.method == "auto":
            remarks.append(
                f"{asked.weights.class_count:,} distinct labels are too many to solve with no "
                f"limit on dimension, so this is the answer in {problem.dim} dimensions."
            )
    require_decidable(problem, analysis)
    with Budget(options.max_iterations, options.progress, problem.dim) as budget:
        solution = find_optimum(plan, Job(problem, analysis, options.seed, budget, starts), wider)
    if problem.weights.tower_count == 1:
        assessment = assess(problem, analysis, asked.dim, solution.uses_free_pairs)
    else:
        assessment = assess_towers(
            problem, analysis, asked.dim, solution.attained_in, solution.gap_bound
        )
    reason = " ".join(filter(None, [assessment.reason, *remarks, solution.caveat]))
    solved = replace(problem, dim=problem.dim or max(solution.embedding.dim, 1))
    return Geometry(solved, replace(assessment, reason=reason), solution, options)


def _by_groups(asked: Problem, options: SolveOptions) -> Geometry:
    """No pair joins two groups, so the loss is a weighted mean of the groups' own losses."""
    weights, parts, solutions, verdicts = asked.weights, parts_of(asked), [], []
    names = [factor.labels for factor in weights.factors if factor.is_group]
    quiet = replace(options, progress=options.progress and len(parts) <= _FEW_PARTS)
    with Budget(progress=options.progress and not quiet.progress) as budget:
        for (samples, *_), problem, _ in parts:
            analysis = analyse(problem.weights)
            own = solve(problem, analysis, quiet)
            # The reason is found again, so that it names samples by their places in all of W.
            if analysis.zero is not None:
                anchor, other = samples[list(analysis.zero)].tolist()
                analysis = replace(analysis, zero=(anchor, other))
            found = assess(
                own.problem if own.solution.limited else problem,
                analysis,
                asked.dim,
                own.solution.uses_free_pairs,
            )
            first = weights.class_index[samples[0]]
            name = ", ".join(short_label(labels[first]) for labels in names if labels is not None)
            verdicts.append((name, found))
            solutions.append(own.solution)
            budget.step("solving groups")
    solution = joined(asked, parts, solutions)
    assessment = assess_groups(verdicts, asked.similarity, asked.dim)
    reason = " ".join(filter(None, [assessment.reason, solution.caveat]))
    solved = replace(asked, dim=asked.dim or solution.embedding.dim)
    return Geometry(solved, replace(assessment, reason=reason), solution, options)


def at_width(geometry: Geometry, width: int) -> Geometry:
    """Return the optimum in at most this many dimensions. Each smaller width is solved once."""
    if width >= geometry.dim:
        return geometry
    if width not in geometry.other_widths:
        options = SolveOptions(geometry.seed, progress=geometry.options.progress)
        problem, analysis = replace(geometry.problem, dim=width), analyse(geometry.weights)
        geometry.other_widths[width] = solve(problem, analysis, options, geometry.solution)
    return geometry.other_widths[width]


def at_any_width(geometry: Geometry) -> Geometry:
    """Return points that are about optimal with no limit on the width, if those can be found."""
    if not geometry.solution.limited:
        return geometry
    if None not in geometry.other_widths and geometry.weights.groups is not None:
        problem, wide = replace(geometry.problem, dim=None), geometry
        parts = [part.problem for part in parts_of(problem)]
        if all(choose_solvers(own, analyse(own.weights)).unlimited for own in parts):
            wide = _by_groups(
                problem, SolveOptions(geometry.seed, progress=geometry.options.progress)
            )
        geometry.other_widths[None] = wide if wide.gap < geometry.gap else geometry
    if None not in geometry.other_widths:
        problem, analysis = replace(geometry.problem, dim=None), analyse(geometry.weights)
        with Budget(progress=geometry.options.progress, useful_dim=geometry.dim) as budget:
            job = Job(problem, analysis, geometry.seed, budget)
            solution = unlimited_optimum(choose_solvers(geometry.problem, analysis), job)
        wide = geometry
        if solution is not None and job.gap_of(solution) < geometry.gap:
            problem = replace(problem, dim=max(solution.embedding.dim, 1))
            wide = replace(geometry, problem=problem, solution=solution)
        geometry.other_widths[None] = wide
    return geometry.other_widths[None]
