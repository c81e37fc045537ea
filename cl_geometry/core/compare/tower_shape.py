"""How alike two towers are to their optimum, from d × d moments and with no m × n array."""

from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, row_blocks, squared_norms
from cl_geometry.core.compare.comparison import fixes_cosines
from cl_geometry.core.compare.r2 import Moments, Rows, r2_of
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.tower_pairs import Towers
from cl_geometry.core.weights.towers.two_towers import COLUMNS, ROWS, TwoTowerWeights

_FEW_ROWS, _SHUFFLES = 200, 10  # Few rows score by luck, so they are shuffled often.


def shape_fields(towers: Towers, optimum: Geometry) -> dict[str, Any]:
    """Return the fields of a ``Comparison`` that are about shape."""
    weights = optimum.problem.tower_weights
    learned, predicted = (
        Rows.of_array(np.concatenate(towers), True),
        Rows.of(optimum, "geometry", False),
    )
    samples, seen = np.arange(weights.sample_count), weights.seen_samples
    rows, columns = (samples[tower.samples][seen[tower.samples]] for tower in weights.towers)
    by_row, by_column = (_joint_moments(learned, predicted, own, own) for own in (rows, columns))
    width, moments = learned.shape[1], Moments.of(learned, predicted)
    rng = np.random.default_rng(0)
    shuffles = (
        _joint_moments(learned, predicted, rng.permutation(rows), rows)
        for _ in range(_SHUFFLES if len(rows) <= _FEW_ROWS else 1)
    )
    by_chance = [_cosine_r2(shuffled, by_column, width, weights) for shuffled in shuffles]
    # The trace of a tower's covariance, for the learned axes and for the predicted ones.
    spreads = [
        sum(
            float(square.diagonal()[axes].sum() - mean[axes] @ mean[axes])
            for mean, square in (by_row, by_column)
        )
        for axes in (slice(0, width), slice(width, None))
    ]
    between = sum(
        float(weights.class_sizes[classes] @ squared_norms(means - moments.mean))
        for classes, means in learned.class_means(weights.class_index)
    )
    variance, is_unique = moments.variance(0), bool(optimum.unique)
    overlap = (len(rows) * by_row[1] + len(columns) * by_column[1])[:width, width:] / seen.sum()
    r2 = _cosine_r2(by_row, by_column, width, weights) if fixes_cosines(optimum) else None
    return {
        "similarity_r2": r2,
        "chance_similarity_r2": None if r2 is None else float(np.array(by_chance).mean()),
        "procrustes_r2": min(2 * float(np.linalg.norm(overlap, "nuc")) - 1, 1.0)
        if is_unique
        else None,
        "nearest_similarity_r2": None,
        "nearest_procrustes_r2": None,
        "modality_gap": float(np.linalg.norm((by_row[0] - by_column[0])[:width])),
        "predicted_modality_gap": optimum.modality_gap if is_unique else None,
        "shape_is_pinned": is_unique,
        "within_class_spread": max(1 - between / len(samples) / variance, 0.0) if variance else 0.0,
        "predicted_within_class_spread": 0.0,
        "effective_rank": moments.effective_rank(0),
        "predicted_effective_rank": moments.effective_rank(1),
        "collapsed": spreads[0] <= tolerances.COLLAPSED * spreads[1],
    }


def _joint_moments(
    learned: Rows, predicted: Rows, own: Indices, theirs: Indices
) -> tuple[Floats, Floats]:
    """Return the mean of x and of x xᵀ, where x is a learned row followed by a predicted one."""
    width = learned.shape[1] + predicted.shape[1]
    mean, square = np.zeros(width), np.zeros((width, width))
    for block in row_blocks(len(own), width, least=256):
        joint = np.hstack([learned.read(own[block]), predicted.read(theirs[block])])
        mean += joint.sum(axis=0)
        square += joint.T @ joint
    return mean / len(own), square / len(own)


def _cosine_r2(
    rows: tuple[Floats, Floats],
    columns: tuple[Floats, Floats],
    width: int,
    weights: TwoTowerWeights,
) -> float | None:
    """Correlate the cosines between the towers, less the shifts that the loss ignores.

    The mean over all pairs of a product of two cosines is the inner product of two moments.
    """
    means, squares = [rows[0], columns[0]], [rows[1], columns[1]]
    is_shifted = weights.bias is None and weights.direction != "both"
    if is_shifted:  # Centring the candidates takes each anchor's mean out of its cosines.
        other = 1 - weights.anchor_towers[0]
        squares[other] = squares[other] - np.outer(means[other], means[other])
        means[other] = 0 * means[other]
    axes, products = (slice(0, width), slice(width, None)), squares[ROWS] * squares[COLUMNS]
    mean_cosines = np.array([means[ROWS][own] @ means[COLUMNS][own] for own in axes])
    covariance = np.array([[products[a, b].sum() for b in axes] for a in axes])
    return r2_of(covariance - np.outer(mean_cosines, mean_cosines), np.ones(2))
