"""Coordinates from squared distances, by the spectrum of the centred Gram matrix."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arguments import FLOAT64_PRECISION
from cl_geometry.base.arrays import Floats, Indices


@dataclass(frozen=True)
class Spectrum:
    """Eigenpairs of -½ J D J on the complement of the all-ones vector, from a table by class."""

    between: Floats  # K - 1 eigenvalues, ascending
    vectors: Floats  # their eigenvectors, as the value on each class
    within: Floats  # each class's eigenvalue, which occurs size - 1 times
    sizes: Indices
    tolerance: float  # how far rounding can have moved an eigenvalue

    @classmethod
    def of(cls, dissimilarity: Floats, sizes: Indices, noise: float) -> "Spectrum":
        """Decompose a table by class, whose diagonal is for two samples of one class."""
        roots = np.sqrt(sizes)
        gram = -0.5 * np.outer(roots, roots) * dissimilarity
        np.fill_diagonal(gram, -0.5 * (sizes - 1) * dissimilarity.diagonal())
        # A reflection takes the all-ones vector to the first axis, which is then left out.
        mirror = roots / np.linalg.norm(roots)
        mirror[0] += 1
        mirror *= np.sqrt(2) / np.linalg.norm(mirror)
        gram -= np.outer(mirror, mirror @ gram)
        gram -= np.outer(gram @ mirror, mirror)
        values, rotated = np.linalg.eigh(gram[1:, 1:])
        vectors = np.vstack([np.zeros(len(values)), rotated])
        vectors -= np.outer(mirror, mirror @ vectors)
        tolerance = 2 * noise * np.sqrt(float(sizes.sum()) * sizes.max())
        tolerance += 16 * FLOAT64_PRECISION * np.abs(values).max(initial=0)
        within = np.where(sizes > 1, dissimilarity.diagonal() / 2, np.inf)
        return cls(values, vectors / roots[:, None], within, sizes, float(tolerance))

    @property
    def least(self) -> float:
        return float(min(self.between.min(initial=np.inf), self.within.min()))

    def coordinates(self, floor: float) -> tuple[Floats, Floats]:
        """Return the class centres on their principal axes, and the radii.

        ``floor`` counts as 0.
        """
        axes = np.flatnonzero(self.between > floor + self.tolerance)[::-1]
        centres = self.vectors[:, axes] * np.sqrt(self.between[axes] - floor)
        room = np.where(self.sizes > 1, self.within, 0) - floor
        room[(self.sizes == 1) | (room <= self.tolerance / self.sizes.sum() ** 0.5)] = 0
        return centres, np.sqrt(room * (self.sizes - 1) / self.sizes)


def tight_coordinates(dissimilarity: Floats, sizes: Indices, noise: float) -> tuple[Floats, Floats]:
    """Return the points of ``dissimilarity + t`` for the least t that makes it a distance matrix.

    Adding t raises every eigenvalue by t/2, so that t sets the least eigenvalue to zero.
    """
    spectrum = Spectrum.of(dissimilarity, sizes, noise)
    # Rounding scatters the eigenvalues that belong at the floor. A class's own is the most exact.
    lowest = spectrum.between[spectrum.between <= spectrum.least + spectrum.tolerance]
    collapses = spectrum.within.min() <= spectrum.least + spectrum.tolerance
    return spectrum.coordinates(spectrum.within.min() if collapses else float(np.median(lowest)))


def principal_axes(points: Floats, masses: Floats | Indices) -> tuple[Floats, Floats]:
    """Return the centred points on their principal axes, and the variances, largest first."""
    shares = masses / masses.sum()
    points = points - shares @ points
    if points.shape[1] > len(points):
        points = np.transpose(np.linalg.qr(points.T, mode="r"))
    variances, axes = np.linalg.eigh(points.T @ (shares[:, None] * points))
    return points @ np.ascontiguousarray(axes[:, ::-1]), variances[::-1]
