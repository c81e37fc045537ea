"""Small encoders."""

from torch import nn


def mlp(inputs: int, hidden: int, dim: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.GELU(),
        nn.Linear(hidden, hidden),
        nn.GELU(),
        nn.Linear(hidden, dim),
    )
