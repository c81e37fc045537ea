"""The loss of a given embedding at every temperature, and the temperature at which it is least."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.base.sigmoid import binary_cross_entropies
from cl_geometry.core.scoring.sweep import LEFT_OUT, Strip, Sweep
from cl_geometry.core.weights.lazy import Weights

_PAIRS, _FEWEST_ANCHORS, _MOST_ANCHORS = 2**25, 200, 1_000  # of each side
_NEAREST, _OTHERS = 256, 4_096  # the candidates that stand for a longer row
_OCTAVES, _BINS_PER_OCTAVE = 32, 48
_SHORT_ROW = 400  # A longer row fills fewer bins than it has entries.
_FINER_FOR_SIGMOID = 8  # Its one histogram can afford more bins.
_ROUNDING = 1e-12  # A fall below this share of the largest is rounding error.
_AT_THE_LIMIT = 1e-9  # A loss that falls for ever is taken where it is this near to its limit.


class BestTemperature(NamedTuple):
    temperature: float  # 0 or inf if the loss keeps falling towards that end
    scale: float  # 1/τ, or at either end a finite one that has the same loss
    bias: float | None
    loss: float


@dataclass(frozen=True, eq=False)
class LossCurve:
    """Some anchors' similarities, by how far they fall below the largest.

    The falls are in bins of 1.5%, which are as good as the whole row at every temperature. The
    sigmoid loss is a sum over pairs, so one histogram serves all its anchors.
    """

    shares: Floats  # of each histogram in the loss
    counts: Floats  # histograms × bins
    falls: Floats  # the mean in each bin
    attraction: float  # the mean over the anchors of their targets times their falls
    bias: float | None
    peak: float = 0.0  # For the sigmoid loss, this is the largest similarity,
    total: float = 1.0  # and this is the mean sum of an anchor's targets.

    @classmethod
    def of(
        cls, weights: Weights, sweeps: Sequence[Sweep], anchors: Sequence[Indices], budget: Budget
    ) -> Self | None:
        """Read an even spread of each side's anchors. Return None if all similarities are equal."""
        parts, is_flat = [], True
        for side, sweep, own in zip(weights.sides, sweeps, anchors, strict=True):
            count = min(
                len(own), int(np.clip(_PAIRS // sweep.width, _FEWEST_ANCHORS, _MOST_ANCHORS))
            )
            own = own[np.argsort(side.anchors.class_index[own], kind="stable")]
            reader = _Rows(count, sweep.width)
            sweep.run(
                own[((np.arange(count) + 0.5) * len(own) / count).astype(np.intp)],
                1.0,
                [reader],
                budget,
            )
            parts.append(part := cls._of_rows(reader, side.share, weights.bias))
            is_flat &= part.falls.max(initial=0) <= 4 * sweep.tolerance(1.0)
        if is_flat:
            return None
        tables = [(part.shares, part.counts, part.falls) for part in parts]
        shares, counts, falls = map(np.concatenate, zip(*tables, strict=True))
        used, attraction = counts.any(axis=0), sum(part.attraction for part in parts)
        return replace(
            parts[0],
            shares=shares,
            counts=counts[:, used],
            falls=falls[:, used],
            attraction=attraction,
        )

    @classmethod
    def _of_rows(cls, rows: "_Rows", share: float, bias: float | None) -> Self:
        kept = (rows.totals > 0) | (bias is not None)
        similarities, counts, anchors = rows.similarities[kept], rows.counts[kept], int(kept.sum())
        if bias is None:
            peaks = similarities.max(axis=1, initial=LEFT_OUT)
            shares = np.full(anchors, share / (anchors or 1))
            attraction = float(shares @ (peaks - rows.attractions[kept]))
            tables = _histograms(similarities, peaks, counts, _BINS_PER_OCTAVE)
            return cls(shares, *tables, attraction, None)
        peak, total = float(similarities.max()), float(rows.totals.mean())
        pooled = similarities.reshape(1, -1), np.array([peak]), counts.reshape(1, -1) / anchors
        attraction = peak * total - float(rows.attractions.mean())
        bins = _FINER_FOR_SIGMOID * _BINS_PER_OCTAVE
        return cls(np.ones(1), *_histograms(*pooled, bins), attraction, bias, peak, total)

    def best(self, fit_bias: bool = False) -> BestTemperature:
        """Minimise the loss over 1/τ, in which it is convex, and perhaps over the bias too."""
        from scipy.optimize import brentq

        def at(log_scale: float) -> tuple[float, float | None]:
            scale = math.exp(log_scale)
            return scale, self._best_bias(
                scale
            ) if fit_bias and self.bias is not None else self.bias

        def slope(log_scale: float) -> float:
            return self._slope(*at(log_scale))

        largest = float(self.falls.max())
        flat, sharp = math.log(1e-9 / largest), math.log(2.0 ** (_OCTAVES - 6) / largest)
        if slope(flat) >= 0:
            log_scale, temperature = flat, math.inf
        elif slope(sharp) <= _ROUNDING * largest:
            enough = self.loss(*at(sharp)) + _AT_THE_LIMIT
            steps = np.append(np.arange(-math.log(largest), sharp), sharp)
            log_scale, temperature = next(s for s in steps if self.loss(*at(s)) <= enough), 0.0
        else:
            log_scale = brentq(slope, flat, sharp, xtol=1e-6)
            temperature = math.exp(-log_scale)
        return BestTemperature(temperature, *at(log_scale), self.loss(*at(log_scale)))

    def loss(self, scale: float, bias: float | None) -> float:
        repulsion = float(self.shares @ self._repulsion(scale, bias)[0])
        lifted = 0.0 if bias is None else (scale * self.peak + bias) * self.total
        return scale * self.attraction + repulsion - lifted

    def _slope(self, scale: float, bias: float | None) -> float:
        chances = self._repulsion(scale, bias)[1]
        lifted = self.peak * (float(self.shares @ chances.sum(axis=1)) - self.total)
        return self.attraction - float(self.shares @ np.vecdot(chances, self.falls)) + lifted

    def _best_bias(self, scale: float) -> float:
        """Find the bias at which the probabilities sum to what the targets do."""
        from scipy.optimize import brentq

        def surplus(bias: float) -> float:
            return float(self._repulsion(scale, bias)[1].sum()) - self.total

        low, high = -scale * self.peak - 60, scale * (float(self.falls.max()) - self.peak) + 60
        if surplus(low) >= 0 or surplus(high) <= 0:
            return low if surplus(low) >= 0 else high
        return float(brentq(surplus, low, high, xtol=1e-10, maxiter=500))

    def _repulsion(self, scale: float, bias: float | None) -> tuple[Floats, Floats]:
        """Return the part of each histogram's loss that has no weights, and each bin's chance."""
        logits = -scale * self.falls
        if bias is not None:
            losses, chances = binary_cross_entropies(
                logits + scale * self.peak + bias, np.zeros(())
            )
            return np.vecdot(self.counts, losses), self.counts * chances
        terms = self.counts * np.exp(np.maximum(logits, -600))
        sums = terms.sum(axis=1)
        return np.log(sums), terms / sums[:, None]


class _Rows:
    """A reader that keeps each row, or of a long one its largest entries and a random part."""

    def __init__(self, anchors: int, width: int) -> None:
        self.nearest = _NEAREST * (width > _NEAREST + _OTHERS)
        drawn = np.random.default_rng(0).permutation(width)[: _OTHERS if self.nearest else width]
        self.drawn, self.widths = np.sort(drawn), np.full(anchors, width)
        self.similarities = np.full((anchors, self.nearest + len(drawn)), LEFT_OUT)
        self.attractions, self.totals = np.zeros((2, anchors))

    def read(self, strip: Strip) -> None:
        table, columns, kept = strip.logits, strip.columns, self.similarities[strip.places]
        assert strip.targets is not None
        self.totals[strip.places] = strip.targets.totals
        self.attractions[strip.places] += strip.targets.attraction(table, columns)
        if strip.candidates is not None:
            self.widths[strip.places] -= table.shape[1] - strip.candidates
        first, last = self.drawn.searchsorted([columns.start, columns.stop])
        kept[:, self.nearest + first : self.nearest + last] = table[
            :, self.drawn[first:last] - columns.start
        ]
        if self.nearest:
            table = np.hstack([kept[:, : self.nearest].astype(table.dtype), table])
            table.partition(-self.nearest, axis=1)
            kept[:, : self.nearest] = table[:, -self.nearest :]

    @property
    def counts(self) -> Array:
        """How many candidates each entry stands for."""
        counts = (self.similarities > LEFT_OUT / 2).astype(np.float32)
        if self.nearest:
            nearest, others = np.split(self.similarities, [self.nearest], axis=1)
            drawn = counts[:, self.nearest :]
            drawn *= others <= nearest.min(axis=1, keepdims=True)
            rest = np.maximum(self.widths[:, None] - self.nearest, 0)
            drawn *= rest / np.maximum(drawn.sum(axis=1, keepdims=True), 1)
        return counts


def _histograms(
    similarities: Floats, peaks: Floats, counts: Array, per_octave: int
) -> tuple[Floats, Floats]:
    """Return the count and the mean fall in each bin of each row."""
    bins = _OCTAVES * per_octave + 1
    sums = np.zeros((2, len(peaks), bins))
    if (width := similarities.shape[1]) <= _SHORT_ROW:  # Each entry is then a bin of its own.
        sums[:, :, :width] = counts, (peaks[:, None] - similarities) * (counts > 0)
        return sums[0], sums[1]
    for rows in row_blocks(*similarities.shape):
        falls = (peaks[rows, None] - similarities[rows]) * (counts[rows] > 0)
        shares = falls / np.maximum(falls.max(axis=1, keepdims=True), 1e-300)
        own = (-per_octave * np.log2(np.maximum(shares, 2.0**-_OCTAVES))).astype(np.intp)
        own += bins * np.arange(len(own))[:, None]
        for total, terms in zip(sums, (counts[rows], counts[rows] * falls), strict=True):
            total[rows] = np.bincount(own.ravel(), terms.ravel(), len(own) * bins).reshape(-1, bins)
    return sums[0], sums[1] / np.maximum(sums[0], 1e-300)
