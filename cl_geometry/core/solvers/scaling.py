"""Changes of variables that even out the stiffness of the loss, for descent to take steps in."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import Certificate


def on_principal_axes(loss: BlockLoss, coordinates: Floats) -> Floats:
    """The same points, turned so that each axis has a stiffness of its own; the widest first."""
    centres = coordinates[:, :-1]
    axes = np.linalg.eigh((centres.T * loss.fractions) @ centres)[1][:, ::-1]
    return np.column_stack([centres @ axes, np.abs(coordinates[:, -1])])


@dataclass(frozen=True)
class Scaling:
    """Coordinates change by ``reach`` times the variables, where log(gap) has unit curvature."""

    reach: Floats

    @classmethod
    def by_entry(
        cls, loss: BlockLoss, coordinates: Floats, sharpness: float, gap: float
    ) -> "Scaling":
        # Along an axis with no spread, what curvature remains is of the order of the gap.
        floor = 2 * (min(gap, 1.0) + loss.rounding) * loss.fractions[:, None]
        stiffness = loss.stiffness(coordinates, sharpness) + floor
        return cls(np.sqrt((gap + loss.rounding) / (2 * sharpness * stiffness)))

    def slope(self, gradient: Floats) -> Floats:
        return (gradient * self.reach).reshape(-1)

    def move(self, step: Floats) -> Floats:
        return step.reshape(self.reach.shape) * self.reach

    def step(self, move: Floats) -> Floats:
        return (move / self.reach).reshape(-1)


@dataclass(frozen=True)
class SpectralScaling(Scaling):
    """The same in the eigenbasis of S, which is the Hessian along an axis that is nearly unused.

    Those axes are what a low-rank optimum waits for: S has many small eigenvalues.
    """

    modes: Floats
    inverse_modes: Floats

    @classmethod
    def by_mode(
        cls, loss: BlockLoss, coordinates: Floats, temperature: float, certificate: Certificate
    ) -> "SpectralScaling":
        values, vectors = certificate.spectrum
        by_entry = loss.stiffness(coordinates, 0.5 / temperature)
        scale = min(certificate.gap, 1.0) + loss.rounding
        along_modes = 2 * temperature * (np.abs(values) + certificate.slack) + 0.01 * scale
        stiffness = along_modes[:, None] + by_entry.sum(axis=0)
        stiffness[:, -1] = by_entry[:, -1] + 2 * scale * loss.fractions  # radii do not mix
        roots = np.sqrt(loss.fractions)[:, None]
        reach = np.sqrt((certificate.gap + loss.rounding) * temperature / stiffness)
        return cls(reach, vectors / roots, (vectors * roots).T)

    def slope(self, gradient: Floats) -> Floats:
        return super().slope(_mixed(self.modes.T, gradient))

    def move(self, step: Floats) -> Floats:
        return _mixed(self.modes, super().move(step))

    def step(self, move: Floats) -> Floats:
        return super().step(_mixed(self.inverse_modes, move))


def _mixed(matrix: Floats, coordinates: Floats) -> Floats:
    mixed = matrix @ coordinates
    mixed[:, -1] = coordinates[:, -1]
    return mixed
