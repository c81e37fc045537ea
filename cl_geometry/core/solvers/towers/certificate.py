"""The proof that no two towers on the sphere, of any dimension, do much better than given ones.

Let D be the derivative of L by the cosines C between the towers. For any positive α and β, and σ
the top singular value of D_ij / √(α_i β_j), all unit vectors have <D, C′> ≥ -σ √(Σα Σβ). So by
convexity the optimum is at least L - <D, C> - σ √(Σα Σβ). That is sharp if α and β are the lengths
of the gradients. It is the certificate of one tower, found from an m × n matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import Proof, tolerated_force
from cl_geometry.core.solvers.towers.loss import TowerLoss

# This share of the tolerated force is added to every length, so that a block which feels almost
# no force, and so has not settled, cannot spoil σ. The bound loses no more than was added.
_ADDED_FORCE = 0.2


@dataclass(frozen=True)
class TowerCertificate(Proof):
    loss: TowerLoss
    lengths: Floats  # α, followed by β
    scaled: Floats  # D_ij / √(α_i β_j)
    on_radii: Floats  # the singular value on the private axes of each matched pair of blocks
    alignment: float  # <D, C>

    @classmethod
    def at(cls, loss: TowerLoss, points: BlockPoints, temperature: float) -> Self:
        derivative = loss.derivative(points, 0.5 / temperature)
        force = tolerated_force(loss, derivative.gap, temperature)
        # In units of the largest entry, since the squares of a tiny gap's forces would underflow.
        pull, spread = loss.gradient(derivative, points)
        unit = max(np.abs(pull).max(initial=0), np.abs(spread).max(), 1e-300)
        lengths = unit * np.sqrt(BlockPoints(pull / unit, spread / unit).squared_norms())
        lengths += _ADDED_FORCE * min(force, tolerances.CERTIFIED) * loss.fractions
        (rows, columns), roots = loss.blocks, np.sqrt(lengths)
        scaled = derivative.by_centres / roots[rows, None] / roots[columns]
        on_radii = np.abs(derivative.by_radii) / roots[loss.partners[0]] / roots[loss.partners[1]]
        alignment = np.vdot(pull[rows], points.centres[rows]) + spread[rows] @ points.radii[rows]
        return cls(derivative.gap, force, loss, lengths, scaled, on_radii, float(alignment))

    @cached_property
    def slack(self) -> float:
        top = max(self._singular[0].max(), self.on_radii.max(initial=0))
        return max(self.alignment + top * self._total, 0.0)

    @property
    def pins_every_block(self) -> bool:
        """Whether every block feels a force, in which case the whole Gram matrix is unique."""
        return bool((self.lengths > 100 * _ADDED_FORCE * self.force * self.loss.fractions).all())

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = self._singular
        kept = np.flatnonzero(values > 1)[::-1]
        sides = [vectors[:, kept], -self._wide.T @ vectors[:, kept] / values[kept]]
        axes = np.vstack(sides if self._wide is self.scaled else sides[::-1])
        axes *= np.sqrt(self.loss.sizes / self.lengths * self._total)[:, None]
        return (1 - values[kept]) * self._total, axes / np.linalg.norm(axes, axis=0)

    def pushes(self, centres: Floats, sizes: Floats) -> Floats:
        (rows, columns), weighted = self.loss.blocks, np.sqrt(self.lengths)[:, None] * centres
        across = np.einsum("ij,ij->j", weighted[rows], self.scaled @ weighted[columns])
        pushes: Floats = (weighted**2).sum(axis=0) / 2 + across
        pushes /= np.maximum(sizes @ centres**2 / sizes.sum(), 1e-300)
        return pushes

    @cached_property
    def on_private_axes(self) -> Floats:
        values = np.full(len(self.loss), np.inf)
        for blocks in self.loss.partners:
            values[blocks] = np.where(
                self.loss.matched > 1, (1 - self.on_radii) * self._total, np.inf
            )
        return values

    @cached_property
    def _total(self) -> float:
        """√(Σα Σβ)."""
        return float(np.prod([np.sqrt(self.lengths[own].sum()) for own in self.loss.blocks]))

    @cached_property
    def _wide(self) -> Floats:
        return self.scaled if len(self.scaled) <= self.scaled.shape[1] else self.scaled.T

    @cached_property
    def _singular(self) -> tuple[Floats, Floats]:
        """The singular values in rising order, with their vectors on the smaller tower."""
        squares, vectors = np.linalg.eigh(self._wide @ self._wide.T)
        return np.sqrt(np.maximum(squares, 0)), vectors
