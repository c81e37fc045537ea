"""Descend on log(L - H) from given coordinates to a local optimum."""

import math
from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arrays import Floats, squared_norms, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import tolerated_force
from cl_geometry.core.solvers.lbfgs import Curvature
from cl_geometry.core.solvers.scaling import Scaling

_SUFFICIENT_DECREASE = 1e-4
_BACKTRACKS = 25


@dataclass(frozen=True)
class Iterate:
    """Coordinates with their gap. Each row is a block's centre, followed by its radius."""

    coordinates: Floats
    gap: float
    gradient: Floats
    imbalance: float  # the largest net force on a sample, as a multiple of the tolerated one


def evaluate(loss: BlockLoss, similarity: Similarity, coordinates: Floats) -> Iterate:
    if similarity.spherical:
        coordinates = unit_rows(coordinates)
    gap, gradient = loss.at_points(coordinates, similarity.sharpness)
    if similarity.spherical:
        gradient -= np.einsum("ij,ij->i", gradient, coordinates)[:, None] * coordinates
        tolerated = tolerated_force(loss, gap, similarity.temperature)
    else:  # lengths scale with √τ, so τ is only a choice of units
        tolerated = tolerated_force(loss, gap, 1.0) / math.sqrt(similarity.temperature)
    imbalance = math.sqrt((squared_norms(gradient / tolerated) / loss.fractions**2).max())
    return Iterate(coordinates, gap, gradient, imbalance)


def descend(
    loss: BlockLoss,
    similarity: Similarity,
    start: Floats,
    iterations: int,
    budget: Budget,
    imbalance: float = 0.3,
    scaling: Scaling | None = None,
    enough: float = 0.0,
) -> Iterate:
    """Take up to ``iterations`` L-BFGS steps, until ``imbalance`` or a gap of ``enough``."""
    here = evaluate(loss, similarity, start)
    scaling = scaling or Scaling.by_entry(loss, here.coordinates, similarity.sharpness, here.gap)
    longest = math.inf if similarity.spherical else 10 * np.ptp(start) + 1
    stage = f"descending in {start.shape[1] - 1} dimensions"

    def slope_of(iterate: Iterate) -> Floats:
        return scaling.slope(iterate.gradient) / (iterate.gap + loss.rounding)

    curvature, slope = Curvature(start.size), slope_of(here)
    for _ in range(iterations):
        if here.imbalance <= imbalance or here.gap <= max(enough, loss.rounding):
            break
        direction = scaling.move(-curvature.solve(slope) if curvature else -slope)
        length = np.abs(direction).max()
        wanted = min(length, longest if curvature else min(similarity.temperature, 1))
        there = _line_search(loss, similarity, here, direction * (wanted / length))
        budget.step(stage, here.gap)
        if there is None:
            if not curvature:
                break
            curvature = Curvature(start.size)
            continue
        new_slope = slope_of(there)
        curvature.update(scaling.step(there.coordinates - here.coordinates), new_slope - slope)
        here, slope = there, new_slope
    return here


def _line_search(
    loss: BlockLoss, similarity: Similarity, here: Iterate, direction: Floats
) -> Iterate | None:
    """A step that lowers the gap. Once rounding hides the change, the slope decides instead."""
    noise = 100 * loss.rounding + 1e-13 * here.gap
    slope, step, best = float(np.vdot(here.gradient, direction)), 1.0, None
    if not slope < 0:
        return None
    for _ in range(_BACKTRACKS):
        there = evaluate(loss, similarity, here.coordinates + step * direction)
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
