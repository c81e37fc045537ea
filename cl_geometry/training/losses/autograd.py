"""Hand autograd gradients that have been computed already."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class _KnownGradients(torch.autograd.Function):
    """Return a value that depends on some inputs, which are followed by their gradients."""

    @staticmethod
    def forward(value: Tensor, *tensors: Tensor) -> Tensor:
        # The caller copies the result, but the compiler takes no output that is also an input.
        return value.clone() if torch.compiler.is_compiling() else value.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        # The output leads a second derivative to its refusal. The compiler refuses one by itself.
        link = inputs[0] if torch.compiler.is_compiling() else output
        ctx.save_for_backward(link, *inputs[1 + len(inputs) // 2 :])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        link, *gradients = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True
            gradients = [_NotDifferentiable.apply(link, each) for each in gradients]  # type: ignore[no-untyped-call]
        return None, *[upstream * gradient for gradient in gradients], *[None] * len(gradients)


class _NotDifferentiable(torch.autograd.Function):
    """A gradient that refuses to be differentiated.

    ``once_differentiable`` would let it pass as a constant, and so give a wrong Hessian.
    """

    @staticmethod
    def forward(value: Tensor, gradient: Tensor) -> Tensor:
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


def with_gradients(value: Tensor, inputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> Tensor:
    """Return ``value`` as a function of the inputs that has these gradients.

    It does so even if there are none, so that a forward-mode derivative raises and is not 0.
    """
    if torch.compiler.is_compiling() and not gradients:
        return value.clone()  # torch 2.4's compiler fails on the function if nothing needs one
    inputs = [each.view_as(each) for each in inputs]  # The compiler refuses one tensor twice.
    known: Tensor = _KnownGradients.apply(value, *inputs, *gradients)  # type: ignore[no-untyped-call]
    return known.clone()  # The function has saved its output, and the caller may write `loss *= 2`.
