"""Polynomials under exp((t - 1)/τ) that are positive definite on the sphere in d dimensions.

Such a polynomial is f = Σ f_j P_j, with Gegenbauer polynomials P_j(1) = 1 and every f_j ≥ 0 for
j > 0. Delsarte's and Yudin's bounds, and so ours, depend on it only through f_0 and f(1).
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev

from cl_geometry.base.arrays import Floats

_CHECKED = np.linspace(-1, 1, 2**14 + 1)
_ROUNDS = 12  # of adding the cosines at which the polynomial broke through
_COLDEST = 1e-3  # below this τ, no polynomial of a modest degree follows the exponential


class Minorant(NamedTuple):
    mean: float | Floats  # f_0
    peak: float | Floats  # f(1)


def tangent(cosine: Floats, temperature: float) -> Minorant:
    """Return the tangent at a cosine. It has degree 1, and so serves in every dimension."""
    height = np.exp((cosine - 1) / temperature)
    return Minorant(height * (1 - cosine / temperature), height * (1 + (1 - cosine) / temperature))


def uniform_mean(dim: int, temperature: float) -> float:
    """Return the mean of exp((cos - 1)/τ) for uniform directions, exp(-1/τ) ₀F₁(; d/2; 1/4τ²)."""
    if temperature < _COLDEST:  # the mean falls with τ, and callers need it only from above
        return uniform_mean(dim, _COLDEST)
    order = np.arange(1, 50 + 2 / temperature)
    log_terms = np.cumsum(-np.log(4 * temperature**2 * order * (order + dim / 2 - 1)))
    return math.exp(np.logaddexp.reduce(log_terms, initial=0.0) - 1 / temperature)


@functools.lru_cache(maxsize=8)
def best_minorant(dim: int, temperature: float, price: float) -> Minorant:
    """Maximise f_0 - price × f(1) by linear programming, and prove that f stays under."""
    from scipy.optimize import linprog

    best, unit = Minorant(0.0, 0.0), uniform_mean(dim, temperature)
    if temperature < _COLDEST or unit < 1e-200:
        return best
    basis = _gegenbauer(max(dim, 2), degree=20 if dim <= 8 else 12)
    # In many dimensions, nearly all cosines lie within a few 1/√d of zero.
    near_zero = np.linspace(-1, 1, 41) * min(5 / math.sqrt(dim), 1)
    cosines = np.append(np.cos(np.linspace(0, np.pi, 61)), near_zero)
    gains = np.eye(len(basis))[0] - price
    for _ in range(_ROUNDS):
        heights = np.exp((cosines - 1) / temperature)
        programme = linprog(
            -gains,
            np.polynomial.chebyshev.chebvander(cosines, len(basis) - 1) @ basis.T,
            np.minimum(heights / unit, 1e9),
            bounds=(0, None),
            options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
        )
        if programme.x is None:
            break
        coefficients = unit * np.maximum(programme.x, 0)
        excess, worst = _excess(Chebyshev(coefficients @ basis), temperature)
        found = Minorant(coefficients[0] - excess, coefficients.sum() - excess)
        best = max(best, found, key=lambda f: float(f.mean - price * f.peak))
        # The loss moves by about excess / (f_0 + price), and only few points can be sharp.
        if excess < max(1e-8, 2e-8 / math.sqrt(price)) * (coefficients[0] + price) or not len(
            worst
        ):
            break
        cosines = np.append(cosines, worst)
    return best


def _gegenbauer(dim: int, degree: int) -> Floats:
    """Row j holds the Chebyshev coefficients of P_j, by the three-term recurrence."""
    basis = np.eye(degree + 1)
    for j in range(1, degree):
        raised = (2 * j + dim - 2) * np.polynomial.chebyshev.chebmulx(basis[j, : j + 1])
        basis[j + 1] = -j * basis[j - 1]
        basis[j + 1, : len(raised)] += raised
        basis[j + 1] /= j + dim - 2
    return basis


def _excess(polynomial: Chebyshev, temperature: float) -> tuple[float, Floats]:
    """Bound how far the polynomial exceeds the exponential on [-1, 1], and say where it does.

    Between two checked cosines h apart, the difference g rises by at most h²/8 × max(-g″). There
    g″ is within h × max|g‴| of its ends, and each term of g‴ is largest at the right.
    """
    step, exponential = _CHECKED[1] - _CHECKED[0], np.exp((_CHECKED - 1) / temperature)
    difference = polynomial(_CHECKED) - exponential
    bending = exponential / temperature**2 - polynomial.deriv(2)(_CHECKED)
    third = polynomial.deriv(3)(1.0) + exponential[1:] / temperature**3
    rise = step**2 / 8 * np.maximum(bending[1:] + step * third, 0)
    rounding = 1e-14 * polynomial(1.0)
    excess = (np.maximum(difference[:-1], difference[1:]) + rise).max() + rounding
    inner = difference[1:-1]
    peaks = _CHECKED[1:-1][(inner > 0) & (inner >= difference[:-2]) & (inner >= difference[2:])]
    return max(float(excess), 0.0), (peaks[:, None] + step * np.array([-8, 0, 8])).clip(
        -1, 1
    ).ravel()
