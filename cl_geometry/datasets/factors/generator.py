"""``FactorGenerator``: pairs of nearby hidden factors, and what is observed of them."""

from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import (
    as_choice,
    as_integer,
    as_numbers,
    as_positive,
    as_rows,
)
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Weights, from_log
from cl_geometry.datasets.factors import observations
from cl_geometry.datasets.factors.rejection import nearby, rejection_sample
from cl_geometry.datasets.factors.scenarios import SCENARIOS

MOST_FACTORS = 32  # choosing the mixing network takes 75,000 singular value decompositions

_USUAL_FACTORS = 4


class FactorGenerator:
    """Draws s from a scenario, and s̃ from p(s̃ | s) ∝ Q(s̃) exp(-d), d = Σ (|sᵢ - s̃ᵢ| / σᵢ)^β.

    ``seed`` fixes the mixing network. The methods that draw take a seed or a NumPy generator.

    >>> generator = FactorGenerator("hollow-ball", factors=3)
    >>> s, s_pair = generator.pairs(256, seed=1)
    >>> generator.observe(s).shape
    (256, 3)
    """

    def __init__(
        self,
        scenario: str = "box-simple",
        factors: int | None = None,
        beta: float = 1.0,
        sigma: Any = 0.1,
        seed: int = 0,
    ) -> None:
        self.scenario = as_choice(scenario, "scenario", list(SCENARIOS))
        self.factors = _factors_of(scenario, factors)
        self.beta, self.seed = as_positive(beta, "beta"), as_integer(seed, "seed", least=0)
        widths = [as_positive(width, "sigma") for width in as_numbers(sigma, "sigma").ravel()]
        if len(widths) not in (1, self.factors):
            raise ValueError(f"sigma must have 1 or {self.factors} values, got {len(widths)}")
        self.sigma: Floats = np.broadcast_to(widths, self.factors)

    def __repr__(self) -> str:
        return f"FactorGenerator({self.scenario!r}, factors={self.factors}, beta={self.beta:g})"

    def sample(self, count: int, seed: Any = 0) -> Floats:
        """(count, factors) from the marginal."""
        count = as_integer(count, "count")
        limits.require_fits("the sample", count, self.factors, "draw it in parts")
        return SCENARIOS[self.scenario].marginal(count, self.factors, np.random.default_rng(seed))

    def partners(self, s: Any, seed: Any = 0) -> Floats:
        """An exact draw from p(· | s) for each row. What is rejected is redrawn, not clipped."""
        centres, rng = self._as_factors(s), np.random.default_rng(seed)
        _, allows, chance = SCENARIOS[self.scenario]
        if (outside := ~allows(centres).all(axis=1)).any():
            raise ValueError(f"s lies outside {self.scenario} in {name_rows(outside)}")

        def in_range(rows: Indices) -> Floats:
            return nearby(centres[rows], self.beta, self.sigma, allows, rng)

        if chance is None:
            return in_range(np.arange(len(centres)))
        return rejection_sample(len(centres), in_range, chance, rng)

    def pairs(self, count: int, seed: Any = 0) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(seed)
        s = self.sample(count, rng)
        return s, self.partners(s, rng)

    def observe(self, s: Any) -> Floats:
        """g(s): (count, factors) from the mixing network, or (count, 16, 16) pictures of discs."""
        if self.scenario == "discs":
            return observations.render_discs(self._as_factors(s))
        layers = observations.mixing_layers(self.factors, self.seed)
        return observations.mix(self._as_factors(s), layers)

    def weights(self, s: Any) -> Weights:
        """W = exp(-d) between the rows, for ``realize``. It leaves Q out."""
        from scipy.spatial.distance import cdist

        scaled = self._as_factors(s) / self.sigma
        limits.require_fits("the weights", len(scaled), len(scaled), "use fewer rows")
        return from_log(-(cdist(scaled, scaled, "minkowski", p=self.beta) ** self.beta))

    def _as_factors(self, s: Any) -> Floats:
        rows = as_rows(s, "s").astype(np.float64, copy=False)
        if rows.shape[1] != self.factors:
            raise ValueError(f"s must have {self.factors} columns, got shape {rows.shape}")
        return rows


def _factors_of(scenario: str, asked: int | None) -> int:
    usual = observations.DISC_FACTORS if scenario == "discs" else _USUAL_FACTORS
    factors = usual if asked is None else as_integer(asked, "factors")
    if scenario == "discs" and factors != usual:
        raise ValueError(f"discs have {usual} factors (x, y and radius), got factors={factors}")
    if factors > MOST_FACTORS:
        raise ValueError(f"factors must be at most {MOST_FACTORS}, got {factors}")
    return factors
