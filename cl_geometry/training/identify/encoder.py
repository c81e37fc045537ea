"""The network f that undoes the mixing."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arrays import Floats

_DEPTH, _SLOPE = 3, 0.2


class Unmixer(nn.Module):
    """An MLP on centred observations. Mixed factors are also whitened, and have a linear skip."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, observed: Floats, dim: int, width: int) -> None:
        super().__init__()
        rows = observed.reshape(len(observed), -1)
        self.register_buffer("centre", torch.tensor(rows.mean(axis=0), dtype=torch.float32))
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise([rows.shape[1], *[width] * _DEPTH]):
            layers += [nn.Linear(before, after), nn.LeakyReLU(_SLOPE)]
        self.body, self.skip = nn.Sequential(*layers, nn.Linear(width, dim)), None
        if observed.ndim == 2:
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
            whitening = axes / np.sqrt(variances) @ axes.T  # being symmetric, it has no free sign
            self.register_buffer("whitening", torch.tensor(whitening, dtype=torch.float32))
            self.skip = nn.Linear(rows.shape[1], dim, bias=False)
            nn.init.orthogonal_(self.skip.weight)

    def forward(self, observed: Tensor) -> Tensor:
        x = observed.flatten(1) - self.centre
        if self.skip is None:
            return self.body(x)  # type: ignore[no-any-return]
        x = x @ self.whitening
        return self.body(x) + self.skip(x)  # type: ignore[no-any-return]
