"""How often an anchor's positive is repeated in its batch, which decides the loss of CLIP."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, sums_by
from cl_geometry.core.design.batches.batching import Batch

_NEGLIGIBLE_CHANCE = 1e-18
_BISECTIONS = 40


class Copies(NamedTuple):
    """The distribution of what an anchor sees. Its outcomes are grouped by kinds of anchor."""

    kinds: Indices
    chances: Floats  # they sum to 1
    positives: Floats  # the copies of its positive, with its own
    candidates: Floats  # the pairs of the batch and the queue
    others: Floats  # for each kind, the share of the pool of pairs that is in other classes

    @classmethod
    def of_uniform_batches(cls, class_sizes: Indices, candidates: int) -> Self:
        """Find the exact distribution, which is hypergeometric for each size of class."""
        sizes, classes = np.unique(class_sizes, return_counts=True)
        pairs, parts = int(class_sizes.sum()), []
        for kind, (size, count) in enumerate(zip(sizes.tolist(), classes, strict=True)):
            repeats, chances = _hypergeometric(pairs - 1, size - 1, candidates - 1)
            parts.append((np.full(len(repeats), kind), chances * size * count / pairs, 1 + repeats))
        kinds, chances, positives = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            kinds, chances, positives, np.full(len(kinds), float(candidates)), 1 - sizes / pairs
        )

    @classmethod
    def of_batches(cls, batches: Sequence[Batch], class_index: Indices) -> Self:
        """Count the copies in these batches, each of which is then its own pool."""
        outcomes, chances = [], []
        for batch in batches:
            _, sizes, anchors = batch.counts(class_index)
            seen = np.flatnonzero(by_size := sums_by(sizes, anchors))
            outcomes.append(np.column_stack([seen, np.full(len(seen), len(batch.rows))]))
            chances.append(by_size[seen] / (batch.anchors * len(batches)))
        distinct, index = np.unique(np.vstack(outcomes), axis=0, return_inverse=True)
        positives, candidates = distinct.T.astype(np.float64)
        merged = sums_by(index, np.concatenate(chances))
        return cls(
            np.arange(len(merged)), merged, positives, candidates, 1 - positives / candidates
        )

    def least_gap(self, temperature: float) -> float:
        """Return a proved lower bound on the expected gap of a softmax, in any dimension.

        By Jensen's inequality an anchor does no better than if all other pairs sat at their mean.
        Its margin over that mean is at most y / others, where y is the distance from its positive
        to the mean of the pool. The mean of y² is at most 1, and this is the Lagrangian dual of
        the least gap under that constraint, so it is a bound at any price.
        """
        shares, odds = sums_by(self.kinds, self.chances), self.candidates / self.positives - 1
        rates = (1 / (temperature * np.maximum(self.others, 1e-9)))[self.kinds]

        def ratios(distances: Floats) -> Floats:
            return odds * np.exp(-np.minimum(rates * distances[self.kinds], 700))

        def best_distances(price: float) -> Floats:
            def is_too_far(distances: Floats) -> np.ndarray:
                ratio = ratios(distances)
                gains = self.chances * rates * ratio / (1 + ratio)
                return 2 * price * shares * distances > sums_by(self.kinds, gains)

            return _bisect(is_too_far, 0 * shares, 2 * self.others)

        def is_too_dear(log_price: Floats) -> np.ndarray:
            return np.array([shares @ best_distances(math.exp(log_price[0])) ** 2 < 1])

        limits = (
            np.array([-min(2 / temperature, 650) - 40]),
            np.array([20.0 - math.log(temperature)]),
        )
        price = math.exp(_bisect(is_too_dear, *limits)[0])
        distances = best_distances(price)
        gap = self.chances @ np.log1p(ratios(distances)) + price * (shares @ distances**2 - 1)
        return max(float(gap), 0.0)


def _hypergeometric(population: int, marked: int, draws: int) -> tuple[Floats, Floats]:
    """Return the likely numbers of marked draws, and their chances."""
    x = np.arange(max(draws + marked - population, 0), min(marked, draws) + 1, dtype=np.float64)
    ratios = (marked - x) * (draws - x) / ((x + 1) * (population - marked - draws + x + 1))
    logs = np.append(0.0, np.cumsum(np.log(ratios[:-1])))
    kept = logs > logs.max() + math.log(_NEGLIGIBLE_CHANCE)
    chances = np.exp(logs[kept] - logs.max())
    return x[kept], chances / chances.sum()


def _bisect(is_past: Callable[[Floats], np.ndarray], low: Floats, high: Floats) -> Floats:
    """Find where each entry of ``is_past`` turns true."""
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        past = is_past(middle)
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return high
