"""Read and change a setting, such as σ, of weights that are built already."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from cl_geometry.base.arguments import as_real
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.y_aware import YAware, require_resolvable

SETTINGS = ("sigma", "label_temperature", "epsilon")
"""The settings that say how far a sample's positives reach."""

_SCHEMES_WITH = {
    "sigma": "y_aware",
    "label_temperature": "xclr",
    "epsilon": "supcon, soft_supcon or jaccard",
}


def setting_of(weights: Weights, name: str) -> Any:
    """Return this setting from the first factor that has it, or None. One σ is a plain number."""
    values = [getattr(factor.scheme, name) for factor in weights.factors if _has(factor, name)]
    value = values[0] if values else None
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def with_settings(weights: Weights, settings: Mapping[str, Any]) -> Weights:
    """Keep the labels, and put each of these values into every factor that has that setting."""
    for name, value in settings.items():
        if setting_of(weights, name) is None:
            raise ValueError(f"{name} is a setting of {_SCHEMES_WITH[name]}, but W is {weights!r}")
        factors = (_changed(f, name, value) if _has(f, name) else f for f in weights.factors)
        weights = replace(weights, factors=tuple(factors))
    return weights


def _has(factor: Factor, name: str) -> bool:
    return factor.name != "from_target" and not factor.is_group and hasattr(factor.scheme, name)


def _changed(factor: Factor, name: str, value: Any) -> Factor:
    scheme: Any = factor.scheme
    if isinstance(scheme, SameClass):
        scheme = SameClass.checked(**{name: value} if as_real(value, name) else {})
        if factor.name in ("supcon", "soft_supcon"):
            factor = replace(factor, name="soft_supcon" if scheme.epsilon else "supcon")
    else:
        scheme = scheme.checked(**asdict(scheme) | {name: value})
    if isinstance(scheme, YAware):
        scheme.require_columns(factor.features.shape[1])
        if scheme.kernel == "gaussian":
            require_resolvable(factor.features, scheme.sigma, "sigma")
    return replace(factor, scheme=scheme)
