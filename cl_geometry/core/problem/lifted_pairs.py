"""Matched classes that share a direction e_k, with each tower lifted along one further axis.

    u_k = [cos(a) e_k, sin(a)]        v_k = [cos(b) e_k, -sin(b)]

The directions are a regular simplex or uniformly random. A sample with no partner, such as a hard
negative, lies at the pole that is furthest from the other tower. The loss needs no table of pairs.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, members
from cl_geometry.base.sigmoid import binary_cross_entropies, binary_entropies
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_NODES = 1_024  # of the angle between two directions, and more where it is sharply peaked
_LOG_STEP = 0.25  # the integrand is smooth in log y, so this step is exact to about 1e-15
_BISECTIONS = 60


class Cosines(NamedTuple):
    """The distribution of the cosine between the directions of two classes."""

    values: Floats
    chances: Floats

    @classmethod
    def of_simplex(cls, count: int) -> Self:
        return cls(np.array([-1 / max(count - 1, 1)]), np.ones(1))

    @classmethod
    def of_random_directions(cls, dim: int) -> Self:
        if dim == 1:
            return cls(np.array([-1.0, 1.0]), np.full(2, 0.5))
        count = max(_NODES, int(8 * math.sqrt(dim)))
        angles = (np.arange(count) + 0.5) * (np.pi / count)
        density = np.exp(np.maximum((dim - 2) * np.log(np.sin(angles)), -600))
        return cls(np.cos(angles), density / density.sum())


class Anchors(NamedTuple):
    """The kinds of anchor in one tower, each with the numbers of candidates that it sees."""

    tower: int
    shares: Floats  # of the loss
    positives: Floats
    others: Floats  # the samples of other matched classes
    unmatched: float = 0.0


class Lift(NamedTuple):
    """The angles a and b by which the rows and the columns are lifted."""

    rows: float = 0.0
    columns: float = 0.0


class LiftedPairs(NamedTuple):
    """The loss of matched classes, as a function of their lift and of their directions."""

    anchors: list[Anchors]
    temperature: float
    bias: float | None
    target: float = 1.0  # of a positive pair under the sigmoid loss

    @classmethod
    def of(cls, weights: TwoTowerWeights, temperature: float) -> Self:
        """Describe one batch of everything."""
        assert weights.kinds is not None
        kinds, anchors = weights.kinds[: weights.pair_count], []
        for tower in weights.anchor_towers:
            own, other = (weights.towers[side].class_sizes for side in (tower, 1 - tower))
            matched, positives = other[: len(kinds)].sum(), other[members(kinds)].astype(float)
            shares = np.bincount(kinds, own[: len(kinds)]) / len(weights.anchor_towers)
            shares /= own[: len(kinds)].sum()
            anchors.append(
                Anchors(tower, shares, positives, matched - positives, other.sum() - matched)
            )
        return cls(anchors, temperature, weights.bias, math.exp(weights.log_scale))

    def gap(self, cosines: Cosines, lift: Lift) -> float:
        """Return the expected gap. Under a softmax, each other sample has its own direction."""
        heights, total = np.sin(lift), 0.0
        aligned, offset = math.cos(lift.rows) * math.cos(lift.columns), -heights[0] * heights[1]
        for tower, shares, positives, others, unmatched in self.anchors:
            seen = aligned + offset, aligned * cosines.values + offset, -abs(heights[tower])
            positive, other, pole = (np.asarray(cosine) / self.temperature for cosine in seen)
            if self.bias is None:
                at_pole = unmatched * np.exp(np.minimum(pole - positive, 600))
                gaps = _expected_log(positives + at_pole, others, other - positive, cosines.chances)
                gaps += np.log1p(at_pole / positives)
            else:
                target, zero = np.array(self.target), np.zeros(())
                own = binary_cross_entropies(positive + self.bias, target)[0] - binary_entropies(
                    target
                )
                rest = [binary_cross_entropies(s + self.bias, zero)[0] for s in (other, pole)]
                gaps = positives * own + others * (cosines.chances @ rest[0]) + unmatched * rest[1]
            total += float(shares @ gaps)
        return total

    def best_lift(self, cosines: Cosines) -> Lift:
        if any(anchors.unmatched for anchors in self.anchors):
            from scipy.optimize import minimize

            def log_gap(angles: Floats) -> float:
                return math.log(self.gap(cosines, Lift(*angles)) + 1e-300)

            options = {"xatol": 1e-2, "fatol": 1e-4}
            return Lift(*minimize(log_gap, [0.3, 0.2], method="Nelder-Mead", options=options).x)
        if self.bias is None:  # a softmax ignores what a lift adds to every logit
            return Lift()
        angle = math.acos(math.sqrt(self._best_alignment(cosines, self.bias)))
        return Lift(angle, angle)

    def best_at_random(self, dim: int) -> tuple[float, Lift]:
        """Return the least expected gap of random directions, and its lift, which takes an axis."""
        found = [(self.gap(Cosines.of_random_directions(dim), Lift()), Lift())]
        if dim > 1 and any(
            lift := self.best_lift(cosines := Cosines.of_random_directions(dim - 1))
        ):
            found.append((self.gap(cosines, lift), lift))
        return min(found)

    def _best_alignment(self, cosines: Cosines, bias: float) -> float:
        """Return the x = cos²(a) = cos²(b) with the least sigmoid loss, which is convex in x."""
        (_, shares, positives, others, _), sharpness = self.anchors[0], 1 / self.temperature

        def slope(x: float) -> float:
            positive, other = (
                sharpness * (x * (1 + c) - 1) + bias for c in (np.ones(1), cosines.values)
            )
            pull = 2 * binary_cross_entropies(positive, np.array(self.target))[1].item()
            pushes = (1 + cosines.values) * binary_cross_entropies(other, np.zeros(()))[1]
            return float(shares @ (positives * pull + others * (cosines.chances @ pushes)))

        low, high = 0.0, 1.0
        if slope(high) <= 0 or slope(low) >= 0:
            return high if slope(high) <= 0 else low
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if slope(middle) < 0 else (low, middle)
        return low


def _expected_log(base: Floats, counts: Floats, logits: Floats, chances: Floats) -> Floats:
    """Return E log(1 + S / base), where S sums ``counts`` independent draws of exp(logits).

    It is the integral of exp(-base × y) (1 - ψ(y)^counts) dy / y, for ψ(y) = E exp(-y exp(logits)).
    """
    if len(logits) == 1:
        return np.log1p(counts * np.exp(logits) / base)
    y = np.exp(np.arange(math.log(1e-14 / (base + counts).max()), 4, _LOG_STEP))
    log_psi = np.log1p(np.maximum(np.expm1(-np.outer(y, np.exp(logits))) @ chances, 1e-16 - 1))
    terms = -np.expm1(np.outer(counts, log_psi)) * np.exp(-np.minimum(np.outer(base, y), 600))
    integrals: Floats = _LOG_STEP * terms.sum(axis=1)
    return integrals
