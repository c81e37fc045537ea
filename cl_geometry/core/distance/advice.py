"""Changes that would make an objective realizable. Each is checked before it is offered."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.distance.verdict import Verdict, rounded, verdict_of
from cl_geometry.core.problem.similarity import Similarity

_DEFAULT_EPSILON, _LEAST_EPSILON = 0.01, 1e-300


@dataclass(frozen=True)
class Remedy:
    """One way to a realizable objective: the settings to change, with None for those to keep."""

    temperature: float | None = None
    """The temperature to use."""
    epsilon: float | None = None
    """The ε to use with ``weights.soft_supcon``, on the same labels."""
    dim: int | None = None
    """The width to use."""
    metric: str | None = None
    """The metric to use."""
    symmetrise: bool = False
    """Whether W must be replaced by positive symmetric weights."""
    text: str = ""
    """The change in words, as a geometry prints it."""

    def __str__(self) -> str:
        return self.text


def advise(analysis: WeightAnalysis, similarity: Similarity, dim: int | None) -> tuple[Remedy, ...]:
    """The remedies for an objective that is not realizable as it stands."""
    remedies = []
    for shape, changes, words in _candidates(analysis, similarity):
        metric = changes.metric or similarity.metric
        fit = shape.fit(Similarity(metric, changes.temperature or similarity.temperature))
        if fit is None or verdict_of(shape, fit, None) is not Verdict.REALIZABLE:
            continue
        if dim is not None and verdict_of(shape, fit, dim) is not Verdict.REALIZABLE:
            changes = replace(changes, dim=fit.dim if dim < fit.dim else shape.samples - 2)
            words = [*words, f"dim {'≥' if dim < fit.dim else '≤'} {changes.dim}"]
        if words:
            text = " and ".join(words).replace(" and ", " with ", 1)
            remedies.append(replace(changes, text=text))
    if (analysis.zero is not None or analysis.asymmetric) and not analysis.has_epsilon:
        # Such weights always fit in n - 2 Euclidean dimensions.
        text = 'positive symmetric weights, such as W + W.T + 0.001, with metric="euclidean"'
        text += "" if dim is None else " and dim=None"
        remedies.append(Remedy(metric="euclidean", symmetrise=True, text=text))
    return tuple(remedies)


def _candidates(
    analysis: WeightAnalysis, similarity: Similarity
) -> Iterator[tuple[TightShape, Remedy, list[str]]]:
    shape, weights = analysis.shape, analysis.weights
    if shape is not None:
        yield shape, Remedy(), []
    too_warm = similarity.spherical and (
        shape is None or (shape.max_temperature or math.inf) < similarity.temperature * (1 - 1e-9)
    )
    if too_warm and shape is not None:
        temperature = rounded(shape.max_temperature or math.inf, 3, up=False)
        yield shape, Remedy(temperature=temperature), [f"temperature ≤ {temperature:g}"]
    if analysis.has_epsilon and weights.class_count > 1 and (too_warm or shape is None):
        epsilon = _least_epsilon(weights.class_count, similarity)
        words = f"epsilon ≥ {epsilon!r}" if similarity.spherical else "any epsilon"
        softer = TightShape.simplex(weights.class_index, math.log(epsilon), 0.0)
        yield softer, Remedy(epsilon=epsilon), [words] if shape else ["soft_supcon", words]
    if shape is not None and similarity.spherical:
        yield shape, Remedy(metric="euclidean"), ['metric="euclidean"']


def _least_epsilon(classes: int, similarity: Similarity) -> float:
    """Soft SupCon's simplex fits on the sphere when τ log(1/ε) ≤ K / (K - 1)."""
    if not similarity.spherical:
        return _DEFAULT_EPSILON
    least = max(math.exp(-classes / ((classes - 1) * similarity.temperature)), _LEAST_EPSILON)
    candidates = (rounded(least * (1 + 1e-11), digits, up=True) for digits in range(2, 12))
    return next((epsilon for epsilon in candidates if epsilon < 1), least)
