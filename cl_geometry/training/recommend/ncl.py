"""NCL (Lin et al., 2022): LightGCN, with each node contrasted against its neighbourhoods."""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from cl_geometry.training import processes
from cl_geometry.training.recommend.graph import Graph
from cl_geometry.training.recommend.lightgcn import LightGCN, Terms, mean_of, sampled
from cl_geometry.training.recommend.settings import NCLSettings

_FIRST_ROUNDS, _LATER_ROUNDS = 20, 2  # k-means goes on from the last epoch's centroids.
_NEVER = -1


class NCL(LightGCN):
    settings: NCLSettings
    centroids: Tensor
    clusters: Tensor
    clustered_in: Tensor

    def __init__(self, graph: Graph, settings: NCLSettings) -> None:
        super().__init__(graph, settings)
        self.register_buffer("centroids", torch.zeros(2, settings.prototypes, settings.dim))
        self.register_buffer("clusters", torch.zeros(len(self.table), dtype=torch.long))
        self.register_buffer("clustered_in", torch.tensor(_NEVER))

    def prototypes(self) -> Tensor | None:
        return None if self.clustered_in == _NEVER else normalize(self.centroids, dim=2)

    def terms(self, triples: Tensor, epoch: int) -> Terms:
        """A node's E₂ must pick its own E₀ from its side's, and its E₀ must pick its centroid."""
        settings = self.settings
        layers = self.layers(max(settings.layers, 2))
        terms = self.ranking_terms(mean_of(layers[: settings.layers + 1]), triples)
        if settings.prototype_weight and epoch >= settings.warm_up and self.clustered_in != epoch:
            self._cluster(epoch)
        centroids, structure, prototype = self.prototypes(), [], []
        for side, own in enumerate(self.sides(normalize(self.table))):
            nodes = sampled(triples[side], settings.anchors)
            rows = nodes - side * self.graph.shape[0]
            context = normalize(layers[2].index_select(0, nodes))
            structure.append(cross_entropy(context / settings.temperature @ own.T, rows))
            if centroids is not None:
                logits = own.index_select(0, rows) / settings.temperature @ centroids[side].T
                prototype.append(cross_entropy(logits, self.clusters[nodes]))
        terms["structure"] = structure[0] + structure[1]
        terms["prototype"] = prototype[0] + prototype[1] if prototype else self.table.new_zeros(())
        return terms

    @torch.no_grad()
    def _cluster(self, epoch: int) -> None:
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        first = bool(self.clustered_in == _NEVER)
        for side, rows in enumerate(self.sides(self.table.detach().cpu())):
            if not rows.isfinite().all():  # the training loop reports the divergence
                return
            means = KMeans(
                self.settings.prototypes,
                init="random" if first else self.centroids[side].cpu().numpy(),
                n_init=1,
                max_iter=_FIRST_ROUNDS if first else _LATER_ROUNDS,
                random_state=int(torch.randint(2**31, ())),
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                means.fit(rows.numpy())  # it warns when equal rows share a cluster
            self.centroids[side] = torch.from_numpy(means.cluster_centers_)
            self.sides(self.clusters)[side].copy_(torch.from_numpy(means.labels_))
        self.clustered_in.fill_(epoch)
        processes.copy_from_first([self.centroids, self.clusters])
