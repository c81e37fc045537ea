"""Σₖ |aᵢₖ - bⱼₖ|^β for all i and j, with no (batch, batch, d) tensor."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_SOFTENING = 1e-6  # Differences grow by this if β < 1, where the slope at 0 is infinite.
_CPU_ENTRIES, _DEVICE_ENTRIES = 2**18, 2**26  # A block of differences has about this many.


def power_distances(a: Tensor, b: Tensor, beta: float) -> Tensor:
    distances: Tensor = _PowerDistances.apply(a, b, beta)  # type: ignore[no-untyped-call]
    return distances


class _PowerDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, beta: float) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.beta, total = beta, a.new_zeros(len(a), len(b))
        for differences in _blocks(a, b):
            total += _power(differences.abs_(), beta, beta).sum(dim=0)
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
        for_a, for_b = [], []
        for differences in _blocks(*ctx.saved_tensors):
            slopes = differences.sign()
            if ctx.beta != 1:
                slopes *= _power(differences.abs_(), ctx.beta - 1, ctx.beta)
            slopes *= outer
            for_a.append(slopes.sum(dim=2))
            for_b.append(slopes.sum(dim=1))
        return ctx.beta * torch.cat(for_a).T, -ctx.beta * torch.cat(for_b).T, None


def _blocks(a: Tensor, b: Tensor) -> Iterator[Tensor]:
    """Yield the differences a few columns at a time, in the shape (columns, len(a), len(b))."""
    columns = max((_CPU_ENTRIES if a.is_cpu else _DEVICE_ENTRIES) // (len(a) * len(b)), 1)
    for left, right in zip(*(torch.split(x.T.contiguous(), columns) for x in (a, b)), strict=True):
        yield left[:, :, None] - right[:, None, :]


def _power(sizes: Tensor, exponent: float, beta: float) -> Tensor:
    if beta < 1:
        sizes += _SOFTENING
    return sizes if exponent == 1 else sizes.pow_(exponent)
