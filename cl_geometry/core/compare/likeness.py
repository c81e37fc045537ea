"""How alike an embedding is to the optimum, beside what shuffled rows would score."""

from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.core.compare.tower_likeness import tower_likeness
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_SHUFFLE_WORK, _MOST_SHUFFLES = 10**8, 10  # The work counts products of coordinates.
_SHUFFLED_SAMPLES = 100_000


def likeness(
    embedding: Embedding, target: Geometry, moments: Moments, is_pinned: bool
) -> dict[str, Any]:
    """Return the fields of a ``Comparison`` that are about shape."""
    learned, predicted, weights = embedding.rows, target.rows, embedding.weights
    variance, predicted_variance = moments.variance(0), moments.variance(1)
    within = embedding.within_class_variance(variance, moments.mean)
    predicted_within = weights.class_sizes @ target.groups.class_variances() / weights.sample_count
    fields = dict.fromkeys(["similarity_r2", "procrustes_r2"]) | {
        "within_class_spread": max(within / variance, 0.0) if variance else 0.0,
        "predicted_within_class_spread": float(predicted_within) / (predicted_variance or 1.0),
        "effective_rank": moments.effective_rank(0),
        "predicted_effective_rank": moments.effective_rank(1),
        "collapsed": variance <= tolerances.COLLAPSED * predicted_variance,
    }
    if isinstance(weights, TwoTowerWeights):
        return fields | tower_likeness(weights, learned, target, is_pinned)
    if is_pinned:
        fields |= moments.both_r2() | _by_chance(learned, predicted)
    return fields


def _by_chance(learned: Rows, target: Rows) -> dict[str, float | None]:
    """Both r² with the rows shuffled. Few rows score by luck, so they are shuffled often."""
    samples, width = min(learned.shape[0], _SHUFFLED_SAMPLES), learned.shape[1]
    rng = np.random.default_rng(0)
    if samples < learned.shape[0]:
        kept = np.sort(rng.permutation(learned.shape[0])[:samples])
        learned, target = learned.taken(kept), target.taken(kept)
    count = int(np.clip(_SHUFFLE_WORK / (samples * (width + 30) ** 2), 1, _MOST_SHUFFLES))
    shuffled = (target.taken(rng.permutation(samples)) for _ in range(count))
    shuffles = [Moments.of(learned, rows).both_r2() for rows in shuffled]
    means = {name: np.array([one[name] for one in shuffles], float).mean() for name in shuffles[0]}
    return {f"chance_{name}": None if np.isnan(r2) else float(r2) for name, r2 in means.items()}


def means_by_chance(embedding: Embedding, target: Rows) -> float | None:
    """The Procrustes r² of the class means, with the samples dealt to the classes at random."""
    dealt = np.random.default_rng(0).permutation(embedding.weights.class_index)
    means = np.concatenate([block for _, block in embedding.rows.class_means(dealt)])
    return Moments.of(Rows.of(means, False), target).procrustes_r2()
