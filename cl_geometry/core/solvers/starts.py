"""Starting coordinates for descent."""

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, padded, squared_norms, unit_rows
from cl_geometry.core.distance.spectrum import principal_axes
from cl_geometry.core.problem.block_embedding import BlockEmbedding, Groups
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.weights.lazy import Weights

_SMOOTHING_STEPS = 10
_EXACT_SPECTRUM = 1_000  # points; with more, smoothing stands in for the eigenvectors


def smoothed_noise(loss: BlockLoss, dim: int, rng: np.random.Generator) -> Floats:
    """Average noise over neighbours, which approaches the graph's leading eigenvectors."""
    target, shares = loss.target[:, :-1], loss.fractions
    degrees = (loss.share + target.sum(axis=0) + loss.target[:, -1] + 1e-300)[:, None]
    points = rng.normal(size=(len(loss), dim))
    for _ in range(_SMOOTHING_STEPS):
        points += (target @ points + target.T @ points) / degrees
        points = np.linalg.qr(points - 0.99 * shares @ points)[0]
    return points


def spectral(loss: BlockLoss, dim: int, rng: np.random.Generator) -> Floats:
    """Return the smoothest functions on the graph of the weights, with unit variance."""
    if len(loss) > _EXACT_SPECTRUM:
        points = smoothed_noise(loss, dim, rng)
    else:
        graph = loss.target[:, :-1] + loss.target[:, :-1].T + 2 * np.diag(loss.target[:, -1])
        roots = np.sqrt(graph.sum(axis=1) + 1e-12 * loss.fractions)
        vectors = np.linalg.eigh(graph / np.outer(roots, roots))[1]
        points = vectors[:, ::-1][:, 1 : dim + 1] * (loss.sizes**-0.5)[:, None]
    return padded(points / np.sqrt(squared_norms(points).mean()), dim)


def class_points(embedding: BlockEmbedding, weights: Weights) -> BlockPoints:
    """Return each class's mean on the shared axes, and the distance of its samples from it."""
    groups = Groups.of(embedding, weights.class_index)
    centres = groups.class_means(embedding.centres[groups.blocks])
    return BlockPoints(centres, groups.class_variances() ** 0.5)


def projected(
    embedding: BlockEmbedding,
    samples: Indices,
    sizes: Floats,
    similarity: Similarity,
    dim: int,
    rng: np.random.Generator,
) -> Floats:
    """Project ``samples`` onto the leading ``dim`` axes of an embedding of any width."""
    blocks = embedding.block_of_point[embedding.point_of_sample[samples]]
    centres = embedding.centres[blocks]
    if centres.shape[1] > dim:
        if similarity.spherical:  # axes through the origin: mirror images have mean zero
            centres, sizes = np.vstack([centres, -centres]), np.tile(sizes, 2)
        centres = principal_axes(centres, sizes)[0][: len(samples), :dim]
    # Where several of them share a block, its private axes are all that tells them apart.
    crowded = np.bincount(blocks)[blocks] > 1
    scatter = unit_rows(rng.normal(size=(len(samples), dim)))
    return padded(centres, dim) + (crowded * embedding.radii[blocks])[:, None] * scatter
