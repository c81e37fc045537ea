"""Starting points for a large solve, none of which costs more than a few passes."""

import numpy as np

from cl_geometry.base.arrays import Singles, row_blocks
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large.descents import projected
from cl_geometry.core.solvers.large.targets import Target

_WHITENINGS = 3
_SMOOTHINGS = 30
_JITTER = 0.03  # in kernel widths, so that no axis starts at a saddle point


def random_points(
    count: int, dim: int, similarity: Similarity, rng: np.random.Generator
) -> Singles:
    """Draw uniform directions, or under euclidean a cloud that is a few kernel widths across."""
    points = rng.standard_normal((count, dim), np.float32)
    points *= (similarity.sharpness * dim) ** -0.5
    return projected(points, similarity)


def whitened(points: Singles, masses: Singles, similarity: Similarity) -> Singles:
    """Give the points, in place, a mean of zero and the same variance along every axis.

    With many more classes than dimensions, that is nearly all that SupCon's optimum asks for.
    """
    blocks = list(row_blocks(len(points), points.shape[1], least=2_048))
    for _ in range(_WHITENINGS if len(points) > 2 * points.shape[1] else 0):
        points -= masses @ points
        scatter = sum(points[rows].T @ (masses[rows, None] * points[rows]) for rows in blocks)
        variances, axes = np.linalg.eigh(scatter)
        variances = np.maximum(variances, 0.01 * variances.mean())
        stretch = axes * np.sqrt(variances.mean() / variances)
        for rows in blocks:
            points[rows] = projected(points[rows] @ stretch, similarity)
    return points


def smoothed(points: Singles, target: Target, similarity: Similarity) -> Singles:
    """Average noise over neighbours, which approaches the smoothest functions on their graph."""
    scale = np.linalg.norm(points)
    degrees = target.attract(np.ones((len(points), 1), np.float32)) + 1e-6
    for _ in range(_SMOOTHINGS if len(points) > points.shape[1] else 0):
        points += target.attract(points) / degrees
        points = np.linalg.qr(points - points.mean(axis=0))[0]
    points *= scale / np.linalg.norm(points)
    return projected(points, similarity)


def in_cap(points: Singles, similarity: Similarity, warmth: float) -> Singles:
    """Draw unit points towards a pole, to as many kernel widths apart as they are at τ = warmth.

    A cold sphere is far wider than most weights ask for, and descent is slow to gather points.
    """
    if not similarity.spherical or similarity.temperature >= warmth or points.shape[1] == 1:
        return points
    points *= np.float32(np.sqrt(similarity.temperature / warmth))
    points[:, -1] += np.sqrt(1 - similarity.temperature / warmth)
    return projected(points, similarity)


def narrowed(
    wide: BlockEmbedding, samples: np.ndarray, dim: int, similarity: Similarity, noise: Singles
) -> Singles:
    """Project these samples of a wide embedding to ``dim`` dimensions, and add a little noise.

    On the sphere, the last axis makes up the length that the dropped axes had.
    """
    blocks = wide.block_of_point[wide.point_of_sample[samples]]
    centres = wide.centres.astype(np.float32)[blocks]
    if centres.shape[1] > dim:
        centres -= centres.mean(axis=0)
        axes = np.linalg.eigh(centres.T @ centres)[1][:, ::-1]
        centres = centres @ axes[:, : max(dim - similarity.spherical, 1)]
    points = noise * np.float32(_JITTER * min(similarity.width / np.linalg.norm(noise[0]), 1))
    points[:, : centres.shape[1]] += centres
    if similarity.spherical and centres.shape[1] < dim:
        points[:, -1] += np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", centres, centres), 0))
    return projected(points, similarity)
