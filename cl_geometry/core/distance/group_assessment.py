"""The verdict on weights with groups, which follows from those on the groups."""

import math
from collections.abc import Sequence

from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.assessment import Assessment
from cl_geometry.core.distance.verdict import Verdict, dimensions, rounded
from cl_geometry.core.problem.similarity import Similarity

_WORST_FIRST = Verdict.SATURATED, Verdict.INCONSISTENT, Verdict.DEGENERATE, Verdict.REALIZABLE
_FREE = "The loss says nothing of where the groups lie relative to each other."


def assess_groups(
    groups: Sequence[tuple[str, Assessment]], similarity: Similarity, asked_dim: int | None
) -> Assessment:
    """Each group is given by its name. The entropic bound is attained only if it is in all."""
    if not groups:
        reason = "no anchor has more than one candidate, so any points attain the entropic bound."
        return Assessment(Verdict.DEGENERATE, reason, (), 1, None)
    name, worst = min(groups, key=lambda group: _WORST_FIRST.index(group[1].verdict))
    widths = [own.min_dim for _, own in groups if own.min_dim is not None]
    limits = [own.max_temperature for _, own in groups if own.max_temperature is not None]
    needed = max(widths) if len(widths) == len(groups) else None
    warmest = min(limits) if len(limits) == len(groups) else None
    reason, advice = f"in the group {name}, {worst.reason} {_FREE}", list[Remedy]()
    if worst.verdict is Verdict.REALIZABLE:
        width = dimensions(needed or 1)
        reason = f"in each group one shape attains the entropic bound, in at most {width}. {_FREE}"
    elif all(_is_mended_by_cooling(own) for _, own in groups) and asked_dim is None:
        colder = rounded(warmest or math.inf, 3, up=False)
        advice += [
            Remedy(temperature=colder, text=f"temperature ≤ {colder:g}")
        ] * similarity.spherical
    return Assessment(worst.verdict, reason, tuple(advice), needed, warmest)


def _is_mended_by_cooling(own: Assessment) -> bool:
    """A shape that fits on a sphere also fits at any lower temperature."""
    return own.verdict is Verdict.REALIZABLE or any(remedy.temperature for remedy in own.advice)
