"""The regular simplex."""

import math

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Floats
from cl_geometry.core.problem.block_embedding import simplex_vertices

_ROUNDING = 1e-12


def regular_simplex(k: int, dim: int | None = None, cosine: float | None = None) -> Floats:
    """Build ``k`` unit rows with the same cosine between any two.

    Args:
        k: The number of rows, at least 2.
        dim: The number of columns. By default it is k - 1 for the centred simplex, and k for a
            larger cosine. Further columns are zero.
        cosine: The cosine between two rows. By default it is -1/(k - 1), the least possible, and
            the simplex is centred.

    Returns:
        An array of shape (k, dim).

    Examples:
        >>> vertices = clg.regular_simplex(3)
        >>> (vertices @ vertices.T).round(2)
        array([[ 1. , -0.5, -0.5],
               [-0.5,  1. , -0.5],
               [-0.5, -0.5,  1. ]])
    """
    k = as_integer(k, "k", least=2)
    least = -1 / (k - 1)
    cosine = least if cosine is None else as_real(cosine, "cosine")
    if not least - _ROUNDING <= cosine <= 1:
        raise ValueError(f"cosine must lie between {least:.6g} and 1 for k = {k}, got {cosine}")
    height = math.sqrt((cosine - least) / (1 - least)) if cosine > least + _ROUNDING else 0.0
    needed = k if height else k - 1
    dim = needed if dim is None else as_integer(dim, "dim")
    if dim < needed:
        raise ValueError(f"dim must be at least {needed} for this simplex of {k} points, got {dim}")
    limits.require_fits("the simplex", k, dim, "use fewer points")
    rows = np.zeros((k, dim))
    rows[:, : k - 1] = math.sqrt(1 - height**2) * simplex_vertices(k, np.arange(k))
    rows[:, k - 1 : needed] = height
    return rows
