"""Rejection sampling in which each row keeps its own distribution, and that cannot hang."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Floats, Indices

_PROPOSALS_PER_SAMPLE = 10_000  # the sampler gives up at a lower rate of acceptance than this
_GRACE_SAMPLES = 100  # it first gets the proposals of this many, so bad luck is no error
_PROPOSALS_AT_ONCE = 2**16  # a round has more only if more rows than that are waiting


def rejection_sample(
    count: int,
    propose: Callable[[Indices], Floats],
    chance: Callable[[Floats], Any],
    rng: np.random.Generator,
) -> Floats:
    """Return for each of ``count`` rows the first of its proposals that ``chance`` accepts."""

    def accepts(proposals: Floats) -> Any:
        return rng.random(len(proposals)) < chance(proposals)

    samples = propose(np.arange(count))
    waiting, spent, copies = np.flatnonzero(~accepts(samples)), count, 1
    while len(waiting):
        if spent > _PROPOSALS_PER_SAMPLE * (count - len(waiting) + _GRACE_SAMPLES):
            raise ValueError(
                f"the sampler accepted {count - len(waiting):,} of {spent:,} proposals, as the "
                "rest fell outside the scenario: lower sigma, raise beta or use fewer factors"
            )
        copies = max(min(4 * copies, _PROPOSALS_AT_ONCE // len(waiting)), 1)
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
    """Draw from exp(-Σ (|sᵢ - s̃ᵢ| / σᵢ)^β) around each row, with every coordinate allowed.

    The coordinates are independent, so each is redrawn alone and far fewer draws are wasted.
    """
    starts, widths = centres.ravel(), np.broadcast_to(sigma, centres.shape).ravel()

    def step(entries: Indices) -> Floats:
        # The step is distributed as ±Gamma(1/β)^(1/β), which as written underflows at a large β.
        with np.errstate(over="ignore"):  # an infinite step is rejected like any long one
            lengths = rng.standard_gamma(1 + 1 / beta, len(entries)) ** (1 / beta)
            return starts[entries] + widths[entries] * (lengths * rng.uniform(-1, 1, len(entries)))

    return rejection_sample(len(starts), step, allows, rng).reshape(centres.shape)
