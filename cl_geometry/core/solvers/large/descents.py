"""The two descents of a large solve: on sampled blocks of points, and on all pairs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cl_geometry.base.arrays import Array, Floats, Indices, Singles
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.descent import Iterate, Stop, descend
from cl_geometry.core.solvers.large.targets import Target
from cl_geometry.core.solvers.large.tiled_loss import tiled_loss
from cl_geometry.core.solvers.scaling import Scaling

Points = TypeVar("Points", Floats, Singles)

_MOMENTUM, _MEMORY = 0.8, 0.95  # Adam's two rates of forgetting, for a run of few steps


def projected(points: Points, similarity: Similarity) -> Points:
    """Move the points, in place, to where the metric allows: the unit sphere, or anywhere."""
    if similarity.spherical:
        points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    return points


def along_sphere(gradient: Points, points: Points, similarity: Similarity) -> Points:
    """Under cosine, remove in place the part of each gradient that points off the sphere."""
    if similarity.spherical:
        gradient -= np.einsum("ij,ij->i", gradient, points)[:, None] * points
    return gradient


@dataclass(frozen=True)
class TiledLandscape:
    target: Target
    similarity: Similarity
    rounding = 1e-8

    def project(self, position: Array) -> Any:
        return projected(
            position.astype(np.float32, copy=False).reshape(len(self.target.crowd.classes), -1),
            self.similarity,
        ).ravel()

    def evaluate(self, position: Array) -> Iterate:
        points = position.reshape(len(self.target.crowd.classes), -1)
        gap, gradient, _ = tiled_loss(points, self.target, self.similarity)
        slope: Array = along_sphere(gradient, points, self.similarity).ravel() / len(points)
        return Iterate(position, max(gap, 0.0), slope, math.inf)


def descend_on_all_pairs(
    points: Singles, target: Target, similarity: Similarity, stop: Stop, budget: Budget
) -> Singles:
    """Run L-BFGS, with each point scaled by its mass and each principal axis by its variance."""
    crowd, sharpness = target.crowd, similarity.sharpness
    # A point is as stiff as the probability that it gives to other points and gets from them.
    given = crowd.anchors * (1 - crowd.copies / tiled_loss(points, target, similarity).normalisers)
    total = max(given.sum(), 1e-9)
    masses = (given / total + crowd.candidates / crowd.candidates.sum()).astype(np.float32) / 2
    centred = points - masses @ points
    variances, axes = np.linalg.eigh(centred.T @ (masses[:, None] * centred))
    points = (points if similarity.spherical else centred) @ axes
    landscape = TiledLandscape(target, similarity)
    here = landscape.evaluate(landscape.project(points.ravel()))
    # A softmax spreads no further along an axis than the points do, or than its own width.
    spreads = np.clip(2 * sharpness * variances, 0, 1)
    stiffness = np.outer(masses, total * (spreads + 1e-4) + min(here.gap, 1))
    reach = np.sqrt((here.gap + landscape.rounding) / (4 * sharpness * stiffness), dtype=np.float32)
    stage = f"descending on all pairs in {points.shape[1]} dimensions"
    last = descend(
        landscape,
        here,
        Scaling(reach.ravel()),
        (0.3 * similarity.width, 3 * similarity.width),
        stop,
        budget,
        stage,
    )
    return last.position.astype(np.float32, copy=False).reshape(points.shape)


def descend_on_samples(
    points: Points,
    gradient_at: Callable[[Points], Points],
    similarity: Similarity,
    passes: int,
    rate: float,
    budget: Budget,
) -> Points:
    """Run Adam on gradients that are drawn afresh, with one step size for each point.

    The first step is ``rate`` kernel widths long, and the last has no length.
    """
    points, mean, size = points.copy(), np.zeros_like(points), np.zeros(len(points), np.float32)
    for done in range(passes):
        gradient = along_sphere(gradient_at(points), points, similarity)
        size += (1 - _MEMORY) * (np.einsum("ij,ij->i", gradient, gradient) - size)
        gradient -= mean
        gradient *= 1 - _MOMENTUM
        mean += gradient
        step = (
            rate
            * similarity.width
            * (1 - done / passes)
            * math.sqrt(1 - _MEMORY ** (done + 1))
            / (1 - _MOMENTUM ** (done + 1))
        )
        points -= np.multiply(mean, (step / (np.sqrt(size) + 1e-18))[:, None], out=gradient)
        projected(points, similarity)
        budget.step(f"descending on samples in {points.shape[1]} dimensions")
    return points


def summed_gradient(
    points: Singles, parts: Iterable[tuple[Indices, Target]], similarity: Similarity
) -> Singles:
    """Sum the gradients of some smaller problems, each of which uses distinct points."""
    total = np.zeros_like(points)
    for rows, target in parts:
        total[rows] += tiled_loss(points[rows], target, similarity).gradient / len(rows)
    return total
