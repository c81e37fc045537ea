"""What each model can be set to. docs/recommenders.md explains every field."""

import math
from dataclasses import dataclass, fields
from typing import Any

from cl_geometry.base.arguments import as_choice, as_integer, as_positive, as_real

_LEAST = {"layers": 0, "warm_up": 0, "prototypes": 2, "anchors": 2}  # other integers: 1
_POSITIVE = ("learning_rate", "temperature", "ridge")  # other real numbers may be 0
_WEIGHT = "_weight"


@dataclass(frozen=True)
class Options:
    """Checks each field by its type. Popularity has none."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _checked(getattr(self, field.name), field.name, field.type)
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True)
class EaseSettings(Options):
    ridge: float = 500.0


@dataclass(frozen=True)
class OptimumSettings(Options):
    dim: int = 64
    temperature: float = 0.1
    steps: int = 300


@dataclass(frozen=True)
class Settings(Options):
    dim: int = 64
    layers: int = 3
    penalty: float = 1e-3
    steps: int = 1_000
    batch_size: int = 16_384
    learning_rate: float = 0.03
    patience: int = 8

    def weights(self) -> dict[str, float]:
        """Of each term of the loss."""
        own = {n.removesuffix(_WEIGHT): w for n, w in vars(self).items() if n.endswith(_WEIGHT)}
        return {"bpr": 1.0, "penalty": self.penalty} | own


@dataclass(frozen=True)
class NCLSettings(Settings):
    temperature: float = 0.1
    anchors: int = 256
    prototypes: int = 1_000
    warm_up: int = 20
    structure_weight: float = 4e-4
    prototype_weight: float = 3e-4


@dataclass(frozen=True)
class ProtoAUSettings(Settings):
    temperature: float = 0.1
    anchors: int = 1_024
    prototypes: int = 128
    noise: float = 0.2
    edge_dropout: float = 0.0
    contrast: str = "prototypes"
    prototype_weight: float = 0.01
    alignment_weight: float = 0.01
    uniformity_weight: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        as_integer(self.layers, "ProtoAU's layers")
        as_choice(self.contrast, "contrast", ("prototypes", "infonce"))
        if self.edge_dropout >= 1:
            raise ValueError(f"edge_dropout must be below 1, got {self.edge_dropout}")


MODELS: dict[str, type[Options]] = {
    "lightgcn": Settings,
    "ncl": NCLSettings,
    "protoau": ProtoAUSettings,
    "popularity": Options,
    "ease": EaseSettings,
    "optimum": OptimumSettings,
}


def _checked(value: Any, name: str, kind: object) -> Any:
    if kind is int:
        return as_integer(value, name, _LEAST.get(name, 1))
    if name in _POSITIVE:
        return as_positive(value, name)
    if kind is float and not 0 <= (value := as_real(value, name)) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {value}")
    return value
