"""The temperature at which a given embedding has its least loss."""

import math
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.problem.logits import logits_among
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights

_PAIRS, _FEWEST_ANCHORS, _MOST_ANCHORS = 2**25, 100, 1_000
_BATCH_ENTRIES = 2**22
_OCTAVES, _BINS_PER_OCTAVE = 32, 48
_ROUNDING = 1e-12  # A fall below this share of the largest is rounding error.


class BestTemperature(NamedTuple):
    temperature: float  # 0 or inf if the loss keeps falling towards that end
    gain: float  # how much lower the loss is there


def best_temperature(
    weights: Weights, points: Array, similarity: Similarity, ranked: Indices
) -> BestTemperature | None:
    """Minimise the loss over a factor β of the logits, in which it is convex.

    ``ranked`` lists the anchors that may be used, and an even spread of them is. If they are in
    the order of their losses, the few with a large loss get their due share.
    """
    from scipy.optimize import brentq

    count = min(len(ranked), max(_PAIRS // len(points), _FEWEST_ANCHORS), _MOST_ANCHORS)
    anchors = ranked[((np.arange(count) + 0.5) * len(ranked) / count).astype(np.intp)]
    wanted, counts, falls = _histograms(weights, points, similarity, anchors)
    if not len(wanted) or not (largest := falls.max()) > 0:
        return None
    attraction = float(wanted.mean())

    def slope(log_beta: float) -> float:
        terms = counts * np.exp(-np.minimum(math.exp(log_beta) * falls, 600))
        return attraction - float(np.mean(np.einsum("ij,ij->i", terms, falls) / terms.sum(axis=1)))

    def loss(log_beta: float) -> float:
        terms = counts * np.exp(-np.minimum(math.exp(log_beta) * falls, 600))
        return math.exp(log_beta) * attraction + float(np.log(terms.sum(axis=1)).mean())

    flat, sharp = math.log(1e-9 / largest), math.log(2.0 ** (_OCTAVES - 6) / largest)
    if slope(flat) >= 0:
        return BestTemperature(math.inf, loss(0) - loss(flat))
    if attraction <= _ROUNDING * largest or slope(sharp) <= 0:
        return BestTemperature(0.0, loss(0) - loss(sharp))
    log_beta = brentq(slope, flat, sharp, xtol=1e-6)
    return BestTemperature(similarity.temperature / math.exp(log_beta), loss(0) - loss(log_beta))


def _histograms(
    weights: Weights, points: Array, similarity: Similarity, anchors: Indices
) -> tuple[Floats, Floats, Floats]:
    """Describe each anchor's logits by how far they fall below its largest.

    Returns the mean fall under its weights, and the count and the mean fall of its candidates in
    bins of 1.5%. A softmax over those bins is as good as the whole row at every temperature.
    """
    logits, bins = logits_among(points, similarity), _OCTAVES * _BINS_PER_OCTAVE + 1
    wanted, counts, sums = [], [], []
    for batch in row_blocks(len(anchors), len(points), min(128, _BATCH_ENTRIES // len(points))):
        rows = anchors[batch]
        tables = logits(rows), weights.log_table(weights.class_index[rows])
        for own, row, by_class in zip(rows, *tables, strict=True):
            falls = np.delete(row, own)
            falls = falls.max() - falls
            target = log_softmax(np.delete(by_class[weights.class_index], own)[None])[0][0]
            if not target.any():
                continue
            shares = np.maximum(falls / (falls.max() or 1.0), 2.0**-_OCTAVES)
            places = (-_BINS_PER_OCTAVE * np.log2(shares)).astype(np.intp)
            wanted.append(target @ falls)
            counts.append(np.bincount(places, minlength=bins))
            sums.append(np.bincount(places, falls, minlength=bins))
    tallies, totals = np.array([counts, sums], np.float64).reshape(2, -1, bins)
    used = tallies.any(axis=0)
    return np.array(wanted), tallies[:, used], totals[:, used] / np.maximum(tallies[:, used], 1)
