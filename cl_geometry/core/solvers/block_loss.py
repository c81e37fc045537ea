"""The loss on blocks of exchangeable samples, whose size does not depend on n."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, diagonal_of, log_or_minus_infinity, row_blocks
from cl_geometry.base.softmax import NEVER, log_softmax, softmax_in_place
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.weights.lazy import Weights


@dataclass(frozen=True)
class BlockLoss:
    """L - H for embeddings that treat the samples of a block alike.

    Block b has ``counts[b]`` equidistant points, and ``copies[b]`` samples on each point. A class
    that may spread is n_k points of one sample; a collapsed class is one point of n_k samples;
    c collapsed classes of one size are c points of n_k samples.

    Tables are B x (B + 1). Entry (b, c) is about an anchor in block b and the *other* points of
    block c; the last column is about the anchor's copies.
    """

    counts: Floats
    copies: Floats
    target: Floats  # the probability of each entry under p, with the anchor drawn at random
    entropy: float  # of the target's rows over entries, averaged over anchors

    @classmethod
    def build(
        cls, counts: Indices, copies: Indices, log_weights: Callable[[slice], Floats]
    ) -> "BlockLoss":
        """Build from a function that gives rows of the table of log-weights."""
        size = len(counts)
        target, entropies = np.empty((size, size + 1)), np.empty(size)
        for rows in row_blocks(size, size):
            multiplicity = np.tile(np.append(counts * copies, 0.0), (rows.stop - rows.start, 1))
            multiplicity[diagonal_of(rows)] -= copies[rows]
            multiplicity[:, -1] = copies[rows] - 1
            logits = log_weights(rows) + log_or_minus_infinity(multiplicity)
            target[rows], log_p = log_softmax(logits)
            entropies[rows] = -np.einsum("ij,ij->i", target[rows], log_p)
        anchors = counts * copies * target.any(axis=1)
        share = anchors / anchors.sum()
        target *= share[:, None]
        return cls(counts.astype(float), copies.astype(float), target, float(share @ entropies))

    @classmethod
    def of_labels(
        cls, weights: Weights, classes: Indices, counts: Indices, copies: Indices
    ) -> "BlockLoss":
        """Build the loss in which block b holds samples of class ``classes[b]``."""

        def log_weights(rows: slice) -> Floats:
            table = weights.log_table(classes[rows], classes)
            return np.column_stack([table, table[diagonal_of(rows)]])

        return cls.build(counts, copies, log_weights)

    @classmethod
    def of_classes(cls, weights: Weights) -> "BlockLoss":
        """Build the whole problem, with one block for each class, which is free to spread."""
        sizes = weights.class_sizes
        return cls.of_labels(weights, np.arange(len(sizes)), sizes, np.ones_like(sizes))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def sizes(self) -> Floats:
        return self.counts * self.copies

    @cached_property
    def fractions(self) -> Floats:
        """Each block's share of the samples."""
        fractions: Floats = self.sizes / self.sizes.sum()
        return fractions

    @cached_property
    def share(self) -> Floats:
        """Each block's share of the anchors."""
        share: Floats = self.target.sum(axis=1)
        return share

    @cached_property
    def stretch(self) -> Floats:
        """1 - (cosine within a block), per unit of squared radius; 0 for a single point."""
        return (self.counts > 1) * self.counts / np.maximum(self.counts - 1, 1)

    @cached_property
    def _log_multiplicities(self) -> tuple[Floats, Floats, Floats]:
        own_block, own_point = (
            np.maximum(log_or_minus_infinity(number), NEVER)
            for number in (self.sizes - self.copies, self.copies - 1)
        )
        return np.log(self.sizes), own_block, own_point

    @property
    def rounding(self) -> float:
        """The rounding error of a gap, beyond its relative one."""
        return 1e-15 * self.entropy + 1e-250

    def work(self, dim: int) -> float:
        """Return the cost of a gradient, in units of which two cores do about 1e10 a second."""
        return len(self) ** 2 * (dim + 40) + 2e6

    def at_cosines(self, cosines: Floats, temperature: float) -> tuple[float, Floats]:
        """Return the gap and its slope by each logit.

        The diagonal has the cosines within blocks.
        """
        logits = np.empty_like(self.target)
        logits[:, :-1] = (cosines - 1) / temperature + self._log_multiplicities[0]
        gap = self._residuals(logits, (cosines.diagonal() - 1) / temperature, slice(0, len(self)))
        return max(gap - self.entropy, 0.0), logits

    def at_points(self, points: BlockPoints, sharpness: float) -> tuple[float, BlockPoints]:
        """Return the gap, and its gradient with respect to the centres and the radii."""
        centres, radii = points
        # With a column of ones, the same products also sum the residuals.
        values = np.column_stack([centres, np.ones(len(self))])
        cross_entropy, sums, inward = 0.0, np.zeros_like(values), np.empty(len(self))
        for rows, entropy, residuals in self._residual_rows(points, sharpness):
            cross_entropy += entropy
            inward[rows] = _add_both_ways(sums, residuals, values, rows)
        pull, totals = sums[:, :-1], sums[:, -1]
        gradient = BlockPoints(
            2 * sharpness * (pull - totals[:, None] * centres),
            -2 * sharpness * radii * (totals + 2 * self.stretch * inward),
        )
        return max(cross_entropy - self.entropy, 0.0), gradient

    def stiffness(self, points: BlockPoints, sharpness: float) -> BlockPoints:
        """Estimate the Hessian's diagonal from the spread of each softmax along each axis."""
        (centres, radii), dim = points, points.dim
        powers = np.column_stack([centres, centres**2, np.ones(len(self))])
        moments, own = np.zeros_like(powers), np.empty(len(self))
        for rows, _, residuals in self._residual_rows(points, sharpness):
            own[rows] = _add_both_ways(moments, residuals + self.target[rows], powers, rows)
        spread = moments[:, dim:-1] - 2 * centres * moments[:, :dim] + centres**2 * moments[:, -1:]
        radial = own * (2 * self.stretch * radii) ** 2
        return BlockPoints(*(2 * sharpness * np.maximum(part, 0) for part in (spread, radial)))

    def _residual_rows(
        self, points: BlockPoints, sharpness: float
    ) -> Iterator[tuple[slice, float, Floats]]:
        """Yield rows of q - p, a cache-sized block at a time, with their cross-entropy."""
        size, dim = len(self), points.dim
        norms = sharpness * points.squared_norms()
        within = (-2 * sharpness) * self.stretch * points.radii**2
        # With two extra columns, one product gives -sharpness × d² + log(multiplicity).
        left, right = np.empty((size, dim + 2)), np.zeros((size + 1, dim + 2))
        np.multiply(points.centres, 2 * sharpness, out=left[:, :dim])
        left[:, dim], left[:, -1] = 1, -norms
        right[:-1, :dim], right[:-1, -1] = points.centres, 1
        right[:-1, dim] = self._log_multiplicities[0] - norms
        for rows in row_blocks(size, size, least=2 * dim):
            residuals = left[rows] @ right.T
            yield rows, self._residuals(residuals, within[rows], rows), residuals

    def _residuals(self, logits: Floats, within: Floats, rows: slice) -> float:
        """Overwrite rows of logits with q - p, and return their cross-entropy over entries."""
        _, own_block, own_point = self._log_multiplicities
        np.add(within, own_block[rows], out=_diagonal(logits, rows))
        logits[:, -1] = own_point[rows]
        return softmax_in_place(logits, self.target[rows], self.share[rows])


def _diagonal(table: Floats, rows: slice) -> Floats:
    """Return a writable view of where contiguous ``rows`` of a table cross its diagonal."""
    return table.ravel()[rows.start :: table.shape[1] + 1][: len(table)]


def _add_both_ways(totals: Floats, table: Floats, values: Floats, rows: slice) -> Floats:
    """Add what ``rows`` of a table T give to (T + Tᵀ) @ values, less its diagonal. Return that."""
    diagonal = _diagonal(table, rows)
    own, diagonal[:] = diagonal.copy(), 0
    table[:, rows] += table[:, rows].T.copy()  # saves a product for these columns
    totals[rows] += table[:, :-1] @ values
    for others in (slice(0, rows.start), slice(rows.stop, len(values))):
        if others.stop > others.start:
            totals[others] += table[:, others].T @ values[rows]
    return own
