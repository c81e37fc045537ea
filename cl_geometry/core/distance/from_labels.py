"""The tight shape straight from the labels, in O(n m²), for schemes that are Gaussian in them."""

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.core.distance.spectrum import principal_axes
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.weights.lazy import Weights

_HARMLESS_VARIANCE = 1e-6  # leaving out an axis this thin costs about its square in loss


def shape_of_labels(weights: Weights) -> TightShape | None:
    """The shape for Gaussian y-Aware, X-CLR and products with Soft SupCon; None for others."""
    parts = []
    for factor in weights.factors:
        part = factor.scheme.coordinates(factor.features)
        if part is None:
            return None
        parts.append(part)
    labels = np.hstack(parts)
    points, variances = principal_axes(labels, weights.class_sizes)

    size, extent = max(labels.max(), -labels.min()), max(points.max(), -points.min())
    noise = tolerances.log_weight_noise(weights.precision, 4 * extent**2)
    noise += min(2 * weights.precision * size * extent, 1e-4)  # from rounding the labels
    rounding = max((4 * weights.precision * size) ** 2, 1e-14 * variances[0])
    negligible = min(rounding, _HARMLESS_VARIANCE)
    variances = variances[: min(np.count_nonzero(variances > negligible), len(points) - 1)]
    if len(variances) == len(weights) - 1:
        # Affinely independent labels with no repeats leave room to shrink every distance.
        remaining = variances - variances[-1]
        kept = np.count_nonzero(remaining > 2 * noise)
        points = points[:, :kept] * np.sqrt(remaining[:kept] / variances[:kept])
    else:
        points = points[:, : len(variances)]
    return TightShape(BlockEmbedding.of_points(points, weights.class_index), float(noise))
