"""ProtoAU with the loss that its authors' code optimises, for a like-for-like comparison."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from cl_geometry.training.recommend.graph import Graph
from cl_geometry.training.recommend.lightgcn import Terms, mean_of
from cl_geometry.training.recommend.protoau import NoisyLightGCN, swapped_prediction
from cl_geometry.training.recommend.settings import AuthorsProtoAUSettings


class AuthorsProtoAU(NoisyLightGCN):
    """The prototypes are fixed, as that code hides them from its optimiser after one step.

    Alignment and uniformity reach only the prototypes, and so are left out.
    """

    settings: AuthorsProtoAUSettings
    directions: Tensor

    def __init__(self, graph: Graph, settings: AuthorsProtoAUSettings) -> None:
        super().__init__(graph, settings)
        drawn = torch.empty(2, settings.prototypes, settings.dim).uniform_(-1, 1)
        self.register_buffer("directions", normalize(drawn, dim=2))

    def terms(self, triples: Tensor, epoch: int) -> Terms:
        layers = self.noisy_layers()
        z = mean_of(layers)
        terms = self.ranking_terms(z, triples)
        # The penalty is on the norms of the batch's users and items in z, which are not squared.
        terms["penalty"] = (
            z.index_select(0, triples[0]).norm() + z.index_select(0, triples[1]).norm()
        )
        for side in range(2) if self.settings.prototype_weight else ():
            nodes, prototypes = torch.unique(triples[side]), self.directions[side]
            a, b = (view.index_select(0, nodes) @ prototypes.T for view in (z, layers[0]))
            swapped = swapped_prediction(a, b, self.settings.temperature)
            terms["prototype"] = terms.get("prototype", 0) + swapped
        return terms
