"""The networks f that undo the mixing."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arrays import Floats

_DEPTH, _SLOPE, _LAST_SIDE = 3, 0.2, 4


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


class PictureUnmixer(nn.Sequential):
    """Convolutions that halve a picture to 4 × 4, and an MLP on all that is left.

    It starts as a smooth function of where things are. A start that is random from place to place
    can fold a factor of position onto itself, and training does not undo that.
    """

    centre: Tensor

    def __init__(self, pictures: Tensor, dim: int, width: int) -> None:
        (_, channels, *sides), layers = pictures.shape, list[nn.Module]()
        before, after = 3 * channels, math.ceil(width / 4)
        while max(sides) > _LAST_SIDE:
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.LeakyReLU(_SLOPE)]
            before, after, sides = after, min(2 * after, width), [(s + 1) // 2 for s in sides]
        first, last = nn.Linear(before * math.prod(sides), 2 * width), nn.Linear(2 * width, dim)
        layers += [nn.Flatten(), first, nn.LeakyReLU(_SLOPE), nn.Linear(2 * width, 2 * width)]
        super().__init__(*layers, nn.LeakyReLU(_SLOPE), last)
        self.register_buffer("centre", pictures.mean(dim=(0, 2, 3))[:, None, None])
        # With torch's own start, the signal shrinks at each layer and training stalls.
        for layer in self:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, _SLOPE)
        by_place = first.weight.detach().view(2 * width, before, -1)
        by_place.copy_(by_place[:, :, :1] / 2)  # every place starts with the same weights

    def forward(self, pictures: Tensor) -> Tensor:
        """Add the picture times each coordinate, from which a convolution can tell its place."""
        down, across = (torch.linspace(-1, 1, side).to(pictures) for side in pictures.shape[2:])
        x = pictures - self.centre
        x = torch.cat([x, x * down[:, None], x * across], dim=1)
        x = x.contiguous(memory_format=torch.channels_last)
        return super().forward(x)  # type: ignore[no-any-return,no-untyped-call]
