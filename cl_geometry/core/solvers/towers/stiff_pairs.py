"""A preconditioner for sparse weights, whose positive pairs are far stiffer than all else.

An anchor with several positives holds their logits in a fixed ratio, with a curvature of 1/τ².
Every other motion meets a curvature of about gap/τ. So the Hessian is close to Λ + Jᵀ H J, where Λ
and H are diagonal and J gives the change in the logits of the positive pairs. By Woodbury's
identity, its inverse needs only a sparse system with an equation for each such pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.problem.tower_terms import SoftmaxTerm
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.scaling import Scaling
from cl_geometry.core.solvers.towers.loss import TowerLoss

_SOFT = 4.0  # Λ in units of gap/τ, which allows for the curvature of the negatives
_STIFF = 0.1  # a pair counts if its curvature is this share of Λ, which will fall with the gap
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
        ends, curvatures, soft = [], [], _soft(loss, temperature, gap)
        for tower, term in loss.terms.items():
            own, other = loss.blocks[tower], loss.blocks[1 - tower]
            table = term.curvature_at_target() / temperature**2
            stiff = table > _STIFF * np.minimum.outer(soft[own], soft[other])
            if isinstance(term, SoftmaxTerm):
                stiff &= stiff.sum(axis=1, keepdims=True) > 1
            ends.append(np.argwhere(stiff) + np.array([own.start, other.start]))
            curvatures.append(table[stiff])
        pairs = np.concatenate(ends)
        is_sparse = (np.bincount(pairs.ravel()) ** 2).sum() <= _MOST_NEIGHBOURS * len(pairs)
        if not 0 < len(pairs) <= (_MOST_PAIRS if is_sparse else _FEW_PAIRS):
            return None
        return cls(np.ones(1), loss, temperature, pairs, np.concatenate(curvatures))

    def preconditioner(self, position: Floats, gap: float) -> Callable[[Floats], Floats]:
        from scipy.sparse import csr_array, diags_array
        from scipy.sparse.linalg import splu

        loss, ends = self.loss, self.ends
        centres, blocks = BlockPoints.of_vector(position, len(loss)).centres, len(loss)
        dim, reach = centres.shape[1], _soft(loss, self.temperature, gap) ** -0.5
        # Each end of a pair changes its cosine by moving along the sphere towards the other end.
        own = centres[ends]
        cosines = np.einsum("ij,ij->i", own[:, 0], own[:, 1])
        slopes = (own[:, ::-1] - cosines[:, None, None] * own) * reach[ends][:, :, None]
        # A softmax lets all of an anchor's logits rise together. That motion takes the place of
        # the anchor's radius, which these blocks do not use.
        rises = reach[ends[:, :1]] * (2 * self.temperature) ** 0.5
        rises *= isinstance(next(iter(loss.terms.values())), SoftmaxTerm)
        places = (ends[:, :, None] * dim + np.arange(dim)).reshape(len(ends), -1)
        jacobian = csr_array(
            (
                np.hstack([slopes.reshape(len(ends), -1), rises]).ravel(),
                np.hstack([places, blocks * dim + ends[:, :1]]).ravel(),
                np.arange(len(ends) + 1) * (2 * dim + 1),
            ),
            shape=(len(ends), len(position)),
        )
        back = jacobian.T
        system = (jacobian @ back + diags_array(1 / self.curvatures)).tocsc()
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        solve = splu(system, "MMD_AT_PLUS_A", **symmetric).solve
        # Descent is on log(gap), whose curvature is the loss's divided by the gap.
        unit = np.append(np.repeat(reach, dim), np.zeros(blocks)) * (gap + loss.rounding) ** 0.5

        def precondition(slope: Floats) -> Floats:
            scaled: Floats = unit * slope
            scaled -= back @ solve(jacobian @ scaled)
            scaled *= unit
            return scaled

        return precondition


def _soft(loss: TowerLoss, temperature: float, gap: float) -> Floats:
    """Return Λ. Its floor keeps the system within what float64 can factor."""
    return _SOFT * float(np.clip(gap, 1e-10, 1)) / temperature * loss.fractions
