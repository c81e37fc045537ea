"""The logits among the rows of an embedding that may be too large to copy."""

from collections.abc import Callable

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks, squared_norms
from cl_geometry.core.problem.similarity import Similarity

_COPIED_ENTRIES = 2**23  # an embedding up to this size is held in float64


def logits_among(points: Array, similarity: Similarity) -> Callable[[Indices], Floats]:
    """Return a function from some rows to their logits against all. Cosine normalises rows."""
    blocks = list(row_blocks(len(points), points.shape[1], least=1_024))
    sharpness, origin = similarity.sharpness, points.mean(axis=0, dtype=np.float64)

    def placed(rows: Indices | slice) -> Floats:
        # Under euclidean, a far origin would cost digits.
        return directions(points[rows]) if similarity.spherical else points[rows] - origin

    if points.size <= _COPIED_ENTRIES:
        whole = placed(slice(None))
        norms = squared_norms(whole)
        return lambda rows: sharpness * (2 * whole[rows] @ whole.T - norms - norms[rows, None])

    # The product takes the rows as they are, and what ``placed`` does to them is applied to its
    # result. Only an estimate, whose sampling error is far larger, may round as float32 does.
    exact = len(points) ** 2 <= limits.EXACT_PAIRS
    dtype = np.float64 if exact else np.result_type(points, np.float32)
    norms, scales = np.ones(len(points)), np.ones(len(points))
    for block in blocks:
        if similarity.spherical:
            scales[block] = 1 / np.einsum("ij,ij->i", placed(block), points[block])
        else:
            norms[block] = squared_norms(placed(block))

    def logits(rows: Indices) -> Floats:
        anchors, table = placed(rows), np.empty((len(rows), len(points)))
        rounded = anchors.astype(dtype)
        for block in blocks:
            table[:, block] = rounded @ points[block].astype(dtype, copy=False).T
        if not similarity.spherical:
            table -= (rounded @ origin)[:, None]
        table *= 2 * sharpness * scales
        table -= sharpness * norms
        table -= sharpness * norms[rows, None]
        return table

    return logits
