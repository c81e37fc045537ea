"""The logits at which two towers attain their entropic bound, and unit vectors that have them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.core.distance.towers.max_norm import Factors, Shift, low_rank, shortest_factors
from cl_geometry.core.distance.towers.unit_vectors import PADDINGS, on_sphere
from cl_geometry.core.weights.towers.two_towers import COLUMNS, TwoTowerWeights


@dataclass(frozen=True, eq=False)
class TightLogits:
    """The logits that attain the entropic bound: log W up to a shift, or logit W less the bias.

    The factors have a row for each class. Their first side is that of the anchors.
    """

    candidates: tuple[Factors, ...]  # the shortest factors, then any of a lower rank
    least_norm: float  # no factors are shorter than this
    shift: Shift
    noise: float  # the rounding error of a logit
    transposed: bool  # whether the anchors are the columns
    is_constant: bool
    _found: dict[float, Floats | None] = field(default_factory=dict)

    @classmethod
    def of(cls, weights: TwoTowerWeights) -> Self:
        """Factor weights in which no anchor has a zero, and no sigmoid target is 1."""
        tower = weights.anchor_towers[0]
        logits, is_anchor = weights.cross_table(tower=tower), weights.has_weight[tower]
        logits[~is_anchor] = logits[is_anchor.argmax()]  # the loss lets such a sample lie anywhere
        noise = tolerances.log_weight_noise(weights.precision, float(np.abs(logits).max()))
        shift: Shift = "constant" if weights.direction == "both" else "rows"
        if weights.bias is not None:
            complements = -np.expm1(logits)
            logits -= np.log(complements) + weights.bias
            shift, noise = "none", noise + min(weights.precision / complements.min(), 1e-4)
        shortest, least_norm = shortest_factors(logits, shift, noise)
        candidates = [shortest]
        if shift == "constant" and (narrow := _of_lower_rank(logits, noise)) is not None:
            candidates.append(shortest_factors(narrow, "none", noise)[0])
        is_constant = not shortest.rank or np.ptp(logits) <= 2 * noise
        return cls(tuple(candidates), least_norm, shift, noise, tower == COLUMNS, bool(is_constant))

    @property
    def rank(self) -> int:
        """The least rank of the logits. No narrower embedding attains the entropic bound."""
        return max(min(factors.rank for factors in self.candidates), 1)

    @property
    def max_temperature(self) -> float:
        """The highest τ at which the entropic bound is proved to be attained."""
        norm = min(factors.norm for factors in self.candidates)
        return 1 / norm if norm else np.inf

    def rules_out(self, temperature: float) -> bool:
        """Say whether the entropic bound is proved to be out of reach at this τ."""
        return temperature * self.least_norm > 1 + self._tolerance(temperature)

    def points(self, temperature: float) -> Floats | None:
        """Return the narrowest unit vectors found to attain the entropic bound, by class."""
        if temperature not in self._found:
            found = None if self.rules_out(temperature) else self._narrowest(temperature)
            sides = found and (found[::-1] if self.transposed else found)
            self._found[temperature] = np.vstack(sides) if sides else None
        return self._found[temperature]

    def _tolerance(self, temperature: float) -> float:
        return tolerances.UNIT_LENGTH + tolerances.ENTRYWISE * self.noise * min(temperature, 1)

    def _narrowest(self, temperature: float) -> Factors | None:
        if not self.candidates[0].rank and self.shift != "none":
            return Factors(*(np.ones((len(side), 1)) for side in self.candidates[0]))
        tries = [(factors, padded) for factors in self.candidates for padded in PADDINGS]
        tries.sort(key=lambda attempt: attempt[0].rank + sum(attempt[1]))
        movable, tolerance = self.shift == "rows", self._tolerance(temperature)
        found = (on_sphere(f, temperature, padded, movable, tolerance) for f, padded in tries)
        return next(filter(None, found), None)


def _of_lower_rank(logits: Floats, noise: float) -> Floats | None:
    """Return the logits plus the one constant that lowers their rank, if there is such a one."""
    # A constant this large is not that one, except by a coincidence.
    generic = logits - logits.mean() + np.pi * (1 + np.ptp(logits))
    left, values, right = low_rank(generic, noise)
    inverse_sum = (left.sum(axis=0) / values) @ right.sum(axis=0)
    if abs(inverse_sum) * np.abs(generic).max() < 1e-6:
        return None
    narrow = generic - 1 / inverse_sum
    return narrow if len(low_rank(narrow, noise)[1]) < len(values) else None
