"""The settings that a model starts from: those that were best on the most similar data set."""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

from cl_geometry.base.arguments import as_choice
from cl_geometry.datasets.interactions.splits import InteractionSplit
from cl_geometry.training.recommend.settings import (
    MODELS,
    LightGCNSettings,
    ModelSettings,
    NCLSettings,
)

_NODES_IN_A_CLUSTER = 4  # NCL's clusters average at least this, unless it is asked for more.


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
