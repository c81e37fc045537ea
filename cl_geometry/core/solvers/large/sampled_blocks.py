"""An estimate of the gradient from one random partition of the points into blocks."""

from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices, Singles, row_blocks
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large.descents import summed_gradient
from cl_geometry.core.solvers.large.targets import LEAST_LOG, Crowd, Target, dense_target
from cl_geometry.core.solvers.large.tiled_loss import tiled_loss
from cl_geometry.core.weights.lazy import Weights


def dense_gradient(
    points: Singles, blocks: list[Indices], weights: Weights, crowd: Crowd, similarity: Similarity
) -> Singles:
    """Estimate the gradient from blocks. Weights and logits share a block, so errors cancel."""
    parts = ((rows, dense_target(weights, crowd.sample(rows))) for rows in blocks)
    return summed_gradient(points, parts, similarity)


def linear_gradient(
    points: Singles, blocks: list[Indices], target: Target, similarity: Similarity
) -> Singles:
    """Estimate the gradient. The attraction is exact, and so is the repulsion of neighbours.

    Those neighbours hold most of a normaliser, and a block would seldom have any of them.
    """
    crowd, count, graph = target.crowd, len(points), target.matrix
    near = None if graph is None else _exponentials_on(graph, points, similarity.sharpness)
    if near is not None:  # to a block, the neighbours are as constant as an anchor's copies
        crowd = crowd._replace(copies=crowd.copies + near @ crowd.candidates)
    gradient, shares = np.zeros_like(points), np.zeros(count)
    for rows in blocks:
        left_out = None if near is None else near[rows][:, rows]
        part = tiled_loss(points[rows], Target(crowd.sample(rows), left_out=left_out), similarity)
        gradient[rows] = part.gradient * (count / len(rows))
        shares[rows] = count * crowd.anchors[rows] / part.normalisers
    if near is not None:
        repulsion = (near * shares[:, None] * crowd.candidates).tocsr().astype(np.float32)
        target = Target(crowd, matrix=graph - repulsion - repulsion.T)
    degrees = target.attract(np.ones((count, 1), np.float32))
    gradient += (degrees * points - target.attract(points)) * (2 * similarity.sharpness)
    return gradient


def _exponentials_on(graph: Any, points: Singles, sharpness: float) -> Any:
    """Return exp(logit) for each pair that the graph stores."""
    near, edges = graph.copy(), graph.tocoo()
    for block in row_blocks(edges.nnz, points.shape[1]):
        steps = points[edges.row[block]] - points[edges.col[block]]
        logits = -sharpness * np.einsum("ij,ij->i", steps, steps)
        near.data[block] = np.exp(np.maximum(logits, LEAST_LOG))
    return near
