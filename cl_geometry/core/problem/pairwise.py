"""Sum the bound and the gap over all pairs, in blocks, or estimate them from sampled anchors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import (
    Array,
    Floats,
    Indices,
    log_or_minus_infinity,
    ranks_within,
    row_blocks,
)
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER, log_softmax
from cl_geometry.core.problem.block_embedding import Groups
from cl_geometry.core.problem.logits import logits_among
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights

_SAMPLED_PAIRS, _LEAST_ANCHORS = 10**8, 100
_BATCH_ENTRIES = 2**23
_FEW_POINTS = 800  # up to here, distances come from differences, which keep the digits of tiny gaps
_INVISIBLE_ERROR = 2e-5  # a standard error that hardly shows in the printed digits of a loss


class Estimate(float):
    """A float that was estimated from sampled anchors, with its ``standard_error``."""

    standard_error: float

    def __new__(cls, value: float, standard_error: float = 0.0) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.standard_error = standard_error
        return estimate

    def __repr__(self) -> str:
        return f"{float(self):.6g} ± {self.standard_error:.2g}"


def standard_error_of(*values: float) -> float:
    """Return the standard error of a sum or a difference of independent values."""
    return math.hypot(*(getattr(value, "standard_error", 0.0) for value in values))


def total(first: float, second: float) -> float:
    if isinstance(first, Estimate) or isinstance(second, Estimate):
        return Estimate(first + second, standard_error_of(first, second))
    return first + second


@dataclass(frozen=True, eq=False)
class Pairs:
    """Samples in groups that the loss cannot tell apart, and optionally their distances."""

    weights: Weights
    classes: Indices
    sizes: Indices
    logits: Callable[[Indices], Floats] | None = None  # of some groups against all
    kinds: Indices | None = None  # equal for groups that are known to score the same

    @classmethod
    def of_weights(cls, weights: Weights) -> "Pairs":
        return cls(
            weights, np.arange(weights.class_count), weights.class_sizes, None, weights.kinds
        )

    @classmethod
    def of_points(
        cls,
        weights: Weights,
        classes: Indices,
        sizes: Indices,
        points: Array,
        similarity: Similarity,
    ) -> "Pairs":
        """Build the pairs of groups that each sit on one row of ``points``."""
        return cls(weights, classes, sizes, logits_among(points, similarity))

    @classmethod
    def of_embedding(cls, weights: Weights, points: Array, similarity: Similarity) -> "Pairs":
        """Build the pairs of an embedding whose ``points`` have a row for each sample."""
        return cls.of_points(
            weights, weights.class_index, np.ones_like(weights.class_index), points, similarity
        )

    @classmethod
    def of_groups(cls, weights: Weights, groups: Groups, similarity: Similarity) -> "Pairs":
        embedding, blocks = groups.embedding, groups.blocks
        if not embedding.radii.any() and len(groups.points) == len(embedding.centres) > _FEW_POINTS:
            in_order = np.array_equal(blocks, np.arange(len(blocks)))
            points = embedding.centres if in_order else embedding.centres[blocks]
            return cls.of_points(weights, groups.classes, groups.sizes, points, similarity)
        within = groups.spread * embedding.squared_edges[blocks]

        def logits(rows: Indices) -> Floats:
            distances = embedding.squared_distances(groups.points[rows], groups.points)
            distances[np.arange(len(rows)), rows] = within[rows]
            return -similarity.sharpness * distances

        whole_classes = len(groups.classes) == weights.class_count
        exchangeable = weights.kinds is not None and whole_classes
        kinds = blocks * (len(weights) + 1) + groups.sizes if exchangeable else None
        return cls(weights, groups.classes, groups.sizes, logits, kinds)

    @property
    def width(self) -> float:
        """The mean number of groups that the term of a group sums over."""
        return len(self.sizes)

    def representatives(self) -> tuple[Indices, Indices]:
        """Return one group of each kind, and each group's place among those."""
        if self.kinds is None:
            return np.arange(len(self.sizes)), np.arange(len(self.sizes))
        _, first, kind_of_group = np.unique(self.kinds, return_index=True, return_inverse=True)
        return first, kind_of_group

    def terms(self, groups: Indices, budget: Budget) -> tuple[Floats, np.ndarray]:
        """Return the KL divergence of a sample of each group, or with no logits its entropy.

        Also returns which of the groups are anchors.
        """
        values, is_anchor = np.empty(len(groups)), np.empty(len(groups), dtype=bool)
        log_sizes, log_own = np.log(self.sizes), log_or_minus_infinity(self.sizes - 1.0)
        log_own = np.maximum(log_own, NEVER)
        whole = len(self.classes) == self.weights.class_count
        in_order = whole and np.array_equal(self.classes, np.arange(len(self.classes)))
        columns = slice(None) if in_order else self.classes

        def counted(table: Floats, rows: Indices) -> Floats:
            own = np.arange(len(rows)), rows
            diagonal = table[own] + log_own[rows]
            table += log_sizes
            table[own] = diagonal
            return table

        # A matrix product needs many rows at a time to be fast; the sums then stay in cache.
        width, multiplies = len(self.sizes), self.logits or self.weights.columns > 2
        least = min(128, _BATCH_ENTRIES // width) if multiplies else 1
        for batch in row_blocks(len(groups), width, least):
            rows = groups[batch]
            log_weights = counted(self.weights.log_table(self.classes[rows], columns), rows)
            logits = counted(self.logits(rows), rows) if self.logits else None
            for block in row_blocks(len(rows), width):
                target, log_p = log_softmax(log_weights[block])
                if logits is None:  # against uniform logits, unnormalised, it is -entropy
                    log_p -= counted(np.zeros_like(log_p), rows[block])
                else:
                    log_p -= log_softmax(logits[block])[1]
                values[batch][block] = np.einsum("ij,ij->i", target, log_p)
                is_anchor[batch][block] = target.any(axis=1)
            budget.step("summing over pairs")
        return np.maximum(values if self.logits else -values, 0), is_anchor

    def mean(self, progress: bool = True) -> float:
        """Average the terms over the anchors. Past the limit the result is an ``Estimate``."""
        groups, kind_of_group = self.representatives()
        with Budget(progress=progress) as budget:
            if len(groups) * self.width > limits.EXACT_PAIRS:
                return self.estimate(max(int(_SAMPLED_PAIRS / self.width), _LEAST_ANCHORS), budget)
            values, is_anchor = self.terms(groups, budget)
        return float(np.average(values, weights=np.bincount(kind_of_group, self.sizes) * is_anchor))

    def estimate(self, draws: int, budget: Budget) -> Estimate:
        """Estimate the mean about as precisely as so many independent anchors would, or better.

        Anchors are drawn from strata, by the size of their class and then by label. Where those
        explain the terms, few draws are enough.
        """
        chances = self.sizes.astype(np.float64)
        if (anchors := self.weights.known_anchors) is not None:
            chances *= anchors[self.classes]
        class_sizes = self.weights.class_sizes[self.classes]
        order = np.lexsort((self.classes, class_sizes))
        cumulative = np.cumsum(chances[order])
        # Each class size has strata of its own, unless there are too many sizes for that.
        ends = np.unique(cumulative[np.diff(class_sizes[order], append=0) != 0])
        ends = ends[ends > 0] if len(ends) <= draws else ends[-1:]
        spans = np.diff(ends, prepend=0)
        # The bound and the gap draw different anchors, so that their errors are independent.
        rng = np.random.default_rng(int(self.logits is None))
        for wanted in sorted({min(count, draws) for count in (_LEAST_ANCHORS, 400, draws)}):
            counts = np.maximum(np.round(wanted * spans / ends[-1]), 2).astype(np.intp)
            sizes = np.repeat(np.arange(len(ends)), counts)
            widths = (spans / counts)[sizes]
            places = ends[sizes] - widths * (ranks_within(sizes) + 1 - rng.random(len(sizes)))
            groups = order[np.searchsorted(cumulative[:-1], places, side="right")]
            values, is_anchor = self.terms(groups, budget)
            if is_anchor.sum() < max(wanted / 2, 2) and wanted < draws:
                continue
            if is_anchor.sum() < 2:
                raise ValueError(
                    f"only {is_anchor.sum()} of {len(groups):,} sampled rows of W have a positive "
                    "weight, too few to estimate the loss; take the subset of samples that have one"
                )
            shares = widths * is_anchor / (widths @ is_anchor)
            mean = float(shares @ values)
            # Neighbouring strata differ by at least as much as two draws from one would.
            steps = np.diff(shares * (values - mean)) ** 2 * (np.diff(sizes) == 0)
            error = math.sqrt(steps @ (counts / (2 * counts - 2))[sizes[1:]])
            independent = math.sqrt(shares @ (values - mean) ** 2 / draws)
            if error <= max(independent, _INVISIBLE_ERROR * max(4 * mean, 1)):
                break
        return Estimate(mean, error)
