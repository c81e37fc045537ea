"""Each sample's own term of the entropic gap, KL(p_i ‖ q_i), as far as their number allows."""

from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.class_sums import attractions, log_normalisers, representatives
from cl_geometry.core.scoring.embedding import Embedding

_FEWEST_PER_CLASS, _MOST_PER_CLASS = 2, 64
_DRAWN_PAIRS, _FEWEST_DRAWN = 10**8, 100


class SampleGaps(NamedTuple):
    """The entropic gaps of all the anchors, or of some that stand for the others."""

    rows: Indices
    gaps: Floats
    counts: Floats  # the samples that each stands for; 0 for one that was picked as a suspect
    are_all: bool


def sample_gaps(embedding: Embedding, budget: Budget) -> SampleGaps | None:
    """Score every anchor, or else some of each class and the outliers. None means too many."""
    weights, side = embedding.weights, embedding.weights.sides[0]
    pairs = weights.sample_count * embedding.pairs.width
    has_class_sums = side.leaves_out_itself and side.left_out is None
    if pairs > limits.FLOAT64_PAIRS and has_class_sums and embedding.means:
        if pairs <= limits.SCORED_PAIRS:
            return _by_class_sums(embedding, embedding.means, None, budget)
        affordable = limits.SCORED_PAIRS // (weights.sample_count * weights.class_count)
        if (per_class := min(affordable, _MOST_PER_CLASS)) >= _FEWEST_PER_CLASS:
            return _by_class_sums(embedding, embedding.means, per_class, budget)
    elif pairs <= limits.EXACT_PAIRS:
        return _by_tiles(embedding, np.arange(weights.sample_count), budget)
    return None


def drawn_gaps(embedding: Embedding, budget: Budget) -> SampleGaps:
    """Score as many random samples as can be afforded, however many there are."""
    samples = embedding.weights.sample_count
    order = np.random.default_rng(0).permutation(samples)
    drawn = np.sort(order[: max(_DRAWN_PAIRS // samples, _FEWEST_DRAWN)])
    return _by_tiles(embedding, drawn, budget)


def _by_tiles(embedding: Embedding, rows: Indices, budget: Budget) -> SampleGaps:
    gaps, is_anchor = embedding.pairs.terms(rows, budget)
    stands_for = embedding.weights.sample_count / len(rows)
    counts = np.full(is_anchor.sum(), stands_for)
    return SampleGaps(rows[is_anchor], gaps[is_anchor], counts, stands_for == 1)


def _by_class_sums(
    embedding: Embedding, means: ClassMeans, per_class: int | None, budget: Budget
) -> SampleGaps:
    weights, similarity = embedding.weights, embedding.similarity
    attraction = attractions(weights, embedding.rows, means, similarity.sharpness)
    rows, counts = np.arange(len(weights)), np.ones(len(weights))
    if per_class is not None:
        rows, counts = representatives(weights, attraction, per_class)
    gaps = attraction[rows] + log_normalisers(embedding.rows, rows, similarity, means, budget)
    kept, are_all = ~np.isnan(attraction[rows]), len(rows) == len(weights)
    return SampleGaps(rows[kept], np.maximum(gaps[kept], 0), counts[kept], are_all)
