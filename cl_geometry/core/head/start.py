"""The head in closed form: the axes along which positives agree, measured by how they differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Floats, Indices, means_by, padded, row_blocks
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.head.blocks import neighbourly_order
from cl_geometry.core.weights.lazy import Weights

_LEAST_SHARE = 1e-6  # Less than this share of a variance counts as none.
_UNLIKE = 4  # Columns are on unlike scales if one spreads this many times as far as another.


@dataclass(frozen=True, eq=False)
class Scatter:
    """What positives share and what they do not, on the axes that make the second diagonal."""

    mean: Floats
    axes: Floats  # from the centred features to those coordinates
    shared: Floats
    differences: Floats  # that diagonal
    mean_difference: float  # over all the columns that vary

    @classmethod
    def of(cls, features: Array, weights: Weights, scales: Floats) -> Self | None:
        """Multiply the columns by ``scales`` first. Return None if there is nothing to learn."""
        mean, basis = features.mean(axis=0, dtype=np.float64), None
        if len(features) < np.count_nonzero(scales):  # Only the span of the rows can be learned.
            basis = np.linalg.qr((scaled := (features - mean) * scales).T)[0]
            shared, apart = _moments(scaled @ basis, 0.0, weights)
        else:
            shared, apart = np.array(_moments(features, mean, weights)) * np.outer(scales, scales)
        if not (variance := float((shared + apart).trace())) > 0:
            return None
        differences, axes = np.linalg.eigh(apart)
        # Copies of a row differ by nothing, but the whitening needs some scale.
        average = max(differences.sum(), _LEAST_SHARE * variance) / np.count_nonzero(scales)
        whole = scales[:, None] * (axes if basis is None else basis @ axes)
        return cls(mean, whole, axes.T @ shared @ axes, np.maximum(differences, 0), average)

    def start(self, shrinkage: float) -> "Start":
        roots = np.sqrt((1 - shrinkage) * self.differences + shrinkage * self.mean_difference)
        ratios, turn = np.linalg.eigh(self.shared / np.outer(roots, roots))
        variances = ratios + self.differences / roots**2 @ turn**2
        return Start(self.mean, self.axes / roots @ turn[:, ::-1], ratios[::-1], variances[::-1])


@dataclass(frozen=True, eq=False)
class Start:
    """Coordinates in which positives differ by about 1 along each axis, and share ``ratios``."""

    mean: Floats
    axes: Floats
    ratios: Floats  # with the largest first
    variances: Floats

    @cached_property
    def useful(self) -> int:
        return max(int(np.sum(self.ratios > _LEAST_SHARE * max(self.ratios[0], 0))), 1)

    def weighing(self, saturation: float, lift: float, dim: int | None) -> Floats:
        """Return the map from these coordinates, with a last one that is constant, to the output.

        An axis counts by its ratio while that is below ``saturation``, and fully once it is above.
        The ``lift`` moves all points away from the origin, so that cosines act as distances do.
        """
        count = min(self.useful, max((dim or len(self.axes)) - (lift > 0), 1))
        ratios = np.maximum(self.ratios[:count], 1e-12)
        gains = np.sqrt(ratios / (ratios + saturation))
        gains /= np.sqrt(gains**2 @ np.abs(self.variances[:count])) or 1
        width = dim or min(count + (lift > 0), len(self.axes))
        matrix = np.zeros((len(self.ratios) + 1, width))
        matrix[:count] = padded(np.diag(gains), width)
        matrix[-1, count : count + 1] = lift
        return matrix


def column_scales(features: Array) -> list[Floats]:
    """Offer the columns as they are, and also standardised if their scales are far apart."""
    varies = features.max(axis=0) > features.min(axis=0)
    spreads = features.std(axis=0, dtype=np.float64)
    as_given = varies * 1.0
    if not varies.any() or spreads.max() < _UNLIKE * spreads[varies].min():
        return [as_given]
    return [as_given, as_given / np.where(varies, spreads, 1)]


def _moments(features: Array, mean: Floats | float, weights: Weights) -> tuple[Floats, Floats]:
    """Return the mean of x xᵀ over positive pairs, and half that of their squared difference."""
    index, width = weights.class_index, features.shape[1]
    if (groups := weights.groups) is not None:  # What a whole group shares tells no pair apart.
        features, mean = features - means_by(groups[index], features)[groups[index]], 0.0
    sums = (means_by(index, features) - mean) * weights.class_sizes[:, None]
    shared, with_itself, involved = np.zeros((width, width)), *np.zeros((2, weights.class_count))
    for classes, pairs in _targets(weights):
        sizes = weights.class_sizes[classes]
        shared += sums[classes].T @ (pairs @ sums[classes])
        with_itself[classes] = pairs.diagonal()
        involved[classes] = (pairs @ sizes + sizes @ pairs) / 2 - pairs.diagonal()
    total = float(involved @ weights.class_sizes) or 1
    shared = (shared + shared.T) / 2 - _gram(features, mean, with_itself[index])
    apart = _gram(features, mean, involved[index]) - shared
    if groups is not None:  # Centring makes any two samples of a small group seem to disagree.
        others = np.maximum(np.bincount(groups, weights.class_sizes) - 1, 1)[groups]
        shared += _gram(features, mean, (involved / others)[index])
    return shared / total, apart / total


def _targets(weights: Weights) -> Iterator[tuple[Indices, Floats]]:
    """Yield sets of classes, with an anchor's target for one sample of each class in its set."""
    order = neighbourly_order(weights)
    for classes in np.array_split(order, -(-len(order) // limits.HEAD_BLOCK)):
        others = np.maximum(weights.class_sizes[classes] - np.eye(len(classes)), 0)
        logs = np.where(others > 0, weights.log_table(classes, classes), -np.inf)
        others = np.maximum(others, 1)
        yield classes, log_softmax(logs + np.log(others))[0] / others


def _gram(features: Array, mean: Floats | float, factors: Floats) -> Floats:
    total = np.zeros((features.shape[1],) * 2)
    for block in row_blocks(len(features), len(total), least=1_024) if factors.any() else ():
        rows = (features[block] - mean) * np.sqrt(np.maximum(factors[block, None], 0))
        total += rows.T @ rows
    return total
