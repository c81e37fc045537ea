"""What each model can be set to. docs/recommenders.md explains every field."""

import math
from dataclasses import dataclass, fields
from typing import Any

from cl_geometry.base.arguments import as_choice, as_integer, as_positive, as_real

_LEAST = {"layers": 0, "warm_up": 0, "prototypes": 2, "anchors": 2}  # the default least is 1
_POSITIVE = ("learning_rate", "temperature", "ridge")  # other real numbers may be 0
_WEIGHT = "_weight"


@dataclass(frozen=True)
class ModelSettings:
    """A model's settings, each checked by its type. Runs store the names of the fields."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _checked(getattr(self, field.name), field.name, field.type)
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True)
class EaseSettings(ModelSettings):
    ridge: float = 500.0


@dataclass(frozen=True)
class OptimumSettings(ModelSettings):
    dim: int = 64
    temperature: float = 0.1
    steps: int = 300


@dataclass(frozen=True)
class LightGCNSettings(ModelSettings):
    dim: int = 64
    layers: int = 3
    penalty: float = 1e-3
    steps: int = 1_000
    batch_size: int = 16_384
    learning_rate: float = 0.03
    patience: int = 8

    def weights(self) -> dict[str, float]:
        """Return the weight of each term of the loss, by the term's name."""
        own = {n.removesuffix(_WEIGHT): w for n, w in vars(self).items() if n.endswith(_WEIGHT)}
        return {"bpr": 1.0, "penalty": self.penalty} | own


@dataclass(frozen=True)
class NCLSettings(LightGCNSettings):
    temperature: float = 0.1
    anchors: int = 256
    prototypes: int = 1_000
    warm_up: int = 20
    structure_weight: float = 4e-4
    prototype_weight: float = 3e-4


@dataclass(frozen=True)
class ProtoAUSettings(LightGCNSettings):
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


MODELS: dict[str, type[ModelSettings]] = {
    "lightgcn": LightGCNSettings,
    "ncl": NCLSettings,
    "protoau": ProtoAUSettings,
    "popularity": ModelSettings,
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
