"""The unknowns of a solve: where each block lies, and how far its points spread."""

from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, squared_norms


class BlockPoints(NamedTuple):
    """A centre and a radius for each block, or a derivative with respect to them."""

    centres: Floats
    radii: Floats

    @classmethod
    def collapsed(cls, centres: Floats) -> "BlockPoints":
        return cls(centres, np.zeros(len(centres)))

    @classmethod
    def of_vector(cls, vector: Floats, blocks: int) -> "BlockPoints":
        """View a vector that ``as_vector`` made, without copying it."""
        return cls(vector[:-blocks].reshape(blocks, -1), vector[-blocks:])

    def as_vector(self) -> Floats:
        return np.concatenate([self.centres.ravel(), self.radii])

    @property
    def dim(self) -> int:
        return int(self.centres.shape[1])

    def squared_norms(self) -> Floats:
        """Return the squared distance from the origin to any point of each block."""
        return squared_norms(self.centres) + self.radii**2

    def scaled(self, factors: Floats) -> "BlockPoints":
        return BlockPoints(self.centres * factors[:, None], self.radii * factors)

    def on_sphere(self) -> "BlockPoints":
        lengths = np.sqrt(self.squared_norms())
        return BlockPoints(self.centres / lengths[:, None], self.radii / lengths)
