"""Descend on log(L - H) to a local optimum, given a value, a gradient and a projection."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.solvers.lbfgs import Curvature
from cl_geometry.core.solvers.scaling import Scaling

_SUFFICIENT_DECREASE = 1e-4
_BACKTRACKS = 25
_FEWEST_STEPS = 5  # over which progress is judged
_CONVERGING = 3.0  # A shape will soon converge if its forces fell by this factor in those steps.
_REACH = 5.0  # A certificate is worth going on for if it takes this many times their gain.
_STEPS_BETWEEN_LOOKS = 10  # at the certificate and at the preconditioner, which grows stale


class Iterate(NamedTuple):
    position: Floats
    gap: float
    gradient: Floats
    imbalance: float  # the largest net force on a sample, as a multiple of the tolerated one


class Landscape(Protocol):
    """A gap as a function of one vector of unknowns."""

    @property
    def rounding(self) -> float:
        """The rounding error of a gap, beyond its relative one."""

    def project(self, position: Floats) -> Floats:
        """Return the nearest position that the metric allows."""

    def evaluate(self, position: Floats) -> Iterate:
        """Return the gap at an allowed position, and its gradient along the allowed ones."""


@dataclass
class Progress:
    """Follows one search, and says when further steps would not change what is reported.

    It judges by the last third of the steps, which gain about as much as all later ones would.
    """

    share: float  # A gain is negligible below this share of the gap,
    nats: float = 0.0  # or below this many nats.
    free_steps: int = 0  # These are so cheap that they are taken whatever they gain.
    best_gap: float = 0.0  # A gap that comes close enough to this one can be certified.
    seeks_shape: bool = False  # whether to go on for as long as the shape is converging quickly
    has_stalled: bool = False
    _gaps: list[float] = field(default_factory=list)
    _imbalances: list[float] = field(default_factory=list)  # the least up to each step

    def record(self, here: Iterate) -> None:
        self._gaps.append(here.gap)
        self._imbalances.append(min([here.imbalance, *self._imbalances[-1:]]))
        steps = max(len(self._gaps) // 3, _FEWEST_STEPS)
        if len(self._gaps) > max(steps, self.free_steps):
            gain = self._gaps[-1 - steps] - here.gap
            is_converging = _CONVERGING * self._imbalances[-1] < self._imbalances[-1 - steps]
            nears_proof = 0 < here.gap - self.best_gap - tolerances.CERTIFIED < _REACH * gain
            is_negligible = gain < max(self.share * here.gap, self.nats)
            self.has_stalled = is_negligible and not (
                nears_proof or (self.seeks_shape and is_converging)
            )


class Stop(NamedTuple):
    """A descent ends when it reaches any one of these."""

    iterations: int
    imbalance: float = 0.3
    gap: float = 0.0
    progress: Progress | None = None
    is_proved: Callable[[Floats], bool] | None = None  # it is asked every few steps


def descend(
    landscape: Landscape,
    here: Iterate,
    scaling: Scaling,
    step_limits: tuple[float, float],
    stop: Stop,
    budget: Budget,
    stage: str,
) -> Iterate:
    """Take L-BFGS steps. ``step_limits`` bound the first move of an unknown, and any later one."""
    first, longest = step_limits

    def slope_of(iterate: Iterate) -> Floats:
        return scaling.slope(iterate.gradient) / (iterate.gap + landscape.rounding)

    precondition = scaling.preconditioner(here.position, here.gap)
    curvature, slope = Curvature(here.position.size, bool(precondition)), slope_of(here)
    for taken in range(stop.iterations):
        if stop.progress:
            stop.progress.record(here)
            if stop.progress.has_stalled:
                break
        if here.imbalance <= stop.imbalance or here.gap <= max(stop.gap, landscape.rounding):
            break
        if taken and taken % _STEPS_BETWEEN_LOOKS == 0:
            if stop.is_proved and stop.is_proved(here.position):
                break
            precondition = scaling.preconditioner(here.position, here.gap)
        direction = scaling.move(-curvature.solve(slope, precondition))
        length = np.abs(direction).max()
        wanted = min(length, longest if curvature else first)
        there = _line_search(landscape, here, direction * (wanted / length))
        budget.step(stage, here.gap)
        if there is None:
            if not curvature:
                break
            curvature = Curvature(here.position.size, bool(precondition))
            continue
        new_slope = slope_of(there)
        curvature.update(scaling.step(there.position - here.position), new_slope - slope)
        here, slope = there, new_slope
    return here


def _line_search(landscape: Landscape, here: Iterate, direction: Floats) -> Iterate | None:
    """Find a step that lowers the gap. Once rounding hides the change, the slope decides."""
    noise = 100 * landscape.rounding + 1e-13 * here.gap
    slope, step, best = float(np.vdot(here.gradient, direction)), 1.0, None
    if not slope < 0:
        return None
    for _ in range(_BACKTRACKS):
        there = landscape.evaluate(landscape.project(here.position + step * direction))
        new_slope = float(np.vdot(there.gradient, direction))
        promised = here.gap * math.exp(_SUFFICIENT_DECREASE * step * slope / here.gap)
        lower = there.gap < promised - noise or (
            there.gap <= here.gap + noise and new_slope <= -0.8 * slope
        )
        if not lower or (best is not None and there.gap > best.gap + noise):
            if best is not None:
                return best
            step *= 0.3
        elif step >= 1 and new_slope * here.gap < 0.9 * slope * there.gap:
            best, step = there, 4 * step  # still as steep as it was: go further
        else:
            return there
    return best
