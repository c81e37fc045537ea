"""Hand autograd a gradient that has been computed already."""

from typing import Any

import torch
from torch import Tensor


class _Known(torch.autograd.Function):
    """A value that depends on x, with this gradient."""

    @staticmethod
    def forward(x: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], inputs[2])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        x, gradient = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True
            gradient = _Final.apply(x, gradient)  # type: ignore[no-untyped-call]
        return upstream * gradient, None, None


class _Final(torch.autograd.Function):
    """A gradient that refuses to be differentiated.

    ``once_differentiable`` would let it pass as a constant, and so give a wrong Hessian.
    """

    @staticmethod
    def forward(x: Tensor, gradient: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> None:
        raise NotImplementedError(
            "cl_geometry's losses have no second derivative: they keep no table of pairs to "
            "differentiate again"
        )


def with_gradient(value: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
    """Also where x needs no grad, so that forward-mode differentiation raises and is not 0."""
    if torch.compiler.is_compiling() and not x.requires_grad:
        return value.clone()  # as the compiler would, though torch 2.4's fails to
    known: Tensor = _Known.apply(x, value, gradient)  # type: ignore[no-untyped-call]
    return known
