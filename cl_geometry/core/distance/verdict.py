"""Whether the entropic bound can be attained, and why or why not."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from enum import StrEnum

from cl_geometry.base.wording import counted
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.tight_shape import Fit, TightShape
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity


class Verdict(StrEnum):
    """Whether the geometry that a loss asks for can exist. Each member equals its string."""

    REALIZABLE = "realizable"
    """The entropic bound is attained in ``dim`` dimensions, by one shape."""
    DEGENERATE = "degenerate"
    """It is attained by shapes of n - 1 dimensions or more, or the weights are constant."""
    INCONSISTENT = "inconsistent"
    """It cannot be attained in ``dim`` dimensions at this temperature."""
    SATURATED = "saturated"
    """An anchor has a zero weight, so the entropic bound would need a pair infinitely far apart."""
    UNDECIDED = "undecided"
    """Pairs are left out, and the solve neither attained it nor proved it out of reach."""


def verdict_of(shape: TightShape, fit: Fit | None, dim: int | None) -> Verdict:
    if fit is None or (dim or fit.dim) < fit.dim:
        return Verdict.INCONSISTENT
    room_to_loosen = fit.loose and (dim or fit.dim) >= shape.samples - 1
    return Verdict.DEGENERATE if room_to_loosen or not shape.rank else Verdict.REALIZABLE


def require_decidable(problem: Problem, analysis: WeightAnalysis) -> None:
    """Refuse, before any solve, weights that are too many to analyse and that no sample refutes."""
    if problem.weights.leaves_pairs_out:
        return
    whole = analysis.zero or analysis.asymmetric or analysis.shape or analysis.logits
    if not (whole or _sample_reason(analysis, problem.similarity, problem.dim)):
        raise ValueError(
            f"W has {problem.weights.class_count:,} distinct labels, past the limit for a full "
            "analysis, and a sample of them leaves the verdict open; pass a smaller dim, a subset "
            "W[index], or a built-in Gaussian scheme"
        )


def hinges_on_free_pairs(problem: Problem, analysis: WeightAnalysis) -> bool:
    """Say whether only a solve can tell if the entropic bound is attained.

    The analysis fills in the pairs that no anchor sees. If its filling does not fit, another may.
    """
    return not analysis.sees_every_pair and judge(problem, analysis)[0] is Verdict.INCONSISTENT


def judge(problem: Problem, analysis: WeightAnalysis) -> tuple[Verdict, str]:
    """Return the verdict that the weights give, and a sentence with the numbers behind it."""
    similarity, dim = problem.similarity, problem.dim
    if analysis.zero is not None:
        anchor, other = analysis.zero
        return Verdict.SATURATED, (
            f"sample {anchor} gives sample {other} no weight, so the entropic bound would need "
            "them infinitely far apart."
        )
    if analysis.asymmetric:
        return Verdict.INCONSISTENT, (
            "no scaling of its rows makes W symmetric, as similarities are, so the entropic "
            "bound is out of reach at any width."
        )
    if analysis.shape is None:
        return Verdict.INCONSISTENT, _sample_reason(analysis, similarity, dim)
    shape = analysis.shape
    fit = shape.fit(similarity)
    verdict = verdict_of(shape, fit, dim)
    if fit is None:
        return verdict, _sphere_reason(shape, similarity.temperature)
    return verdict, _fit_reason(shape, fit, verdict, similarity, dim)


def dimensions(count: int) -> str:
    return counted(count, "dimension")


def rounded(value: float, digits: int, up: bool) -> float:
    """Round to significant digits, on the side where a statement about the value stays true."""
    exact = Decimal(f"{value:.12g}")  # 0.1 less one rounding error is still 0.1
    unit = Decimal(1).scaleb(exact.adjusted() - digits + 1)
    return float(exact.quantize(unit, ROUND_CEILING if up else ROUND_FLOOR))


def _fit_reason(
    shape: TightShape, fit: Fit, verdict: Verdict, similarity: Similarity, dim: int | None
) -> str:
    if not shape.rank:
        return (
            "every pair has the same weight, so collapsing to one point attains the entropic bound."
        )
    if verdict is Verdict.REALIZABLE:
        reason = f"one shape attains the entropic bound, in {dimensions(fit.dim)}"
        if not similarity.spherical:
            return f"{reason}, at any temperature."
        limit = rounded(shape.max_temperature or math.inf, 3, up=False)
        return f"{reason}, at any τ ≤ {limit:g} (τ is {similarity.temperature:g})."
    loose = f"n - 1 = {dimensions(shape.samples - 1)}"
    if verdict is Verdict.DEGENERATE:
        return (
            f"the entropic bound is attained, but in {loose} or more, where many shapes attain it."
        )
    needed = dimensions(fit.dim) if fit.tight else loose
    at = f" at τ = {similarity.temperature:g}" if similarity.spherical else ""
    return f"these weights need {needed}{at}, and dim is {dim:,}."


def _sphere_reason(shape: TightShape, temperature: float) -> str:
    if shape.max_temperature is not None:
        limit = rounded(shape.max_temperature, 3, up=False)
        return f"these weights need τ ≤ {limit:g} on the sphere, and τ is {temperature:g}."
    return (
        f"the shape that these weights describe, in {dimensions(shape.rank)}, lies on no sphere. "
        f"Only at τ ≤ {rounded(shape.max_loose_temperature, 3, up=False):g} is the entropic "
        f"bound attained, in n - 1 dimensions, and τ is {temperature:g}."
    )


def _sample_reason(analysis: WeightAnalysis, similarity: Similarity, dim: int | None) -> str:
    """Say why a sample of the rows rules the problem out. The text is empty if it does not."""
    sample = analysis.sample_shape
    if sample is not None:
        fit, subject = sample.fit(similarity), f"a sample of {sample.samples:,} labels"
        if fit is None:
            return f"{subject} already fits on no sphere at τ = {similarity.temperature:g}."
        if dim is not None and fit.dim > dim:
            return f"{subject} already needs {dimensions(fit.dim)}, and dim is {dim:,}."
    return ""
