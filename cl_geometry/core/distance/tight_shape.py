"""The tight shape of a weighting, and how it fits a metric at a temperature.

The entropic bound is attained when squared distances are -log w + t, for any shift t. The tight
shape has the least t that any points allow. Each larger shift gives a shape in n - 1 dimensions.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, squared_norms
from cl_geometry.core.distance.spectrum import principal_axes
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity


@dataclass(frozen=True)
class Fit:
    """How a shape attains the entropic bound in the fewest dimensions."""

    dim: int
    tight: bool  # whether the tight shape itself fits
    loose: bool  # whether a larger shift fits, given n - 1 dimensions


@dataclass(frozen=True, eq=False)
class TightShape:
    """Points whose squared distances are -log w + t, centred and on their principal axes."""

    embedding: BlockEmbedding
    noise: float  # the rounding error of a squared distance

    @classmethod
    def simplex(cls, class_index: Indices, log_epsilon: float, noise: float) -> "TightShape":
        """Build Soft SupCon's shape, a regular simplex whose squared edges are -log ε."""
        count = int(class_index.max()) + 1
        if count in (1, len(class_index)):  # every pair has the same weight
            return cls(BlockEmbedding.of_points(np.zeros((count, 0)), class_index), noise)
        radius = np.sqrt([-log_epsilon * (count - 1) / (2 * count)])
        blocks = np.zeros(count, dtype=np.intp)
        return cls(BlockEmbedding(np.zeros((1, 0)), radius, blocks, class_index), noise)

    @property
    def rank(self) -> int:
        return self.embedding.dim

    @property
    def samples(self) -> int:
        return len(self.embedding.point_of_sample)

    @cached_property
    def _sphere(self) -> "_Sphere":
        return _Sphere.through(self.embedding, self.noise)

    @property
    def squared_radius(self) -> float | None:
        """The squared radius of the smallest sphere through the points, or None if none is."""
        return None if self._sphere.misfit else self._sphere.squared_radius(0.0)

    @property
    def max_temperature(self) -> float | None:
        """The highest τ at which the tight shape fits on the unit sphere."""
        radius = self.squared_radius
        return None if radius is None else 0.5 / radius if radius else math.inf

    @property
    def max_loose_temperature(self) -> float:
        """The highest τ at which the shape for any shift fits on the unit sphere."""
        return 0.5 / self._sphere.squared_radius(self._sphere.best_shift)

    def fit(self, similarity: Similarity) -> Fit | None:
        if not similarity.spherical:
            return Fit(max(self.rank, 1), tight=True, loose=True)
        room, sphere = similarity.sharpness, self._sphere  # the unit sphere's ρ², in our units
        radius = self.squared_radius
        if radius is not None and radius <= max(room - sphere.tolerance, 0):
            return Fit(self.rank + 1, tight=True, loose=True)
        loose = sphere.squared_radius(sphere.best_shift) < room - sphere.tolerance
        if radius is not None and radius <= room + sphere.tolerance:
            return Fit(self.rank, tight=True, loose=loose)
        return Fit(self.samples - 1, tight=False, loose=True) if loose else None

    def embed(self, similarity: Similarity, fit: Fit) -> BlockEmbedding:
        if not similarity.spherical:
            return self.embedding.scaled(similarity.sharpness**-0.5)
        shape = self if fit.tight else self._shifted(self._sphere.shift_for(similarity.sharpness))
        sphere, radii = shape._sphere, shape.embedding.radii
        centres = shape.embedding.centres - sphere.centre
        if fit.dim > shape.rank:
            height = math.sqrt(similarity.sharpness - sphere.squared_radius(0.0))
            centres = np.column_stack([centres, np.full(len(centres), height)])
        lengths = np.sqrt(squared_norms(centres) + radii**2)
        return replace(shape.embedding, centres=centres / lengths[:, None], radii=radii / lengths)

    def _shifted(self, shift: float) -> "TightShape":
        """Give every sample a private axis, which adds ``shift`` to each squared distance."""
        tight = self.embedding
        sizes = tight.masses
        private = np.diag(np.sqrt(shift / (2 * sizes)))
        centres, _ = principal_axes(np.hstack([tight.centres, private]), sizes)
        radii = np.sqrt(tight.radii**2 + shift * (sizes - 1) / (2 * sizes))
        blocks = tight.block_of_point[tight.point_of_sample]
        return TightShape(BlockEmbedding.of_classes(centres[:, :-1], radii, blocks), self.noise)


@dataclass(frozen=True)
class _Sphere:
    """The least-squares sphere through a shape, and the exact one after a further shift."""

    centre: Floats
    variances: Floats
    mean_norm: float
    misfit: float  # the variance of the squared distances to the centre; 0 if within rounding
    samples: int
    tolerance: float  # the rounding error of a squared radius

    @classmethod
    def through(cls, shape: BlockEmbedding, noise: float) -> "_Sphere":
        shares = shape.masses / shape.masses.sum()
        norms = squared_norms(shape.centres) + shape.radii**2
        mean_norm, variances = float(shares @ norms), shares @ shape.centres**2
        excess = norms - mean_norm
        centre = np.zeros(len(variances))
        for _ in range(2):  # the second pass mends the axes of least variance
            centre += (shares * excess) @ shape.centres / (2 * variances)
            excess = norms - mean_norm - 2 * shape.centres @ centre
        allowed = tolerances.ENTRYWISE * noise
        misfit = float(shares @ excess**2) if np.abs(excess).max() > allowed else 0.0
        # A small patch of a large sphere pins its radius poorly.
        tolerance = allowed * min(1 + float(centre @ centre) / (mean_norm or 1.0), 100)
        return cls(centre, variances, mean_norm, misfit, len(shape.point_of_sample), tolerance)

    def squared_radius(self, shift: float) -> float:
        gain = shift / (2 * self.samples)  # in the variance along every one of the n - 1 axes
        within_span = self.centre**2 @ (self.variances / (self.variances + gain))
        beyond = self.misfit / (4 * gain) if shift else 0.0
        return float(self.mean_norm + (self.samples - 1) * gain + within_span + beyond)

    @cached_property
    def best_shift(self) -> float:
        """The shift that gives the smallest sphere. The squared radius is convex in it."""

        def growing(shift: float) -> bool:
            gain = shift / (2 * self.samples)
            shrinking = self.centre**2 @ (self.variances / (self.variances + gain) ** 2)
            return bool(self.samples - 1 > shrinking + self.misfit / (4 * gain**2))

        return _first_shift(growing, 1e30)

    def shift_for(self, squared_radius: float) -> float:
        """Return the least shift at which the sphere has shrunk to this size."""
        return _first_shift(lambda t: self.squared_radius(t) <= squared_radius, self.best_shift)


def _first_shift(holds: Callable[[float], bool], high: float) -> float:
    """Bisect on a logarithmic scale for the least shift at which ``holds`` becomes true."""
    low = 1e-30
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
