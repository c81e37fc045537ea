"""Small encoders for images with values in [0, 1].

A run stores a digest of its layers' class names, so the classes here may not be renamed.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_HEAD_WIDTH = 512


def mlp(inputs: int, hidden: int, dim: int) -> nn.Module:
    """Build an encoder with two hidden layers, which flattens each image.

    Args:
        inputs: The number of values in one image.
        hidden: The width of each hidden layer.
        dim: The width of the output.

    Returns:
        A module from (batch, ...) to (batch, dim).

    Examples:
        >>> import torch
        >>> from cl_geometry.training.vision import mlp
        >>> mlp(28 * 28, 32, 4)(torch.rand(2, 1, 28, 28)).shape
        torch.Size([2, 4])
    """
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(inputs, hidden),
        nn.GELU(),
        nn.Linear(hidden, hidden),
        nn.GELU(),
        nn.Linear(hidden, dim),
    )


class _ChannelsLast(nn.Module):
    """Centre grey at zero, and use the memory layout in which a processor convolves fastest."""

    def forward(self, images: Tensor) -> Tensor:
        return (images - 0.5).contiguous(memory_format=torch.channels_last)


class _Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, z: Tensor) -> Tensor:
        return self.factor * z


def cnn(
    channels: int, widths: Sequence[int], dim: int, depth: int = 1, metric: str = "cosine"
) -> nn.Module:
    """Build a convolutional encoder for many classes: stages, a mean over positions, and a head.

    Args:
        channels: The number of channels of an image.
        widths: The number of channels of each stage. A stage halves the image's height and width.
        dim: The width of the output.
        depth: The number of convolutions in a stage.
        metric: The loss's metric. Under ``"euclidean"`` the output is scaled to start with logits
            as large as on the sphere; unscaled, training would be spent on shrinking it.

    Returns:
        A module from (batch, channels, height, width), with values in [0, 1], to (batch, dim).

    Examples:
        >>> import torch
        >>> from cl_geometry.training.vision import cnn
        >>> cnn(3, [8, 16], dim=4)(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2, 4])
    """
    hidden = max(2 * widths[-1], dim)
    # Without the norms, all embeddings start nearly equal, and training stalls there.
    head = [nn.BatchNorm1d(widths[-1]), nn.Linear(widths[-1], hidden, bias=False)]
    head += [nn.BatchNorm1d(hidden), nn.GELU(), nn.Linear(hidden, dim)]
    head += _start_scale(dim, metric)
    return _convolutional(channels, widths, depth, head)


def feature_head(inputs: int, dim: int, metric: str) -> nn.Module:
    """Build a head with one hidden layer. Its norm makes a frozen model's scale irrelevant."""
    layers = [nn.LayerNorm(inputs), nn.Linear(inputs, _HEAD_WIDTH), nn.GELU()]
    return nn.Sequential(*layers, nn.Linear(_HEAD_WIDTH, dim), *_start_scale(dim, metric))


def _start_scale(dim: int, metric: str) -> list[nn.Module]:
    return [_Scale(2 / dim**0.5)] if metric == "euclidean" else []


def measuring_cnn(channels: int, width: int, dim: int, small_start: bool = True) -> nn.Module:
    """Build a convolutional encoder for continuous labels, such as the thickness of a stroke.

    It has one stage, which keeps fine detail. Its head has no norm, whose noise would blur the
    measure.

    Args:
        channels: The number of channels of an image.
        width: The number of channels of each of its three convolutions.
        dim: The width of the output.
        small_start: Whether the outputs start close together. That suits a kernel, which sees
            only neighbours and would leave any initial bend in place. Otherwise they start spread
            around the origin, for an optimum that needs every axis.

    Returns:
        A module from (batch, channels, height, width), with values in [0, 1], to (batch, dim).

    Examples:
        >>> import torch
        >>> from cl_geometry.training.vision import measuring_cnn
        >>> measuring_cnn(1, 8, dim=4)(torch.rand(2, 1, 28, 28)).shape
        torch.Size([2, 4])
    """
    last = nn.Linear(2 * width, dim)
    if small_start:
        last.weight.detach().mul_(0.01)
    else:
        nn.init.zeros_(last.bias)
    return _convolutional(channels, [width], 3, [nn.Linear(width, 2 * width), nn.GELU(), last])


def _convolutional(
    channels: int, widths: Sequence[int], depth: int, head: Sequence[nn.Module]
) -> nn.Module:
    layers: list[nn.Module] = [_ChannelsLast()]
    for stage, (before, width) in enumerate(itertools.pairwise([channels, *widths])):
        layers += _convolution(before, width, 3 if stage else 4, stride=2)
        for _ in range(depth - 1):
            layers += _convolution(width, width, 3, stride=1)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head)
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def _convolution(before: int, after: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, size, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
