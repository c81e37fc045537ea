"""Which images an experiment uses, and with which encoder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from cl_geometry.base.arguments import as_choice, as_integer, as_real
from cl_geometry.base.arrays import Indices
from cl_geometry.datasets.imbalance import long_tail, step_imbalance
from cl_geometry.training.loop import seeded

PROFILES = {"long-tail": long_tail, "step": step_imbalance}


@dataclass(frozen=True)
class Selection:
    """A choice of at most ``samples`` rows, even among classes. Only training is imbalanced."""

    samples: int | None
    imbalance: float | None
    profile: str
    seed: int

    @classmethod
    def checked(cls, samples: Any, imbalance: Any, profile: Any, seed: Any) -> "Selection":
        return cls(
            None if samples is None else as_integer(samples, "samples", least=3),
            None if imbalance is None else as_real(imbalance, "imbalance"),
            as_choice(profile, "imbalance_profile", list(PROFILES)),
            as_integer(seed, "seed", least=0),
        )

    def test_rows(self, labels: Indices) -> Indices:
        rows = np.arange(len(labels))
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        place_in_class = rows - np.searchsorted(labels[by_class], labels[by_class])
        return np.sort(by_class[np.argsort(place_in_class, kind="stable")[: self.samples]])

    def training_rows(self, labels: Indices) -> Indices:
        rows = self.test_rows(labels)
        if self.imbalance is None:
            return rows
        return rows[PROFILES[self.profile](labels[rows], self.imbalance, self.seed)]

    def notes(self) -> dict[str, Any]:
        skew = {"imbalance": self.imbalance, "imbalance_profile": self.profile}
        return {"samples": self.samples} | ({} if self.imbalance is None else skew)


def chosen_encoder(
    encoder: str | nn.Module, named: Mapping[str, Callable[[], nn.Module]], seed: int
) -> nn.Module:
    if isinstance(encoder, nn.Module):
        return encoder
    with seeded(torch.device("cpu"), seed):
        return named[as_choice(encoder, "encoder", list(named))]()
