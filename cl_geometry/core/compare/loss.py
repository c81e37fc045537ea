"""The weighted InfoNCE loss L, its entropic bound H, and the gap between them.

Each is exact up to 20,000 samples, or 20,000 distinct labels for H. Past that the float is an
estimate from sampled anchors, and has a ``standard_error`` attribute.
"""

from typing import Any

from cl_geometry.core.compare.embeddings import as_embedding, as_towers
from cl_geometry.core.problem.pairwise import Pairs, total
from cl_geometry.core.problem.problem import as_tower_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.problem.tower_pairs import TowerPairs, pairs_type
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.core.weights.zeros import as_objective


def weighted_infonce(Z: Any, W: Any, metric: str = "cosine", temperature: float = 0.1) -> float:
    """Compute the weighted InfoNCE loss of an embedding.

        L = mean over anchors i of -Σ_j p_ij log softmax_j(s_ij),   for j ≠ i

    Here p is W with its rows normalised, and an anchor is a row with a positive weight.

    Args:
        Z: The embedding, of shape (n, d). Under cosine its rows are normalised. For the weights
            of two towers, it is the pair (U, V).
        W: ``Weights``, or a matrix of shape (n, n) whose diagonal is ignored.
        metric: ``"cosine"`` for s_ij = cos(z_i, z_j) / τ, or ``"euclidean"`` for
            s_ij = -‖z_i - z_j‖² / τ.
        temperature: The temperature τ that divides the similarities.

    Returns:
        L in nats. Past 20,000 samples it is an estimate, with a ``standard_error`` attribute.

    Examples:
        >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
        >>> round(clg.weighted_infonce(Z, clg.weights.supcon([0, 0, 1, 1]), temperature=1), 6)
        0.551445
    """
    weights = _as_defined(W)
    gap = entropic_gap(Z, weights, metric, temperature)
    return total(entropic_bound(weights), gap)


def entropic_bound(W: Any) -> float:
    """Compute the entropic bound, which no embedding's loss goes below.

        H = mean over anchors i of -Σ_j p_ij log p_ij,   where p_ij = w_ij / Σ_k w_ik

    Args:
        W: ``Weights``, or a matrix of shape (n, n) whose diagonal is ignored.

    Returns:
        H in nats. Past 20,000 distinct labels it is an estimate, with a ``standard_error``
        attribute.

    Examples:
        >>> round(clg.entropic_bound(clg.weights.supcon(list("aaabbb"))), 4)  # log 2
        0.6931
    """
    weights = _as_defined(W)
    return pairs_type(weights).of_weights(weights).mean()


def entropic_gap(Z: Any, W: Any, metric: str = "cosine", temperature: float = 0.1) -> float:
    """Compute how far an embedding's loss lies above the entropic bound.

        L - H = mean over anchors i of KL(p_i ‖ softmax(s_i))

    Args:
        Z: The embedding, of shape (n, d). Under cosine its rows are normalised. For the weights
            of two towers, it is the pair (U, V).
        W: ``Weights``, or a matrix of shape (n, n) whose diagonal is ignored.
        metric: ``"cosine"`` for s_ij = cos(z_i, z_j) / τ, or ``"euclidean"`` for
            s_ij = -‖z_i - z_j‖² / τ.
        temperature: The temperature τ that divides the similarities.

    Returns:
        L - H in nats. Past 20,000 samples it is an estimate, with a ``standard_error`` attribute.

    Examples:
        >>> collapsed = np.ones((6, 2))
        >>> round(clg.entropic_gap(collapsed, clg.weights.supcon(list("aaabbb"))), 4)  # log(5/2)
        0.9163
    """
    similarity = Similarity.checked(metric, temperature)
    weights = _as_defined(W, similarity)
    if isinstance(weights, TwoTowerWeights):
        return TowerPairs.of_towers(weights, as_towers(Z, weights), similarity.temperature).mean()
    points = as_embedding(Z, weights, similarity.spherical)
    return Pairs.of_embedding(weights, points, similarity).mean()


def _as_defined(W: Any, similarity: Similarity | None = None) -> Weights:
    """Convert the weights of one tower or of two, and check that they define a loss."""
    return as_tower_objective(W, similarity) if isinstance(W, TwoTowerWeights) else as_objective(W)
