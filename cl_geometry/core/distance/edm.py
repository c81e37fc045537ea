"""Test a matrix of squared distances."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arguments import as_rows, precision_of
from cl_geometry.base.arrays import Floats, padded
from cl_geometry.base.matching import as_square
from cl_geometry.core.distance.spectrum import Spectrum
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.problem.block_embedding import BlockEmbedding


@dataclass(frozen=True, eq=False)
class EDMCheck:
    """Whether a matrix holds the squared distances of points, and of which."""

    is_edm: bool
    """Whether any points have these squared distances."""
    is_spherical: bool
    """Whether those points also lie on a sphere."""
    dim: int
    """The dimension that ``points`` span."""
    radius: float | None
    """The radius of the smallest sphere through the points, if they lie on one."""
    least_eigenvalue: float
    """The least eigenvalue of -½ J D J off the all-ones vector. It is negative for a non-EDM."""
    points: Floats = field(repr=False)
    """Centred coordinates. For a non-EDM, those of classical multidimensional scaling."""

    @property
    def least_shift(self) -> float:
        """The least t for which the matrix plus t (off the diagonal) is an EDM.

        Adding t raises every eigenvalue of the centred Gram matrix by t/2.
        """
        return -2 * self.least_eigenvalue


def check_edm(squared_distances: Any) -> EDMCheck:
    """Test whether a matrix D is a Euclidean distance matrix (EDM), by Schoenberg's theorem.

        D is an EDM exactly if -½ J D J is positive semidefinite, for the centring matrix J

    Args:
        squared_distances: A symmetric matrix of shape (n, n) with a zero diagonal, for n ≤ 5,000.

    Returns:
        The answer, with the points and the sphere that they lie on.

    Examples:
        >>> check = clg.check_edm([[0, 9, 16], [9, 0, 25], [16, 25, 0]])
        >>> check.is_edm, check.dim, round(check.radius, 6)
        (True, 2, 2.5)
    """
    name = "squared_distances"
    matrix = as_rows(as_square(squared_distances), name)
    size = len(matrix)
    if matrix.shape != (size, size) or size < 2:
        raise ValueError(f"{name} must be square and at least 2 × 2, got shape {matrix.shape}")
    if size > limits.EIGEN_CLASSES:
        raise ValueError(
            f"{name} has {size:,} rows, past the limit of {limits.EIGEN_CLASSES:,}; check a "
            "subset, or use realize(weights.from_log(-D)), which finds low-rank structure"
        )
    matrix = matrix.astype(np.float64)
    noise = tolerances.log_weight_noise(precision_of(squared_distances), 0) * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > tolerances.ENTRYWISE * noise:
        raise ValueError(f"{name} must be symmetric")
    if np.abs(matrix.diagonal()).max() > tolerances.ENTRYWISE * noise:
        raise ValueError(f"{name} must have a zero diagonal")

    spectrum = Spectrum.of(matrix, np.ones(size, dtype=np.intp), noise)
    points, _ = spectrum.coordinates(floor=0.0)
    is_edm = spectrum.least >= -spectrum.tolerance
    embedding = BlockEmbedding.of_points(points, np.arange(size))
    squared_radius = TightShape(embedding, noise).squared_radius
    radius = squared_radius**0.5 if is_edm and squared_radius is not None else None
    dim = points.shape[1]
    points = padded(points, max(dim, 1))
    return EDMCheck(is_edm, radius is not None, dim, radius, spectrum.least, points)
