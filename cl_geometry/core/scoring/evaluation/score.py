"""``Score``: a number, each anchor's part in it, and how far another sample would move it.

A score's **deviations** are a vector whose length is its standard error. Two models that were
scored on the same samples have matching entries, so the difference of their vectors gives the
standard error of the difference of their scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, sums_by

_HALVINGS = 100


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    by_anchor: Floats | None = None  # It is NaN for an anchor that was left out.
    find_deviations: Callable[[], Floats] | None = None  # They may be slow, and are seldom needed.
    is_share: bool = False  # whether it lies between 0 and 1

    @classmethod
    def of_independent(cls, by_anchor: Floats, owners: Indices, is_share: bool = True) -> Self:
        """Average over anchors that have no part in each other's scores."""
        mean = mean_of(by_anchor)
        terms = np.nan_to_num(by_anchor - mean) / max(np.sum(~np.isnan(by_anchor)), 1)
        return cls(mean, by_anchor, partial(by_sample, owners, terms), is_share)

    @classmethod
    def of_neighbours(
        cls,
        by_anchor: Floats,
        owners: Indices,
        anchors: Indices,
        rescore: Callable[[np.ndarray], Floats],
        is_share: bool = True,
    ) -> Self:
        """Average over anchors that are each other's candidates. ``by_halving`` has the rest."""
        return cls(
            mean_of(by_anchor),
            by_anchor,
            partial(by_halving, owners, anchors, by_anchor, rescore),
            is_share,
        )

    @cached_property
    def deviations(self) -> Floats | None:
        found = self.find_deviations() if self.find_deviations else None
        return found if found is not None and len(found) > 1 else None

    def less(self, other: "Score") -> tuple[float, tuple[float, float] | None]:
        """Return the difference from another model's score, and its paired 95% interval."""
        difference = self.value - other.value
        if self.deviations is None or other.deviations is None:
            return difference, None
        margin = margin_of(self.deviations - other.deviations)
        return difference, (difference - margin, difference + margin)

    def interval(self) -> tuple[float, float] | None:
        if self.deviations is None or math.isnan(self.value):
            return None
        margin, mean = margin_of(self.deviations), self.value
        if not self.is_share:
            return mean - margin, mean + margin
        # Wilson's interval stays within 0 and 1, and has a width even if every anchor scores 1.
        assert self.by_anchor is not None
        variance, anchors = mean * (1 - mean), np.sum(~np.isnan(self.by_anchor))
        pull = margin**2 / variance if variance > 1e-12 else 1.96**2 / anchors
        centre = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(pull * max(variance, 0) + pull**2 / 4) / (1 + pull)
        return max(min(centre - half, mean), 0.0), min(max(centre + half, mean), 1.0)


def margin_of(deviations: Floats) -> float:
    """Return half the width of the 95% interval that has these deviations."""
    from scipy.special import stdtrit

    return float(stdtrit(len(deviations) - 1, 0.975) * np.linalg.norm(deviations))


def mean_of(values: Floats) -> float:
    """Average the values that are not NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


def by_sample(owners: Indices, terms: Floats) -> Floats:
    """Sum centred terms over the views of each sample, which vary together."""
    count = len(samples := np.unique(owners))
    return sums_by(owners, terms)[samples] * math.sqrt(count / max(count - 1, 1))


def by_halving(
    owners: Indices, anchors: Indices, whole: Floats, rescore: Callable[[np.ndarray], Floats]
) -> Floats:
    """Find the deviations of a score in which samples are each other's neighbours.

    The samples are split at random into halves, and each half is scored by itself. The halves are
    independent, so their difference shows the variance. ``rescore`` is told which half each row is
    in, and returns each anchor's score within its own half, as ``whole`` has it among all rows.
    """
    rng, count = np.random.default_rng(0), int(owners.max()) + 1
    differences, variances = np.empty((2, _HALVINGS))
    for turn in range(_HALVINGS):
        is_first = (rng.permutation(count) < count // 2)[owners]
        values, own = rescore(is_first), is_first[anchors]
        differences[turn] = mean_of(values[own]) - mean_of(values[~own])
        variances[turn] = mean_of((values - mean_of(values)) ** 2)
    # With half the candidates a score is easier or harder, and so varies by more or by less.
    stretch = mean_of((whole - mean_of(whole)) ** 2) / (variances.mean() or 1)
    found: Floats = differences * math.sqrt(stretch / _HALVINGS) / 2
    return found[:0] if np.isnan(found).any() else found


def depth_for_halving(neighbours: int) -> int:
    """Return how many neighbours to keep, so that either half almost always has enough."""
    return 3 * neighbours + 10


def first_in_half(
    nearest: Indices, anchors: Indices, is_first: np.ndarray, count: int
) -> tuple[Indices, np.ndarray]:
    """Return the places in each row of its first neighbours in its half, and which ones exist."""
    is_inside = (is_first[nearest] == is_first[anchors, None]) & (nearest >= 0)
    places = np.argsort(~is_inside, axis=1, kind="stable")[:, :count]
    return places, np.take_along_axis(is_inside, places, axis=1)
