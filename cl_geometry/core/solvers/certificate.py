"""The proof that no embedding on the sphere, of any dimension, does much better than a given one.

L is convex in the Gram matrix G. With M its gradient and S = M - Diag(diag(M G)), every other
Gram matrix G' has L(G') >= L(G) + <S, G'> >= L(G) + n λ_min(S).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, squared_norms
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.point_loss import PointLoss

_TIGHTENING_STEPS = 16


@dataclass(frozen=True)
class Proof(ABC):
    """What the matrix S says about one embedding, of one tower or of two."""

    gap: float
    force: float  # the residual that the optimality conditions tolerate

    @property
    @abstractmethod
    def slack(self) -> float:
        """How much lower than this embedding's loss the optimum could be."""

    @property
    @abstractmethod
    def spectrum(self) -> tuple[Floats, Floats]:
        """The eigenvalues of n S on the blocks, at least the negative ones, and their vectors.

        The values rise. Each vector has been multiplied by the roots of the blocks' sizes.
        """

    @property
    @abstractmethod
    def on_private_axes(self) -> Floats:
        """Each block's eigenvalue on the axes of its own simplex, or inf if it is one point."""

    @abstractmethod
    def pushes(self, centres: Floats, sizes: Floats) -> Floats:
        """Return how hard n S pushes each of these axes towards zero."""

    @property
    def gap_bound(self) -> float:
        return max(self.gap - self.slack, 0.0)

    @property
    def optimal(self) -> bool:
        """Whether S is positive semidefinite. S G = 0 follows, as their product has no trace."""
        return self.slack <= min(self.force, tolerances.CERTIFIED)


@dataclass(frozen=True)
class Certificate(Proof):
    """The matrix n S of one tower, split over its three kinds of invariant subspace."""

    between: Floats  # on vectors that are constant on blocks, in an orthonormal basis
    within_blocks: Floats  # each block's eigenvalue on vectors that separate its points, or inf
    within_points: Floats  # the same on vectors that separate the copies on a point

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.between)

    @cached_property
    def slack(self) -> float:
        least = np.linalg.eigvalsh(self.between)[0]
        return -float(min(least, self.within_blocks.min(), self.within_points.min(), 0.0))

    @property
    def on_private_axes(self) -> Floats:
        return self.within_blocks

    def pushes(self, centres: Floats, sizes: Floats) -> Floats:
        weighted = np.sqrt(sizes)[:, None] * centres
        pushes: Floats = np.einsum("ij,ij->j", weighted, self.between @ weighted)
        return pushes / np.maximum(squared_norms(weighted.T), 1e-300)


def tolerated_force(loss: PointLoss, gap: float, temperature: float) -> float:
    """Return the net force on a sample below which a shape counts as converged.

    Forces shrink with the gap, so an absolute tolerance would accept any shape at a low τ.
    """
    return (tolerances.CONVERGED * min(gap, 1.0) + _force_noise(loss, temperature)) / temperature


def pins_shape(loss: PointLoss, gap: float, temperature: float) -> bool:
    """Say whether the forces that a gap this small exerts stand out from rounding."""
    return gap > 100 * _force_noise(loss, temperature)


def _force_noise(loss: PointLoss, temperature: float) -> float:
    """Return the force that a rounding error in a cosine causes, by moving some probability."""
    return tolerances.COSINE_RESOLUTION * min(loss.entropy, 1.0) / temperature + loss.rounding


def block_cosines(loss: BlockLoss, points: BlockPoints) -> Floats:
    """Return the cosines between blocks. The diagonal holds those within each block."""
    cosines = points.centres @ points.centres.T
    np.fill_diagonal(cosines, 1 - loss.stretch * points.radii**2)
    return cosines


def certify(loss: BlockLoss, cosines: Floats, temperature: float) -> Certificate:
    """Form the certificate. It holds at any symmetric ``cosines``, even if no points have them."""
    gap, residuals = loss.at_cosines(cosines, temperature)
    fractions = loss.fractions
    gradient = (residuals[:, :-1] + residuals[:, :-1].T) / (2 * temperature)

    # Row sums of n M over an anchor's copies, over the rest of its block, and against G.
    to_copies = residuals[:, -1] / (temperature * fractions)
    to_block = gradient.diagonal() / fractions
    multiplier = np.einsum("ij,ij->i", gradient, cosines) / fractions + to_copies

    between = gradient / np.sqrt(np.outer(fractions, fractions))
    np.fill_diagonal(between, to_block + to_copies - multiplier)
    within_blocks = to_copies - to_block / np.maximum(loss.counts - 1, 1) - multiplier
    within_points = -to_copies / np.maximum(loss.copies - 1, 1) - multiplier
    within_blocks[loss.counts <= 1] = within_points[loss.copies <= 1] = np.inf
    force = tolerated_force(loss, gap, temperature)
    return Certificate(gap, force, between, within_blocks, within_points)


def tightened_gap_bound(loss: BlockLoss, cosines: Floats, temperature: float) -> float:
    """Return a bound from a nearby matrix whose S is closer to positive semidefinite.

    Where descent has not converged, tiny errors in the stiffest cosines spoil S long after they
    have stopped mattering to the loss. Accelerated steps on the augmented Lagrangian remove
    them, which tightens the bound by one or two orders of magnitude.
    """
    first = certificate = certify(loss, cosines, temperature)
    if first.optimal:
        return first.gap_bound
    fractions = loss.fractions
    roots, best = np.sqrt(np.outer(fractions, fractions)), first.gap_bound
    penalty = 30 * first.slack * len(loss) * roots
    own_gram = 1 - (1 - cosines.diagonal()) * (1 - 1 / loss.counts)
    model = np.maximum(loss.at_cosines(cosines, temperature)[1] + loss.target, 0)[:, :-1]
    stiffness = (model + model.T) / (2 * temperature**2 * roots) + 0.7 * penalty
    previous = cosines
    for taken in range(_TIGHTENING_STEPS):
        gram = cosines.copy()
        np.fill_diagonal(gram, own_gram)
        values, vectors = np.linalg.eigh(first.between - penalty * gram)
        wanted = (vectors * np.maximum(values, 0)) @ vectors.T
        step = (certificate.between - wanted) / stiffness
        np.fill_diagonal(step, 0)
        stepped = cosines - np.clip(step, -temperature, temperature)
        cosines, previous = stepped + taken / (taken + 3) * (stepped - previous), stepped
        certificate = certify(loss, cosines, temperature)
        # Any diagonal may be added to S, at the price of its mean.
        extra = wanted.diagonal() - certificate.between.diagonal()
        shifted = replace(
            certificate,
            gap=certificate.gap - float(fractions @ extra),
            between=certificate.between + np.diag(extra),
            within_blocks=certificate.within_blocks + extra,
            within_points=certificate.within_points + extra,
        )
        best = max(best, shifted.gap_bound)
        if first.gap - best < tolerances.CERTIFIED:
            break
    return best
