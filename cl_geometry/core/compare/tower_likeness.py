"""How alike two towers are to their optimum, from d × d moments and with no m × n array."""

from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, row_blocks
from cl_geometry.core.compare.shape import fixes_cosines
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.moments import r2_of
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.weights.towers.two_towers import COLUMNS, ROWS, TwoTowerWeights

_FEW_ROWS, _SHUFFLES = 200, 10  # Few rows score by luck, so they are shuffled often.

_Joint: TypeAlias = tuple[Floats, Floats]


def tower_likeness(
    weights: TwoTowerWeights, learned: Rows, optimum: Geometry, is_pinned: bool
) -> dict[str, Any]:
    """Return the fields of a ``Comparison`` that two towers define in their own way."""
    predicted, width = optimum.rows, learned.shape[1]
    samples, seen = np.arange(weights.sample_count), weights.seen_samples
    rows, columns = (samples[tower.samples][seen[tower.samples]] for tower in weights.towers)
    by_row, by_column = (_joint_moments(learned, predicted, own, own) for own in (rows, columns))
    variances = np.sum([square.diagonal() - mean**2 for mean, square in (by_row, by_column)], 0)
    is_collapsed = variances[:width].sum() <= tolerances.COLLAPSED * variances[width:].sum()
    fields: dict[str, Any] = {"collapsed": bool(is_collapsed)}
    fields["modality_gap"] = float(np.linalg.norm((by_row[0] - by_column[0])[:width]))
    r2 = _cosine_r2(by_row, by_column, width, weights) if fixes_cosines(optimum) else None
    if r2 is not None:
        rng, count = np.random.default_rng(0), _SHUFFLES if len(rows) <= _FEW_ROWS else 1
        orders = (rng.permutation(rows) for _ in range(count))
        shuffles = (_joint_moments(learned, predicted, order, rows) for order in orders)
        by_chance = np.array([_cosine_r2(one, by_column, width, weights) for one in shuffles])
        fields |= {"similarity_r2": r2, "chance_similarity_r2": float(by_chance.mean())}
    if is_pinned:
        overlap = (len(rows) * by_row[1] + len(columns) * by_column[1])[:width, width:] / seen.sum()
        fields["procrustes_r2"] = min(2 * float(np.linalg.norm(overlap, "nuc")) - 1, 1.0)
        fields["predicted_modality_gap"] = optimum.modality_gap
    return fields


def _joint_moments(learned: Rows, predicted: Rows, own: Indices, theirs: Indices) -> _Joint:
    """Return the mean of x and of x xᵀ, where x is a learned row followed by a predicted one."""
    width = learned.shape[1] + predicted.shape[1]
    mean, square = np.zeros(width), np.zeros((width, width))
    for block in row_blocks(len(own), width, least=256):
        joint = np.hstack([learned.read(own[block]), predicted.read(theirs[block])])
        mean += joint.sum(axis=0)
        square += joint.T @ joint
    return mean / len(own), square / len(own)


def _cosine_r2(rows: _Joint, columns: _Joint, width: int, weights: TwoTowerWeights) -> float | None:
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
