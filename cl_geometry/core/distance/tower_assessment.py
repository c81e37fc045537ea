"""The verdict on two towers, its reason, and the changes that would make them realizable."""

import math

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.assessment import Assessment
from cl_geometry.core.distance.towers.logits import TightLogits
from cl_geometry.core.distance.verdict import Verdict, dimensions, rounded
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.weights.towers.smoothing import scaled_entries
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_EPSILONS = np.outer(10.0 ** np.arange(-12, 0), [1, 2, 5]).ravel()[:-1].round(12)
_DEFAULT_EPSILON = 0.01


def is_open(problem: Problem, analysis: WeightAnalysis) -> bool:
    """Say whether the analysis leaves it to a solve whether the entropic bound is attained."""
    logits, temperature = analysis.logits, problem.similarity.temperature
    if logits is None:
        return problem.weights.leaves_pairs_out and analysis.zero is None
    if logits.rules_out(temperature):
        return False
    points, dim = logits.points(temperature), problem.dim or math.inf
    return dim >= logits.rank and (points is None or points.shape[1] > dim)


def assess_towers(
    problem: Problem,
    analysis: WeightAnalysis,
    asked_dim: int | None,
    attained_in: int | None,
    gap_bound: float,
) -> Assessment:
    """Judge a solved problem. ``attained_in`` is a width in which descent reached a gap of 0."""
    weights, temperature = problem.tower_weights, problem.similarity.temperature
    if analysis.logits is not None:
        return _of_logits(analysis.logits, temperature, problem.dim, attained_in)
    if analysis.zero is None:
        return _of_the_solve(temperature, problem.dim, attained_in, gap_bound)
    advice = () if weights.leaves_pairs_out else _smoothing(weights, temperature, asked_dim)
    return Assessment(Verdict.SATURATED, _saturated_reason(weights, analysis), advice, None, None)


def _of_the_solve(
    temperature: float, dim: int | None, attained_in: int | None, gap_bound: float
) -> Assessment:
    """Judge weights that leave pairs out by the points that were found and by their certificate."""
    if attained_in is not None:
        reason = (
            f"points were found that attain the entropic bound in {dimensions(attained_in)} at "
            f"τ = {temperature:g}. It fixes no cosine of a pair that is left out."
        )
        return Assessment(Verdict.REALIZABLE, reason, (), attained_in, None)
    if gap_bound > tolerances.INFIMUM:
        reason = (
            f"at τ = {temperature:g} every embedding is proved to stay at least "
            f"{rounded(gap_bound, 3, up=False):g} nats above the entropic bound."
        )
        return Assessment(Verdict.INCONSISTENT, reason, (), None, None)
    width = "" if dim is None else f" in {dimensions(dim)}"
    reason = (
        "pairs are left out, so only a solve can tell whether the entropic bound is attained"
        f"{width}, and this one neither attained it nor proved it out of reach."
    )
    return Assessment(Verdict.UNDECIDED, reason, (), None, None)


def _saturated_reason(weights: TwoTowerWeights, analysis: WeightAnalysis) -> str:
    assert analysis.zero is not None
    row, column = analysis.zero
    is_zero = weights.log_tile(np.array([row]), np.array([column])).item() == -np.inf
    what = "no weight" if weights.bias is None else f"a target of {int(not is_zero)}"
    pair = f"row {row} and column {column}"
    return f"{pair} have {what}, so the entropic bound would need an infinite logit."


def _of_logits(
    logits: TightLogits, temperature: float, dim: int | None, attained_in: int | None
) -> Assessment:
    points = logits.points(temperature)
    needed = attained_in or (None if points is None else points.shape[1])
    warmest = max(logits.max_temperature, temperature if needed else 0.0)
    limit = rounded(warmest, 3, up=False) if math.isfinite(warmest) else warmest
    if needed is None:
        reason = f"these weights need τ ≤ {limit:g} on the sphere, and τ is {temperature:g}."
        if (ceiling := 1 / logits.least_norm) > warmest * (1 + 1e-4):
            reason = (
                f"the highest τ that attains the entropic bound lies between {limit:g} and "
                f"{rounded(ceiling, 3, up=True):g}, and τ is {temperature:g}."
            )
        return Assessment(Verdict.INCONSISTENT, reason, _cooling(logits, limit, dim), None, warmest)
    if dim is not None and dim < needed:
        width = f"{dimensions(needed)} at τ = {temperature:g}"
        reason = f"these weights need {width}, and dim is {dim:,}."
        if needed > logits.rank:
            reason += f" That is the least width found; below {logits.rank:,} there is none."
        advice = () if logits.is_constant else (Remedy(dim=needed, text=f"dim ≥ {needed}"),)
        return Assessment(Verdict.INCONSISTENT, reason, advice, needed, warmest)
    if logits.is_constant:
        reason = "all weights are equal, so one point for each tower attains the entropic bound."
        return Assessment(Verdict.DEGENERATE, reason, (), needed, warmest)
    reason = (
        f"the entropic bound is attained in {dimensions(needed)} at τ = {temperature:g}, "
        f"and in some width at any τ ≤ {limit:g}. It fixes only the cosines between the towers"
        f"{'' if logits.shift == 'none' else ', up to a shift'}."
    )
    return Assessment(Verdict.REALIZABLE, reason, (), needed, warmest)


def _cooling(logits: TightLogits, temperature: float, dim: int | None) -> tuple[Remedy, ...]:
    if logits.is_constant or (points := logits.points(temperature)) is None:
        return ()
    text = f"temperature ≤ {temperature:g}"
    if dim is None or dim >= points.shape[1]:
        return (Remedy(temperature=temperature, text=text),)
    wider = points.shape[1]
    return (Remedy(temperature=temperature, dim=wider, text=f"{text} with dim ≥ {wider}"),)


def _smoothing(weights: TwoTowerWeights, temperature: float, dim: int | None) -> tuple[Remedy, ...]:
    """Advise the least ε of ``weights.soften`` that is proved to fit, or else a lower τ with it."""
    if math.prod(weights.table_shape) > limits.TOWER_CONVEX_PAIRS or weights.table_shape == (1, 1):
        return ()
    entries = scaled_entries(weights)
    norms = {float(e): _max_norm_bound(*entries, e, weights.bias) for e in _EPSILONS}
    fitting = [epsilon for epsilon, norm in norms.items() if norm * temperature <= 1]
    epsilon = min(fitting, default=_DEFAULT_EPSILON)
    colder = None if fitting else rounded(1 / norms[epsilon], 2, up=False)
    words = [f"weights.soften(W, epsilon={epsilon:g})"]
    words += [f"temperature ≤ {colder:g}"] if colder else []
    words += ["dim=None"] if dim is not None and dim < min(weights.table_shape) + 2 else []
    text = " and ".join(words).replace(" and ", " with ", 1)
    return (Remedy(temperature=colder, epsilon=epsilon, text=text),)


def _max_norm_bound(
    values: Floats, places: tuple[np.ndarray, ...], epsilon: float, bias: float | None
) -> float:
    """Bound the max-norm of the softened logits by their longest row or column.

    The logit of a zero is taken out first. A softmax ignores it, and the sigmoid loss pays for it.
    """
    if bias is None:
        lifts, constant = np.log1p(values * (1 / epsilon - 1)), 0.0
    else:
        targets, least = epsilon + (1 - 2 * epsilon) * values, math.log(epsilon / (1 - epsilon))
        lifts, constant = np.log(targets / (1 - targets)) - least, abs(least - bias)
    return constant + min(math.sqrt(np.bincount(side, lifts**2).max()) for side in places)
