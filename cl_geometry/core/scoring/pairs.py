"""``Pairs``: the one pass over all anchors and their candidates, a tile at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import EVERY, Array, Floats, Indices, row_blocks, sums_by
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding, Groups
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.estimate import Estimate, sampled_mean
from cl_geometry.core.scoring.logits import Logits, logits_of
from cl_geometry.core.scoring.tile import Candidates, Tile
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.sides import Side

_SAMPLED_PAIRS, _LEAST_ANCHORS = 10**8, 100
_PRODUCT_ROWS, _PRODUCT_ENTRIES = 128, 2**23  # A matrix product needs many rows to be fast.
_FEW_POINTS = 800  # up to here, distances come from differences, which keep the digits of tiny gaps


@dataclass(frozen=True, eq=False)
class Pairs:
    """Samples in groups that the loss cannot tell apart, tower by tower, and perhaps their logits.

    An anchor's term is its entropic gap, or its entropy if there are no logits.
    """

    weights: Weights
    classes: Indices
    sizes: Indices
    logits: Logits | None = None
    kinds: Indices | None = None  # equal for groups that are known to score the same

    @classmethod
    def of_weights(cls, weights: Weights) -> Self:
        """Build the pairs whose mean is the entropic bound."""
        classes = np.arange(weights.class_count)
        return cls(weights, classes, weights.class_sizes, None, weights.kinds)

    @classmethod
    def of_groups(cls, weights: Weights, groups: Groups, similarity: Similarity) -> Self:
        """Build the pairs of a solver's embedding."""
        embedding, blocks = groups.embedding, groups.blocks
        pairs = cls(weights, groups.classes, groups.sizes)
        if not embedding.radii.any() and len(blocks) == len(embedding.centres) > _FEW_POINTS:
            in_order = np.array_equal(blocks, np.arange(len(blocks)))
            return pairs.at_rows(embedding.centres[EVERY if in_order else blocks], similarity)
        if weights.kinds is not None and len(blocks) == weights.class_count:
            pairs = replace(pairs, kinds=blocks * (weights.kinds.max() + 1) + weights.kinds)
        within = groups.spread * embedding.squared_edges[blocks]
        return pairs.at_points(embedding, groups.points, similarity, within)

    def at_rows(self, rows: Array, similarity: Similarity) -> Self:
        """Put each group on one row of an array."""
        towers = [rows[span] for span in self.spans]
        return replace(self, logits=logits_of(towers, similarity), kinds=None)

    def at_points(
        self, embedding: BlockEmbedding, points: Indices, similarity: Similarity, within: Any = None
    ) -> Self:
        """Put each group on a point. ``within`` has each one's squared distances, if it spreads."""
        towers = [points[span] for span in self.spans]

        def logits(side: Side, anchors: Indices) -> Floats:
            own, others = towers[side.anchors.number][anchors], towers[side.candidates.number]
            distances = embedding.squared_distances(own, others)
            if within is not None and side.leaves_out_itself:
                distances[np.arange(len(anchors)), anchors] = within[anchors]
            return similarity.peak - similarity.sharpness * distances

        return replace(self, logits=logits)

    @cached_property
    def spans(self) -> list[slice]:
        """The place of each tower's groups. A later tower has higher classes than all before."""
        ends = [int(self.classes.searchsorted(own.classes.stop)) for own in self.weights.towers]
        return [slice(start, stop) for start, stop in itertools.pairwise([0, *ends])]

    @property
    def width(self) -> float:
        """The mean number of groups that the term of a group sums over."""
        counts = [span.stop - span.start for span in self.spans]
        pairs = (counts[s.anchors.number] * counts[s.candidates.number] for s in self.weights.sides)
        return sum(pairs) / len(self.sizes)

    def representatives(self) -> tuple[Indices, Indices]:
        """Return one group of each kind, and each group's place among those."""
        if self.kinds is None:
            return np.arange(len(self.sizes)), np.arange(len(self.sizes))
        _, first, kind_of_group = np.unique(self.kinds, return_index=True, return_inverse=True)
        return first, kind_of_group

    def by_side(self, groups: Indices) -> Iterator[tuple[Side, Indices]]:
        """Yield each side, with the places of those among these groups that may be its anchors."""
        for side in self.weights.sides:
            # A batch may draw a lone sample twice, which makes it an anchor, as its own positive.
            if side.leaves_out_itself:
                yield side, np.arange(len(groups))
                continue
            span, known = self.spans[side.anchors.number], self.weights.known_anchors
            is_own = (groups >= span.start) & (groups < span.stop)
            yield side, np.flatnonzero(is_own & (known is None or known[self.classes[groups]]))

    def tiles(self, groups: Indices, budget: Budget) -> Iterator[Tile]:
        """Yield the tables of these groups as anchors, in pieces that fit in the cache."""
        for side, places in self.by_side(groups):
            own, other = self.spans[side.anchors.number], self.spans[side.candidates.number]
            candidates = Candidates(side, self.classes[other], self.sizes[other])
            width, multiplies = other.stop - other.start, self.logits or self.weights.columns > 2
            least = min(_PRODUCT_ROWS, _PRODUCT_ENTRIES // width) if multiplies else 1
            for batch in row_blocks(len(places), width, least):
                anchors = groups[places[batch]] - own.start
                classes = self.classes[own][anchors] - side.anchors.classes.start
                log_weights = candidates.log_weights(classes)
                logits = self.logits(side, anchors) if self.logits else None
                for rows in row_blocks(len(anchors), width):
                    tables = log_weights(rows), None if logits is None else logits[rows]
                    log_counts = candidates.log_counts(anchors[rows], classes[rows])
                    yield Tile(places[batch][rows], *tables, log_counts, self.weights.bias)
                budget.step("summing over pairs")

    def terms(self, groups: Indices, budget: Budget) -> tuple[Floats, np.ndarray]:
        """Return the term of a sample of each of these groups, and which of them are anchors."""
        values, is_anchor = np.zeros(len(groups)), np.zeros(len(groups), dtype=bool)
        for tile in self.tiles(groups, budget):
            values[tile.places], is_anchor[tile.places] = tile.terms()
        return np.maximum(values, 0), is_anchor

    def shares(self, groups: Indices, anchors: Floats) -> Floats:
        """Return each group's share of the loss, given how many anchors it stands for."""
        shares = np.zeros(len(groups))
        for side, places in self.by_side(groups):
            shares[places] = side.share * anchors[places] / (anchors[places].sum() or 1)
        return shares

    def mean(self, progress: bool = True) -> float:
        """Average the terms as the loss does. Past the limit the result is an ``Estimate``."""
        groups, kind_of_group = self.representatives()
        with Budget(progress=progress) as budget:
            if len(groups) * self.width > limits.EXACT_PAIRS:
                return self.estimate(max(int(_SAMPLED_PAIRS / self.width), _LEAST_ANCHORS), budget)
            values, is_anchor = self.terms(groups, budget)
        return float(values @ self.shares(groups, sums_by(kind_of_group, self.sizes) * is_anchor))

    def estimate(self, draws: int, budget: Budget) -> Estimate:
        """Estimate the mean from at most about so many anchors."""
        chances = self.sizes.astype(np.float64)
        if (known := self.weights.known_anchors) is not None:
            chances *= known[self.classes]
        # Every anchor is as likely to be drawn, but those of a smaller side each count for more.
        importance = np.ones(len(self.spans))
        for side in self.weights.sides:
            own = side.anchors.number
            importance[own] = side.share * chances.sum() / chances[self.spans[own]].sum()

        def terms_of(groups: Indices) -> tuple[Floats, np.ndarray]:
            values, is_anchor = self.terms(groups, budget)
            towers = np.searchsorted([span.stop for span in self.spans], groups, side="right")
            return values * importance[towers], is_anchor

        # The entropic bound and the gap draw different anchors, so their errors are independent.
        rng = np.random.default_rng(int(self.logits is None))
        class_sizes = self.weights.class_sizes[self.classes]
        return sampled_mean(terms_of, chances, class_sizes, self.classes, draws, rng)


def log_positives(weights: Weights) -> float:
    """Return the mean entropy of an anchor's normalised weights, whatever its loss is."""
    return Pairs.of_weights(replace(weights, bias=None)).mean()
