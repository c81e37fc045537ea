"""Descend on the sphere at a low rank, and raise the rank only as the certificate demands."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.solvers.block_descent import PointLandscape
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import Proof
from cl_geometry.core.solvers.point_loss import PointLoss
from cl_geometry.core.solvers.scaling import on_principal_axes

# Each round is half as long as all before it, up to this much work or else this many steps.
_ROUND_WORK, _ROUND_STEPS = 1.3e10, 100
_FIRST_ROUND = 20
_THIN = 1e-6  # a squared extent below which an axis may be dropped


def grow_rank(
    landscape: PointLandscape[Any], start: BlockPoints, iterations: int, budget: Budget
) -> Iterator[tuple[BlockPoints, Proof]]:
    """Yield the points after each round, until they are optimal and have no axis to spare."""
    loss, similarity = landscape.loss, landscape.similarity
    begun, goal, scaling = budget.spent, 0.1, None
    while (spent := budget.spent - begun) < iterations:
        longest = max(int(_ROUND_WORK / loss.work(start.dim + 1)), _ROUND_STEPS)
        stop = landscape.round(min(max(_FIRST_ROUND, spent // 2), longest), goal, start.dim)
        stop = stop._replace(iterations=min(stop.iterations, iterations - spent))
        here = landscape.descend(start, stop, budget, scaling)
        certificate = landscape.certify(here.points)
        budget.step("checking the certificate", here.gap)
        yield here.points, certificate

        start = _without_idle_axes(loss, here.points, certificate)
        if not certificate.optimal:
            start = _with_new_axes(loss, start, certificate, similarity.temperature)
            start = start._replace(centres=start.centres[:, : landscape.enough_dim])
            goal = min(goal, max(0.3 * here.imbalance, 1e-3))
        elif _extent(start) == _extent(here.points):
            return
        scaling = landscape.scaling_from(certificate, start)


def _extent(points: BlockPoints) -> tuple[int, int]:
    return points.dim, int(np.count_nonzero(points.radii))


def _without_idle_axes(loss: PointLoss, points: BlockPoints, certificate: Proof) -> BlockPoints:
    """Turn to principal axes, and drop what S pushes to zero, which descent only approaches."""
    centres, radii = on_principal_axes(loss, points)
    pushes = certificate.pushes(centres, loss.sizes)

    def idle(extent: Floats, push: Floats) -> np.ndarray:
        pushed = push > 10 * (certificate.slack + certificate.force)
        return extent < np.where(pushed, _THIN, tolerances.NEGLIGIBLE_VARIANCE)

    kept = ~idle((centres**2).max(axis=0, initial=0), pushes)
    return BlockPoints(centres[:, kept], radii * ~idle(radii**2, certificate.on_private_axes))


def _with_new_axes(
    loss: PointLoss, points: BlockPoints, certificate: Proof, temperature: float
) -> BlockPoints:
    """Add the directions of negative curvature that the present axes do not span."""
    roots = np.sqrt(loss.sizes)[:, None]
    centres, radii = points
    threshold = -0.1 * certificate.slack
    values, vectors = certificate.spectrum
    spanned, negative = np.linalg.qr(roots * centres)[0], vectors[:, values < threshold]
    outside = negative - spanned @ (spanned.T @ negative)
    axes = outside[:, squared_norms(outside.T) > 0.5][:, : 2 * centres.shape[1] + 2] / roots

    # The further from optimal, the longer the first step along a new axis.
    urgency = min(certificate.slack / certificate.force * tolerances.CONVERGED, 0.1)
    length = math.sqrt(0.1 * urgency * min(temperature, 1))
    if axes.size:
        axes *= length / np.sqrt(squared_norms(axes).max())
    radii = np.where(certificate.on_private_axes < threshold, np.maximum(radii, length), radii)
    return BlockPoints(np.column_stack([centres, axes]), radii)
