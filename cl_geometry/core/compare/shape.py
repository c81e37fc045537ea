"""Whether the loss pins the optimum's shape, or unlike shapes are as good."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Indices, members
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.placing import class_points, moved
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.solvers.large.search import LargeSearch
from cl_geometry.core.solvers.limited import Search

_COMPARED_SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class NearestOptimum:
    """The optimum that descent reaches from Z. That descent is slow, so it runs on first use.

    Only sums over Z are kept, as the user may have overwritten Z by then.
    """

    optimum: Geometry
    cells: Indices  # The samples of a cell move as one point.
    start: ClassMeans
    moments: Moments

    @classmethod
    def of(cls, embedding: Embedding, moments: Moments, optimum: Geometry) -> Self | None:
        """Return None if there is only one optimum, or if the samples are too many to move."""
        weights, rows = optimum.weights, embedding.rows
        can_descend = (
            weights.tower_count == 1
            and weights.groups is None
            and weights.class_count <= limits.NEAREST_LABELS
        )
        if _is_alone(optimum, rows.shape[1]) or not can_descend:
            return None
        if len(weights) > limits.SPLIT_POINTS and embedding.means:
            return cls(optimum, weights.class_index, embedding.means, moments)
        cells = np.arange(len(weights))
        return cls(optimum, cells, ClassMeans.of(rows, cells, spherical=False), moments)

    @cached_property
    def geometry(self) -> Geometry:
        optimum, start = self.optimum, self.start.means
        problem = replace(optimum.problem, dim=start.shape[1])
        with Budget(progress=optimum.options.progress) as budget:
            if len(self.cells) <= limits.SPLIT_POINTS or limits.is_small(*start.shape):
                points = Search.of(problem, optimum.seed, budget).nearest(start, self.cells).centres
            else:
                points = LargeSearch.of(problem, optimum.seed, budget).nearest(start)
        return moved(optimum, BlockEmbedding.of_points(points, self.cells), dim=problem.dim)

    @cached_property
    def against_start(self) -> Moments:
        """The moments of Z and this optimum."""
        points = self.geometry.rows.read(members(self.cells))
        groups = self.start.means, self.start.spreads, np.bincount(self.cells)
        return self.moments.with_target(*groups, points)


def is_pinned(optimum: Geometry, width: int, nearest: NearestOptimum | None) -> bool:
    """False if a shape is known that is as good as the optimum and unlike it.

    The optimum with its classes renamed is tried first, and then the nearest optimum. Two towers
    have no such search, so their shape is pinned only if it is proved unique.
    """
    if optimum.weights.tower_count > 1 or _is_alone(optimum, width):
        return bool(optimum.unique)
    if optimum.unique is False or _has_loose_rivals(optimum, width):
        return False
    # On a circle, swapping every pair may only mirror the shape, so half of them are tried too.
    if any((other := _renamed(optimum, step)) and _is_rival(other, optimum) for step in (2, 4)):
        return False
    return not (nearest and _is_rival(nearest.geometry, optimum))


def fixes_cosines(optimum: Geometry) -> bool:
    """Say whether every optimum of two towers has the same cosines between the towers.

    By convexity that holds at the optimum with no limit on dimension. A gap too small to tell
    from 0 certifies many other shapes too, so the proved bound must account for most of it.
    """
    if optimum.weights.leaves_pairs_out:
        return False
    is_attained = optimum.min_dim is not None and optimum.min_dim <= optimum.dim
    is_tight = is_attained or optimum.solution.gap_bound >= tolerances.TIGHT_BOUND * optimum.gap
    return bool(optimum.unique) or (optimum.certified and is_tight)


def _has_loose_rivals(optimum: Geometry, width: int) -> bool:
    return optimum.solution.loose and width >= len(optimum.weights) - 1


def _is_alone(optimum: Geometry, width: int) -> bool:
    return bool(optimum.unique) and not _has_loose_rivals(optimum, width)


def _renamed(optimum: Geometry, step: int) -> Geometry | None:
    """Swap the points of classes that are next to each other in size, if only sizes count."""
    weights, embedding = optimum.weights, optimum.solution.embedding
    if weights.kinds is None or (point_of_class := class_points(optimum)) is None:
        return None
    ties = np.random.default_rng(0).random(weights.class_count)
    order: Indices = np.lexsort((ties, weights.class_sizes))
    first, second = order[:-1:step], order[1::step]
    point_of_class[first], point_of_class[second] = point_of_class[second], point_of_class[first]
    return moved(optimum, replace(embedding, point_of_sample=point_of_class[weights.class_index]))


def _is_rival(other: Geometry, optimum: Geometry) -> bool:
    rows = np.random.default_rng(0).permutation(len(optimum.weights))[:_COMPARED_SAMPLES]
    shapes = (geometry.rows.taken(rows) for geometry in (other, optimum))
    r2 = Moments.of(*shapes).procrustes_r2()
    own, of_all = tolerances.AS_GOOD
    as_good = optimum.gap + min(own * optimum.gap, of_all * optimum.collapsed_gap)
    return r2 is not None and r2 < tolerances.ALIKE and other.gap <= as_good + tolerances.CERTIFIED
