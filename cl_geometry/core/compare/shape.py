"""What an r² against the optimum is worth: its chance level, and the other optima there are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.placing import class_points, moved
from cl_geometry.core.compare.r2 import Moments, Rows
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.large.search import LargeSearch
from cl_geometry.core.solvers.limited import Search

_SHUFFLE_WORK, _MOST_SHUFFLES = 10**8, 10  # The work counts products of coordinates.
_COMPARED_SAMPLES, _SHUFFLED_SAMPLES = 20_000, 100_000

NEED_A_PINNED_SHAPE = [
    chance + name
    for name in ("similarity_r2", "procrustes_r2", "class_mean_r2")
    for chance in ("", "chance_")
]
"""The fields of a comparison that mean nothing against one of many unlike optima."""


class Chance(NamedTuple):
    similarity_r2: float | None
    procrustes_r2: float | None


def by_chance(learned: Rows, target: Rows) -> Chance:
    """Both r² with the rows shuffled. Few rows score by luck, so they are shuffled often."""
    samples, width = min(learned.shape[0], _SHUFFLED_SAMPLES), learned.shape[1]
    rng, scores = np.random.default_rng(0), []
    if samples < learned.shape[0]:
        rows = np.sort(rng.permutation(learned.shape[0])[:samples])
        learned, target = learned.taken(rows), target.taken(rows)
    for _ in range(int(np.clip(_SHUFFLE_WORK / (samples * (width + 30) ** 2), 1, _MOST_SHUFFLES))):
        moments = Moments.of(learned, target.taken(rng.permutation(samples)))
        scores.append((moments.similarity_r2(), moments.procrustes_r2()))
    return Chance(*(None if None in r2 else float(np.mean(r2)) for r2 in zip(*scores, strict=True)))


def means_by_chance(learned: Rows, class_index: Indices, target: Rows) -> float | None:
    """The Procrustes r² of the class means, with the samples dealt to the classes at random."""
    dealt = np.random.default_rng(0).permutation(class_index)
    means = np.concatenate([block for _, block in learned.class_means(dealt)])
    return Moments.of(Rows.of_array(means, False), target).procrustes_r2()


def nearest_optimum(learned: Rows, optimum: Geometry) -> Geometry | None:
    """The optimum that descent reaches from Z, where there may be several."""
    weights, width = optimum.weights, learned.shape[1]
    if _is_alone(optimum, width) or weights.class_count > limits.NEAREST_LABELS:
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
    """
    if _is_alone(optimum, width):
        return True
    if optimum.unique is False or _has_loose_rivals(optimum, width):
        return False
    others = filter(None, [_renamed(optimum), nearest])
    return not any(_is_rival(other, optimum) for other in others)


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
    shapes = (Rows.of(geometry, "geometry", False).taken(rows) for geometry in (other, optimum))
    r2 = Moments.of(*shapes).procrustes_r2()
    own, of_all = tolerances.AS_GOOD
    as_good = optimum.gap + min(own * optimum.gap, of_all * optimum.collapsed_gap)
    return r2 is not None and r2 < tolerances.ALIKE and other.gap <= as_good + tolerances.CERTIFIED
