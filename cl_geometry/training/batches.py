"""The rows of each step's batch. They follow from the seed and the step, so a run can resume."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cl_geometry.base.arrays import Indices
from cl_geometry.core.design.batches.samplers import Listed, Sampler, Uniform, Weighted, as_sampler
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.training.loop import Schedule, seeded, seeded_without_torch


@dataclass(frozen=True)
class Batches:
    sampler: Sampler
    seed: int
    name: str | None
    """What a run's settings call the sampler, or None for uniform batches."""

    @classmethod
    def checked(
        cls, sampler: Any, per_class: Any, weights: Weights, batch_size: int, schedule: Schedule
    ) -> "Batches":
        """An iterable is read here, with the global generators that it may use seeded for it."""
        # NumPy and Python get the plain seed, from which stored runs drew their batches.
        with seeded(torch.device("cpu"), schedule.seed), seeded_without_torch(schedule.seed):
            chosen = as_sampler(sampler, per_class, weights, batch_size, schedule.steps)
        name = None if isinstance(chosen, Uniform) else chosen.description
        if isinstance(chosen, Weighted) and not chosen.balanced:
            name = f"weights {_digest([chosen.chances])}"
        if isinstance(chosen, Listed):  # one with a generator of its own differs from run to run
            fixed = isinstance(sampler, list | tuple | np.ndarray | torch.Tensor)
            name = f"batches {_digest(chosen.batches)}" if fixed else type(sampler).__name__
        return cls(chosen, schedule.seed, name)

    def digest(self) -> str | None:
        """Return a digest of the batches that were read from an iterable, which no name shows."""
        return _digest(self.sampler.batches) if isinstance(self.sampler, Listed) else None

    def rows_at(self, step: int) -> Indices:
        if isinstance(self.sampler, Uniform):
            return batch_rows(len(self.sampler.weights), self.sampler.batch_size, self.seed, step)
        return self.sampler.draw(np.random.default_rng([self.seed, step]), step)


def batch_rows(samples: int, batch_size: int, seed: int, step: int) -> Indices:
    """Return a step's rows. Each epoch is a new shuffle, less the rows that fill no batch."""
    epoch, place = divmod(step, max(samples // batch_size, 1))
    return _shuffle(samples, seed, epoch)[place * batch_size : (place + 1) * batch_size]


@functools.lru_cache(maxsize=1)
def _shuffle(samples: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng([seed, epoch]).permutation(samples)


def _digest(arrays: list[Any]) -> str:
    return hashlib.sha256(b",".join(array.tobytes() for array in arrays)).hexdigest()[:12]
