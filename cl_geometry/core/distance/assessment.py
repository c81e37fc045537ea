"""What a geometry says of the entropic bound: the verdict, its reason, and the advice."""

import math
from dataclasses import dataclass

from cl_geometry.core.distance.advice import Remedy, advise
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.distance.verdict import Verdict, judge
from cl_geometry.core.problem.problem import Problem


@dataclass(frozen=True)
class Assessment:
    """``Geometry`` documents these fields."""

    verdict: Verdict
    reason: str
    advice: tuple[Remedy, ...]
    min_dim: int | None
    max_temperature: float | None


def assess(
    problem: Problem, analysis: WeightAnalysis, asked_dim: int | None, uses_free_pairs: bool
) -> Assessment:
    """Judge a solved problem of one tower. The advice is for the ``asked_dim``."""
    similarity, shape, fit = problem.similarity, analysis.shape, analysis.fit(problem.similarity)
    warmest = None if shape is None else shape.max_temperature if similarity.spherical else math.inf
    if uses_free_pairs:
        reason = "the entropic bound is attained, and rows with no weights leave samples free."
        return Assessment(Verdict.DEGENERATE, reason, (), None, warmest)
    verdict, reason = judge(problem, analysis)
    advice = () if verdict is Verdict.REALIZABLE else advise(analysis, similarity, asked_dim)
    return Assessment(verdict, reason, advice, None if fit is None else fit.dim, warmest)
