"""``FactorGenerator``: pairs of nearby hidden factors, and what is observed of them."""

from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_choice, as_integer, as_numbers, as_positive, as_rows
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import from_log
from cl_geometry.datasets.factors import observations
from cl_geometry.datasets.factors.rejection import nearby, rejection_sample
from cl_geometry.datasets.factors.scenarios import SCENARIOS

MOST_FACTORS = 32  # choosing the mixing network takes 75,000 singular value decompositions

_USUAL_FACTORS = 4


class FactorGenerator:
    """A source of pairs of nearby hidden factors s and s̃, and of what is observed of them.

        p(s̃ | s) ∝ Q(s̃) exp(-d),   where d = Σᵢ (|sᵢ - s̃ᵢ| / σᵢ)^β

    The scenario gives the marginal p(s) and the function Q, which is 0 outside its support.

    Args:
        scenario: ``"box-simple"`` is uniform on the unit box. ``"box-complex"`` is a correlated
            normal in that box, with a chequerboard as Q. ``"hollow-ball"`` is uniform between the
            radii 0.5 and 1. In ``"cube-grid"`` each factor is ±uniform(0.1, 1). ``"discs"`` is the
            simple box, observed as pictures.
        factors: The number of factors, up to 32. By default it is 4, and discs always have 3.
        beta: The exponent β of the distance.
        sigma: The width σ: one number, or one for each factor.
        seed: The seed of the mixing network. Each method that draws has a seed of its own.

    Examples:
        >>> from cl_geometry.datasets import FactorGenerator
        >>> generator = FactorGenerator("discs")
        >>> s, s_pair = generator.pairs(256, seed=1)
        >>> s.shape, generator.observe(s).shape
        ((256, 3), (256, 16, 16))
        >>> generator.weights(s)
        Weights(matrix, 256 samples)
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
        """Draw factors from the marginal p(s).

        Args:
            count: The number of rows to draw.
            seed: A seed or a NumPy generator.

        Returns:
            The factors, of shape (count, factors).
        """
        count = as_integer(count, "count")
        limits.require_fits("the sample", count, self.factors, "draw it in parts")
        return SCENARIOS[self.scenario].marginal(count, self.factors, np.random.default_rng(seed))

    def partners(self, s: Any, seed: Any = 0) -> Floats:
        """Draw each row's partner exactly from p(· | s), by rejection and with no clipping.

        Args:
            s: Factors within the scenario, of shape (count, factors).
            seed: A seed or a NumPy generator.

        Returns:
            The partners s̃, of the same shape.
        """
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
        """Draw factors from the marginal, and a partner for each.

        Args:
            count: The number of pairs.
            seed: A seed or a NumPy generator.

        Returns:
            The factors s and their partners s̃, each of shape (count, factors).
        """
        rng = np.random.default_rng(seed)
        s = self.sample(count, rng)
        return s, self.partners(s, rng)

    def observe(self, s: Any) -> Floats:
        """Compute the observations g(s) that an encoder sees.

        Args:
            s: Factors of shape (count, factors).

        Returns:
            The mixing network's output, of the same shape, or for discs (count, 16, 16) pictures.
        """
        if self.scenario == "discs":
            return observations.render_discs(self._as_factors(s))
        layers = observations.mixing_layers(self.factors, self.seed)
        return observations.mix(self._as_factors(s), layers)

    def weights(self, s: Any) -> Weights:
        """Build the weights between rows of factors, for ``realize``. They leave Q out.

            w_ij = exp(-d(s_i, s_j))

        Args:
            s: Factors of shape (count, factors).

        Returns:
            The count × count weights.
        """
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
