"""Rejection sampling in which each row keeps its own distribution, and that cannot hang."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Floats, Indices

_PROPOSALS_PER_SAMPLE = 10_000  # the sampler gives up at a lower rate of acceptance than this
_CREDIT = 100  # samples' worth of proposals before it may, so that bad luck is no error
_ROUND = 2**16  # proposals, unless more rows than that are waiting


def rejection_sample(
    count: int,
    propose: Callable[[Indices], Floats],
    chance: Callable[[Floats], Any],
    rng: np.random.Generator,
) -> Floats:
    """For each of ``count`` rows, the first of its proposals that ``chance`` accepts."""

    def accepts(proposals: Floats) -> Any:
        return rng.random(len(proposals)) < chance(proposals)

    samples = propose(np.arange(count))
    waiting, spent, copies = np.flatnonzero(~accepts(samples)), count, 1
    while len(waiting):
        if spent > _PROPOSALS_PER_SAMPLE * (count - len(waiting) + _CREDIT):
            raise ValueError(
                f"the sampler accepted {count - len(waiting):,} of {spent:,} proposals, as the "
                "rest fell outside the scenario: lower sigma, raise beta or use fewer factors"
            )
        copies = max(min(4 * copies, _ROUND // len(waiting)), 1)
        proposals = propose(waiting.repeat(copies))
        accepted = accepts(proposals).reshape(-1, copies)
        done = accepted.any(axis=1)
        first = np.flatnonzero(done) * copies + accepted[done].argmax(axis=1)
        samples[waiting[done]] = proposals[first]
        waiting, spent = waiting[~done], spent + len(proposals)
    return samples


def nearby(
    centres: Floats,
    beta: float,
    sigma: Floats,
    allows: Callable[[Floats], Any],
    rng: np.random.Generator,
) -> Floats:
    """A draw from exp(-Σ (|sᵢ - s̃ᵢ| / σᵢ)^β) around each row, with every coordinate allowed.

    The coordinates are independent, so each is redrawn alone and far fewer draws are wasted.
    """
    starts, widths = centres.ravel(), np.broadcast_to(sigma, centres.shape).ravel()

    def step(entries: Indices) -> Floats:
        # ±Gamma(1/β)^(1/β) in distribution, which itself would underflow at a large β.
        with np.errstate(over="ignore"):  # an infinite step is rejected like any long one
            lengths = rng.standard_gamma(1 + 1 / beta, len(entries)) ** (1 / beta)
            return starts[entries] + widths[entries] * (lengths * rng.uniform(-1, 1, len(entries)))

    return rejection_sample(len(starts), step, allows, rng).reshape(centres.shape)
