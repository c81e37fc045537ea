"""Solve a few hundred labels that stand in for all, and interpolate the others between them.

That wins where the landmarks lie close beside the kernel's width, as they do for one column of
labels and often for two.
"""

from dataclasses import replace

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    Singles,
    means_by,
    members,
    row_blocks,
    squared_norms,
)
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.large.descents import projected
from cl_geometry.core.solvers.large.search import LargeSearch
from cl_geometry.core.solvers.large.targets import Crowd
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.weights.lazy import Weights

_UNREACHED = 1e13  # the dissimilarity of a zero weight: beyond any log-weight that is accepted
_CLOSE = 0.03  # the mean fall in log-weight to the nearest landmark, up to which they win
_CLOSE_ENOUGH = 0.002  # the same fall, at which no more landmarks are drawn
_FIRST_WIDTH = 16
_UNUSED = 1e-5  # the variance along an unused axis, in squared kernel widths
_PROGRESS = 1e-4  # steps on so few points are cheap, so they go on for longer than a large solve's
_RIDGE = 1e-6  # as a share of the kernel's largest eigenvalue


def landmarks_if_close(job: Job) -> Solution | None:
    search = LargeSearch.of(job.problem, job.seed, job.budget)
    chosen, nearest, falls = _choose(job.problem.weights, search.rng, job.budget)
    if search.crowd.anchors @ falls > _CLOSE:
        return None
    return _approximate(search, _interpolated(search, job, chosen, nearest), len(chosen), "")


def landmarks_regardless(job: Job) -> Solution:
    """Solve by landmarks even if they cover the labels poorly, and then descend from them."""
    weights, search = job.problem.weights, LargeSearch.of(job.problem, job.seed, job.budget)
    chosen, nearest, falls = _choose(weights, search.rng, job.budget)
    if unreached := weights.class_sizes[falls == _UNREACHED].sum():
        raise ValueError(
            f"W is too sparse for landmarks: {unreached:,} of {len(weights):,} samples have no "
            f"weight with any of {len(chosen)}; use method='auto'"
        )
    points, rest = _interpolated(search, job, chosen, nearest), ""
    if search.crowd.anchors @ falls > _CLOSE or not weights.positive:
        start = BlockEmbedding.of_points(points.astype(np.float64), weights.class_index)
        points, rest = search.refine(search.start(replace(job, starts=(start,))))
    return _approximate(search, points, len(chosen), rest and f", then {rest}")


def _approximate(search: LargeSearch, points: Singles, count: int, rest: str) -> Solution:
    method = f"approximate: descent on {count:,} weighted landmarks{rest}"
    caveat = (
        f"The optimum is approximate: it was solved on {count:,} landmarks, and the other "
        "samples were placed among them."
    )
    return replace(search.solution(points, method), caveat=caveat)


def _choose(
    weights: Weights, rng: np.random.Generator, budget: Budget
) -> tuple[Indices, Indices, Floats]:
    """Draw landmark classes as k-means++ draws its seeds.

    Also returns each class's nearest landmark, and how far its log-weight falls towards that.
    """
    sizes = weights.class_sizes
    chosen: list[int] = []
    nearest = np.zeros(len(sizes), dtype=np.intp)
    falls = np.full(len(sizes), _UNREACHED)
    while len(chosen) < limits.LANDMARKS and sizes @ falls > _CLOSE_ENOUGH * len(weights):
        cumulative = np.cumsum(sizes * falls)
        landmark = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
        row = weights.log_table(np.array([landmark]))[0]
        row = row.max() - row
        closer = row < falls
        closer[chosen], closer[landmark] = False, True
        falls[closer], nearest[closer] = row[closer], len(chosen)
        falls[landmark] = 0
        chosen.append(int(landmark))
        budget.step("choosing landmarks")
    return _centred(weights, np.array(chosen), nearest), nearest, falls


def _centred(weights: Weights, chosen: Indices, nearest: Indices) -> Indices:
    """Swap each landmark for the label nearest to the mean of those that it stands for.

    An offset from that mean would be an error of first order in the landmarks' spacing.
    """
    if weights.columns > 2:
        return chosen
    labels = np.hstack([factor.features for factor in weights.factors])
    offsets = (labels - means_by(nearest, labels, weights.class_sizes)[nearest]) / (
        labels.std(axis=0) + 1e-300
    )
    order = np.lexsort((squared_norms(offsets), nearest))
    return order[members(nearest[order])]


def _in_growing_width(search: LargeSearch, job: Job) -> Singles:
    """Double the axes until one is left unused. Spare axes cost time, and are slow to empty."""
    similarity, narrow = job.problem.similarity, replace(search, dim=min(search.dim, _FIRST_WIDTH))
    points = narrow.start(job)
    while True:
        points, _ = narrow.refine(points, _PROGRESS)
        thinnest = np.linalg.eigvalsh(points.T @ points)[0] / len(points)
        if narrow.dim == search.dim or thinnest < _UNUSED * similarity.width**2:
            return points
        narrow = replace(search, dim=min(search.dim, 2 * narrow.dim))
        noise = search.rng.normal(size=(len(points), narrow.dim - points.shape[1]))
        points = np.hstack([points, 0.01 * similarity.width * noise], dtype=np.float32)


def _interpolated(search: LargeSearch, job: Job, chosen: Indices, nearest: Indices) -> Singles:
    """Solve the landmarks, and extend them to every class by regression on the weights' kernel."""
    weights = job.problem.weights
    sizes = np.bincount(nearest, weights.class_sizes).astype(np.intp)
    solved = _in_growing_width(replace(search, crowd=Crowd.of_counts(chosen, sizes, sizes)), job)

    if not weights.positive:  # a kernel that may be cut off is indefinite, and fits wildly
        return solved[nearest]

    def kernel(classes: Indices | slice) -> Floats:
        logs = weights.log_table(classes, chosen)
        logs -= peak
        return np.exp(np.clip(logs, -100, 100, out=logs), out=logs)

    peak = weights.log_table(chosen, chosen).max()
    left, spectrum, right = np.linalg.svd(kernel(chosen))
    damped = spectrum / (spectrum**2 + (_RIDGE * spectrum[0]) ** 2)
    # A column of ones is fitted too. Where it does not come out as 1, the fit is not trusted.
    values = np.column_stack([solved, np.ones(len(solved))])
    coefficients = (right.T * damped) @ (left.T @ values)
    points = solved[nearest]
    for rows in row_blocks(len(points), len(chosen), least=256):
        fitted = kernel(rows) @ coefficients
        trusted = np.abs(fitted[:, -1:] - 1) < 0.1
        np.divide(
            fitted[:, :-1], fitted[:, -1:], out=points[rows], where=trusted, casting="same_kind"
        )
        job.budget.step("placing samples")
    return projected(points, job.problem.similarity)
