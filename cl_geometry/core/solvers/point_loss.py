"""What descent needs to know about a loss, whether it is that of one tower or of two."""

from typing import Protocol

from cl_geometry.base.arrays import Floats
from cl_geometry.core.solvers.block_points import BlockPoints


class PointLoss(Protocol):
    """The gap L - H as a function of where some blocks of samples lie."""

    def __len__(self) -> int:
        """The number of blocks."""

    @property
    def sizes(self) -> Floats:
        """How much each block counts, in samples."""

    @property
    def fractions(self) -> Floats:
        """The sizes, scaled to sum to 1."""

    @property
    def entropy(self) -> float:
        """What is subtracted from the cross-entropy over the blocks to give the gap."""

    @property
    def rounding(self) -> float:
        """The rounding error of a gap, beyond its relative one."""

    def work(self, dim: int) -> float:
        """Return the cost of one gradient, in units of which two cores do about 1e10 a second."""

    def at_points(self, points: BlockPoints, sharpness: float) -> tuple[float, BlockPoints]:
        """Return the gap, and its gradient with respect to the centres and the radii."""

    def stiffness(self, points: BlockPoints, sharpness: float) -> BlockPoints:
        """Return most of the Hessian's diagonal, in units of 2 × sharpness."""
