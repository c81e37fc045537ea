"""Jaccard weights, for samples that have several labels each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace

from cl_geometry.base.arguments import as_real, as_rows
from cl_geometry.base.arrays import Array, log_of
from cl_geometry.base.labels import encode_rows
from cl_geometry.base.source import Source
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.scheme import LabelKind, Scheme, Setting, register


@dataclass(frozen=True)
class Jaccard(Scheme):
    """The weight is the labels that a pair shares, over those that either of the two has."""

    kind = "jaccard"
    label_kind = LabelKind.TAGS

    epsilon: float = 0.0

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        epsilon = as_real(settings.get("epsilon", 0.0), "epsilon")
        if not 0 <= epsilon < 1:
            raise ValueError(f"epsilon must be at least 0 and less than 1, got {epsilon}")
        return cls(epsilon)

    @property
    def positive(self) -> bool:
        return self.epsilon > 0

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        shared = anchors @ others.T
        either = xp.sum(anchors, axis=1)[:, None] + xp.sum(others, axis=1) - shared
        empty = either == 0
        share = (shared + empty) / (either + empty)
        return log_of(self.epsilon + (1 - self.epsilon) * share if self.epsilon else share)


@register("jaccard", Jaccard, Setting("epsilon", "ε", "Jaccard's weight ε with no tag in common"))
def jaccard(multi_hot: Any, epsilon: float = 0.0) -> Weights:
    """Build multi-label weights, from the set of labels A_i of each sample.

        w_ij = ε + (1 - ε) |A_i ∩ A_j| / |A_i ∪ A_j|,   or 1 if both sets are empty

    Args:
        multi_hot: Zeros and ones of shape (n, m), with a column for each label.
        epsilon: The weight ε of a pair that shares no label. With 0 such a pair is pushed apart
            without end, as in SupCon.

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
    factor = Factor(
        "jaccard", Jaccard.checked(epsilon=epsilon), distinct.astype(np.float64), distinct
    )
    return OneTowerWeights((factor,), class_index, source=Source.of(multi_hot))
