"""``within``: any weights of one tower, among the samples of each group alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_geometry.base.labels import encode_labels
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import GROUP_KIND, Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights, as_one_tower
from cl_geometry.core.weights.schemes.classes import SameClass


@dataclass(frozen=True)
class SameGroup(SameClass):
    """A factor that is 1 within a group. The pairs at which it is 0 are left out."""

    kind = GROUP_KIND


def within(W: Any, groups: Any) -> Weights:
    """Let each anchor compete only with the samples of its own group, such as its site.

        L = mean over anchors i of -Σ_j p_ij log softmax_j(s_ij),   for j ≠ i in the group of i

    A pair from two groups is neither a positive nor a negative. So the loss gains nothing from
    telling the groups apart, but it does not forbid that either.

    Args:
        W: ``Weights`` of one tower, or a matrix of shape (n, n).
        groups: The group of each sample, of shape (n,). Groups are any hashable values. The
            weights of ``ntxent`` also take one group for all the views of a sample.

    Returns:
        The n × n weights. As in a product, each of their classes is a label with a group.

    Examples:
        >>> W = clg.weights.within(clg.weights.supcon(list("aaaabbbb")), [0, 0, 1, 1] * 2)
        >>> clg.entropic_bound(W), round(clg.loss_range(W, 8).collapsed, 4)  # log 3
        (0.0, 1.0986)
    """
    if isinstance(W, Weights) and W.tower_count > 1:
        raise TypeError("within groups one tower; for two, pass candidates= to weights.two_tower")
    weights = as_one_tower(W)
    groups = in_order_of(groups, weights.source, "groups", "W")
    names, index = encode_labels(groups, "groups")
    source, plain = Source.of(groups), weights.ungrouped
    if plain.factors[0].name == "ntxent" and len(index) == plain.class_count:
        index, source = index[plain.class_index], None
    if len(index) != len(weights):
        raise ValueError(f"groups has {len(index):,} entries, but W has {len(weights):,} samples")
    ids = np.arange(len(names), dtype=np.float64)[:, None]
    own = OneTowerWeights((Factor("within", SameGroup(0.0), ids, names),), index)
    if source and weights.source:  # The rows are in one order by now.
        source = replace(weights.source, columns=weights.source.columns + source.columns)
    return replace(weights * own, source=source or weights.source)
