"""ProtoAU (Ou et al., 2024): LightGCN, with two views contrasted through trainable prototypes."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from cl_geometry.training.recommend.graph import Graph
from cl_geometry.training.recommend.lightgcn import LightGCN, Terms, mean_of, sampled
from cl_geometry.training.recommend.settings import NoisySettings, ProtoAUSettings

_SOFTNESS = 0.05  # Sinkhorn's ε.
_SPAN = 2  # Cosines span this much. Other scores are cut to it, so that no column underflows to 0.
_ROUNDS = 3


class NoisyLightGCN(LightGCN):
    """The backbone of both kinds of ProtoAU, whose embedding leaves E₀ out."""

    settings: NoisySettings

    def forward(self) -> Tensor:
        return mean_of(self.layers(self.settings.layers)[1:])

    def noisy_layers(self, weights: Tensor | None = None) -> list[Tensor]:
        """Return E₁ onwards, each row moved by the noise in a random direction in its orthant."""
        layers: list[Tensor] = [self.table]
        for _ in range(self.settings.layers):
            layer = self.graph(layers[-1], weights)
            if noise := self.settings.noise:
                shift = normalize(torch.rand_like(layer)).mul_(layer.detach().sign())
                layer = layer.add(shift, alpha=noise)
            layers.append(layer)
        return layers[1:]


class ProtoAU(NoisyLightGCN):
    settings: ProtoAUSettings

    def __init__(self, graph: Graph, settings: ProtoAUSettings) -> None:
        super().__init__(graph, settings)
        self.directions = nn.Parameter(torch.randn(2, settings.prototypes, settings.dim))

    def prototypes(self) -> Tensor | None:
        """Normalise the prototypes at each use, so that the optimiser keeps its parameter."""
        settings = self.settings
        used = settings.contrast == "prototypes" and settings.prototype_weight
        return normalize(self.directions, dim=2) if used else None

    def views(self) -> tuple[Tensor, Tensor]:
        """Return the noisy embedding, and that of a thinned graph or, with no dropout, its E₁."""
        layers = self.noisy_layers()
        if not (dropout := self.settings.edge_dropout):
            return mean_of(layers), layers[0]
        thinned = self.noisy_layers(self.graph.thinned(dropout))
        return mean_of(layers), mean_of(thinned)

    def terms(self, triples: Tensor, epoch: int) -> Terms:
        views, prototypes = self.views(), self.prototypes()
        terms = self.ranking_terms(views[0], triples)
        for side in range(2) if self.settings.prototype_weight else ():
            nodes = sampled(torch.unique(triples[side]), self.settings.anchors)
            a, b = (normalize(view.index_select(0, nodes)) for view in views)
            own = self._contrast(a, b, None if prototypes is None else prototypes[side])
            terms |= {name: terms.get(name, 0) + term for name, term in own.items()}
        return terms

    def _contrast(self, a: Tensor, b: Tensor, prototypes: Tensor | None) -> Terms:
        temperature = self.settings.temperature
        if prototypes is None:
            logits = a / temperature @ b.T
            return {"prototype": cross_entropy(logits, torch.arange(len(a), device=a.device))}
        a, b = a @ prototypes.T, b @ prototypes.T
        return {
            "prototype": swapped_prediction(a, b, temperature),
            "alignment": prototype_alignment(a, b, prototypes),
            "uniformity": prototype_uniformity(prototypes),
        }


@torch.no_grad()
def sinkhorn(scores: Tensor, rounds: int = _ROUNDS) -> Tensor:
    """Assign rows softly to prototypes, such that all prototypes get an equal share.

    Each row sums to 1. With enough rounds, it is n times the entropic optimal transport plan.
    """
    kernel = (scores - scores.amax(dim=1, keepdim=True)).clamp_(min=-_SPAN).div_(_SOFTNESS).exp_()
    rows = kernel.new_ones(len(kernel))
    for _ in range(rounds):
        columns = len(kernel) / kernel.shape[1] / (rows @ kernel)
        rows = 1 / (kernel @ columns)
    return kernel.mul_(columns).mul_(rows[:, None])


def swapped_prediction(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    """Each view's products with the prototypes must predict the other view's assignment."""
    there = cross_entropy(a / temperature, sinkhorn(b))
    back = cross_entropy(b / temperature, sinkhorn(a))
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
