"""The weighted InfoNCE loss L, its entropic bound H, and the gap between them.

Each is exact up to 20,000 samples, or 20,000 distinct labels for H. Past that the float is an
estimate from sampled anchors, and has a ``standard_error`` attribute.
"""

from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_rows, directions
from cl_geometry.base.arrays import Floats
from cl_geometry.core.problem.pairwise import Pairs, total
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.zeros import as_objective


def weighted_infonce(Z: Any, W: Any, metric: str = "cosine", temperature: float = 0.1) -> float:
    """L = the mean over anchors i of -Σ_j p_ij log softmax_j(s_ij), for j ≠ i.

    p is W with its rows normalised, and an anchor is a row with a positive weight. s_ij is
    cos(z_i, z_j) / τ or -‖z_i - z_j‖² / τ.

    >>> from cl_geometry.weights import supcon
    >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> round(weighted_infonce(Z, supcon([0, 0, 1, 1]), temperature=1), 6)
    0.551445
    """
    weights = as_objective(W)
    gap = entropic_gap(Z, weights, metric, temperature)
    return total(entropic_bound(weights), gap)


def entropic_bound(W: Any) -> float:
    """H = the mean entropy of the anchors' rows of p. No embedding has a lower loss."""
    return Pairs.of_weights(as_objective(W)).mean()


def entropic_gap(Z: Any, W: Any, metric: str = "cosine", temperature: float = 0.1) -> float:
    """L - H in nats: the mean KL divergence from the weights to the embedding's softmax."""
    similarity, weights = Similarity.checked(metric, temperature), as_objective(W)
    return Pairs.of_embedding(weights, as_embedding(Z, len(weights), similarity), similarity).mean()


def as_embedding(Z: Any, samples: int, similarity: Similarity) -> Floats:
    """A float64 copy of Z as the loss sees it: with unit rows under cosine."""
    rows = as_rows(Z, "Z", nonzero=similarity.spherical)
    if len(rows) != samples:
        raise ValueError(f"Z has {len(rows):,} rows, but W has {samples:,} samples")
    return directions(rows) if similarity.spherical else rows.astype(np.float64)
