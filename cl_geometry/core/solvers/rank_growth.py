"""Descend on the sphere at a low rank, and raise the rank only as the certificate demands."""

import math
from collections.abc import Iterator

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_descent import BlockLandscape
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import Certificate, block_cosines, certify
from cl_geometry.core.solvers.descent import Stop
from cl_geometry.core.solvers.scaling import SpectralScaling, on_principal_axes

_FIRST_ROUND = 20  # iterations between looks at the certificate, which then grow by half
_ROUND_WORK = 1.3e10  # up to this much, in the units of BlockLoss.work
_LOW_RANK = 16  # or an eighth of the blocks: past that, rescaling by S costs more than it saves
_THIN = 1e-6  # a squared extent below which an axis may be dropped


def grow_rank(
    loss: BlockLoss, similarity: Similarity, start: BlockPoints, iterations: int, budget: Budget
) -> Iterator[tuple[BlockPoints, Certificate]]:
    """Yield the points after each round, until they are optimal and have no axis to spare."""
    begun, goal, scaling = budget.spent, 0.1, None
    while (spent := budget.spent - begun) < iterations:
        longest = max(int(_ROUND_WORK / loss.work(start.dim + 1)), 5 * _FIRST_ROUND)
        steps = min(max(_FIRST_ROUND, spent // 2), longest, iterations - spent)
        here = BlockLandscape(loss, similarity).descend(start, Stop(steps, goal), budget, scaling)
        certificate = certify(loss, block_cosines(loss, here.points), similarity.temperature)
        budget.step("checking the certificate", here.gap)
        yield here.points, certificate

        start = _without_idle_axes(loss, here.points, certificate)
        if not certificate.optimal:
            start = _with_new_axes(loss, start, certificate, similarity.temperature)
            goal = min(goal, max(0.3 * here.imbalance, 1e-3))
        elif _extent(start) == _extent(here.points):
            return
        scaling = None
        if start.dim < max(_LOW_RANK, len(loss) // 8):
            scaling = SpectralScaling.by_mode(loss, start, similarity.temperature, certificate)


def _extent(points: BlockPoints) -> tuple[int, int]:
    return points.dim, int(np.count_nonzero(points.radii))


def _without_idle_axes(
    loss: BlockLoss, points: BlockPoints, certificate: Certificate
) -> BlockPoints:
    """Turn to principal axes, and drop what S pushes to zero, which descent only approaches."""
    centres, radii = on_principal_axes(loss, points)
    weighted = np.sqrt(loss.sizes)[:, None] * centres
    pushes = np.einsum("ij,ij->j", weighted, certificate.between @ weighted)
    pushes /= np.maximum(squared_norms(weighted.T), 1e-300)

    def idle(extent: Floats, push: Floats) -> np.ndarray:
        pushed = push > 10 * (certificate.slack + certificate.force)
        return extent < np.where(pushed, _THIN, tolerances.NEGLIGIBLE_VARIANCE)

    kept = ~idle((centres**2).max(axis=0, initial=0), pushes)
    return BlockPoints(centres[:, kept], radii * ~idle(radii**2, certificate.within_blocks))


def _with_new_axes(
    loss: BlockLoss, points: BlockPoints, certificate: Certificate, temperature: float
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
    radii = np.where(certificate.within_blocks < threshold, np.maximum(radii, length), radii)
    return BlockPoints(np.column_stack([centres, axes]), radii)
