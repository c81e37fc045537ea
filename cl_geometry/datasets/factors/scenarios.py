"""Where the factors lie. Matthes, Han and Shen name the scenarios; their shapes are ours."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, unit_rows
from cl_geometry.datasets.factors.rejection import rejection_sample

Rng: TypeAlias = np.random.Generator

_SPREAD, _CORRELATION = 0.25, 0.8  # These shape the normal distribution of "box-complex".
_SQUARES, _DARK = 4, 0.1  # Its chequerboard has 4 squares to a side, and Q = 0.1 on the dark ones.
_INNER_RADIUS = 0.5
_HALF_GAP = 0.1  # The cubes of "cube-grid" are twice this far apart.


class Scenario(NamedTuple):
    """A marginal p(s), and the function Q, which is the product of ``allows`` and ``chance``."""

    marginal: Callable[[int, int, Rng], Floats]
    allows: Callable[[Floats], Any]
    """A function that tells whether each coordinate is in range."""
    chance: Callable[[Floats], Any] | None = None
    """The part of Q that depends on a whole row."""


def _uniform_box(count: int, factors: int, rng: Rng) -> Floats:
    return rng.random((count, factors))


def _correlated_box(count: int, factors: int, rng: Rng) -> Floats:
    """Draw independent couples of correlated factors. One that is left over is normal alone."""
    root = np.linalg.cholesky([[1, _CORRELATION], [_CORRELATION, 1]])

    def groups(size: int, number: int) -> Floats:
        def propose(rows: Indices) -> Floats:
            normal: Floats = rng.standard_normal((len(rows), size)) @ root[:size, :size].T
            return 0.5 + _SPREAD * normal

        drawn = rejection_sample(count * number, propose, lambda s: _in_box(s).all(axis=1), rng)
        return drawn.reshape(count, number * size)

    return np.hstack([groups(2, factors // 2), groups(1, factors % 2)])


def _hollow_ball(count: int, factors: int, rng: Rng) -> Floats:
    radii: Floats = rng.uniform(_INNER_RADIUS**factors, 1, (count, 1)) ** (1 / factors)
    return unit_rows(rng.standard_normal((count, factors))) * radii


def _cube_grid(count: int, factors: int, rng: Rng) -> Floats:
    shape = count, factors
    return np.copysign(rng.uniform(_HALF_GAP, 1, shape), rng.random(shape) - 0.5)


def _in_box(s: Floats) -> Any:
    return (s >= 0) & (s <= 1)


def _chequerboard(s: Floats) -> Any:
    return np.where(np.floor(_SQUARES * s).sum(axis=1) % 2, _DARK, 1)


def _in_shell(s: Floats) -> Any:
    radii = np.linalg.norm(s, axis=1)
    return (radii >= _INNER_RADIUS) & (radii <= 1)


SCENARIOS = {
    "box-simple": Scenario(_uniform_box, _in_box),
    "box-complex": Scenario(_correlated_box, _in_box, _chequerboard),
    "hollow-ball": Scenario(_hollow_ball, lambda s: np.abs(s) <= 1, _in_shell),
    "cube-grid": Scenario(_cube_grid, lambda s: (np.abs(s) >= _HALF_GAP) & (np.abs(s) <= 1)),
    "discs": Scenario(_uniform_box, _in_box),
}
