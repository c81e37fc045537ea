"""What a weighting asks for, whatever the metric, the temperature and the dimension."""

from dataclasses import dataclass, replace

import numpy as np

from cl_geometry.core import limits, tolerances
from cl_geometry.core.arrays import Indices, members, row_blocks
from cl_geometry.core.distance.from_labels import shape_of_labels
from cl_geometry.core.distance.from_table import extend, shape_of_table
from cl_geometry.core.distance.shape import Shape
from cl_geometry.core.weights.lazy import Weights

_SAMPLE_SIZES = (64, 128, 256, 512, 1024)
_SCANNED_ROWS = 256  # when there are too many to scan them all


@dataclass(frozen=True, eq=False)
class Demand:
    """At most one of ``zero``, ``asymmetric``, ``shape`` and ``sample_shape`` is set."""

    weights: Weights
    zero: tuple[int, int] | None = None  # an anchor, and a sample to which it gives no weight
    asymmetric: bool = False  # no scaling of the rows makes the weights symmetric
    shape: Shape | None = None
    sample_shape: Shape | None = None  # of some rows only, which can rule a fit out but not in
    non_anchors: int = 0  # samples with an empty row, where ``zero`` is None


def analyse(weights: Weights) -> Demand:
    if weights.log_epsilon is not None:
        return _of_classes(weights, weights.log_epsilon)
    shape = shape_of_labels(weights)
    if shape is not None:
        return Demand(weights, shape=shape)
    zero, anchors = _find_zero(weights)
    if zero is not None:
        return Demand(weights, zero=zero)

    non_anchors = len(weights) - int(weights.class_sizes[anchors].sum())
    decomposable = weights.class_count <= limits.EIGEN_CLASSES
    sampled = _of_samples(weights, anchors)
    if sampled.shape is not None or sampled.asymmetric or not decomposable:
        return replace(sampled, non_anchors=non_anchors)
    shape = shape_of_table(weights, anchors)
    return Demand(weights, asymmetric=shape is None, shape=shape, non_anchors=non_anchors)


def _of_classes(weights: Weights, log_epsilon: float) -> Demand:
    if log_epsilon == -np.inf and weights.class_count > 1:
        anchor = int(np.argmax(weights.class_sizes[weights.class_index] > 1))
        stranger = int(np.argmax(weights.class_index != weights.class_index[anchor]))
        return Demand(weights, zero=(anchor, stranger))
    noise = tolerances.log_weight_noise(weights.precision, 0.0)
    return Demand(weights, shape=Shape.simplex(weights.class_index, log_epsilon, noise))


def _find_zero(weights: Weights) -> tuple[tuple[int, int] | None, Indices]:
    """A zero in an anchor's row, as two samples. If there is none, the classes of the anchors."""
    classes = np.arange(weights.class_count)
    if weights.positive:
        return None, classes
    scanned, is_anchor = classes, np.ones(len(classes), dtype=bool)
    if len(classes) > limits.SCANNED_CLASSES:
        scanned = np.linspace(0, len(classes) - 1, _SCANNED_ROWS).astype(np.intp)
    for block in row_blocks(len(scanned), len(classes), least=4):
        rows = scanned[block]
        present = weights.log_table(rows) > -np.inf
        absent, lone = ~present, np.flatnonzero(weights.class_sizes[rows] == 1)
        present[lone, rows[lone]] = absent[lone, rows[lone]] = False
        is_anchor[rows] = present.any(axis=1)
        absent &= is_anchor[rows, None]
        if absent.any():
            row, column = np.unravel_index(absent.argmax(), absent.shape)
            anchor = np.flatnonzero(weights.class_index == rows[row])[0]
            others = np.flatnonzero(weights.class_index == column)
            return (int(anchor), int(others[others != anchor][0])), classes
    return None, classes[is_anchor]


def _of_samples(weights: Weights, anchors: Indices) -> Demand:
    """Look for a shape of low rank in growing samples of the anchors' classes."""
    order = np.random.default_rng(0).permutation(anchors)
    first, misfits, partial = members(weights.class_index), order[:0], None
    checkable = len(anchors) == weights.class_count <= limits.SCANNED_CLASSES
    for size in (size for size in _SAMPLE_SIZES if 4 * size <= len(anchors)):
        sample = np.union1d(order[:size], misfits)
        partial = shape_of_table(weights[first[sample]], np.arange(len(sample)))
        if partial is None:
            return Demand(weights, asymmetric=True)
        if checkable and partial.rank <= size // 2:
            whole = extend(weights, sample, partial)
            if isinstance(whole, Shape):
                return Demand(weights, shape=whole)
            misfits = np.append(misfits, whole)
    return Demand(weights, sample_shape=partial)
