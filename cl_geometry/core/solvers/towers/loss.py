"""The loss of two towers on blocks of exchangeable samples, in the form that descent needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, members, row_blocks
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.towers.terms import SigmoidTerm, SoftmaxTerm, Term
from cl_geometry.core.weights.towers.two_towers import COLUMNS, ROWS, TwoTowerWeights

_LARGEST_SHARED_LOGIT, _LEAST_SHARED_ENTROPY = 50.0, 0.2


class Derivative(NamedTuple):
    """The derivative of the loss by the inner products between the two towers."""

    gap: float
    by_centres: Floats  # D, with a row for each row block and a column for each column block
    by_radii: Floats  # by the product of the two radii of each matched pair of blocks


@dataclass(frozen=True, eq=False)
class TowerLoss:
    """L - H as a function of the row blocks, followed by the column blocks.

    A block is usually one class on one point. Where classes are matched, as CLIP's are, the c
    classes of one kind can form one block in each tower. The two blocks are then regular simplices
    on the same c - 1 axes, so the cosine of a class with its partner exceeds the inner product of
    the centres by r r′, and its cosine with the other classes falls short of it by r r′/(c - 1).
    A table then has a last column for each anchor's partner.
    """

    terms: dict[int, Term]  # by the tower of their anchors
    samples: Floats  # in each block
    split: int  # the number of row blocks
    matched: Floats  # c for each matched pair of blocks; it is empty if every block is a point
    kept: np.ndarray | None = None  # a mask of the pairs that count, if not all do

    @classmethod
    def of_classes(cls, weights: TwoTowerWeights) -> Self:
        """Build the loss with one point for each class."""
        sizes = weights.class_sizes.astype(np.float64)
        terms = {}
        for side in weights.sides:
            own, other = side.anchors.classes, side.candidates.classes
            anchors = sizes[own] * weights.known_anchors[own]
            counts = sizes[other] if side.left_out is None else side.candidate_counts()
            terms[side.anchors.number] = _term(
                weights, side.log_weights(EVERY, EVERY), counts, anchors
            )
        kept = None if weights.left_out is None else ~weights.left_out.table(EVERY, EVERY)
        return cls(terms, sizes, weights.table_shape[ROWS], np.empty(0), kept)

    @classmethod
    def of_kinds(cls, weights: TwoTowerWeights) -> Self:
        """Build the loss of matched classes, with a block for each of ``weights.kinds``."""
        assert weights.kinds is not None
        first, classes = members(weights.kinds), np.bincount(weights.kinds).astype(np.float64)
        split = int(weights.kinds[weights.towers[COLUMNS].classes].min())
        sizes, pairs = classes * weights.class_sizes[first], weights.kinds[: weights.pair_count]
        blocks, kinds = (slice(0, split), slice(split, len(first))), np.arange(pairs.max() + 1)
        terms = {}
        for tower in weights.anchor_towers:
            own, other = blocks[tower], blocks[1 - tower]
            anchors = sizes[own] * weights.known_anchors[first[own]]
            counts = np.tile(np.append(sizes[other], 0.0), (len(anchors), 1))
            counts[kinds, -1] = weights.class_sizes[first[other]][kinds]
            counts[kinds, kinds] -= counts[kinds, -1]
            log_weights = np.full(counts.shape, -np.inf)
            log_weights[kinds, -1] = weights.log_scale
            terms[tower] = _term(weights, log_weights, counts, anchors)
        return cls(terms, sizes, split, classes[kinds])

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def blocks(self) -> tuple[slice, slice]:
        """The places of the row blocks and of the column blocks."""
        return slice(0, self.split), slice(self.split, len(self))

    @cached_property
    def partners(self) -> tuple[Indices, Indices]:
        """The places of the matched blocks in each tower."""
        return np.arange(len(self.matched)), self.split + np.arange(len(self.matched))

    @cached_property
    def fractions(self) -> Floats:
        """Each block's share of the samples, when each tower counts for a half."""
        parts = (self.samples[own] for own in self.blocks)
        return np.concatenate([part / (2 * part.sum()) for part in parts])

    @cached_property
    def sizes(self) -> Floats:
        sizes: Floats = self.fractions * self.samples.sum()
        return sizes

    @cached_property
    def entropy(self) -> float:
        return sum(float(term.shares @ term.entropies) for term in self.terms.values())

    @property
    def rounding(self) -> float:
        """The rounding error of a gap, beyond its relative one."""
        return 1e-15 * self.entropy + 1e-250

    def work(self, dim: int) -> float:
        """Return the cost of one gradient, in the units of ``BlockLoss.work``."""
        return self.split * (len(self) - self.split) * len(self.terms) * (dim + 40) + 1e7

    def at_points(self, points: BlockPoints, sharpness: float) -> tuple[float, BlockPoints]:
        """Return the gap, and its gradient with respect to the centres and the radii."""
        derivative = self.derivative(points, sharpness)
        return derivative.gap, self.gradient(derivative, points)

    def gradient(self, derivative: Derivative, points: BlockPoints) -> BlockPoints:
        (rows, columns), table = self.blocks, derivative.by_centres
        pull, spread = np.empty_like(points.centres), np.zeros(len(self))
        np.matmul(table, points.centres[columns], out=pull[rows])
        np.matmul(table.T, points.centres[rows], out=pull[columns])
        if len(self.matched):
            for own, other in (self.partners, self.partners[::-1]):
                spread[own] = derivative.by_radii * points.radii[other]
        return BlockPoints(pull, spread)

    def derivative(self, points: BlockPoints, sharpness: float) -> Derivative:
        if self._shared is not None and 2 * sharpness <= _LARGEST_SHARED_LOGIT:
            return self._from_one_exponential(points.centres, 2 * sharpness, *self._shared)
        table = np.zeros((self.split, len(self) - self.split))
        by_radii = np.zeros(len(self.matched))
        cross_entropy, kinds = 0.0, self.partners[ROWS]
        for tower, rows, value, residuals in self._residual_rows(points, sharpness):
            cross_entropy += value
            if len(kinds):
                with_partner, residuals = residuals[kinds, -1], residuals[:, :-1]
                with_others = residuals[kinds, kinds] / np.maximum(self.matched - 1, 1)
                by_radii += (self.matched > 1) * (with_partner - with_others)
                residuals[kinds, kinds] += with_partner
            (table.T if tower == COLUMNS else table)[rows] += residuals
        table *= 2 * sharpness
        return Derivative(max(cross_entropy - self.entropy, 0.0), table, 2 * sharpness * by_radii)

    @cached_property
    def _shared(self) -> tuple[Floats, float] | None:
        """The sum of the targets and its part of the gap, if plain sums of exponentials will do.

        They round as the entropy does, so they lose nothing unless that is nearly zero.
        """
        terms = [term for term in self.terms.values() if isinstance(term, SoftmaxTerm)]
        if len(self.matched) or not terms or self.entropy < _LEAST_SHARED_ENTROPY:
            return None
        targets = [own.target.T if tower else own.target for tower, own in self.terms.items()]
        constant = sum(float(np.einsum("ij,ij->", term.target, term.log_counts)) for term in terms)
        return np.ascontiguousarray(sum(targets[1:], targets[0])), constant + self.entropy

    def _from_one_exponential(
        self, centres: Floats, scale: float, target: Floats, constant: float
    ) -> Derivative:
        """Find the derivative from one table of exponentials, which both directions share."""
        table = (scale * centres[: self.split]) @ centres[self.split :].T
        gap = -constant - float(np.vdot(target, table))
        np.exp(table, out=table)
        if self.kept is not None:
            table *= self.kept
        factors = np.empty((len(self.terms), len(self)))
        for factor, (tower, term) in zip(factors, self.terms.items(), strict=True):
            own, other = self.blocks[tower], self.blocks[1 - tower]
            totals = (table.T if tower else table) @ self.samples[other]
            totals[totals == 0] = 1  # A block with no candidates is no anchor.
            gap += float(term.shares @ np.log(totals))
            factor[own], factor[other] = term.shares / totals, self.samples[other]
        table *= np.dot(factors[:, : self.split].T, factors[:, self.split :])
        table -= target
        table *= scale
        return Derivative(max(gap, 0.0), table, self.matched)

    def stiffness(self, points: BlockPoints, sharpness: float) -> BlockPoints:
        """Return most of the Hessian's diagonal, in units of 2 × sharpness."""
        centres, by_axis = points.centres, np.zeros_like(points.centres)
        for tower, rows, _, residuals in self._residual_rows(points, sharpness):
            term, own, other = self.terms[tower], self.blocks[tower], self.blocks[1 - tower]
            curvature = term.curvature(residuals, rows)[:, : other.stop - other.start]
            by_axis[own][rows] += curvature @ centres[other] ** 2
            if isinstance(term, SoftmaxTerm):  # a softmax ignores what moves a whole row alike
                shares = np.maximum(term.shares[rows, None], 1e-300)
                by_axis[own][rows] -= (curvature @ centres[other]) ** 2 / shares
                curvature *= np.maximum(1 - curvature / shares, 0)
            by_axis[other] += curvature.T @ centres[own][rows] ** 2
        return BlockPoints(2 * sharpness * np.maximum(by_axis, 0), np.zeros(len(self)))

    def _residual_rows(
        self, points: BlockPoints, sharpness: float
    ) -> Iterator[tuple[int, slice, float, Floats]]:
        """Yield the anchors' tower and rows, their cross-entropy, and its slope by each logit."""
        for tower, term in self.terms.items():
            anchors, others = (points.centres[self.blocks[side]] for side in (tower, 1 - tower))
            least = len(anchors) if len(self.matched) else 2 * points.dim
            for rows in row_blocks(len(anchors), len(others), least):
                logits = (2 * sharpness * anchors[rows]) @ others.T
                if len(self.matched):
                    logits = self._with_partners(logits, points.radii, sharpness)
                yield tower, rows, term.in_place(logits, rows), logits

    def _with_partners(self, logits: Floats, radii: Floats, sharpness: float) -> Floats:
        kinds, table = self.partners[ROWS], np.column_stack([logits, np.zeros(len(logits))])
        lift = 2 * sharpness * (self.matched > 1) * radii[kinds] * radii[self.partners[COLUMNS]]
        table[kinds, -1] = logits[kinds, kinds] + lift
        table[kinds, kinds] -= lift / np.maximum(self.matched - 1, 1)
        return table


def _term(weights: TwoTowerWeights, log_weights: Floats, counts: Floats, anchors: Floats) -> Term:
    shares = anchors / (anchors.sum() * len(weights.anchor_towers))
    if weights.bias is None:
        return SoftmaxTerm.of(log_weights, counts, shares)
    return SigmoidTerm.of(log_weights, counts, shares, weights.bias)
