"""Limited-memory BFGS directions.

SciPy's minimiser stops when rounding hides the change in the value, long before the shape has
converged, and cannot keep rows on the sphere. The caller does the line search for that reason.
"""

from collections.abc import Callable

import numpy as np

from cl_geometry.base.arrays import Floats


class Curvature:
    """An inverse Hessian from the last few steps, in the compact form of Byrd et al. (1994)."""

    def __init__(self, size: int, is_preconditioned: bool) -> None:
        # A long memory pays only while it stays in cache, and has stiff directions to learn.
        memory = 32 if size < 2_000 and not is_preconditioned else 8
        # A ring of steps s and gradient changes y. A direction needs no more than float32.
        self._pairs = np.zeros((memory, 2, size), np.float32)
        self._inverse = np.zeros((memory, memory))  # of the triangle sᵢ·yⱼ, i no later than j
        self._changes = np.zeros((memory, memory))  # yᵢ·yⱼ
        self._scale = 0.0
        self._seen = 0

    def __bool__(self) -> bool:
        return self._seen > 0

    def _products(self, vector: Floats) -> Floats:
        products = self._pairs.reshape(-1, len(vector)) @ vector.astype(np.float32)
        return products.astype(np.float64).reshape(-1, 2).T

    def update(self, step: Floats, change: Floats) -> None:
        along = step @ change
        # A pair with next to no curvature would overflow float32 once it is scaled.
        if not along > 1e-30 * max(step @ step, change @ change):
            return
        slot = self._seen % len(self._pairs)
        self._seen += 1
        unit = (
            float(along) ** -0.5
        )  # scaling a pair changes nothing, and keeps it in float32's range
        change = unit * change
        self._pairs[slot, 0], self._pairs[slot, 1] = unit * step, change
        with_steps, with_changes = self._products(change)
        self._inverse[slot] = self._inverse[:, slot] = 0
        self._inverse[:, slot] = -(self._inverse @ with_steps)
        self._inverse[slot, slot] = 1
        self._changes[slot] = self._changes[:, slot] = with_changes
        self._scale = float(1 / with_changes[slot])

    def solve(self, gradient: Floats, precondition: Callable[[Floats], Floats] | None) -> Floats:
        """Apply the inverse Hessian. Before any step it is ``precondition``, or else 1."""
        if not self:
            return precondition(gradient) if precondition else gradient
        with_steps, with_changes = self._products(gradient)
        first = self._inverse @ with_steps
        if precondition:
            steps, changes = self._pairs[:, 0], self._pairs[:, 1]
            latest = changes[(self._seen - 1) % len(changes)]
            both = precondition(np.array([gradient - first.astype(np.float32) @ changes, latest]))
            rest: Floats = both[0] / (latest @ both[1])
            second = (first - changes @ rest.astype(np.float32)) @ self._inverse
            rest += second.astype(np.float32) @ steps
            return rest
        second = first + self._scale * (self._changes @ first - with_changes)
        mix = np.empty((len(first), 2), np.float32)
        mix[:, 0], mix[:, 1] = second @ self._inverse, -self._scale * first
        return self._scale * gradient + mix.ravel() @ self._pairs.reshape(-1, len(gradient))
