"""Changes of variables that even out the stiffness of the loss, for descent to take steps in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import Proof
from cl_geometry.core.solvers.point_loss import PointLoss


def on_principal_axes(loss: PointLoss, points: BlockPoints) -> BlockPoints:
    """Turn the points to their principal axes, widest first, so each has its own stiffness."""
    axes = np.linalg.eigh((points.centres.T * loss.fractions) @ points.centres)[1][:, ::-1]
    return BlockPoints(points.centres @ axes, np.abs(points.radii))


@dataclass(frozen=True)
class Scaling:
    """The unknowns change by ``reach`` times the variables, where log(gap) has unit curvature."""

    reach: Floats

    @classmethod
    def by_entry(cls, loss: PointLoss, points: BlockPoints, sharpness: float, gap: float) -> Self:
        # Along an axis with no spread, what curvature remains is of the order of the gap.
        floor = 2 * (min(gap, 1.0) + loss.rounding) * loss.fractions
        by_axis, by_radius = loss.stiffness(points, sharpness)
        stiffness = BlockPoints(by_axis + floor[:, None], by_radius + floor).as_vector()
        return cls(np.sqrt((gap + loss.rounding) / (2 * sharpness * stiffness)))

    def slope(self, gradient: Floats) -> Floats:
        return gradient * self.reach

    def move(self, step: Floats) -> Floats:
        return step * self.reach

    def step(self, move: Floats) -> Floats:
        return move / self.reach

    def preconditioner(self, position: Floats, gap: float) -> Callable[[Floats], Floats] | None:
        """Return an estimate of the inverse Hessian near this position, if 1 is a poor one.

        It takes a vector, or several as rows.
        """
        return None


@dataclass(frozen=True)
class SpectralScaling(Scaling):
    """A scaling in the eigenbasis of S, which is the Hessian along an axis that is nearly unused.

    Those axes are what a low-rank optimum waits for: S has many small eigenvalues.
    """

    modes: Floats
    inverse_modes: Floats

    @classmethod
    def by_mode(
        cls, loss: BlockLoss, points: BlockPoints, temperature: float, certificate: Proof
    ) -> Self:
        values, vectors = certificate.spectrum
        by_axis, by_radius = loss.stiffness(points, 0.5 / temperature)
        scale = min(certificate.gap, 1.0) + loss.rounding
        along_modes = 2 * temperature * (np.abs(values) + certificate.slack) + 0.01 * scale
        stiffness = BlockPoints(
            along_modes[:, None] + by_axis.sum(axis=0), by_radius + 2 * scale * loss.fractions
        ).as_vector()
        roots = np.sqrt(loss.fractions)[:, None]
        reach = np.sqrt((certificate.gap + loss.rounding) * temperature / stiffness)
        return cls(reach, vectors / roots, (vectors * roots).T)

    def slope(self, gradient: Floats) -> Floats:
        return super().slope(_mixed(self.modes.T, gradient))

    def move(self, step: Floats) -> Floats:
        return _mixed(self.modes, super().move(step))

    def step(self, move: Floats) -> Floats:
        return super().step(_mixed(self.inverse_modes, move))


def _mixed(matrix: Floats, vector: Floats) -> Floats:
    """Apply a matrix across the centres of the blocks. Their radii do not mix."""
    centres, radii = BlockPoints.of_vector(vector, len(matrix))
    return BlockPoints(matrix @ centres, radii).as_vector()
