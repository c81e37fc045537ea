"""The problem in reverse: the weights for which a given embedding is the optimum."""

import math
from typing import Any

from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.label_vectors import weights_of_vectors
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.schemes.y_aware import YAware, require_resolvable


def from_target(
    points: Any, metric: str = "cosine", temperature: float = 0.1, labels: Any = None
) -> Weights:
    """Build the weights whose optimum, under this metric and temperature, is ``points``.

        w_ij ∝ exp(s_ij),   where s_ij = cos(p_i, p_j) / τ or -‖p_i - p_j‖² / τ

    Args:
        points: A row p_i for each sample, of shape (n, d). With ``labels``, it has a row for each
            class instead. Under cosine the rows are normalised.
        metric: ``"cosine"`` or ``"euclidean"``.
        temperature: The temperature τ that divides the similarities.
        labels: Each sample's row of ``points``, as integers of shape (n,).

    Returns:
        The n × n weights.

    Examples:
        >>> line = [[0.0], [1.0], [2.0], [4.0]]
        >>> geometry = clg.realize(clg.weights.from_target(line, "euclidean"), "euclidean")
        >>> round(clg.procrustes_r2(line, geometry), 9)
        1.0
    """
    similarity = Similarity.checked(metric, temperature)
    sigma = (math.sqrt(0.5 / similarity.sharpness),)
    scheme = YAware(sigma, "gaussian")
    weights = weights_of_vectors(
        "from_target", scheme, points, "points", labels, similarity.spherical
    )
    require_resolvable(weights.factors[0].features, sigma, "temperature")
    return weights
