"""What a weighting asks for, whatever the metric, the temperature and the dimension."""

from dataclasses import dataclass, replace

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Indices, members
from cl_geometry.core.distance.from_table import extend, shape_of_table
from cl_geometry.core.distance.spectrum import principal_axes
from cl_geometry.core.distance.tight_shape import Fit, TightShape
from cl_geometry.core.distance.towers.logits import TightLogits
from cl_geometry.core.distance.towers.saturation import infinite_logit
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.core.weights.zeros import checked_classes, find_zero

_SAMPLE_SIZES = (64, 128, 256, 512, 1024)
_HARMLESS_VARIANCE = 1e-6  # leaving out an axis this thin costs about its square in loss


@dataclass(frozen=True, eq=False)
class WeightAnalysis:
    """What the weights ask for.

    At most one of ``zero``, ``asymmetric``, ``shape``, ``sample_shape`` and ``logits`` is set.
    For two towers, ``zero`` is a row and a column that would need an infinite logit.
    """

    weights: Weights
    zero: tuple[int, int] | None = None  # an anchor, and a sample to which it gives no weight
    asymmetric: bool = False  # no scaling of the rows makes the weights symmetric
    shape: TightShape | None = None
    sample_shape: TightShape | None = None  # of some rows only, which can rule a fit out but not in
    non_anchors: int = 0  # samples with an empty row, where ``zero`` is None
    has_epsilon: bool = False  # whether these are class weights, which an ε can soften
    logits: TightLogits | None = None  # what two towers need to attain the entropic bound

    @property
    def sees_every_pair(self) -> bool:
        """Whether each pair has an anchor in it, so that the loss depends on every distance."""
        return self.non_anchors < 2

    def fit(self, similarity: Similarity) -> Fit | None:
        """Return how the shape attains the entropic bound under this similarity, if it does."""
        return None if self.shape is None else self.shape.fit(similarity)


def analyse(weights: Weights) -> WeightAnalysis:
    if isinstance(weights, TwoTowerWeights):
        zero = infinite_logit(weights)
        # The tests for a shape assume every pair, so with some left out only a solve can tell.
        is_whole = zero is None and not weights.leaves_pairs_out
        return WeightAnalysis(weights, zero, logits=TightLogits.of(weights) if is_whole else None)
    if weights.groups is not None:  # Each group is analysed when it is solved.
        return WeightAnalysis(weights)
    if weights.log_epsilon is not None:
        return _of_classes(weights, weights.log_epsilon)
    if (shape := shape_of_labels(weights)) is not None:
        return WeightAnalysis(weights, shape=shape)
    zero, anchors = find_zero(weights, checked_classes(weights))
    if zero is not None:
        return WeightAnalysis(weights, zero=zero)

    non_anchors = len(weights) - int(weights.class_sizes[anchors].sum())
    decomposable = weights.class_count <= limits.EIGEN_CLASSES
    sampled = _of_samples(weights, anchors)
    if sampled.shape is not None or sampled.asymmetric or not decomposable:
        return replace(sampled, non_anchors=non_anchors)
    shape = shape_of_table(weights, anchors)
    return WeightAnalysis(weights, asymmetric=shape is None, shape=shape, non_anchors=non_anchors)


def _of_classes(weights: Weights, log_epsilon: float) -> WeightAnalysis:
    if log_epsilon == -np.inf and weights.class_count > 1:
        anchor = int(np.argmax((weights.class_sizes > 1)[weights.class_index]))
        stranger = int(np.argmax(weights.class_index != weights.class_index[anchor]))
        return WeightAnalysis(weights, zero=(anchor, stranger), has_epsilon=True)
    noise = tolerances.log_weight_noise(weights.precision, 0.0)
    shape = TightShape.simplex(weights.class_index, log_epsilon, noise)
    return WeightAnalysis(weights, shape=shape, has_epsilon=True)


def _of_samples(weights: Weights, anchors: Indices) -> WeightAnalysis:
    """Look for a shape of low rank in growing samples of the anchors' classes."""
    order = np.random.default_rng(0).permutation(anchors)
    first, misfits, partial = members(weights.class_index), order[:0], None
    checkable = len(anchors) == weights.class_count <= limits.SCANNED_CLASSES
    for size in (size for size in _SAMPLE_SIZES if 4 * size <= len(anchors)):
        sample = np.union1d(order[:size], misfits)
        if not (weights.positive or checkable):  # these rows may not have been checked yet
            zero, unrefuted = find_zero(weights, sample)
            if zero is not None:
                return WeightAnalysis(weights, zero=zero)
            sample = np.intersect1d(sample, unrefuted)
            if len(sample) < size // 2:
                break
        partial = shape_of_table(weights[first[sample]], np.arange(len(sample)))
        if partial is None:
            return WeightAnalysis(weights, asymmetric=True)
        if checkable and partial.rank <= size // 2:
            whole = extend(weights, sample, partial)
            if isinstance(whole, TightShape):
                return WeightAnalysis(weights, shape=whole)
            misfits = np.append(misfits, whole)
    return WeightAnalysis(weights, sample_shape=partial)


def shape_of_labels(weights: Weights) -> TightShape | None:
    """Find the tight shape from the labels in O(n m²). Return None unless W is Gaussian.

    This serves Gaussian y-Aware, X-CLR and their products with Soft SupCon.
    """
    parts = []
    for factor in weights.factors:
        if (part := factor.scheme.coordinates(factor.features)) is None:
            return None
        parts.append(part)
    labels = np.hstack(parts)
    points, variances = principal_axes(labels, weights.class_sizes)

    size, extent = max(labels.max(), -labels.min()), max(points.max(), -points.min())
    noise = tolerances.log_weight_noise(weights.precision, 4 * extent**2)
    noise += min(2 * weights.precision * size * extent, 1e-4)  # from rounding the labels
    rounding = max((4 * weights.precision * size) ** 2, 1e-14 * variances[0])
    negligible = min(rounding, _HARMLESS_VARIANCE)
    variances = variances[: min(np.count_nonzero(variances > negligible), len(points) - 1)]
    if len(variances) == len(weights) - 1:
        # Affinely independent labels with no repeats leave room to shrink every distance.
        remaining = variances - variances[-1]
        kept = np.count_nonzero(remaining > 2 * noise)
        points = points[:, :kept] * np.sqrt(remaining[:kept] / variances[:kept])
    else:
        points = points[:, : len(variances)]
    return TightShape(BlockEmbedding.of_points(points, weights.class_index), float(noise))
