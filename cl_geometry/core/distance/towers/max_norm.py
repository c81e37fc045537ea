"""The shortest vectors whose inner products are given logits, which is the max-norm problem.

The max-norm γ of s is the least max ‖u_i‖ × max ‖v_j‖ with u_i · v_j = s_ij. By duality it is the
largest nuclear norm of Diag(√p) s Diag(√q) over distributions p and q. So any p and q give a lower
bound on γ, and the singular vectors at those p and q give factors, and with them an upper bound.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, squared_norms

Shift = Literal["none", "rows", "constant"]
"""What may be added to the logits: nothing, a number for each row, or one number for them all."""

_FLOOR = 1e-9  # the mass that is spread over all points, so that none is divided by zero
_CLOSED = 1e-7  # the relative distance between the bounds at which the search ends
_WORK, _MOST_STEPS = 1e11, 2_000  # the first counts multiplications
_EXACT_SHIFT_RANK = 300  # past this rank, the best constant is found only roughly
_PATIENCE = 20  # steps of the plain iteration between two searches by L-BFGS


class Factors(NamedTuple):
    """Rows u_i and v_j whose inner products are the logits, up to the allowed shifts."""

    rows: Floats
    columns: Floats

    @property
    def rank(self) -> int:
        return int(self.rows.shape[1])

    @property
    def norm(self) -> float:
        """The upper bound on the max-norm that these factors prove."""
        return math.sqrt(squared_norms(self.rows).max() * squared_norms(self.columns).max())


def low_rank(table: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
    """Return L, Σ and R of the singular value decomposition, less what ``noise`` can explain."""
    left, values, right = np.linalg.svd(table, full_matrices=False)
    rank = np.count_nonzero(values > 2 * noise * sum(map(math.sqrt, table.shape)))
    return left[:, :rank], values[:rank], right[:rank].T


def shortest_factors(logits: Floats, shift: Shift, noise: float) -> tuple[Factors, float]:
    """Return the shortest factors that were found, and a proved lower bound on their ``norm``."""
    from scipy.optimize import minimize

    mean = {"none": 0.0, "rows": logits.mean(axis=1, keepdims=True), "constant": logits.mean()}
    left, values, right = low_rank(logits - mean[shift], noise)
    if not len(values):
        return Factors(left, right), 0.0
    dual = _Dual(left * np.sqrt(values), right * np.sqrt(values), shift)
    work = len(values) ** 2 * (
        5 * sum(logits.shape) + 10 * len(values) * (1 + 9 * (shift == "constant"))
    )
    steps, roots = int(np.clip(_WORK / work, 1, _MOST_STEPS)), np.ones(sum(logits.shape))

    def stop_if_closed(_: Floats) -> None:
        if dual.is_closed:
            raise StopIteration

    # The plain iteration never loses a point that is needed, and L-BFGS is much the faster.
    while dual.steps < steps and not dual.is_closed:
        for _ in range(min(_PATIENCE, steps - dual.steps)):
            roots = dual.iterate(roots)
        if dual.steps < steps and not dual.is_closed:
            options = {"maxfun": min(steps - dual.steps, 300), "ftol": 0, "gtol": 0, "maxcor": 30}
            found = minimize(
                dual.objective,
                roots,
                jac=True,
                method="L-BFGS-B",
                callback=stop_if_closed,
                options=options,
            )
            roots = found.x
    assert dual.best is not None
    rows, columns = dual.best
    used = np.abs(rows).max(axis=0) * np.abs(columns).max(axis=0) > noise
    return Factors(rows[:, used], columns[:, used]), dual.lower


@dataclass
class _Dual:
    """The nuclear norm as a function of √p and √q. It remembers its best bounds."""

    left: Floats
    right: Floats
    shift: Shift
    lower: float = 0.0
    best: Factors | None = field(default=None)
    steps: int = 0

    @property
    def is_closed(self) -> bool:
        allowed = _CLOSED * max(self.steps / 100, 1)  # a search that crawls settles for less
        return self.best is not None and self.best.norm <= self.lower * (1 + allowed)

    def iterate(self, roots: Floats) -> Floats:
        """Give more mass to the points whose vectors are too long."""
        value, lengths = self._evaluate(parts := self._masses(roots))
        return np.sqrt(np.concatenate(parts) * lengths / value)

    def objective(self, roots: Floats) -> tuple[float, Floats]:
        """Return minus the logarithm of the nuclear norm, and its gradient."""
        value, lengths = self._evaluate(self._masses(roots))
        scaled = [part / (part @ part) for part in np.split(roots, [len(self.left)])]
        return -math.log(value), np.concatenate(scaled) * (1 - lengths / value)

    def _masses(self, roots: Floats) -> list[Floats]:
        parts = np.split(roots**2, [len(self.left)])
        return [(1 - _FLOOR) * part / part.sum() + _FLOOR / len(part) for part in parts]

    def _evaluate(self, masses: list[Floats]) -> tuple[float, Floats]:
        """Return the nuclear norm at the best shift, and the squared length of every vector."""
        self.steps += 1
        sides, (x, y) = [self.left, self.right], (np.sqrt(part)[:, None] for part in masses)
        if self.shift == "rows":  # the best shifts centre each row under q
            sides[1] = self.right - masses[1] @ self.right
        if self.shift == "constant":
            sides = [np.column_stack([side, np.ones(len(side))]) for side in sides]
        (left, a), (right, b) = np.linalg.qr(x * sides[0]), np.linalg.qr(y * sides[1])
        core, error = _with_best_constant(a, b) if self.shift == "constant" else (a @ b.T, 0.0)
        turn, values, back = np.linalg.svd(core, full_matrices=False)
        found = Factors(left @ (turn * values**0.5) / x, right @ (back.T * values**0.5) / y)
        self.lower = max(self.lower, float(values.sum()) - error)
        if self.best is None or found.norm < self.best.norm:
            self.best = found
        return float(values.sum()), np.concatenate([squared_norms(side) for side in found])


def _with_best_constant(a: Floats, b: Floats) -> tuple[Floats, float]:
    """Scale the last column's part of a bᵀ for the least nuclear norm, and bound the error."""
    from scipy.optimize import brentq

    core, x, y = a[:, :-1] @ b[:, :-1].T, a[:, -1], b[:, -1]
    core -= (x @ core @ y) * np.outer(x, y)

    def slope(constant: float) -> float:
        turn, _, back = np.linalg.svd(core + constant * np.outer(x, y), full_matrices=False)
        return float((x @ turn) @ (back @ y))

    # The norm is at least |constant|, which brackets its minimum, and its slope is at most 1.
    reach = 2 * float(np.linalg.norm(core, "nuc"))
    error = reach * (1e-14 if len(x) <= _EXACT_SHIFT_RANK else 1e-3)
    return core + brentq(slope, -reach, reach, xtol=error, disp=False) * np.outer(x, y), error
