"""How an embedding is spread: alignment, uniformity and effective rank."""

import math
from typing import Any

import numpy as np

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, diagonal_of, row_blocks, squared_norms
from cl_geometry.base.matching import has_same_index, in_order_of, with_same_columns
from cl_geometry.base.source import Source
from cl_geometry.core.scoring.checking import as_points
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.rows import Rows


def alignment(X: Any, Y: Any) -> float:
    """Measure how close matched rows are on the unit sphere (Wang and Isola, 2020).

        alignment = mean over i of ‖x_i - y_i‖²

    Args:
        X: One view of each sample, of shape (n, d). Its rows are normalised.
        Y: The other view, of the same shape.

    Returns:
        A number from 0, for equal directions, to 4, for opposite ones.

    Examples:
        >>> clg.metrics.alignment([[1, 0], [0, 2]], [[3, 0], [5, 0]])
        1.0
    """
    if has_same_index(X, Y):
        Y = in_order_of(Y, Source.of(X), "Y", "X")
    X, Y = with_same_columns(X, Y)
    x, y = as_points(X, "X", nonzero=True), as_points(Y, "Y", nonzero=True)
    if x.shape != y.shape:
        raise ValueError(f"X and Y must have one shape, got {x.shape} and {y.shape}")
    differences = (directions(x[block]) - directions(y[block]) for block in row_blocks(*x.shape))
    return float(sum(squared_norms(block).sum() for block in differences)) / len(x)


def uniformity(Z: Any) -> float:
    """Measure how evenly an embedding covers the unit sphere (Wang and Isola, 2020).

        uniformity = log mean over pairs i ≠ j of exp(-2‖z_i - z_j‖²)

    Args:
        Z: The embedding, of shape (n, d) with n ≥ 2. Its rows are normalised.

    Returns:
        0 for a collapsed embedding, and less for a more even one. ``most_uniform`` gives the least.

    Examples:
        >>> clg.metrics.uniformity([[1, 0], [-1, 0]])
        -8.0
    """
    points = directions(as_points(Z, "Z", nonzero=True))
    if len(points) < 2:
        raise ValueError("Z needs at least two rows to have a uniformity")
    return log_potential(points)


def log_potential(points: Floats) -> float:
    count = len(points)
    total = sum(potentials(points, rows).sum() for rows in row_blocks(count, count, least=64))
    return math.log(total / (count * (count - 1)))


def potentials(points: Floats, rows: slice) -> Floats:
    """exp(-2‖z_i - z_j‖²) between these rows and every other, for unit points."""
    table = 4 * points[rows] @ points.T
    table -= 4
    np.exp(table, out=table)
    table[diagonal_of(rows)] = 0
    return table


def effective_rank(Z: Any) -> float:
    """Count the dimensions that an embedding really uses.

        exp(-Σ_k p_k log p_k),   where p holds the centred singular values, scaled to sum to 1

    Args:
        Z: The embedding, of shape (n, d).

    Returns:
        A number from 1 to d, or 0 if all the rows are equal.

    Examples:
        >>> round(clg.metrics.effective_rank([[1, 0], [-1, 0], [0, 1], [0, -1]]), 9)
        2.0
    """
    rows = Rows.of(as_points(Z, "Z", nonzero=False), unit=False)
    return Moments.of(rows, rows).effective_rank(0)
