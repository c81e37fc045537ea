"""LightGCN (He et al., 2020) with the BPR loss, on which the other two models build."""

from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from cl_geometry.training.recommend.graph import Graph
from cl_geometry.training.recommend.settings import LightGCNSettings

Terms: TypeAlias = dict[str, Tensor]

_CACHED_TRIPLES = 2_048


class LightGCN(nn.Module):
    def __init__(self, graph: Graph, settings: LightGCNSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        sides = [nn.init.xavier_uniform_(torch.empty(n, settings.dim)) for n in graph.shape]
        self.table = nn.Parameter(torch.cat(sides))

    def layers(self, depth: int) -> list[Tensor]:
        """Return E₀ to E_depth, where each is Â times the one before."""
        layers: list[Tensor] = [self.table]
        for _ in range(depth):
            layers.append(self.graph(layers[-1]))
        return layers

    def forward(self) -> Tensor:
        """Return a row for each user and then each item. A score is the product of two rows."""
        return mean_of(self.layers(self.settings.layers))

    def sides(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Split rows into those of the users and those of the items."""
        return rows[: self.graph.shape[0]], rows[self.graph.shape[0] :]

    def prototypes(self) -> Tensor | None:
        """Return the users' and items' unit prototypes, as (2, K, dim), if the model has any."""
        return None

    def terms(self, triples: Tensor, epoch: int) -> Terms:
        """Compute the terms of the loss, without the weights that the settings give them."""
        return self.ranking_terms(self(), triples)

    def ranking_terms(self, z: Tensor, triples: Tensor) -> Terms:
        uses = torch.bincount(triples.flatten(), minlength=len(z))
        squared_norms = self.table.square().sum(dim=1)  # penalising z instead of E₀ ranks worse
        return {
            "bpr": _BPR.apply(z, triples),  # type: ignore[no-untyped-call]
            "penalty": uses.to(z.dtype) @ squared_norms / (2 * triples.shape[1]),
        }

    def loss(self, terms: Terms) -> Tensor:
        weights = self.settings.weights()
        return torch.stack([weights[name] * term for name, term in terms.items()]).sum()


def mean_of(layers: list[Tensor]) -> Tensor:
    return sum(layers[1:], layers[0]) / len(layers)


def sampled(nodes: Tensor, most: int) -> Tensor:
    return nodes[torch.randperm(len(nodes), device=nodes.device)[:most]]


class _BPR(torch.autograd.Function):
    """The mean of softplus(s_uj - s_ui), with its gradient, in blocks that stay in cache."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, triples: Tensor) -> Tensor:
        total, gradient = z.new_zeros(()), torch.zeros_like(z)
        for block in torch.split(triples, _CACHED_TRIPLES if z.is_cpu else triples.shape[1], dim=1):
            users, seen, unseen = (z.index_select(0, nodes) for nodes in block)
            difference = unseen.sub_(seen)
            margins = torch.linalg.vecdot(users, difference)
            total += nn.functional.softplus(margins).sum()
            slopes = margins.sigmoid_()[:, None]
            gradient.index_add_(0, block[0], difference.mul_(slopes))
            gradient.index_add_(0, block[2], users.mul_(slopes))
            gradient.index_add_(0, block[1], users.neg_())
        ctx.save_for_backward(gradient.div_(triples.shape[1]))
        return total / triples.shape[1]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        return outer * ctx.saved_tensors[0], None
