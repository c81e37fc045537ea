"""Changes that would make an objective realizable. Each is checked before it is offered."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from cl_geometry.base import limits
from cl_geometry.base.spelling import printable
from cl_geometry.core.distance.analysis import WeightAnalysis, analyse
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.distance.verdict import Verdict, rounded, verdict_of
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.settings import with_settings

DEFAULT_EPSILON, _LEAST_EPSILON = 0.01, 1e-300
_CHECKED_LABELS = 500  # Up to here, analysing the softened weights too costs next to nothing.


@dataclass(frozen=True)
class Remedy:
    """One way to a realizable objective: the settings to change, with None for those to keep."""

    temperature: float | None = None
    """The temperature to use."""
    epsilon: float | None = None
    """The ε to use on the same labels: in ``weights.jaccard`` for tags, else ``soft_supcon``."""
    dim: int | None = None
    """The width to use."""
    metric: str | None = None
    """The metric to use."""
    symmetrise: bool = False
    """Whether W must be replaced by positive symmetric weights, such as ``weights.soften(W)``."""
    text: str = field(default="", repr=False)
    """The change in words, as a geometry prints it."""

    def __str__(self) -> str:
        return printable(self.text)


def advise(analysis: WeightAnalysis, similarity: Similarity, dim: int | None) -> tuple[Remedy, ...]:
    """Return the remedies for an objective that is not realizable as it stands."""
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
        remedies += _softened(analysis.weights, similarity, dim)
    return tuple(remedies)


def _softened(weights: Weights, similarity: Similarity, dim: int | None) -> list[Remedy]:
    """Return the remedies for zeros or asymmetry, in weights that are not SupCon's."""
    if weights.class_count > limits.EIGEN_CLASSES:  # No verdict on them could be reached.
        return []
    # Positive symmetric weights always fit in n - 2 Euclidean dimensions.
    flat = ' with metric="euclidean"' * similarity.spherical
    flat += "" if dim is None else f" {'and' if flat else 'with'} dim=None"
    if [factor.name for factor in weights.factors] != ["jaccard"]:
        return [Remedy(metric="euclidean", symmetrise=True, text=f"weights.soften(W){flat}")]
    words = f"epsilon={DEFAULT_EPSILON}"
    remedies = [Remedy(epsilon=DEFAULT_EPSILON, metric="euclidean", text=words + flat)]
    if similarity.spherical and weights.class_count <= _CHECKED_LABELS:
        # Some sets of tags fit on the sphere too, and keeping the metric is the smaller change.
        softer = analyse(with_settings(weights, {"epsilon": DEFAULT_EPSILON}))
        fit = softer.fit(similarity)
        if softer.shape and verdict_of(softer.shape, fit, dim) is Verdict.REALIZABLE:
            remedies.insert(0, Remedy(epsilon=DEFAULT_EPSILON, text=words))
    return remedies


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
    """Return the least ε that fits on the sphere, where τ log(1/ε) ≤ K / (K - 1)."""
    if not similarity.spherical:
        return DEFAULT_EPSILON
    least = max(math.exp(-classes / ((classes - 1) * similarity.temperature)), _LEAST_EPSILON)
    candidates = (rounded(least * (1 + 1e-11), digits, up=True) for digits in range(2, 12))
    return next((epsilon for epsilon in candidates if epsilon < 1), least)
