"""Whether the loss pins the optimum's shape, or unlike shapes are as good."""

from dataclasses import replace

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.placing import class_points, moved
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.solvers.large.search import LargeSearch
from cl_geometry.core.solvers.limited import Search

_COMPARED_SAMPLES = 20_000


def nearest_optimum(learned: Rows, optimum: Geometry) -> Geometry | None:
    """The optimum that descent reaches from Z, where there may be several."""
    weights, width = optimum.weights, learned.shape[1]
    can_descend = weights.tower_count == 1 and weights.class_count <= limits.NEAREST_LABELS
    if _is_alone(optimum, width) or not can_descend:
        return None
    problem, few = replace(optimum.problem, dim=width), len(weights) <= limits.SPLIT_POINTS
    cells = np.arange(len(weights)) if few else weights.class_index
    start = np.concatenate([means for _, means in learned.class_means(cells)])
    with Budget(progress=optimum.options.progress) as budget:
        if few or limits.is_small(len(start), width):
            points: Floats = Search.of(problem, optimum.seed, budget).nearest(start, cells).centres
        else:
            points = LargeSearch.of(problem, optimum.seed, budget).nearest(start)
    return moved(optimum, BlockEmbedding.of_points(points, cells), dim=width)


def is_pinned(optimum: Geometry, width: int, nearest: Geometry | None) -> bool:
    """False if a shape is known that is as good as the optimum and unlike it.

    The shapes that are tried are the nearest optimum and the optimum with its classes renamed.
    Two towers have no such search, so their shape is pinned only if it is proved unique.
    """
    if optimum.weights.tower_count > 1 or _is_alone(optimum, width):
        return bool(optimum.unique)
    if optimum.unique is False or _has_loose_rivals(optimum, width):
        return False
    others = filter(None, [_renamed(optimum), nearest])
    return not any(_is_rival(other, optimum) for other in others)


def fixes_cosines(optimum: Geometry) -> bool:
    """Say whether every optimum of two towers has the same cosines between the towers.

    By convexity that holds at the optimum with no limit on dimension. A gap too small to tell
    from 0 certifies many other shapes too, so the proved bound must account for most of it.
    """
    is_attained = optimum.min_dim is not None and optimum.min_dim <= optimum.dim
    is_tight = is_attained or optimum.solution.gap_bound >= tolerances.TIGHT_BOUND * optimum.gap
    return bool(optimum.unique) or (optimum.certified and is_tight)


def _has_loose_rivals(optimum: Geometry, width: int) -> bool:
    return optimum.solution.loose and width >= len(optimum.weights) - 1


def _is_alone(optimum: Geometry, width: int) -> bool:
    return bool(optimum.unique) and not _has_loose_rivals(optimum, width)


def _renamed(optimum: Geometry) -> Geometry | None:
    """Swap the points of classes that are next to each other in size, if only sizes count."""
    weights, embedding = optimum.weights, optimum.solution.embedding
    if weights.kinds is None or (point_of_class := class_points(optimum)) is None:
        return None
    ties = np.random.default_rng(0).random(weights.class_count)
    order: Indices = np.lexsort((ties, weights.class_sizes))
    first, second = order[:-1:2], order[1::2]
    point_of_class[first], point_of_class[second] = point_of_class[second], point_of_class[first]
    return moved(optimum, replace(embedding, point_of_sample=point_of_class[weights.class_index]))


def _is_rival(other: Geometry, optimum: Geometry) -> bool:
    rows = np.random.default_rng(0).permutation(len(optimum.weights))[:_COMPARED_SAMPLES]
    shapes = (geometry.rows.taken(rows) for geometry in (other, optimum))
    r2 = Moments.of(*shapes).procrustes_r2()
    own, of_all = tolerances.AS_GOOD
    as_good = optimum.gap + min(own * optimum.gap, of_all * optimum.collapsed_gap)
    return r2 is not None and r2 < tolerances.ALIKE and other.gap <= as_good + tolerances.CERTIFIED
