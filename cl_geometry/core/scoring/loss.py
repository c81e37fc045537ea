"""The weighted InfoNCE loss L, its entropic bound H, and the entropic gap L - H.

Each is exact up to 20,000 samples, or 20,000 distinct labels for H. Past that the float is an
estimate from sampled anchors, and has a ``standard_error`` attribute.
"""

from typing import Any

from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.checking import as_towers
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.estimate import total
from cl_geometry.core.scoring.pairs import Pairs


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
    weights = as_objective(W)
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
    return Pairs.of_weights(as_objective(W)).mean()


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
    weights = as_objective(W, similarity)
    return Embedding(weights, as_towers(Z, weights, similarity.spherical), similarity).pairs.mean()
