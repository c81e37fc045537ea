"""ProtoAU's terms on unit prototypes: swapped prediction, alignment and uniformity."""

import math

import torch
from torch import Tensor

_SOFTNESS = 0.05  # Sinkhorn's ε. Cosines span 40 of it, which float32 holds without underflow.
_ROUNDS = 3


@torch.no_grad()
def sinkhorn(cosines: Tensor, rounds: int = _ROUNDS) -> Tensor:
    """Assign rows softly to prototypes, such that all prototypes get an equal share.

    Each row sums to 1. With enough rounds, it is n times the entropic optimal transport plan.
    """
    kernel = (cosines - cosines.amax(dim=1, keepdim=True)).div_(_SOFTNESS).exp_()
    rows = kernel.new_ones(len(kernel))
    for _ in range(rounds):
        columns = len(kernel) / kernel.shape[1] / (rows @ kernel)
        rows = 1 / (kernel @ columns)
    return kernel.mul_(columns).mul_(rows[:, None])


def swapped_prediction(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    """Each view's cosines with the prototypes must predict the other view's assignment."""
    there, back = (
        torch.nn.functional.cross_entropy(view / temperature, sinkhorn(other))
        for view, other in ((a, b), (b, a))
    )
    return (there + back) / 2


def prototype_alignment(a: Tensor, b: Tensor, prototypes: Tensor) -> Tensor:
    """Compute the mean squared distance between the prototypes nearest to a node's two views."""
    first, second = (prototypes.index_select(0, view.argmax(dim=1)) for view in (a, b))
    return (first - second).square().sum(dim=1).mean()


def prototype_uniformity(prototypes: Tensor) -> Tensor:
    """Compute log mean exp(-2‖c_k - c_l‖²) over k ≠ l, where a squared distance is 2 - 2 cos."""
    count = len(prototypes)
    potentials = (4 * prototypes @ prototypes.T).fill_diagonal_(-math.inf).exp_()
    return potentials.sum().log() - 4 - math.log(count * (count - 1))
