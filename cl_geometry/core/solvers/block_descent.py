"""The loss on blocks under a metric, in the form that descent needs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import tolerated_force
from cl_geometry.core.solvers.descent import Iterate, Stop, descend
from cl_geometry.core.solvers.scaling import Scaling


class Found(NamedTuple):
    points: BlockPoints
    gap: float
    imbalance: float


@dataclass(frozen=True)
class BlockLandscape:
    loss: BlockLoss
    similarity: Similarity

    @property
    def rounding(self) -> float:
        return self.loss.rounding

    def project(self, position: Floats) -> Floats:
        if not self.similarity.spherical:
            return position
        return BlockPoints.of_vector(position, len(self.loss)).on_sphere().as_vector()

    def evaluate(self, position: Floats) -> Iterate:
        loss, temperature = self.loss, self.similarity.temperature
        points = BlockPoints.of_vector(position, len(loss))
        gap, (pull, spread) = loss.at_points(points, self.similarity.sharpness)
        if self.similarity.spherical:
            outward = np.einsum("ij,ij->i", pull, points.centres) + spread * points.radii
            pull -= outward[:, None] * points.centres
            spread -= outward * points.radii
            tolerated = tolerated_force(loss, gap, temperature)
        else:  # lengths scale with √τ, so τ is only a choice of units
            tolerated = tolerated_force(loss, gap, 1.0) / math.sqrt(temperature)
        gradient = BlockPoints(pull, spread)
        forces = gradient.scaled(1 / (tolerated * loss.fractions))
        return Iterate(position, gap, gradient.as_vector(), math.sqrt(forces.squared_norms().max()))

    def descend(
        self, start: BlockPoints, stop: Stop, budget: Budget, scaling: Scaling | None = None
    ) -> Found:
        loss, similarity, position = self.loss, self.similarity, start.as_vector()
        here = self.evaluate(self.project(position))
        points = BlockPoints.of_vector(here.position, len(loss))
        scaling = scaling or Scaling.by_entry(loss, points, similarity.sharpness, here.gap)
        longest = math.inf if similarity.spherical else 10 * np.ptp(position) + 1
        limits = min(similarity.temperature, 1), longest
        stage = f"descending in {start.dim} dimensions"
        last = descend(self, here, scaling, limits, stop, budget, stage)
        return Found(BlockPoints.of_vector(last.position, len(loss)), last.gap, last.imbalance)
