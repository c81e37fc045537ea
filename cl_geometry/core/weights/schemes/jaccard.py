"""Jaccard weights, for samples that have several labels each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.arrays import Array, log_of
from cl_geometry.base.labels import encode_rows
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.scheme import LabelKind, Scheme, register


@dataclass(frozen=True)
class Jaccard(Scheme):
    """The weight is the labels that a pair shares, over those that either of the two has."""

    kind = "jaccard"
    label_kind = LabelKind.TAGS

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        shared = anchors @ others.T
        either = xp.sum(anchors, axis=1)[:, None] + xp.sum(others, axis=1) - shared
        empty = either == 0
        return log_of((shared + empty) / (either + empty))


@register("jaccard", Jaccard)
def jaccard(multi_hot: Any) -> Weights:
    """Build multi-label weights, from the set of labels A_i of each sample.

        w_ij = |A_i ∩ A_j| / |A_i ∪ A_j|,   or 1 if both sets are empty

    Args:
        multi_hot: Zeros and ones of shape (n, m), with a column for each label.

    Returns:
        The n × n weights.

    Examples:
        >>> np.asarray(clg.weights.jaccard([[1, 1], [1, 0], [0, 1]]))
        array([[0. , 0.5, 0.5],
               [0.5, 0. , 0. ],
               [0.5, 0. , 0. ]])
    """
    rows = as_rows(multi_hot, "multi_hot")
    other = ((rows != 0) & (rows != 1)).any(axis=1)
    if other.any():
        raise ValueError(f"multi_hot must hold only 0 and 1, but does not in {name_rows(other)}")
    distinct, class_index = encode_rows(rows)
    factor = Factor("jaccard", Jaccard(), distinct.astype(np.float64), distinct)
    return Weights((factor,), class_index)
