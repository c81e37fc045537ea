"""Labels as a mixture: most follow the features, and the rest are wrong in one of a few ways."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, log_or_minus_infinity

_STEPS, _SETTLED = 300, 1e-5
_RANGE = -5, 6  # of each parameter, which is the logarithm of a scale
_PRIOR_RIGHT = 3.0  # So many made-up right labels settle a rate that the data leaves open.
_MOST_NOISE = 0.7  # Past this rate, the few labels that fit could as well be luck.
_CLEAR_GAIN = 6.0  # A model must raise the log-likelihood of all the labels by this much.
_LEAST_SWAPS = 0.04  # On clean features of images, misfit alone gives a share of up to 0.02.

Terms = Callable[[Floats], Floats]
"""A function from a model's parameters to the log-likelihoods of the labels.

They have a column for "right", and then one for each way of being wrong.
"""


class Mixture(NamedTuple):
    parameters: Floats
    shares: Floats  # of the columns
    likelihood: float  # the mean logarithm

    @classmethod
    def fitted(cls, terms: Terms, first: list[float]) -> Self:
        """Maximise the likelihood over the shares and over the parameters, from ``first``."""
        from scipy.optimize import minimize

        best: list[Self] = []

        def cost(parameters: Floats) -> float:
            found = cls(
                parameters.copy(), *_shares(terms(parameters), best[0].shares if best else None)
            )
            best[:] = [max([*best, found], key=lambda one: one.likelihood)]
            return -found.likelihood

        simplex = np.vstack([np.zeros(len(first)), -0.5 * np.eye(len(first))]) + first
        options = {
            "initial_simplex": simplex,
            "xatol": 0.02,
            "fatol": 1e-3,
            "maxfev": 50 * len(first),
        }
        minimize(cost, first, method="Nelder-Mead", bounds=[_RANGE] * len(first), options=options)
        return best[0]

    def with_needed_ways(self, terms: Terms, count: int, ways: int) -> "Mixture":
        """Drop the last ``ways`` of being wrong, unless the ``count`` labels clearly need them.

        Swaps between alike classes resemble any misfit of the model, which would make up a few.
        """
        fewer = Mixture.fitted(lambda own: terms(own)[:, :-ways], [*self.parameters])
        if self.shares[-ways:].sum() > _LEAST_SWAPS and self.beats(fewer.likelihood, count):
            return self
        return fewer._replace(shares=np.pad(fewer.shares, (0, ways)))

    @property
    def rate(self) -> float:
        return float(self.shares[1:].sum())

    def chances(self, terms: Floats) -> Floats:
        """Return the chance that each label is wrong."""
        logs = terms + log_or_minus_infinity(self.shares)
        parts = np.exp(logs - logs.max(axis=1, keepdims=True))
        chances: Floats = parts[:, 1:].sum(axis=1) / parts.sum(axis=1)
        return chances

    def beats(self, other: float, count: int) -> bool:
        """Say whether it clearly beats another mean log-likelihood of ``count`` labels."""
        return self.rate < _MOST_NOISE and count * (self.likelihood - other) > _CLEAR_GAIN


def _shares(terms: Floats, first: Floats | None) -> tuple[Floats, float]:
    """Find the best shares by expectation and maximisation."""
    peaks, ways = terms.max(axis=1, keepdims=True), terms.shape[1] - 1
    odds, prior = np.exp(np.maximum(terms - peaks, -600)), np.eye(ways + 1)[0] * _PRIOR_RIGHT
    usual = np.array([0.9, *[0.1 / ways] * ways])
    shares = usual if first is None else 0.99 * first + 0.01 * usual
    for _ in range(_STEPS):
        counts = shares * ((1 / (odds @ shares)) @ odds) + prior
        before, shares = shares, np.maximum(counts / counts.sum(), 1e-12)
        if np.abs(shares - before).max() < _SETTLED:
            break
    total = np.log(odds @ shares).sum() + peaks.sum() + _PRIOR_RIGHT * np.log(shares[0])
    return shares, float(total) / len(terms)
