"""Descent on the real loss of a linear map, which a penalty holds near its start."""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arrays import Array, Floats, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.head.blocks import Block, similarities
from cl_geometry.core.solvers.descent import Iterate, Stop, descend
from cl_geometry.core.solvers.scaling import Scaling

_STEP_LIMITS = 0.05, 10.0  # on the first move of an entry of the map, and on any later one


@dataclass(frozen=True, eq=False)
class Batch:
    block: Block
    inputs: Array  # of its rows
    documents: Array | None = None  # Their points stay as they are. One tower has none.


@dataclass(frozen=True, eq=False)
class HeadLandscape:
    """The loss of the points ``inputs @ A``, plus (penalty / 2) ‖A - start‖²."""

    batches: list[Batch]
    start: Floats
    temperature: float
    is_spherical: bool
    tolerance: float  # in nats
    penalty: float = 1.0

    @property
    def rounding(self) -> float:
        return float(np.finfo(self.batches[0].inputs.dtype).eps) / 10

    def project(self, position: Floats) -> Floats:
        return position

    def evaluate(self, position: Floats) -> Iterate:
        matrix, away = position.reshape(self.start.shape), position - self.start.ravel()
        value, gradient = self.penalty / 2 * float(away @ away), self.penalty * away
        for batch in self.batches:
            loss, slope = self._loss(batch, matrix.astype(batch.inputs.dtype))
            value += loss / len(self.batches)
            gradient += slope.ravel() / len(self.batches)
        return Iterate(position, max(value, 0), gradient, self.shortfall(gradient) / self.tolerance)

    def shortfall(self, gradient: Floats) -> float:
        """If the loss is convex, no map has a value that is lower by more than this."""
        return float(gradient @ gradient) / (2 * max(self.penalty, 1e-100))

    def _loss(self, batch: Batch, matrix: Array) -> tuple[float, Array]:
        z, scale, is_distance = batch.inputs @ matrix, 1 / self.temperature, not self.is_spherical
        lengths = None
        if batch.documents is None and self.is_spherical:
            lengths = np.sqrt(np.maximum(squared_norms(z), 1e-12))[:, None]
            z /= lengths
        others = z if batch.documents is None else batch.documents
        logits = similarities(z, others, is_distance)
        loss, slopes = batch.block.loss(np.multiply(logits, scale, out=logits))
        pull, mass = slopes @ others, slopes.sum(axis=1) if is_distance else 0
        if batch.documents is None:
            pull += slopes.T @ z
            mass += slopes.sum(axis=0) if is_distance else 0
        if is_distance:
            pull = 2 * (pull - np.asarray(mass)[:, None] * z)
        if lengths is not None:
            pull = (pull - np.vecdot(pull, z)[:, None] * z) / lengths
        return loss, scale * (batch.inputs.T @ pull)

    def minimised(self, first: Floats, steps: int, budget: Budget) -> tuple[Floats, float]:
        """Return the map that descent reaches from ``first``, and its ``shortfall``."""
        here, stop = self.evaluate(first.ravel()), Stop(steps, imbalance=1.0)
        here = descend(self, here, Scaling(np.ones(1)), _STEP_LIMITS, stop, budget, "fitting heads")
        return here.position.reshape(first.shape), self.shortfall(here.gradient)
