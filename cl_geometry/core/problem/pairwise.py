"""Sum the bound and the gap over all pairs, in blocks, or estimate them from sampled anchors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    log_or_minus_infinity,
    row_blocks,
    squared_norms,
)
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER, log_softmax
from cl_geometry.core.problem.block_embedding import Groups
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights

_SAMPLED_PAIRS, _LEAST_ANCHORS = 10**8, 100
_BATCH_ENTRIES = 2**22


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
    """The standard error of a sum or difference of independent values, exact or estimated."""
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
    def of_embedding(cls, weights: Weights, points: Floats, similarity: Similarity) -> "Pairs":
        """The pairs of an embedding whose ``points`` have a row for each sample."""
        if not similarity.spherical:
            points = points - points.mean(axis=0)  # a far origin would cost digits
        sharpness, norms = similarity.sharpness, squared_norms(points)

        def logits(rows: Indices) -> Floats:
            return sharpness * (2 * points[rows] @ points.T - norms)

        return cls(weights, weights.class_index, np.ones_like(weights.class_index), logits)

    @classmethod
    def of_groups(cls, weights: Weights, groups: Groups, similarity: Similarity) -> "Pairs":
        embedding, blocks = groups.embedding, groups.blocks
        within = groups.spread * embedding.squared_edges[blocks]

        def logits(rows: Indices) -> Floats:
            distances = embedding.squared_distances(groups.points[rows], groups.points)
            distances[np.arange(len(rows)), rows] = within[rows]
            return -similarity.sharpness * distances

        whole_classes = len(groups.classes) == weights.class_count
        exchangeable = weights.kinds is not None and whole_classes
        kinds = blocks * (len(weights) + 1) + groups.sizes if exchangeable else None
        return cls(weights, groups.classes, groups.sizes, logits, kinds)

    def representatives(self) -> tuple[Indices, Indices]:
        """One group of each kind, and each group's place among those."""
        if self.kinds is None:
            return np.arange(len(self.sizes)), np.arange(len(self.sizes))
        _, first, kind_of_group = np.unique(self.kinds, return_index=True, return_inverse=True)
        return first, kind_of_group

    def terms(self, groups: Indices, budget: Budget) -> tuple[Floats, np.ndarray]:
        """For a sample of each group: its KL divergence, or its entropy if there are no logits.

        Also returns which of the groups are anchors.
        """
        values, is_anchor = np.empty(len(groups)), np.empty(len(groups), dtype=bool)
        log_sizes, log_own = np.log(self.sizes), log_or_minus_infinity(self.sizes - 1.0)
        log_own = np.maximum(log_own, NEVER)
        in_order = np.array_equal(self.classes, np.arange(self.weights.class_count))
        columns = slice(None) if in_order else self.classes

        def counted(table: Floats, rows: Indices) -> Floats:
            own = np.arange(len(rows)), rows
            diagonal = table[own] + log_own[rows]
            table += log_sizes
            table[own] = diagonal
            return table

        # Tables come many rows at a time, to spread their set-up; the sums then stay in cache.
        width = len(self.sizes)
        for batch in row_blocks(len(groups), width, least=min(128, _BATCH_ENTRIES // width)):
            rows = groups[batch]
            log_weights = counted(self.weights.log_table(self.classes[rows], columns), rows)
            logits = self.logits(rows) if self.logits else np.zeros_like(log_weights)
            logits = counted(logits, rows)
            for block in row_blocks(len(rows), width):
                target, log_p = log_softmax(log_weights[block])
                # Against uniform logits that are left unnormalised, the divergence is -entropy.
                log_p -= log_softmax(logits[block])[1] if self.logits else logits[block]
                values[batch][block] = np.einsum("ij,ij->i", target, log_p)
                is_anchor[batch][block] = target.any(axis=1)
            budget.step("summing over pairs")
        return np.maximum(values if self.logits else -values, 0), is_anchor

    def mean(self, progress: bool = True) -> float:
        """The mean of the terms over the anchors: exact, or past the limit an ``Estimate``."""
        groups, kind_of_group = self.representatives()
        with Budget(progress=progress) as budget:
            if len(groups) * len(self.sizes) > limits.EXACT_PAIRS:
                return self._estimate(budget)
            values, is_anchor = self.terms(groups, budget)
        return float(np.average(values, weights=np.bincount(kind_of_group, self.sizes) * is_anchor))

    def _estimate(self, budget: Budget) -> Estimate:
        chances = self.sizes.astype(np.float64)
        if (anchors := self.weights.known_anchors) is not None:
            chances *= anchors[self.classes]
        # The bound and the gap draw different anchors, so that their errors are independent.
        rng = np.random.default_rng(int(self.logits is None))
        draws = max(_SAMPLED_PAIRS // len(chances), _LEAST_ANCHORS)
        values, is_anchor = self.terms(
            rng.choice(len(chances), draws, p=chances / chances.sum()), budget
        )
        values = values[is_anchor]
        if len(values) < 2:
            raise ValueError(
                f"only {len(values)} of {draws:,} sampled rows of W have a positive weight, too "
                "few to estimate the loss; take the subset of samples that have one"
            )
        return Estimate(values.mean(), float(values.std(ddof=1)) / math.sqrt(len(values)))
