"""Turn factors of the logits into unit vectors, with as few further dimensions as can be found.

A spare coordinate pads the vectors of one tower to unit length. A tower needs none if a change of
basis, u → Mᵀu and v → M⁻¹v, puts all its vectors on the sphere.
"""

import numpy as np

from cl_geometry.base.arrays import Floats, squared_norms, unit_rows
from cl_geometry.core.distance.towers.max_norm import Factors

PADDINGS = ((False, False), (True, False), (False, True), (True, True))
"""Whether the rows and the columns get a spare coordinate, with the narrowest choice first."""

_WORK, _FEWEST_STEPS, _MOST_STEPS = 3e10, 30, 1_000  # the first counts multiplications
_ROUND = 60  # a search ends after this many steps unless they cut its error to a quarter


def on_sphere(
    factors: Factors, temperature: float, padded: tuple[bool, bool], movable: bool, tolerance: float
) -> Factors | None:
    """Return unit vectors with these logits, or None if none are found with this padding.

    If the columns are ``movable``, a vector may be added to all of them, which shifts each row.
    A squared length may be off by ``tolerance`` before it is normalised.
    """
    longest = [squared_norms(side).max(initial=0) for side in factors]
    balance = (longest[1] / longest[0]) ** 0.25 if factors.rank else 1.0
    sides = [
        temperature**0.5 * side * balance**sign for side, sign in zip(factors, (1, -1), strict=True)
    ]
    if not all(padded) and factors.rank:
        sides = _rounded_out(sides, padded, movable, tolerance)
    if _largest_error(sides, padded) > tolerance:
        return None
    for tower in np.flatnonzero(padded):
        spare = [np.zeros(len(side)) for side in sides]
        spare[tower] = np.sqrt(np.maximum(1 - squared_norms(sides[tower]), 0))
        sides = [np.column_stack(parts) for parts in zip(sides, spare, strict=True)]
    return Factors(*map(unit_rows, sides))


def _errors(sides: list[Floats], padded: tuple[bool, bool]) -> list[Floats]:
    """Return how far each squared length is from 1. A vector that is padded may be shorter."""
    return [
        np.maximum(squared_norms(side) - 1, 0 if pads else -1)
        for side, pads in zip(sides, padded, strict=True)
    ]


def _largest_error(sides: list[Floats], padded: tuple[bool, bool]) -> float:
    return max(float(np.abs(errors).max()) for errors in _errors(sides, padded))


def _rounded_out(
    sides: list[Floats], padded: tuple[bool, bool], movable: bool, tolerance: float
) -> list[Floats]:
    """Search for the change of basis with the least squared errors in the lengths."""
    from scipy.optimize import minimize

    rank = sides[0].shape[1]

    def moved(unknowns: Floats) -> tuple[list[Floats], Floats]:
        basis, offset = unknowns[rank:].reshape(rank, rank), movable * unknowns[:rank]
        inverse = np.linalg.inv(basis).astype(np.float64, copy=False)
        return [sides[0] @ basis, sides[1] @ inverse.T + offset], inverse

    def objective(unknowns: Floats) -> tuple[float, Floats]:
        (u, v), inverse = moved(unknowns)
        errors = _errors([u, v], padded)
        by_u, by_v = 4 * errors[0][:, None] * u, 4 * errors[1][:, None] * v
        by_basis = sides[0].T @ by_u - inverse.T @ (by_v.T @ sides[1]) @ inverse.T
        gradient = np.append(movable * by_v.sum(axis=0), by_basis)
        return float(sum(part @ part for part in errors)), gradient

    steps = min(_WORK / (rank**2 * (2 * sum(map(len, sides)) + 4 * rank)), _MOST_STEPS)
    # A little noise leaves the saddle points that symmetric weights would start on.
    start = np.append(np.zeros(rank), np.eye(rank))
    unknowns, error = (
        start + np.random.default_rng(0).normal(size=len(start)) / (100 * rank),
        np.inf,
    )
    options = {"maxfun": int(min(steps, _ROUND)), "ftol": 0, "gtol": 0, "maxcor": 20}
    for _ in range(0, int(steps) * (steps >= _FEWEST_STEPS), _ROUND):
        found = minimize(objective, unknowns, jac=True, method="L-BFGS-B", options=options)
        unknowns = found.x
        if not (1e-6 * tolerance) ** 2 < found.fun < error / 4:
            break
        error = found.fun
    return min(sides, moved(unknowns)[0], key=lambda found: _largest_error(found, padded))
