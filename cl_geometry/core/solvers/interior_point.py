"""A primal-dual interior-point method on the Gram matrix, for small and ill-conditioned problems.

When the entropic bound is nearly attained, the curvature of the loss spans ten orders of magnitude
and descent crawls. Exact Newton steps do not care, but each solves for all B²/2 cosines at once.

The unknown is the Gram matrix X of the block centres. It is positive semidefinite, and its
diagonal is 1 for a single point and at most 1 for a block that can spread.
"""

from dataclasses import dataclass

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.solvers.block_loss import BlockLoss

_STEPS = 60
_TO_BOUNDARY = 0.98
_FINAL_DUALITY = 1e-11  # as a share of the gap


def follow_path(
    loss: BlockLoss, temperature: float, centres: Floats, budget: Budget
) -> tuple[Floats, bool]:
    """Find the optimal X by Mehrotra's predictor-corrector steps, from near these centres.

    Also returns whether X has settled, which the steps tell even when the gap is tiny.
    """
    problem = _Problem(loss, temperature)
    blend = 0.3 * min(temperature, 1)
    gram = (1 - blend) * centres @ centres.T
    np.fill_diagonal(gram, np.where(loss.counts > 1, gram.diagonal() + blend / 2, 1))
    gap, residuals = problem.gap(gram)
    order = len(loss) + len(problem.spreading)
    dual, prices = gap / order * np.linalg.inv(gram), gap / order / problem.room(gram)

    change = np.inf
    for _ in range(_STEPS):
        duality = np.vdot(gram, dual) + prices @ problem.room(gram)
        if duality < _FINAL_DUALITY * min(gap, 1) + 1e-3 * loss.rounding:
            break
        try:
            system = _NewtonSystem(problem, gram, dual, prices, residuals)
        except np.linalg.LinAlgError:  # the path has reached the limit of float64
            break
        probe = system.solve(np.zeros_like(gram), np.zeros_like(prices))
        centre = max((1 - probe.length) ** 2, 0.01) * duality / order
        cross = probe.length * probe.scaled_gram @ probe.scaled_dual
        step = system.solve(
            centre * np.eye(len(gram)) - (cross + cross.T) / 2,
            centre - probe.length * probe.room * probe.prices,
        )
        # The quadratic model of an exponential holds for about two logits.
        change = np.abs(step.gram).max()
        length = min(step.length, 2 * temperature / change)
        gram, prices = gram + length * step.gram, prices + length * step.prices
        dual = dual + length * system.basis.T @ step.scaled_dual @ system.basis
        dual = (dual + dual.T) / 2
        gap, residuals = problem.gap(gram)
        budget.step("interior point", gap)
    return gram, bool(change < tolerances.SETTLED)


class _Problem:
    """The loss as a function of the entries of X that are not fixed, diagonal ones first."""

    def __init__(self, loss: BlockLoss, temperature: float) -> None:
        self.loss, self.temperature = loss, temperature
        self.spreading = np.flatnonzero(loss.counts > 1)
        self.rows, self.columns = (
            np.append(self.spreading, side) for side in np.triu_indices(len(loss), 1)
        )
        self.occurrences = np.where(self.rows == self.columns, 1.0, 2.0)

    def room(self, gram: Floats) -> Floats:
        return 1 - gram.diagonal()[self.spreading]

    def gap(self, gram: Floats) -> tuple[float, Floats]:
        cosines = gram.copy()
        np.fill_diagonal(cosines, 1 - self.loss.stretch * (1 - gram.diagonal()))
        return self.loss.at_cosines(cosines, self.temperature)

    def derivatives(self, residuals: Floats, scaling: Floats) -> tuple[Floats, Floats]:
        """Return the gradient, and the Hessian plus the cone's, ``scaling`` ⊗ ``scaling``."""
        rows, columns, loss = self.rows, self.columns, self.loss
        rate = np.where(rows == columns, loss.stretch[rows], 1.0) / self.temperature
        gradient = rate * residuals[rows, columns]
        gradient += rate * (rows != columns) * residuals[columns, rows]

        model, unknowns = np.maximum(residuals + loss.target, 0), np.arange(len(rows))
        by_anchor = np.zeros((len(loss), len(rows)))
        by_anchor[rows, unknowns] = rate * model[rows, columns]
        by_anchor[columns, unknowns] = rate * model[columns, rows]
        means = by_anchor / np.where(loss.share > 0, loss.share, 1)[:, None]

        # Only the upper triangle is filled. Entry (i, j) involves rows i and j of each factor.
        left, right = scaling.take(rows, axis=1) * self.occurrences, scaling.take(columns, axis=1)
        hessian = np.empty((len(rows), len(rows)))
        for unknown, (i, j) in enumerate(zip(rows, columns, strict=True)):
            row = hessian[unknown, unknown:]
            np.multiply(left[i, unknown:], right[j, unknown:], out=row)
            row -= by_anchor[i, unknown] * means[i, unknown:]
            if i != j:
                row += right[i, unknown:] * left[j, unknown:]
                row -= by_anchor[j, unknown] * means[j, unknown:]
        hessian[unknowns, unknowns] += rate * by_anchor.sum(axis=0)
        return gradient, hessian


@dataclass(frozen=True)
class _Step:
    gram: Floats
    scaled_gram: Floats
    scaled_dual: Floats
    room: Floats
    prices: Floats
    length: float  # the longest, up to 1, that stays inside the cones


class _NewtonSystem:
    """The linearised optimality conditions under Nesterov–Todd scaling."""

    def __init__(
        self, problem: _Problem, gram: Floats, dual: Floats, prices: Floats, residuals: Floats
    ) -> None:
        from scipy.linalg import cho_factor

        self.problem, self.prices, self.room = problem, prices, problem.room(gram)
        lower = np.linalg.cholesky(gram)
        _, self.spectrum, rotation = np.linalg.svd(np.linalg.cholesky(dual).T @ lower)
        # In this basis both X and its dual are diag(spectrum).
        self.basis = np.sqrt(self.spectrum)[:, None] * (rotation @ np.linalg.inv(lower))
        self.gradient, hessian = problem.derivatives(residuals, self.basis.T @ self.basis)
        diagonal = hessian.diagonal() * (1 + 1e-14)
        diagonal[: len(prices)] += prices / self.room
        np.fill_diagonal(hessian, diagonal)
        self.factor = cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)

    def solve(self, product: Floats, price_product: Floats) -> _Step:
        """Return the step towards X ∘ dual = ``product`` and room × price = ``price_product``."""
        from scipy.linalg import cho_solve

        problem, basis, spectrum = self.problem, self.basis, self.spectrum
        rows, columns, bounded = problem.rows, problem.columns, slice(len(self.room))
        goal = 2 * product / np.add.outer(spectrum, spectrum)
        right = problem.occurrences * (basis.T @ goal @ basis)[rows, columns] - self.gradient
        right[bounded] -= price_product / self.room
        unknowns = cho_solve(self.factor, right, check_finite=False)

        gram = np.zeros_like(basis)
        gram[rows, columns] = gram[columns, rows] = unknowns
        scaled_gram, room = basis @ gram @ basis.T, -unknowns[bounded]
        scaled_dual = goal - np.diag(spectrum) - scaled_gram
        prices = (price_product - self.prices * room) / self.room - self.prices

        norm = np.sqrt(np.outer(spectrum, spectrum))
        changes = [np.linalg.eigvalsh(matrix / norm) for matrix in (scaled_gram, scaled_dual)]
        worst = np.concatenate([*changes, room / self.room, prices / self.prices]).min()
        length = _TO_BOUNDARY / max(-float(worst), _TO_BOUNDARY)
        return _Step(gram, scaled_gram, scaled_dual, room, prices, length)
