"""A remedy as the settings that it changes, and as a call that can be pasted."""

from typing import Any

from cl_geometry.core.distance.advice import DEFAULT_EPSILON, Remedy
from cl_geometry.core.problem.problem import Problem

_WITH_EPSILON = {"supcon": "soft_supcon", "soft_supcon": "soft_supcon", "jaccard": "jaccard"}


def scheme_to_soften(problem: Problem) -> str | None:
    """Name the constructor that takes an ε for these labels, or return None if none does."""
    first, *others = problem.weights.factors
    return None if others or first.labels is None else _WITH_EPSILON.get(first.name)


def settings_under(remedy: Remedy, problem: Problem) -> dict[str, Any]:
    """Return the arguments of ``realize`` under this remedy, with any new ``epsilon``.

    ``dim`` is None unless the remedy needs one, as the least width that fits always works.
    """
    epsilon = remedy.epsilon or (DEFAULT_EPSILON if remedy.symmetrise else None)
    return {
        "epsilon": epsilon,
        "metric": remedy.metric or problem.similarity.metric,
        "temperature": remedy.temperature or problem.similarity.temperature,
        "dim": remedy.dim,
    }


def as_call(remedy: Remedy, problem: Problem) -> str:
    """Write the call to ``realize`` that follows a remedy, using the user's ``W`` or ``labels``."""
    epsilon, metric, temperature, dim = settings_under(remedy, problem).values()
    weights, scheme = "W", scheme_to_soften(problem)
    if epsilon is not None:
        softened = f"{scheme}(labels" if scheme else "soften(W"
        weights = f"clg.weights.{softened}, epsilon={epsilon!r})"
    arguments = [
        weights,
        *[f'metric="{metric}"'] * (metric != "cosine"),
        f"temperature={temperature!r}",
        *[f"dim={dim}"] * (dim is not None),
    ]
    return f"clg.realize({', '.join(arguments)})"
