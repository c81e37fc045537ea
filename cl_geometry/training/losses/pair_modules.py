"""Loss modules for pairs with no labels, which recover the pairs' hidden factors."""

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer, as_positive, as_real
from cl_geometry.training.losses import ranks, ratios
from cl_geometry.training.losses.points import as_views
from cl_geometry.training.losses.power_distance import power_distances

_OFFSET_WIDTH = 32
_CONSTANT_SPEED = 10  # δ's constant must travel several nats, so it learns this much faster


class PairLoss(nn.Module):
    """``loss(z1, z2)``, where row i of each is one pair, and the other rows are its negatives."""

    def __init__(self, gather_distributed: bool) -> None:
        super().__init__()
        self.gather_distributed = gather_distributed

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        if self.gather_distributed and ranks.is_distributed():
            z = ranks.gather(lambda: ranks.Part(as_views(z1, z2)), False).z
        else:
            z = as_views(z1, z2)
        if len(z) < 2:
            raise ValueError(f"a batch needs 2 pairs, to be each other's negatives; got {len(z)}")
        with torch.autocast(z.device.type, enabled=False):
            return self._loss(z[:, 0], z[:, 1])

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        raise NotImplementedError


class SpectralLoss(PairLoss):
    """The original spectral loss (HaoChen et al., 2021): -2 E₊ zᵀz̃ + E₋ (zᵀz̃)²."""

    def __init__(self, *, gather_distributed: bool = False) -> None:
        super().__init__(gather_distributed)

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.spectral(z1 @ z2.T)


class DeltaLoss(PairLoss):
    """A loss on δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α(z) + α̃(z̃) (Matthes, Han and Shen, 2023).

    The module has parameters: give them to the optimiser with the encoder's. α and α̃ are small
    networks that start at 0; without ``offsets`` only a learned constant is left of them. The
    scales are 1 unless ``learn_scales`` is set, which an encoder with a bounded output needs.
    """

    _sees_first_offset = True

    def __init__(
        self,
        dim: int,
        beta: float = 1.0,
        *,
        offsets: bool = True,
        learn_scales: bool = False,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed)
        self.dim, self.beta = as_integer(dim, "dim"), as_positive(beta, "beta")
        self.log_scales = nn.Parameter(torch.zeros(self.dim)) if learn_scales else None
        self.constant = nn.Parameter(torch.zeros(())) if self._sees_first_offset else None
        self.first_offset = _offset(self.dim) if offsets and self._sees_first_offset else None
        self.second_offset = _offset(self.dim) if offsets else None

    def dissimilarity(self, z1: Tensor, z2: Tensor) -> Tensor:
        """δ between each row of z1 and each row of z2."""
        for z in (z1, z2):
            if z.ndim != 2 or z.shape[1] != self.dim:
                raise ValueError(
                    f"this loss has dim={self.dim}, so z1 and z2 must be (batch, {self.dim}); "
                    f"got {tuple(z.shape)}"
                )
        scales = 1 if self.log_scales is None else self.log_scales.exp()
        delta = power_distances(z1 / scales, z2 / scales, self.beta)
        if self.constant is not None:
            first = _CONSTANT_SPEED * self.constant + _value(self.first_offset, z1)
            delta = delta + first
        return delta + _value(self.second_offset, z2).T

    def extra_repr(self) -> str:
        return f"dim={self.dim}, beta={self.beta:g}"


class DeltaINCELoss(DeltaLoss):
    """InfoNCE on δ. It has no α: that cancels in each row, and only its rounding would be left."""

    _sees_first_offset = False

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.ince(self.dissimilarity(z1, z2))


class DeltaNWJLoss(DeltaLoss):
    """E₊ δ + E₋ exp(-δ), whose least value is 1 less the pairs' mutual information."""

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.nwj(self.dissimilarity(z1, z2))


class DeltaNCELoss(DeltaLoss):
    """E₊ softplus(δ) + E₋ softplus(-δ).

    ``noise_ratio`` counts the negatives that many times. The optimum stays where it is, but the
    loss goes on seeing close pairs whose density ratio is large.
    """

    def __init__(
        self, dim: int, beta: float = 1.0, *, noise_ratio: float = 1.0, **options: bool
    ) -> None:
        super().__init__(dim, beta, **options)
        self.noise_ratio = as_positive(noise_ratio, "noise_ratio")

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.nce(self.dissimilarity(z1, z2), self.noise_ratio)


class DeltaSCLLoss(DeltaLoss):
    """-2 E₊ exp(-δ) + E₋ exp(-2δ), which is unbounded below on a batch and can diverge.

    A ``mixture`` between 0 and 1 bounds it below by -1 / mixture, and keeps its optimum.
    """

    def __init__(
        self, dim: int, beta: float = 1.0, *, mixture: float = 0.0, **options: bool
    ) -> None:
        super().__init__(dim, beta, **options)
        self.mixture = as_real(mixture, "mixture")
        if not 0 <= self.mixture < 1:
            raise ValueError(f"mixture must be at least 0 and below 1, got {self.mixture}")

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.scl(self.dissimilarity(z1, z2), self.mixture)


def _offset(dim: int) -> nn.Sequential:
    last = nn.Linear(_OFFSET_WIDTH, 1, bias=False)
    nn.init.zeros_(last.weight)
    hidden = nn.Linear(_OFFSET_WIDTH, _OFFSET_WIDTH)
    return nn.Sequential(nn.Linear(dim, _OFFSET_WIDTH), nn.SiLU(), hidden, nn.SiLU(), last)


def _value(offset: nn.Sequential | None, z: Tensor) -> Tensor:
    """(batch, 1). The network keeps its own precision, whatever that of z."""
    if offset is None:
        return z.new_zeros(len(z), 1)
    values: Tensor = offset(z.to(next(offset.parameters()).dtype))
    return values
