"""The settings that a model starts from."""

from dataclasses import fields, replace
from typing import Any

from cl_geometry.core.inputs import as_choice
from cl_geometry.datasets.interactions.splits import InteractionSplit
from cl_geometry.training.recommend.settings import MODELS, NCLSettings, Options

_NODES_IN_A_CLUSTER = 4  # at least, unless NCL is asked for more clusters


def settings_for(model: str, split: InteractionSplit, asked: dict[str, Any]) -> Options:
    kind = MODELS[as_choice(model, "model", list(MODELS))]
    names = [field.name for field in fields(kind)]
    if unknown := [name for name in asked if name not in names]:
        has = f"its settings are {', '.join(names)}" if names else "it has none"
        raise ValueError(f"{model} has no setting {unknown[0]!r}: {has}")
    settings = kind(**asked)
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
