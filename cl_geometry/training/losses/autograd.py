"""Hand autograd a gradient that has been computed already."""

from typing import Any

import torch
from torch import Tensor


class _KnownGradient(torch.autograd.Function):
    """Return a value that depends on x, and give autograd its precomputed gradient."""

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
            gradient = _NotDifferentiable.apply(x, gradient)  # type: ignore[no-untyped-call]
        return upstream * gradient, None, None


class _NotDifferentiable(torch.autograd.Function):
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
    """Return ``value`` as a function of x that has this gradient.

    It does so even if x needs no gradient, so that a forward-mode derivative raises and is not 0.
    """
    if torch.compiler.is_compiling() and not x.requires_grad:
        return value.clone()  # torch 2.4's compiler fails on the function if x needs no gradient
    known: Tensor = _KnownGradient.apply(x, value, gradient)  # type: ignore[no-untyped-call]
    return known
