"""SupCon and Soft SupCon on the sphere, where the optimum depends only on the class sizes.

Classes collapse, and those of one size are exchangeable, so a block is all classes of one size.
When the K prototypes span K - 1 dimensions, S has rank one. With Y and Z the row sums of the
weights and of exp((cos - 1)/τ), that forces

    exp((G_kl - 1)/τ) (1/Z_k + 1/Z_l) = ε (1/Y_k + 1/Y_l) + exp(a_k + a_l - 1/τ)

and G v = 0 for v_k = n_k exp(a_k). Newton's method solves these for a and log Z.
"""

import math
from collections.abc import Callable

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, log_or_minus_infinity
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import block_cosines, certify
from cl_geometry.core.solvers.convex import BlockOptimum, factor_gram, solve_blocks
from cl_geometry.core.solvers.solution import Job, Solution

_NEWTON_STEPS = 50
_SOLVED = 1e-13  # the residual of the equations, in cosines
_NULL = 1e-8  # how far below zero that leaves the null eigenvalue of G


def solve_by_sizes(job: Job) -> Solution | None:
    weights, similarity, budget = job.problem.weights, job.problem.similarity, job.budget
    if (log_epsilon := weights.log_epsilon) is None:
        return None
    copies, block_of_point, counts = np.unique(
        weights.class_sizes, return_inverse=True, return_counts=True
    )
    point_of_sample, own = weights.class_index, np.zeros(len(copies))
    if log_epsilon == -math.inf and copies[0] == 1:
        # SupCon's singletons are only negatives, and all flee to the same point.
        lone = block_of_point == 0
        point_of_sample = np.where(lone, 0, np.cumsum(~lone))[point_of_sample]
        block_of_point = np.append(0, block_of_point[~lone])
        copies[0], counts[0], own[0] = counts[0], 1, -math.inf

    table = np.column_stack([np.full((len(copies),) * 2, log_epsilon), own])
    loss = BlockLoss.build(counts, copies, table.__getitem__)
    equations = _Equations(counts, copies, own == 0, log_epsilon, similarity.temperature)
    gram, steps = equations.solve(budget)
    points, least = factor_gram(gram, nullity=int(steps is not None))
    certificate = certify(loss, block_cosines(loss, points), similarity.temperature)
    if steps is not None and least > -_NULL and certificate.optimal:
        method = "Newton's method" if steps else "closed form"
        optimum = BlockOptimum(points, certificate.gap_bound, True, True, method)
    else:  # some classes merge, so S has a higher rank
        optimum = solve_blocks(loss, similarity, points, budget)
    centres, radii = optimum.points
    embedding = BlockEmbedding(centres, np.abs(radii), block_of_point, point_of_sample)
    return optimum.solution(embedding)


class _Equations:
    def __init__(
        self,
        counts: Indices,
        copies: Indices,
        is_anchor: np.ndarray,
        log_epsilon: float,
        temperature: float,
    ) -> None:
        self.counts, self.copies, self.is_anchor = counts, copies, is_anchor
        self.log_epsilon, self.temperature = log_epsilon, temperature
        self.others = counts - np.eye(len(counts))  # classes in block l, apart from one in block k
        self.log_others = np.maximum(log_or_minus_infinity(self.others * copies), NEVER)
        self.log_own = log_or_minus_infinity(copies - 1.0)
        self.log_strangers = np.log(counts @ copies - copies)
        self.floor: Floats | None = None  # the logarithm of the term in ε
        if log_epsilon > -math.inf:
            log_y = self._log_row_sums(log_epsilon)
            self.floor = log_epsilon + np.logaddexp.outer(-log_y, -log_y)

    def _log_row_sums(self, logit: float) -> Floats:
        sums: Floats = np.logaddexp(self.log_own, self.log_strangers + logit)
        return sums

    def start(self) -> Floats:
        """Return the centred simplex, which is the solution for balanced classes."""
        points = self.counts.sum()
        logit = -points / ((points - 1) * self.temperature)
        log_z = self._log_row_sums(logit)
        a = (math.log(2) + logit - log_z + 1 / self.temperature) / 2
        if self.floor is not None:
            # The push is only the excess over ε, and near the limit the null vector is constant.
            excess = -np.expm1(self.floor.diagonal() - 2 * a + 1 / self.temperature)
            log_null = a + np.log(np.maximum(excess, 1e-12)) / 2 + np.log(self.copies)
            a = np.average(log_null, weights=self.counts * (self.copies > 1)) - np.log(self.copies)
        return np.append(a, log_z)

    def evaluate(self, unknowns: Floats) -> tuple[Floats, Floats, Callable[[], Floats]]:
        """Return the cosines, the residuals of the equations, and a function for their Jacobian."""
        size, tau = len(self.counts), self.temperature
        a, log_z = unknowns[:size], unknowns[size:]
        push = a[:, None] + (a - 1 / tau)
        numerator = push if self.floor is None else np.logaddexp(push, self.floor)
        inverse = np.exp(np.minimum(-log_z, 705)) * self.is_anchor  # just short of overflow
        denominator = inverse[:, None] + inverse + (self.others == 0)  # no such pair, so any value
        logits = (numerator - np.log(denominator)) * (self.others > 0)
        cosines = 1 + tau * logits

        null = self.copies * np.exp(a - a.max())
        null /= self.counts @ null
        pulls = self.others * null
        balance = null + np.einsum("kl,kl->k", pulls, cosines)

        shares = logits + self.log_others
        peaks = np.maximum(shares.max(axis=1), self.log_own)
        shares = np.exp(shares - peaks[:, None])
        totals = shares.sum(axis=1) + np.exp(self.log_own - peaks)
        mismatch = tau * (peaks + np.log(totals) - log_z)

        def jacobian() -> Floats:
            by_a = 1.0 if self.floor is None else np.exp(push - numerator)
            by_z, own = inverse / denominator, np.arange(size)  # of logit (k, l), by log Z_l
            matrix = np.empty((2, size, 2, size))
            slopes = tau * pulls, (tau / totals[:, None]) * shares
            for rows, by_logit in zip(matrix, slopes, strict=True):
                rows[:, 0], rows[:, 1] = by_logit * by_a, by_logit * by_z
                rows[own, 0, own] += rows[:, 0].sum(axis=1)
                rows[own, 1, own] += np.einsum("kl,lk->k", by_logit, by_z)
            matrix[0, :, 0] += pulls * cosines - balance[:, None] * (self.counts * null)
            matrix[0, own, 0, own] += null
            matrix[1, own, 1, own] -= tau
            return matrix.reshape(2 * size, 2 * size)

        return cosines, np.append(balance, mismatch), jacobian

    def solve(self, budget: Budget) -> tuple[Floats, int | None]:
        """Return the Gram matrix of the block centres and the steps taken, or None on failure."""
        unknowns = self.start()
        for steps in range(min(budget.allow(_NEWTON_STEPS), _NEWTON_STEPS) + 1):
            cosines, residuals, jacobian = self.evaluate(unknowns)
            if np.abs(residuals).max() < _SOLVED:
                return self._gram(cosines), steps
            try:
                step = np.linalg.solve(jacobian(), residuals)
            except np.linalg.LinAlgError:
                break
            unknowns = unknowns - step / max(np.abs(step).max() / 2, 1)
            budget.step("Newton's method")
        return self._gram(np.clip(cosines, -1, 1)), None

    def _gram(self, cosines: Floats) -> Floats:
        gram = cosines.copy()
        np.fill_diagonal(gram, (1 + (self.counts - 1) * cosines.diagonal()) / self.counts)
        return gram
