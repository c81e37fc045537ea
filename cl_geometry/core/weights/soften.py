"""``soften``: any weights, made positive and symmetric."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights, with_positive_pair
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.tables import DenseTable
from cl_geometry.core.weights.towers.smoothing import smoothed
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights


def soften(W: Any, epsilon: float = 0.01) -> Weights:
    """Give every pair at least the weight ε, and both directions of a pair the same weight.

        w′_ij = ε + (1 - ε) (v_ij + v_ji) / 2,   where v is W with each row scaled to a peak of 1

    It does to any weights what Soft SupCon does to SupCon. No pair is then asked to be infinitely
    far apart, so the entropic bound can be attained under euclidean. Soft SupCon stays Soft
    SupCon, with a larger ε.

    For two towers this is label smoothing: w′ = ε + (1 - ε) w / max(w), and under the sigmoid loss
    w′ = ε + (1 - 2ε) w. Pairs that are left out stay so.

    Args:
        W: ``Weights``, or a matrix of shape (n, n), dense or sparse. Unless it is SupCon's or Soft
            SupCon's, it may have up to 5,000 distinct labels.
        epsilon: The least weight ε, strictly between 0 and 1.

    Returns:
        Weights of the same shape, with the labels of W.

    Examples:
        >>> np.asarray(clg.weights.soften([[0, 4, 0], [4, 0, 2], [0, 0, 0]], epsilon=0.2))
        array([[0. , 1. , 0.2],
               [1. , 0. , 0.4],
               [0.2, 0.4, 0. ]])
    """
    epsilon = SameClass.checked(epsilon=epsilon).epsilon
    if isinstance(W, TwoTowerWeights):
        return smoothed(W, epsilon)
    weights = with_blocks(with_positive_pair(W))
    if weights.groups is not None:
        of_groups = tuple(factor for factor in weights.factors if factor.is_group)
        softened = replace(soften(weights.ungrouped, epsilon), source=None)
        return replace(
            softened * OneTowerWeights(of_groups, weights.class_index), source=weights.source
        )
    labels, classes = weights.classes if weights.labelled else None, np.arange(weights.class_count)
    if weights.log_epsilon is not None:
        scheme = SameClass(epsilon + (1 - epsilon) * math.exp(weights.log_epsilon))
        factor = Factor("soft_supcon", scheme, classes[:, None].astype(np.float64), labels)
        return OneTowerWeights((factor,), weights.class_index, source=weights.source)
    if weights.class_count > limits.EIGEN_CLASSES:
        raise ValueError(
            f"W has {weights.class_count:,} distinct labels, and soften builds a table of at most "
            f"{limits.EIGEN_CLASSES:,}; pass a subset W[index], or use a scheme that has no zeros"
        )
    table = weights.log_table()
    table[weights.sides[0].unpaired(classes)] = -np.inf
    peaks = table.max(axis=1, keepdims=True)
    table = np.exp(table - np.where(peaks > -np.inf, peaks, 0))
    table[weights.sides[0].unpaired(classes)] = (
        1  # A sample that is drawn twice is its own positive.
    )
    logs = np.log(epsilon + (1 - epsilon) * (table + table.T) / 2)
    factor = Factor("softened", DenseTable(logs), classes, labels)
    return replace(weights, factors=(factor,), log_scale=0.0)
