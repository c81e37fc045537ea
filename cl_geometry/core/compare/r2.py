"""Similarity r² and Procrustes r², against another embedding or against a geometry."""

from typing import Any

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.scoring.checking import as_points
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.rows import Rows


def similarity_r2(Z: Any, target: Any, metric: str = "cosine") -> float:
    """Measure how well an embedding's pairwise similarities follow a target's.

        r² = correlation(s_ij of Z, s_ij of the target)²,   over the pairs i < j

    Args:
        Z: The embedding, of shape (n, d).
        target: An embedding of the same samples, of any width. It may be a ``Geometry``, which
            brings its own metric and is never built whole.
        metric: ``"cosine"`` compares cosines, and ``"euclidean"`` squared distances.

    Returns:
        r², which is 0 if the correlation is negative or Z's similarities are constant.

    Raises:
        ValueError: If the target's similarities have no variance.

    Examples:
        >>> round(clg.similarity_r2([[0], [1], [3]], [[0], [10], [30]], "euclidean"), 9)
        1.0
    """
    metric = as_choice(metric, "metric", METRICS)
    unit = (target.metric if isinstance(target, Geometry) else metric) == "cosine"
    r2 = Moments.of(*rows_of_both(Z, target, unit)).similarity_r2()
    if r2 is None:
        raise ValueError(
            "target has no variance: all its pairs are equally similar, so there is no similarity "
            "r²; for a regular simplex of class means use procrustes_r2"
        )
    return r2


def procrustes_r2(Z: Any, target: Any, scale: bool = False) -> float:
    """Measure how well an embedding matches a target after the best rigid motion.

        r² = 1 - min ‖Z R + b - target‖² / ‖target - its mean‖²,   over orthogonal R and shifts b

    Args:
        Z: The embedding, of shape (n, d).
        target: An embedding of the same samples, or a ``Geometry``. The narrower of the two is
            padded with zeros, so variance in extra dimensions counts as error.
        scale: Whether to fit one scale factor as well.

    Returns:
        r², which is 1 for the same shape and can be negative.

    Raises:
        ValueError: If all the target's rows are equal.

    Examples:
        >>> triangle = [[0, 0], [2, 0], [0, 1]]
        >>> round(clg.procrustes_r2(triangle, [[5, 5, 5], [5, 5, 7], [6, 5, 5]]), 9)
        1.0
    """
    r2 = Moments.of(*rows_of_both(Z, target, False)).procrustes_r2(scale)
    if r2 is None:
        raise ValueError("target has no variance: all its rows are equal, so there is no r²")
    return r2


def in_order_of_target(Z: Any, target: Any) -> Any:
    """Match a DataFrame by its index to a geometry, or to another DataFrame."""
    source = target.weights.source if isinstance(target, Geometry) else Source.of(target)
    return in_order_of(Z, source, "Z", "the target")


def checked_rows(value: Any, name: str, unit: bool) -> Rows:
    """Read the optimum of a geometry, or check a user's array and normalise it if ``unit``."""
    if isinstance(value, Geometry):
        return value.rows
    return Rows.of(as_points(value, name, unit), unit)


def rows_of_both(Z: Any, target: Any, unit: bool) -> tuple[Rows, Rows]:
    """Check an embedding and its target, with the same sample in each row of the two."""
    return checked_rows(in_order_of_target(Z, target), "Z", unit), checked_rows(
        target, "target", unit
    )
