"""Losses on a batch's table of scores, whose optimum is the density ratio r = p(s̃ | s) / p(s̃).

The table's diagonal holds the pairs, over which E₊ averages, and E₋ averages the rest.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus


def nce(delta: Tensor, noise_ratio: float = 1.0) -> Tensor:
    """Compute E₊ softplus(δ + log ν) + ν E₋ softplus(-δ - log ν), where ν is ``noise_ratio``."""
    shifted = delta + math.log(noise_ratio)
    negatives = _mean_of_rest(softplus(_negated_rest(shifted)))
    return softplus(shifted.diagonal()).mean() + noise_ratio * negatives


def ince(delta: Tensor) -> Tensor:
    """Compute the mean of δᵢᵢ + log Σⱼ exp(-δᵢⱼ)."""
    return -torch.log_softmax(-delta, dim=1).diagonal().mean()


def nwj(delta: Tensor) -> Tensor:
    """Compute E₊ δ + E₋ exp(-δ)."""
    return delta.diagonal().mean() + _mean_of_rest(_negated_rest(delta).exp())


def scl(delta: Tensor, mixture: float = 0.0) -> Tensor:
    """Compute -2 E₊ t + E₋ t² for t = exp(-δ), or fit the relative ratio if ``mixture`` a > 0.

    The relative ratio ρ = t / (a t + 1 - a) never passes 1 / a. Its least-squares loss
    -2 E₊ ρ + a E₊ ρ² + (1 - a) E₋ ρ² (Yamada et al., 2011) is least at the same t = r.
    """

    def ratio(log_t: Tensor) -> Tensor:
        if not mixture:
            return log_t.exp()
        return torch.sigmoid(log_t + math.log(mixture / (1 - mixture))) / mixture

    pairs, rest = ratio(-delta.diagonal()), ratio(_negated_rest(delta))
    return (pairs * (mixture * pairs - 2)).mean() + (1 - mixture) * _mean_of_rest(rest.square())


def spectral(products: Tensor) -> Tensor:
    """Compute -2 E₊ zᵀz̃ + E₋ (zᵀz̃)²."""
    rest = products.clone().fill_diagonal_(0)
    return -2 * products.diagonal().mean() + _mean_of_rest(rest.square())


def _negated_rest(delta: Tensor) -> Tensor:
    """Return -δ with the pairs masked, since a pair's exp(-δ) may be too large for a float."""
    return (-delta).fill_diagonal_(-math.inf)


def _mean_of_rest(masked: Tensor) -> Tensor:
    return masked.sum() / (len(masked) * (len(masked) - 1))
