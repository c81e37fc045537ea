"""Random shifts and flips of a whole batch at once, on its device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cl_geometry.base.arguments import as_integer


@dataclass(frozen=True)
class ShiftAndFlip:
    """Move each image by up to ``shift`` pixels, and mirror half of them if ``flip``.

    Edge pixels fill the space. Neither change alters the thickness of a stroke.
    """

    shift: int = 2
    flip: bool = False

    def __post_init__(self) -> None:
        as_integer(self.shift, "shift", least=0)

    def __call__(self, images: Tensor) -> Tensor:
        if images.ndim != 4:
            raise ValueError(
                f"images must be (n, channels, height, width), got {tuple(images.shape)}"
            )
        (count, channels, height, width), device = images.shape, images.device
        offsets = torch.randint(-self.shift, self.shift + 1, (2, count, 1), device=device)
        rows = (torch.arange(height, device=device) + offsets[0]).clamp(0, height - 1)
        columns = (torch.arange(width, device=device) + offsets[1]).clamp(0, width - 1)
        if self.flip:
            columns = torch.where(
                torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns
            )
        places = (rows[:, :, None] * width + columns[:, None]).view(count, 1, height * width)
        return images.flatten(2).gather(2, places.expand(-1, channels, -1)).view(images.shape)
