"""The loss on blocks under a metric, in the form that descent needs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import (
    Certificate,
    Proof,
    block_cosines,
    certify,
    tightened_gap_bound,
    tolerated_force,
)
from cl_geometry.core.solvers.descent import Iterate, Stop, descend
from cl_geometry.core.solvers.point_loss import PointLoss
from cl_geometry.core.solvers.scaling import Scaling, SpectralScaling

Loss = TypeVar("Loss", bound=PointLoss)

_LOW_RANK = 16  # or an eighth of the blocks: past that, rescaling by S costs more than it saves


class Found(NamedTuple):
    points: BlockPoints
    gap: float
    imbalance: float
    has_stalled: bool = False  # whether the descent ended because its steps gained too little


@dataclass(frozen=True)
class PointLandscape(ABC, Generic[Loss]):
    """A loss under a metric, with the proof and the scaling that suit it."""

    loss: Loss
    similarity: Similarity

    @abstractmethod
    def certify(self, points: BlockPoints) -> Proof:
        """Form the certificate at these points on the sphere."""

    def best_bound(self, points: BlockPoints, certificate: Proof) -> float:
        """Return a bound on the gap, which may take more work than the certificate's own."""
        return certificate.gap_bound

    def scaling(self, points: BlockPoints, gap: float) -> Scaling:
        return Scaling.by_entry(self.loss, points, self.similarity.sharpness, gap)

    def scaling_from(self, certificate: Proof, points: BlockPoints) -> Scaling | None:
        """Return a better scaling, if the certificate gives one."""
        return None

    @property
    def enough_dim(self) -> int:
        """A dimension in which some optimum is known to fit."""
        return len(self.loss)

    def round(self, steps: int, goal: float, dim: int) -> Stop:
        """Return when a round of rank growth ends, given its usual ``steps`` and imbalance."""
        return Stop(steps, goal)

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
        scaling = scaling or self.scaling(points, here.gap)
        longest = math.inf if similarity.spherical else 10 * np.ptp(position) + 1
        limits = min(similarity.temperature, 1), longest
        stage = f"descending in {start.dim} dimensions"
        last = descend(self, here, scaling, limits, stop, budget, stage)
        return Found(BlockPoints.of_vector(last.position, len(loss)), last.gap, last.imbalance)


class BlockLandscape(PointLandscape[BlockLoss]):
    """The loss of one tower."""

    def certify(self, points: BlockPoints) -> Certificate:
        return certify(self.loss, block_cosines(self.loss, points), self.similarity.temperature)

    def best_bound(self, points: BlockPoints, certificate: Proof) -> float:
        if certificate.gap - certificate.gap_bound <= tolerances.CERTIFIED:
            return certificate.gap_bound
        cosines = block_cosines(self.loss, points)
        return tightened_gap_bound(self.loss, cosines, self.similarity.temperature)

    def scaling_from(self, certificate: Proof, points: BlockPoints) -> Scaling | None:
        if points.dim >= max(_LOW_RANK, len(self.loss) // 8):
            return None
        return SpectralScaling.by_mode(self.loss, points, self.similarity.temperature, certificate)
