"""The softmax and the sigmoid loss of some anchors, as functions of a table of logits.

An entry of a table may stand for many equal candidates, and a row for many equal anchors.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Floats, log_or_minus_infinity
from cl_geometry.base.sigmoid import binary_cross_entropies, binary_entropies
from cl_geometry.base.softmax import NEVER, log_softmax, softmax_in_place


@dataclass(frozen=True, eq=False)
class SoftmaxTerm:
    """The cross-entropy of each anchor's softmax against its normalised weights."""

    target: Floats  # each row sums to its share
    shares: Floats  # how much each row counts in the loss
    log_counts: Floats  # the number of candidates that each entry stands for
    entropies: Floats  # of each row's target over the entries, not over the candidates

    @classmethod
    def of(cls, log_weights: Floats, counts: Floats, shares: Floats) -> Self:
        log_counts = log_or_minus_infinity(counts)
        target, log_p = log_softmax(log_weights + log_counts)
        entropies = -np.einsum("ij,ij->i", target, log_p)
        target *= shares[:, None]
        spread = np.broadcast_to(np.maximum(log_counts, NEVER), target.shape)
        return cls(target, shares, spread, entropies)

    def in_place(self, logits: Floats, rows: slice) -> float:
        """Return the cross-entropy of these rows, and leave its gradient in ``logits``."""
        logits += self.log_counts[rows]
        return softmax_in_place(logits, self.target[rows], self.shares[rows])

    def curvature(self, residuals: Floats, rows: slice) -> Floats:
        """Return the Hessian's diagonal by the logits, before each row's mean is taken out."""
        return np.maximum(residuals + self.target[rows], 0)

    def curvature_at_target(self) -> Floats:
        """Return that diagonal for logits that attain the entropic bound."""
        return self.target


@dataclass(frozen=True, eq=False)
class SigmoidTerm:
    """The binary cross-entropy of every pair, summed over each anchor's candidates."""

    target: Floats  # between 0 and 1
    shares: Floats
    counts: Floats
    entropies: Floats
    bias: float

    @classmethod
    def of(cls, log_weights: Floats, counts: Floats, shares: Floats, bias: float) -> Self:
        target = np.exp(log_weights)
        spread = np.broadcast_to(counts, target.shape)
        return cls(target, shares, spread, (spread * binary_entropies(target)).sum(axis=1), bias)

    def in_place(self, logits: Floats, rows: slice) -> float:
        target, masses = self.target[rows], self.shares[rows, None] * self.counts[rows]
        logits += self.bias
        losses, residuals = binary_cross_entropies(logits, target)
        np.multiply(masses, residuals, out=logits)
        return float(np.vdot(masses, losses))

    def curvature(self, residuals: Floats, rows: slice) -> Floats:
        masses = self.shares[rows, None] * self.counts[rows]
        chances = np.clip(residuals / np.maximum(masses, 1e-300) + self.target[rows], 0, 1)
        return masses * chances * (1 - chances)

    def curvature_at_target(self) -> Floats:
        return self.masses * self.target * (1 - self.target)

    @property
    def masses(self) -> Floats:
        """How much each entry counts in the loss."""
        return self.shares[:, None] * self.counts


Term: TypeAlias = SoftmaxTerm | SigmoidTerm
