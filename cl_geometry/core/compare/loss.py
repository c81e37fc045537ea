"""The weighted InfoNCE loss L, its entropic bound H, and the gap between them.

Each is exact up to 20,000 samples, or 20,000 distinct labels for H. Past that the float is an
estimate from sampled anchors, and has a ``standard_error`` attribute.
"""

from typing import Any

from cl_geometry.base.arguments import as_array, as_rows
from cl_geometry.base.arrays import Array
from cl_geometry.core.problem.pairwise import Pairs, total
from cl_geometry.core.problem.problem import as_tower_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.problem.tower_pairs import TowerPairs, Towers, pairs_type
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
    return Pairs.of_embedding(weights, as_embedding(Z, len(weights), similarity), similarity).mean()


def as_embedding(Z: Any, samples: int, similarity: Similarity) -> Array:
    """Z as a checked array, in the type that it came in and without a copy."""
    rows = as_rows(require_one_tower(Z), "Z", nonzero=similarity.spherical)
    if len(rows) != samples:
        raise ValueError(f"Z has {len(rows):,} rows, but W has {samples:,} samples")
    return rows


def require_one_tower(Z: Any) -> Any:
    """Return Z, unless it is the pair of arrays that two towers take."""
    if isinstance(Z, tuple) and len(Z) == 2 and all(as_array(part, "Z").ndim == 2 for part in Z):
        raise TypeError(
            "Z is a pair of arrays, but W has one tower; for two encoders, build W with "
            "weights.clip, weights.siglip or weights.two_tower"
        )
    return Z


def as_towers(Z: Any, weights: TwoTowerWeights) -> Towers:
    """Check that Z is the pair (U, V) for these weights, and return it without a copy."""
    rows, columns = weights.shape
    if not (
        isinstance(Z, tuple | list)
        and len(Z) == 2
        and all(as_array(part, "Z").ndim == 2 for part in Z)
    ):
        raise TypeError(
            f"W has two towers, so Z must be a pair (U, V) of arrays with {rows:,} and {columns:,} "
            "rows, and not one array"
        )
    U, V = as_rows(Z[0], "U", nonzero=True), as_rows(Z[1], "V", nonzero=True)
    if (len(U), len(V)) != (rows, columns):
        hint = "; they may be swapped" if (len(V), len(U)) == (rows, columns) else ""
        if len(U) == len(V) == rows and columns % rows == 0:
            hint = "; stack the hard negatives under the documents in V"
        raise ValueError(
            f"U has {len(U):,} rows and V has {len(V):,}, but W is {rows:,} × {columns:,}{hint}"
        )
    if U.shape[1] != V.shape[1]:
        raise ValueError(
            f"U has width {U.shape[1]:,} and V has width {V.shape[1]:,}, but the towers must "
            "share one space"
        )
    return U, V


def _as_defined(W: Any, similarity: Similarity | None = None) -> Weights:
    """Convert the weights of one tower or of two, and check that they define a loss."""
    return as_tower_objective(W, similarity) if isinstance(W, TwoTowerWeights) else as_objective(W)
