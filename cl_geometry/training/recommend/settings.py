"""What each model can be set to, and the presets that it starts from.

docs/recommenders.md explains every field. The preset is that of the most similar data set.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from cl_geometry.base.arguments import as_choice, as_integer, as_non_negative, as_positive
from cl_geometry.datasets.interactions.splits import InteractionSplit

_LEAST = {"layers": 0, "warm_up": 0, "prototypes": 2, "anchors": 2}  # the default least is 1
_POSITIVE = ("learning_rate", "temperature", "ridge")  # other real numbers may be 0
_WEIGHT = "_weight"
_AUTHORS_EPOCHS = 120
_NODES_IN_A_CLUSTER = 4  # NCL's clusters average at least this, unless it is asked for more.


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
    constant_rate: bool = False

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
class NoisySettings(LightGCNSettings):
    """The settings of a model that leaves E₀ out of its embedding, and adds noise to the rest."""

    noise: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        as_integer(self.layers, "ProtoAU's layers")


@dataclass(frozen=True)
class ProtoAUSettings(NoisySettings):
    temperature: float = 0.1
    anchors: int = 1_024
    prototypes: int = 128
    edge_dropout: float = 0.0
    contrast: str = "prototypes"
    prototype_weight: float = 0.01
    alignment_weight: float = 0.01
    uniformity_weight: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        as_choice(self.contrast, "contrast", ("prototypes", "infonce"))
        if self.edge_dropout >= 1:
            raise ValueError(f"edge_dropout must be below 1, got {self.edge_dropout}")


@dataclass(frozen=True)
class AuthorsProtoAUSettings(NoisySettings):
    """The defaults are the authors' for MovieLens-1M, on any data."""

    penalty: float = 1e-4
    batch_size: int = 4_096
    learning_rate: float = 0.002
    constant_rate: bool = True
    temperature: float = 0.1
    prototypes: int = 2_000
    prototype_weight: float = 1e-7


MODELS: dict[str, type[ModelSettings]] = {
    "lightgcn": LightGCNSettings,
    "ncl": NCLSettings,
    "protoau": ProtoAUSettings,
    "protoau-authors": AuthorsProtoAUSettings,
    "popularity": ModelSettings,
    "ease": EaseSettings,
    "optimum": OptimumSettings,
}


def _checked(value: Any, name: str, kind: object) -> Any:
    if kind is int:
        return as_integer(value, name, _LEAST.get(name, 1))
    if kind is bool:
        return bool(value)
    if name in _POSITIVE:
        return as_positive(value, name)
    return as_non_negative(value, name) if kind is float else value


class Preset(NamedTuple):
    """The best settings on one data set, with the size of that data set."""

    pairs: int
    """The number of training pairs."""
    nodes: int
    schedule: dict[str, Any]
    models: dict[str, dict[str, Any]]


_WEIGHTS = dict.fromkeys(("prototype_weight", "alignment_weight", "uniformity_weight"), 0.02)
_MOVIELENS_PROTOAU = {"prototypes": 256, **_WEIGHTS}
_PRESETS = {  # These come from notebooks/recommenders.ipynb, except Gowalla's, which are untuned.
    "ml-100k": Preset(
        80_000,
        2_600,
        {"steps": 1_500, "learning_rate": 0.1, "layers": 2},
        {
            "lightgcn": {"penalty": 2e-3},
            "ncl": {
                "penalty": 2.5e-3,
                "prototypes": 200,
                "structure_weight": 2e-3,
                "temperature": 0.05,
            },
            "protoau": {"penalty": 3e-4, **_MOVIELENS_PROTOAU},
            "ease": {"ridge": 400},
        },
    ),
    "lastfm": Preset(
        57_000,
        4_700,
        {"steps": 1_000, "learning_rate": 0.05},
        {
            "lightgcn": {"learning_rate": 0.1},
            "ncl": {"prototypes": 400, "structure_weight": 1e-3, "prototype_weight": 1e-4},
            "protoau": {"penalty": 3e-4, "noise": 0.1, "prototypes": 512, "anchors": 512},
            "ease": {"ridge": 100},
        },
    ),
    "ml-1m": Preset(
        800_000,
        9_700,
        {"steps": 2_500, "batch_size": 32_768, "learning_rate": 0.2, "penalty": 8e-4},
        {
            "protoau": {"learning_rate": 0.1, "penalty": 7e-5, "layers": 2, **_MOVIELENS_PROTOAU},
            "ease": {"ridge": 800},
        },
    ),
    "gowalla": Preset(
        730_000,
        71_000,
        {"steps": 1_000, "batch_size": 32_768, "learning_rate": 0.05, "penalty": 1e-4},
        {},
    ),
}


def settings_for(model: str, split: InteractionSplit, asked: dict[str, Any]) -> ModelSettings:
    kind = MODELS[as_choice(model, "model", list(MODELS))]
    names = [field.name for field in fields(kind)]
    if unknown := [name for name in asked if name not in names]:
        has = f"its settings are {', '.join(names)}" if names else "it has none"
        raise ValueError(f"{model} has no setting {unknown[0]!r}: {has}")
    if kind is AuthorsProtoAUSettings:
        authors = AuthorsProtoAUSettings(**asked)
        steps = _AUTHORS_EPOCHS * max(len(split.train) // authors.batch_size, 1)
        return replace(authors, steps=asked.get("steps", steps))
    preset = _nearest_preset(split)
    schedule = preset.schedule if issubclass(kind, LightGCNSettings) else {}
    settings = kind(**schedule | preset.models.get(model, {}) | asked)
    if isinstance(settings, NCLSettings):
        fewest, side = min(zip(split.shape, ("users", "items"), strict=True))
        if "prototypes" not in asked:
            most = max(fewest // _NODES_IN_A_CLUSTER, 2)
            settings = replace(settings, prototypes=min(settings.prototypes, most))
        if settings.prototypes > fewest:
            raise ValueError(
                f"NCL cannot cluster {fewest:,} {side} into {settings.prototypes:,} prototypes: "
                f"use prototypes ≤ {fewest:,}"
            )
    return settings


def _nearest_preset(split: InteractionSplit) -> Preset:
    """Choose the preset nearest in graph size and mean degree, both on a logarithmic scale."""

    def place(pairs: int, nodes: int) -> tuple[float, float]:
        return math.log(pairs), math.log(pairs / nodes)

    own = place(len(split.train), sum(split.shape))
    return min(_PRESETS.values(), key=lambda it: math.dist(own, place(it.pairs, it.nodes)))
