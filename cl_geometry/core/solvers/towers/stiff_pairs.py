"""A preconditioner for sparse weights, whose positive pairs are far stiffer than all else.

An anchor with several positives holds their logits in a fixed ratio, with a curvature of 1/τ².
Every other motion meets a curvature of about gap/τ. So the Hessian is close to Λ + Jᵀ H J, where Λ
and H are diagonal and J gives the change in the logits of the positive pairs. By Woodbury's
identity, its inverse needs only a sparse system with an equation for each such pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.scaling import Scaling
from cl_geometry.core.solvers.towers.loss import TowerLoss
from cl_geometry.core.solvers.towers.terms import SoftmaxTerm

_SOFT = 4.0  # Λ in units of gap/τ, which allows for the curvature of the negatives
_STIFF = 10.0  # of too many pairs, only those count whose curvature is this many times Λ
# The system is factored if it is this small, or if it is of a middle size and sparse.
_FEW_PAIRS, _MOST_PAIRS, _MOST_NEIGHBOURS = 1_000, 6_000, 30


@dataclass(frozen=True)
class StiffPairs(Scaling):
    """The stiff pairs, each as its anchor's block and its candidate's block."""

    loss: TowerLoss
    temperature: float
    ends: Indices  # of shape (pairs, 2)
    curvatures: Floats  # by the cosine of each pair

    @classmethod
    def of(cls, loss: TowerLoss, temperature: float, gap: float) -> Self | None:
        """Find the stiff pairs. Return None if there are none, or too many to solve for."""
        if len(loss.matched):  # each anchor has one positive
            return None
        for least in (np.zeros(len(loss)), _STIFF * _soft(loss, temperature, gap)):
            ends, curvatures = _stiffer_than(least, loss, temperature)
            is_sparse = (np.bincount(ends.ravel()) ** 2).sum() <= _MOST_NEIGHBOURS * len(ends)
            if 0 < len(ends) <= (_MOST_PAIRS if is_sparse else _FEW_PAIRS):
                return cls(np.ones(1), loss, temperature, ends, curvatures)
        return None

    @cached_property
    def _meetings(self) -> tuple[Indices, Indices]:
        """The places in ``ends.flat`` of every two ends that are the same block."""
        from scipy.sparse import csr_array

        blocks = self.ends.ravel()
        incidence = csr_array((np.ones(len(blocks)), blocks, np.arange(len(blocks) + 1)))
        first, second = (incidence @ incidence.T).nonzero()
        return first, second

    def preconditioner(self, position: Floats, gap: float) -> Callable[[Floats], Floats]:
        from scipy.sparse import csc_array, csr_array
        from scipy.sparse.linalg import splu

        loss, ends, count = self.loss, self.ends, len(self.ends)
        centres = BlockPoints.of_vector(position, len(loss)).centres
        dim, reach = centres.shape[1], _soft(loss, self.temperature, gap) ** -0.5
        gram, blocks, partners = centres @ centres.T, ends.ravel(), ends[:, ::-1].ravel()
        # Each end of a pair changes its cosine by moving along the sphere towards the other end.
        cosines = gram[blocks, partners]
        slopes = centres[partners] - cosines[:, None] * centres[blocks]
        # A softmax lets all of an anchor's logits rise together. That motion takes the place of
        # the anchor's radius, which these blocks do not use.
        is_softmax = isinstance(next(iter(loss.terms.values())), SoftmaxTerm)
        rises = np.tile([is_softmax * (2 * self.temperature) ** 0.5, 0.0], count)
        entries = np.column_stack([slopes, rises]) * reach[blocks, None]
        places = np.column_stack([blocks[:, None] * dim + np.arange(dim), centres.size + blocks])
        starts = np.arange(count + 1) * (2 * dim + 2)
        jacobian = csr_array((entries.ravel(), places.ravel(), starts), (count, len(position)))

        # This is 1/H + J Jᵀ, whose inner products can be read from the Gram matrix.
        (a, b), pairs = self._meetings, np.arange(count)
        products = gram[partners[a], partners[b]] - cosines[a] * cosines[b] + rises[a] * rises[b]
        values = np.append(products * reach[blocks[a]] ** 2, 1 / self.curvatures)
        system = csc_array((values, (np.append(a // 2, pairs), np.append(b // 2, pairs))))
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        solve, back = splu(system, "MMD_AT_PLUS_A", **symmetric).solve, jacobian.T
        # Descent is on log(gap), whose curvature is the loss's divided by the gap.
        unit = np.append(np.repeat(reach, dim), np.zeros(len(loss))) * (gap + loss.rounding) ** 0.5

        def precondition(slopes: Floats) -> Floats:
            scaled: Floats = unit * slopes
            for row in np.atleast_2d(scaled):
                row -= back @ solve(jacobian @ row)
            scaled *= unit
            return scaled

        return precondition


def _stiffer_than(least: Floats, loss: TowerLoss, temperature: float) -> tuple[Indices, Floats]:
    """Return the pairs whose curvature is above the ``least`` of either end, and its value."""
    ends, curvatures = [], []
    for tower, term in loss.terms.items():
        own, other = loss.blocks[tower], loss.blocks[1 - tower]
        table = term.curvature_at_target() / temperature**2
        stiff = table > np.minimum.outer(least[own], least[other])
        if isinstance(term, SoftmaxTerm):  # a lone positive is held in no ratio
            stiff &= stiff.sum(axis=1, keepdims=True) > 1
        ends.append(np.argwhere(stiff) + np.array([own.start, other.start]))
        curvatures.append(table[stiff])
    return np.concatenate(ends), np.concatenate(curvatures)


def _soft(loss: TowerLoss, temperature: float, gap: float) -> Floats:
    """Return Λ. Its floor keeps the system within what float64 can factor."""
    return _SOFT * float(np.clip(gap, 1e-10, 1)) / temperature * loss.fractions
