"""The training pairs as a bipartite graph, with users before items, and propagation over it."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from cl_geometry.base.arrays import Indices


def pair_matrix(pairs: Indices, shape: tuple[int, int]) -> csr_array:
    """Build the matrix of users × items that has a 1 for each pair."""
    return csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape)


def adjacency(pairs: Indices, shape: tuple[int, int], values: Any = 1.0) -> csr_array:
    """Build the symmetric matrix over all nodes, with ``values`` on the pairs."""
    users, items = pairs[:, 0], pairs[:, 1] + shape[0]
    ends = np.append(users, items), np.append(items, users)
    return csr_array((np.tile(np.broadcast_to(values, len(pairs)), 2), ends), (sum(shape),) * 2)


def connected_graph(pairs: Indices, shape: tuple[int, int]) -> tuple[Indices, csr_array]:
    """Return the nodes that have a pair, and their adjacency matrix."""
    nodes = np.unique(pairs + np.array([0, shape[0]]))
    return nodes, adjacency(pairs, shape)[nodes][:, nodes]


class Graph(nn.Module):
    """The graph Â = D^(-1/2) A D^(-1/2), which moves with its model but is in no checkpoint."""

    starts: Tensor
    neighbours: Tensor
    weights: Tensor
    edges: Tensor

    def __init__(self, pairs: Indices, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        numbered = adjacency(pairs, shape, np.arange(1, len(pairs) + 1))
        degrees = np.diff(numbered.indptr).astype(np.float64)
        weights = (degrees.repeat(np.diff(numbered.indptr)) * degrees[numbered.indices]) ** -0.5
        index = np.int32 if numbered.nnz < 2**31 else np.int64
        tensors = {
            "starts": numbered.indptr[:-1].astype(index),
            "neighbours": numbered.indices.astype(index),
            "weights": weights.astype(np.float32),
            "edges": (numbered.data - 1).astype(index),
        }
        for name, values in tensors.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def thinned(self, dropout: float) -> Tensor:
        """Drop edges at random, in both directions at once, and keep the weights' expectation."""
        kept = torch.rand(len(self.edges) // 2, device=self.edges.device) >= dropout
        return (kept / (1 - dropout)).index_select(0, self.edges) * self.weights

    def forward(self, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """Compute Â @ rows, where ``weights`` may replace those of Â."""
        weights = self.weights if weights is None else weights
        product: Tensor = _SymmetricProduct.apply(rows, self, weights.to(rows.dtype))  # type: ignore[no-untyped-call]
        return product


class _SymmetricProduct(torch.autograd.Function):
    """A weighted ``embedding_bag`` is torch's fastest sparse product, but only forwards.

    Â is its own transpose, so the backward pass is the same product.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, graph: Graph, weights: Tensor) -> Tensor:
        ctx.operator = graph, weights
        table, bags = rows.detach().contiguous(), graph.starts
        return embedding_bag(graph.neighbours, table, bags, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _SymmetricProduct.apply(gradient, *ctx.operator), None, None  # type: ignore[no-untyped-call]
