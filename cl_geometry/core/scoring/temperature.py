"""The temperature at which a given embedding has its least loss."""

import math
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.base.sigmoid import binary_cross_entropies
from cl_geometry.base.softmax import NEVER
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.pairs import Pairs

_PAIRS, _FEWEST_ANCHORS, _MOST_ANCHORS = 2**25, 100, 1_000  # of each side
_OCTAVES, _BINS_PER_OCTAVE = 32, 48
_BINS = _OCTAVES * _BINS_PER_OCTAVE + 1
_ROUNDING = 1e-12  # A fall below this share of the largest is rounding error.


class BestTemperature(NamedTuple):
    temperature: float  # 0 or inf if the loss keeps falling towards that end
    gain: float  # how much lower the loss is there


def best_temperature(embedding: Embedding, ranked: Indices) -> BestTemperature | None:
    """Minimise the loss over a factor β of the logits, in which it is convex.

    ``ranked`` lists the anchors that may be used, and an even spread of them is. If they are in
    the order of their losses, the few with a large loss get their due share.
    """
    from scipy.optimize import brentq

    summary = _Histograms.of(embedding.pairs, _spread(embedding.pairs, ranked))
    if not (largest := np.abs(summary.falls).max(initial=0)) > 0:
        return None
    flat, sharp = math.log(1e-9 / largest), math.log(2.0 ** (_OCTAVES - 6) / largest)
    if summary.slope(flat) >= 0:
        log_beta, temperature = flat, math.inf
    elif summary.slope(sharp) <= _ROUNDING * largest:
        log_beta, temperature = sharp, 0.0
    else:
        log_beta = brentq(summary.slope, flat, sharp, xtol=1e-6)
        temperature = embedding.similarity.temperature / math.exp(log_beta)
    return BestTemperature(temperature, summary.loss(0) - summary.loss(log_beta))


def _spread(pairs: Pairs, ranked: Indices) -> Indices:
    chosen = []
    for side, places in pairs.by_side(ranked):
        affordable = max(_PAIRS // len(side.candidates.class_index), _FEWEST_ANCHORS)
        count = min(len(places), affordable, _MOST_ANCHORS)
        chosen.append(places[((np.arange(count) + 0.5) * len(places) / count).astype(np.intp)])
    return ranked[np.concatenate(chosen)]


class _Histograms(NamedTuple):
    """Each anchor's logits, by how far they fall below its largest, or below 0 for the sigmoid.

    The falls are in bins of 1.5%, which are as good as the whole row at every temperature.
    """

    shares: Floats  # of each anchor in the loss
    attraction: float  # the mean over the anchors of their targets times their falls
    counts: Floats  # anchors × bins
    falls: Floats  # the mean in each bin
    bias: float | None

    @classmethod
    def of(cls, pairs: Pairs, anchors: Indices) -> Self:
        bias = pairs.weights.bias
        bins = _BINS if bias is None else 2 * _BINS  # The sigmoid's falls have either sign.
        counts, totals = np.zeros((2, len(anchors), bins))
        attractions = np.zeros(len(anchors))
        for tile in pairs.tiles(anchors, Budget()):
            assert tile.logits is not None
            counted = np.broadcast_to(tile.log_counts > NEVER, tile.logits.shape)
            rows = zip(tile.places, tile.logits, tile.targets(), counted, strict=True)
            for place, logits, targets, kept in rows:
                if bias is None and not targets.any():
                    continue
                falls = -logits[kept]
                falls -= falls.min() if bias is None else 0
                attractions[place], own = targets[kept] @ falls, _bins_of(falls)
                counts[place] = np.bincount(own, minlength=bins)
                totals[place] = np.bincount(own, falls, minlength=bins)
        is_anchor = counts.sum(axis=1) > 0
        shares, used = pairs.shares(anchors, is_anchor * 1.0), np.ix_(is_anchor, counts.any(axis=0))
        falls = totals[used] / np.maximum(counts[used], 1)
        return cls(shares[is_anchor], float(shares @ attractions), counts[used], falls, bias)

    def loss(self, log_beta: float) -> float:
        """Return the loss at this factor of the logits, less a constant."""
        repulsion = float(self.shares @ self._repulsion(log_beta)[0])
        return math.exp(log_beta) * self.attraction + repulsion

    def slope(self, log_beta: float) -> float:
        """Return the derivative of the loss by β."""
        mean_falls = np.einsum("ij,ij->i", self._repulsion(log_beta)[1], self.falls)
        return self.attraction - float(self.shares @ mean_falls)

    def _repulsion(self, log_beta: float) -> tuple[Floats, Floats]:
        """Return the part of each anchor's loss that has no weights, and each bin's probability."""
        logits = -math.exp(log_beta) * self.falls
        if self.bias is not None:
            losses, chances = binary_cross_entropies(logits + self.bias, np.zeros(()))
            return np.einsum("ij,ij->i", self.counts, losses), self.counts * chances
        terms = self.counts * np.exp(np.maximum(logits, -600))
        sums = terms.sum(axis=1)
        return np.log(sums), terms / sums[:, None]


def _bins_of(falls: Floats) -> Indices:
    sizes = np.abs(falls)
    shares = np.maximum(sizes / (sizes.max() or 1.0), 2.0**-_OCTAVES)
    bins: Indices = (-_BINS_PER_OCTAVE * np.log2(shares)).astype(np.intp)
    bins[falls < 0] += _BINS
    return bins
