"""The geometry that a recommender learned, on the unit sphere."""

import functools
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.compare.most_uniform import most_uniform
from cl_geometry.core.scoring.spread import alignment, effective_rank, uniformity
from cl_geometry.training.evaluation import Metrics

_PAIRS, _NODES = 100_000, 5_000  # A fixed sample of this size stands in for any more.


def pair_alignment(users: Floats, items: Floats, pairs: Indices) -> float | None:
    """Measure the alignment of the pairs whose user and item both have a non-zero embedding."""
    directed = np.isin(pairs[:, 0], np.flatnonzero(users.any(axis=1)))
    directed &= np.isin(pairs[:, 1], np.flatnonzero(items.any(axis=1)))
    pairs = _sample(pairs[directed], _PAIRS)
    return alignment(users[pairs[:, 0]], items[pairs[:, 1]]) if len(pairs) else None


def spread(users: Floats, items: Floats, train: Indices) -> Metrics:
    """Measure the uniformity and rank of the users and items that have a training pair."""
    users, items = users[np.unique(train[:, 0])], items[np.unique(train[:, 1])]
    sides = {"user": users[users.any(axis=1)], "item": items[items.any(axis=1)]}
    found: Metrics = {
        f"{side}_uniformity": uniformity(_sample(rows, _NODES)) if len(rows) > 1 else None
        for side, rows in sides.items()
    }
    nodes = np.concatenate(list(sides.values()))
    return found | {"effective_rank": effective_rank(directions(nodes)) if len(nodes) else None}


def prototype_spread(users: Floats, items: Floats) -> Metrics:
    """Return the two sides' mean uniformity, and the best that as many points can reach."""
    return {
        "prototype_uniformity": (uniformity(users) + uniformity(items)) / 2,
        "best_uniformity": _best(*users.shape) if len(users) <= limits.UNIFORM_POINTS else None,
    }


@functools.cache
def _best(count: int, dim: int) -> float:
    return most_uniform(count, dim).uniformity


def _sample(rows: Any, most: int) -> Any:
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]
