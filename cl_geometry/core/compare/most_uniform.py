"""The most uniform arrangement of points on a sphere."""

import math
from dataclasses import dataclass, field

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, row_blocks, squared_norms, unit_rows
from cl_geometry.core.distance.simplex import regular_simplex
from cl_geometry.core.scoring.spread import potentials, uniformity

_WORK = 3e10  # products of coordinates, in all the descents together
_ITERATIONS, _FEWEST_ITERATIONS, _MOST_STARTS = 500, 30, 8


@dataclass(frozen=True, eq=False)
class MostUniform:
    """The most even arrangement that ``most_uniform`` found."""

    uniformity: float
    """The uniformity of ``points``, which is the least that was found."""
    lower_bound: float
    """A proved lower bound on the uniformity of any arrangement of as many points."""
    points: Floats = field(repr=False)
    """The points, as unit rows of shape (count, dim)."""


def most_uniform(count: int, dim: int, seed: int = 0) -> MostUniform:
    """Find the lowest ``uniformity`` that so many points can reach in so many dimensions.

    Up to dim + 1 points it is that of the regular simplex, -4K/(K - 1) for K points. More points
    are placed by descent.

    Args:
        count: The number of points, from 2 to 10,000.
        dim: The width of the embedding.
        seed: The seed of the random starting points.

    Returns:
        The best points that were found, their uniformity, and a proved lower bound on it.

    Examples:
        >>> round(clg.metrics.most_uniform(3, 2).uniformity, 9)
        -6.0
    """
    count, dim = as_integer(count, "count", least=2), as_integer(dim, "dim")
    if count > limits.UNIFORM_POINTS:
        raise ValueError(f"count is {count:,}, past the limit of {limits.UNIFORM_POINTS:,}")
    limits.require_fits("the points", count, dim, "use a smaller dim")
    rng = np.random.default_rng(as_integer(seed, "seed", least=0))
    if count <= dim + 1:
        found = [regular_simplex(count, dim)]
    elif dim == 1:
        found = [np.resize([1.0, -1.0], (count, 1))]
    else:
        affordable = _WORK / (count**2 * (dim + 40))
        starts = int(np.clip(affordable / _ITERATIONS, 1, _MOST_STARTS))
        iterations = int(np.clip(affordable, _FEWEST_ITERATIONS, _ITERATIONS))
        found = [_descend(rng.normal(size=(count, dim)), iterations) for _ in range(starts)]
    value, points = min(((uniformity(points), points) for points in found), key=lambda p: p[0])
    return MostUniform(value, min(_lower_bound(count, dim), value), points)


def _lower_bound(count: int, dim: int) -> float:
    """The larger of Jensen's bound and the bound for a positive definite kernel.

    Such a kernel has its least mean under the even measure.
    That mean, e⁻⁴ ₀F₁(; d/2; 4), counts each point with itself, so those terms are taken out.
    """
    from scipy.special import hyp0f1

    jensen = -4 * count / (count - 1)
    others = (count * math.exp(-4) * hyp0f1(dim / 2, 4) - 1) / (count - 1)
    return max(jensen, math.log(others)) if others > 0 else jensen


def _descend(start: Floats, iterations: int) -> Floats:
    from scipy.optimize import minimize

    def energy(flat: Floats) -> tuple[float, Floats]:
        rows = flat.reshape(start.shape)
        points, total, push = unit_rows(rows), 0.0, np.empty_like(rows)
        for block in row_blocks(len(rows), len(rows), least=64):
            table = potentials(points, block)
            total, push[block] = total + table.sum(), table @ points
        push -= np.einsum("ij,ij->i", push, points)[:, None] * points
        gradient = 8 * push / (total * np.sqrt(squared_norms(rows))[:, None])
        return len(rows) * math.log(total), len(rows) * gradient.ravel()  # forces of order 1

    options = {"maxiter": iterations, "ftol": 1e-13, "gtol": 1e-8}
    found = minimize(energy, unit_rows(start).ravel(), jac=True, method="L-BFGS-B", options=options)
    return unit_rows(found.x.reshape(start.shape))
