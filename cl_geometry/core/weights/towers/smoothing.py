"""Label smoothing for two towers, after which no pair needs an infinite logit."""

import math
from dataclasses import replace

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import EVERY, Floats
from cl_geometry.core.weights.tables import DenseTable
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights, table_factor


def scaled_entries(weights: TwoTowerWeights) -> tuple[Floats, tuple[np.ndarray, ...]]:
    """Return the positive weights between classes, with their places.

    Under a softmax they are scaled to a peak of 1. The targets of a sigmoid stay as they are.
    """
    table = weights.cross_table()
    places = np.nonzero(table > -np.inf)
    return np.exp(table[places] - (table.max() if weights.bias is None else 0)), places


def smoothed(weights: TwoTowerWeights, epsilon: float) -> TwoTowerWeights:
    """Raise every zero to ε. Under the sigmoid loss, also lower every 1 to 1 - ε."""
    rows, columns = weights.table_shape
    if math.prod(weights.table_shape) > limits.TOWER_PAIRS:
        raise ValueError(
            f"W has {rows:,} distinct rows and {columns:,} distinct columns, and soften builds a "
            f"table of at most {limits.TOWER_PAIRS:,} pairs; pass a part W[rows, columns]"
        )
    if weights.bias is not None and epsilon >= 0.5:
        raise ValueError(f"epsilon must be below 0.5 for the sigmoid loss, got {epsilon}")
    values, places = scaled_entries(weights)
    table = np.full(weights.table_shape, epsilon)
    table[places] += (1 - epsilon * (1 if weights.bias is None else 2)) * values
    logs = np.log(table)
    if weights.left_out is not None:
        logs[weights.left_out.table(EVERY, EVERY)] = -np.inf
    factor = table_factor(DenseTable(logs), weights.precision)
    return replace(weights, factors=(factor,), log_scale=0.0, pair_ids=None)
