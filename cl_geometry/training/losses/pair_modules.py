"""Loss modules for pairs with no labels, which recover the pairs' hidden factors."""

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer, as_positive, as_real
from cl_geometry.training.losses import ranks, ratios
from cl_geometry.training.losses.embeddings import as_views
from cl_geometry.training.losses.power_distance import power_distances
from cl_geometry.training.losses.precision import row_products, without_autocast

NOISE_RATIO, MIXTURE = 100.0, 0.01  # docs/identifiability.md shows how the plain losses fail.
_OFFSET_WIDTH = 32
_CONSTANT_SPEED = 10  # δ's constant must travel several nats, so it learns this much faster


class PairLoss(nn.Module):
    """A loss in which row i of z1 and of z2 are one pair, and the other rows are its negatives."""

    def __init__(self, *, gather_distributed: bool = False) -> None:
        super().__init__()
        self.gather_distributed = gather_distributed

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Compute the loss of a batch of at least two pairs.

        Args:
            z1: The embedding z of each pair's first member, of shape (batch, dim).
            z2: The embedding z̃ of each pair's second member, of the same shape.

        Returns:
            The loss, as a scalar tensor.
        """
        if self.gather_distributed and ranks.is_distributed():
            (z,) = ranks.gather(lambda: ranks.LocalBatch({"z": as_views(z1, z2)}), []).parts
        else:
            z = as_views(z1, z2)
        if len(z) < 2:
            raise ValueError(f"a batch needs 2 pairs, to be each other's negatives; got {len(z)}")
        with without_autocast(z.device):
            return self._loss(z[:, 0], z[:, 1])

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        raise NotImplementedError


class SpectralLoss(PairLoss):
    """The original spectral contrastive loss (HaoChen et al., 2021).

        L = -2 E₊ zᵀz̃ + E₋ (zᵀz̃)²

    Call it as ``loss(z1, z2)``, where row i of each is one pair. E₊ is the mean over the pairs,
    and E₋ is the mean over all other combinations of a row of z1 and a row of z2.

    Args:
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SpectralLoss
        >>> SpectralLoss()(torch.eye(2), torch.eye(2))
        tensor(-2.)
    """

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.spectral(row_products(z1, z2))


class DeltaLoss(PairLoss):
    """A loss on δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α(z) + α̃(z̃) (Matthes, Han and Shen, 2023).

    The module has parameters: give them to the optimiser with the encoder's. α and α̃ are small
    networks that start at 0; without ``offsets`` only a learned constant is left of them. The
    scales are 1 unless ``learn_scales`` is set, which an encoder with a bounded output needs.
    """

    _has_first_offset = True

    def __init__(
        self,
        dim: int,
        beta: float = 1.0,
        *,
        offsets: bool = True,
        learn_scales: bool = False,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed=gather_distributed)
        self.dim, self.beta = as_integer(dim, "dim"), as_positive(beta, "beta")
        self.log_scales = nn.Parameter(torch.zeros(self.dim)) if learn_scales else None
        self.constant = nn.Parameter(torch.zeros(())) if self._has_first_offset else None
        self.first_offset = _offset(self.dim) if offsets and self._has_first_offset else None
        self.second_offset = _offset(self.dim) if offsets else None

    def dissimilarity(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Compute δ between each row of z1 and each row of z2.

        Args:
            z1: Embeddings of shape (n, dim).
            z2: Embeddings of shape (m, dim).

        Returns:
            The table of δ, of shape (n, m).
        """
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
    """InfoNCE on a learned dissimilarity δ (Matthes, Han and Shen, 2023).

        L = mean over i of  δ(z_i, z̃_i) + log Σ_j exp(-δ(z_i, z̃_j))
        δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α̃(z̃)

    Call it as ``loss(z1, z2)``, where row i of each is one pair. This δ has no offset α(z), which
    would cancel in each row. Give the module's parameters to the optimiser with the encoder's.

    Args:
        dim: The number of columns of the embeddings.
        beta: The exponent β of the distance.
        offsets: Whether α̃ is a small network that starts at 0. Otherwise it is 0.
        learn_scales: Whether the scales are learned, which an encoder with a bounded output
            needs. Otherwise they are 1.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import DeltaINCELoss
        >>> round(DeltaINCELoss(dim=2)(torch.eye(2), torch.eye(2)).item(), 4)
        0.1269
    """

    _has_first_offset = False

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.ince(self.dissimilarity(z1, z2))


class DeltaNWJLoss(DeltaLoss):
    """The Nguyen-Wainwright-Jordan loss on a learned dissimilarity δ (Matthes, Han and Shen, 2023).

        L = E₊ δ + E₋ exp(-δ)
        δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α(z) + α̃(z̃)

    Its least value is 1 minus the pairs' mutual information.
    Call it as ``loss(z1, z2)``, where row i of each is one pair. E₊ is the mean over the pairs,
    and E₋ is the mean over all other combinations of a row of z1 and a row of z2.
    The module has parameters, so give them to the optimiser with the encoder's.

    Args:
        dim: The number of columns of the embeddings.
        beta: The exponent β of the distance.
        offsets: Whether α and α̃ are small networks that start at 0. Otherwise only a learned
            constant is left of them.
        learn_scales: Whether the scales are learned, which an encoder with a bounded output
            needs. Otherwise they are 1.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import DeltaNWJLoss
        >>> round(DeltaNWJLoss(dim=2)(torch.eye(2), torch.eye(2)).item(), 4)
        0.1353
    """

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.nwj(self.dissimilarity(z1, z2))


class DeltaNCELoss(DeltaLoss):
    """Noise-contrastive estimation on a learned dissimilarity δ (Matthes, Han and Shen, 2023).

        L = E₊ softplus(δ + log ν) + ν E₋ softplus(-δ - log ν)
        δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α(z) + α̃(z̃)

    Call it as ``loss(z1, z2)``, where row i of each is one pair. E₊ is the mean over the pairs,
    and E₋ is the mean over all other combinations of a row of z1 and a row of z2.
    The module has parameters, so give them to the optimiser with the encoder's.

    Args:
        dim: The number of columns of the embeddings.
        beta: The exponent β of the distance.
        noise_ratio: The number of times ν that the negatives count. The optimum stays where it
            is, but with a large ν the loss goes on seeing close pairs whose density ratio is large.
            With 1 it is the paper's form.
        **options: ``offsets=True``, ``learn_scales=False`` and ``gather_distributed=False``, which
            mean what they do in ``DeltaNWJLoss``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import DeltaNCELoss
        >>> round(DeltaNCELoss(dim=2)(torch.eye(2), torch.eye(2)).item(), 4)
        4.7504
    """

    def __init__(
        self, dim: int, beta: float = 1.0, *, noise_ratio: float = NOISE_RATIO, **options: bool
    ) -> None:
        super().__init__(dim, beta, **options)
        self.noise_ratio = as_positive(noise_ratio, "noise_ratio")

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.nce(self.dissimilarity(z1, z2), self.noise_ratio)


class DeltaSCLLoss(DeltaLoss):
    """The spectral loss on a learned dissimilarity δ (Matthes, Han and Shen, 2023).

        L = -2 E₊ ρ + a E₊ ρ² + (1 - a) E₋ ρ²,   where ρ = t / (a t + 1 - a) and t = exp(-δ)
        δ(z, z̃) = Σₖ (|zₖ - z̃ₖ| / scaleₖ)^β + α(z) + α̃(z̃)

    Call it as ``loss(z1, z2)``, where row i of each is one pair. E₊ is the mean over the pairs,
    and E₋ is the mean over all other combinations of a row of z1 and a row of z2.
    The module has parameters, so give them to the optimiser with the encoder's.

    Args:
        dim: The number of columns of the embeddings.
        beta: The exponent β of the distance.
        mixture: The share a, at least 0 and below 1. At 0 the loss is -2 E₊ t + E₋ t², which is
            unbounded below on a batch and can diverge. A positive a bounds it below by -1 / a,
            and keeps its optimum.
        **options: ``offsets=True``, ``learn_scales=False`` and ``gather_distributed=False``, which
            mean what they do in ``DeltaNWJLoss``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import DeltaSCLLoss
        >>> round(DeltaSCLLoss(dim=2)(torch.eye(2), torch.eye(2)).item(), 4)
        -1.9715
    """

    def __init__(
        self, dim: int, beta: float = 1.0, *, mixture: float = MIXTURE, **options: bool
    ) -> None:
        super().__init__(dim, beta, **options)
        self.mixture = as_real(mixture, "mixture")
        if not 0 <= self.mixture < 1:
            raise ValueError(f"mixture must be at least 0 and below 1, got {self.mixture}")

    def _loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        return ratios.scl(self.dissimilarity(z1, z2), self.mixture)


class _ExactLinear(nn.Linear):
    """A linear layer that keeps its digits where the encoder may use TF32."""

    def forward(self, rows: Tensor) -> Tensor:
        products = row_products(rows, self.weight)
        return products if self.bias is None else products + self.bias


def _offset(dim: int) -> nn.Sequential:
    last = _ExactLinear(_OFFSET_WIDTH, 1, bias=False)
    nn.init.zeros_(last.weight)
    hidden = _ExactLinear(_OFFSET_WIDTH, _OFFSET_WIDTH)
    return nn.Sequential(_ExactLinear(dim, _OFFSET_WIDTH), nn.SiLU(), hidden, nn.SiLU(), last)


def _value(offset: nn.Sequential | None, z: Tensor) -> Tensor:
    """Return the offset of each row, as (batch, 1). The network keeps its own precision."""
    if offset is None:
        return z.new_zeros(len(z), 1)
    values: Tensor = offset(z.to(next(offset.parameters()).dtype))
    return values
