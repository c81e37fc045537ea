"""Softmaxes that keep their relative accuracy when one entry takes nearly all the mass.

At a low temperature the gap can be 1e-30 and still decide the shape. It survives only if the
largest entry of a row is kept apart from the sum of the others.
"""

import numpy as np

from cl_geometry.base.arrays import Floats, Indices

NEVER = -1e250  # a logit that stands for minus infinity but can be multiplied by zero
_NEGLIGIBLE = -600.0  # exponentials below this would turn subnormal, and slow, in later products


def _lower_to_peak(logits: Floats) -> tuple[Indices, Indices]:
    peaks = np.arange(len(logits)), logits.argmax(axis=1)
    logits -= logits[peaks][:, None]
    return peaks


def log_softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Each row's probabilities and their finite logarithms. A row of -inf has no probability."""
    logs = np.maximum(logits, NEVER)
    empty = logs.max(axis=1) == NEVER
    peaks = _lower_to_peak(logs)
    probabilities = np.exp(np.maximum(logs, _NEGLIGIBLE))
    probabilities *= logs > _NEGLIGIBLE
    probabilities[peaks] = 0
    rest = probabilities.sum(axis=1)
    probabilities[peaks] = 1
    probabilities *= (~empty / (1 + rest))[:, None]
    logs -= np.log1p(rest)[:, None]
    return probabilities, logs


def softmax_in_place(logits: Floats, target: Floats, share: Floats) -> float:
    """Return the cross-entropy and leave its gradient in ``logits``.

    Row i of ``target`` sums to ``share[i]``.
    """
    peaks = _lower_to_peak(logits)
    attraction = np.einsum("ij,ij->", target, logits)
    np.maximum(logits, _NEGLIGIBLE, out=logits)
    np.exp(logits, out=logits)
    logits[peaks] = 0
    rest = logits.sum(axis=1)
    logits *= (share / (1 + rest))[:, None]
    logits -= target
    logits[peaks] = 0
    logits[peaks] = -logits.sum(axis=1)
    return float(share @ np.log1p(rest) - attraction)
