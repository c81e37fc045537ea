"""Which samples and classes carry an objective's gap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, Labels, sums_by
from cl_geometry.base.budget import Budget
from cl_geometry.base.display import Block, Result, Table
from cl_geometry.base.wording import short_label
from cl_geometry.core.geometry.result import Geometry, as_geometry

_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class GapBreakdown(Result):
    """The gap of an optimum, divided among the anchors whose softmax misses their weights."""

    gap: float
    """The optimum's loss less the entropic bound, in nats."""
    relative_gap: float
    """The gap as a share of a collapsed embedding's entropic gap. It is 0 if realizable."""
    by_sample: Floats
    """Each sample's part of the gap, in nats. The parts sum to ``gap``."""
    by_class: Floats
    """Each class's part of the gap, in the order of ``classes``."""
    classes: Labels
    """The distinct labels."""
    class_sizes: Indices
    """The number of samples in each class."""

    def _blocks(self) -> Iterator[Block]:
        yield f"The gap is {self.gap:.4g} nats, and the relative gap is {self.relative_gap:.2%}."
        if self.gap > tolerances.INFIMUM:
            shares = self.by_class / self.gap, self.class_sizes / len(self.by_sample)
            rows = [
                (short_label(self.classes[k]), f"{shares[0][k]:.1%}", f"{shares[1][k]:.1%}")
                for k in np.argsort(-self.by_class, kind="stable")[:_SHOWN]
            ]
            yield Table(rows, {1, 2}, ("label", "share of the gap", "share of the samples"))


def gap_breakdown(geometry: Geometry) -> GapBreakdown:
    """Say how inconsistent an objective is, and which samples and classes carry its gap.

        gap = Σ over anchors i of KL(p_i ‖ q_i) / the number of anchors

    Args:
        geometry: What ``realize`` or ``load`` returned.

    Returns:
        The terms of that sum, by sample and by class. They are exact, and never estimated.

    Examples:
        >>> geometry = clg.realize(clg.weights.supcon(list("aaaabb")), temperature=1)
        >>> clg.gap_breakdown(geometry).by_class.round(3)
        array([0.058, 0.144])
    """
    weights, pairs = as_geometry(geometry).weights, geometry.pairs
    groups, kind_of_group = pairs.representatives()
    if len(groups) * pairs.width > limits.BREAKDOWN_PAIRS:
        raise ValueError(
            f"the geometry has {len(groups):,} distinct points, past the limit of "
            f"{math.isqrt(limits.BREAKDOWN_PAIRS):,} for a breakdown; realize a subset W[index]"
        )
    with Budget(progress=geometry.options.progress) as budget:
        divergences, is_anchor = pairs.terms(groups, budget)
    kind_of_sample = kind_of_group[geometry.groups.of_sample]
    counts = np.bincount(kind_of_sample)
    by_sample = (divergences * pairs.shares(groups, counts * is_anchor) / counts)[kind_of_sample]
    gap = float(by_sample.sum())
    return GapBreakdown(
        gap,
        gap / geometry.collapsed_gap if gap > tolerances.INFIMUM else 0.0,
        by_sample,
        sums_by(weights.class_index, by_sample),
        weights.classes,
        weights.class_sizes,
    )
