"""Random shifts and flips of a whole batch at once, on its device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cl_geometry.base.arguments import as_integer


@dataclass(frozen=True)
class ShiftAndFlip:
    """An augmentation that shifts each image of a batch at random, and may mirror it.

    Edge pixels fill the space. Neither change alters the thickness of a stroke.

    Examples:
        >>> import torch
        >>> from cl_geometry.training.vision import ShiftAndFlip
        >>> ShiftAndFlip(shift=3, flip=True)(torch.rand(4, 3, 32, 32)).shape
        torch.Size([4, 3, 32, 32])
    """

    shift: int = 2
    """The most pixels by which an image moves along each axis."""
    flip: bool = False
    """Whether each image is mirrored from left to right with probability one half."""

    def __post_init__(self) -> None:
        as_integer(self.shift, "shift", least=0)

    def __call__(self, images: Tensor) -> Tensor:
        """Augment a whole batch on its device, with torch's random numbers.

        Args:
            images: The batch, of shape (n, channels, height, width).

        Returns:
            New images of the same shape.
        """
        if images.ndim != 4:
            shape = tuple(images.shape)
            raise ValueError(f"images must be (n, channels, height, width), got {shape}")
        (count, channels, height, width), device = images.shape, images.device
        offsets = torch.randint(-self.shift, self.shift + 1, (2, count, 1), device=device)
        rows = (torch.arange(height, device=device) + offsets[0]).clamp(0, height - 1)
        columns = (torch.arange(width, device=device) + offsets[1]).clamp(0, width - 1)
        if self.flip:
            mirrored = torch.rand(count, 1, device=device) < 0.5
            columns = torch.where(mirrored, columns.flip(1), columns)
        places = (rows[:, :, None] * width + columns[:, None]).view(count, 1, height * width)
        return images.flatten(2).gather(2, places.expand(-1, channels, -1)).view(images.shape)
