"""The sigmoid loss of single pairs, with its digits even where it is tiny."""

import numpy as np

from cl_geometry.base.arrays import Floats

_FARTHEST = 600.0  # past this logit, an exponential would turn subnormal, and slow


def binary_cross_entropies(logits: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return each loss and its derivative."""
    odds = np.exp(-np.minimum(np.abs(logits), _FARTHEST))  # of the less likely answer
    misses = (logits > 0) - target
    return np.log1p(odds) + misses * logits, misses + np.where(logits > 0, -odds, odds) / (1 + odds)


def binary_entropies(target: Floats) -> Floats:
    parts = (part * np.log(np.where(part > 0, part, 1)) for part in (target, 1 - target))
    entropies: Floats = -next(parts) - next(parts)
    return entropies


def constant_sigmoid_loss(mean_target: float, bias: float, temperature: float) -> float:
    """Return the least mean loss of a pair, if all pairs have one and the same cosine."""
    with np.errstate(divide="ignore"):
        best = np.log(mean_target) - np.log1p(-min(mean_target, 1.0))
    logit = np.clip(best, bias - 1 / temperature, bias + 1 / temperature)
    return float(binary_cross_entropies(np.array(logit), np.array(mean_target))[0])
