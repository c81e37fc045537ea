"""Two scores on norms that are not squared, as the library nidl 0.0.2 defines them."""

import math
from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arguments import as_choice
from cl_geometry.base.arrays import Floats, row_blocks
from cl_geometry.core.compare.r2 import checked_rows, rows_of_both
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.scoring.moments import Moments

KRUSKAL_SAMPLES = 100_000


def unsquared_procrustes_r2(Z: Any, target: Any) -> float:
    """Measure the mean distance of an embedding from a target, after the best rigid motion.

        1 - Σ_i ‖y_i - ŷ_i‖ / Σ_i ‖y_i - ȳ‖,   where ŷ is Z R + b, and y is the target

    R and b are those of ``procrustes_r2``, which minimise the squared distances. A wider Z is
    projected onto the target's width, so that its other dimensions do not count as error. This is
    what nidl 0.0.2 calls ``procrustes_r2``. A squared r² of 0.99 is about 0.9 here.

    Args:
        Z: The embedding, of shape (n, d).
        target: An embedding of the same samples, of any width, or a ``Geometry``.

    Returns:
        The score, which is 1 for the same shape and can be negative.

    Raises:
        ValueError: If all the target's rows are equal.

    Examples:
        >>> round(clg.metrics.unsquared_procrustes_r2([[0], [1], [2]], [[0], [2], [4]]), 9)
        0.5
    """
    learned, wanted = rows_of_both(Z, target, False)
    moments = Moments.of(learned, wanted)
    if moments.flat[1]:
        raise ValueError("target has no variance: all its rows are equal, so there is no r²")
    left, _, right = np.linalg.svd(moments.cross, full_matrices=False)
    rotation, blocks = left @ right, list(row_blocks(moments.samples, max(moments.cross.shape)))
    centre = sum(wanted.read(block).sum(axis=0) for block in blocks) / moments.samples
    error = size = 0.0
    for block in blocks:
        y = wanted.read(block) - centre
        error += np.linalg.norm(y - (learned.read(block) - moments.mean) @ rotation, axis=1).sum()
        size += np.linalg.norm(y, axis=1).sum()
    return float(1 - error / size)


def kruskal_similarity(Z: Any, target: Any, metric: str = "euclidean") -> float:
    """Measure how near an embedding's pairwise distances are to a target's, with no scale fitted.

        1 - ‖d_Z - d_Y‖ / ‖d_Y - mean(d_Y)‖,   over the pairs i < j, where Y is the target

    This is nidl 0.0.2's function of the same name. It visits every pair, a block at a time.

    Args:
        Z: The embedding, of shape (n, d), with n at most 100,000.
        target: An embedding of the same samples, of any width, or a ``Geometry``.
        metric: ``"euclidean"`` compares distances, which are not squared, and ``"cosine"`` cosines.

    Returns:
        The score, which is 1 for the same distances and can be negative.

    Raises:
        ValueError: If all the target's pairs are equally far apart.

    Examples:
        >>> round(clg.metrics.kruskal_similarity([[0], [1], [3]], [[5, 5], [5, 6], [5, 8]]), 9)
        1.0
    """
    on_sphere = as_choice(metric, "metric", METRICS) == "cosine"
    sides = rows_of_both(Z, target, on_sphere)
    count = sides[0].shape[0]
    if count != sides[1].shape[0]:
        raise ValueError(f"Z has {count:,} rows, but target has {sides[1].shape[0]:,}")
    if count > KRUSKAL_SAMPLES:
        raise ValueError(
            f"kruskal_similarity visits every pair, and takes up to {KRUSKAL_SAMPLES:,} rows; got "
            f"{count:,}. Pass the same random rows of both"
        )
    learned, wanted = (side.read(slice(0, count)) for side in sides)
    if on_sphere:  # a geometry's own rows may be Euclidean
        wanted = checked_rows(wanted, "target", True).read(slice(0, count))
    error = total = squares = 0.0
    for block in row_blocks(count, count, least=64):
        own, other = (_later_pairs(rows, block, on_sphere) for rows in (learned, wanted))
        error += np.square(own - other).sum()
        total, squares = total + other.sum(), squares + np.square(other).sum()
    spread = squares - total**2 / max(math.comb(count, 2), 1)
    if spread <= tolerances.CONSTANT * squares:
        raise ValueError("target has no variance: all its pairs are equally far apart")
    return 1 - math.sqrt(error / spread)


def _later_pairs(rows: Floats, block: slice, on_sphere: bool) -> Floats:
    """List each row's distances to the rows after it. On a sphere they are 1 - cos."""
    from scipy.spatial.distance import cdist

    own, later = rows[block], rows[block.start :]
    table: Floats = 1 - own @ later.T if on_sphere else cdist(own, later)
    return table[np.arange(len(own))[:, None] < np.arange(len(later))]
