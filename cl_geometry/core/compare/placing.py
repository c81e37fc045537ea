"""Where a solved geometry puts samples that it was not solved for."""

from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    log_or_minus_infinity,
    members,
    row_blocks,
    squared_norms,
    unit_rows,
)
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.other_labels import UnknownLabels, known_classes, unknown_labels

_WORK = 1.5e8  # The pairs of a new and a known label, over all the steps that refine places.
_FEWEST_STEPS, _MOST_STEPS = 5, 200
_THIN = 1e-6  # The affine map ignores directions in which the labels vary this little.


def at_labels(geometry: Geometry, weights: Weights, name: str) -> Geometry:
    """The geometry's own points for the samples of ``weights``, which ``with_labels`` built.

    A label that the geometry has stays at its prototype. Any other goes where one more sample
    with that label would leave the least loss, with the geometry's samples held in place. Nothing
    is solved again, so of the result only the points and their loss have a meaning.
    """
    known, point_of_class = known_classes(weights, geometry.weights), class_points(geometry)
    if point_of_class is not None and (known >= 0).all():
        # This builds no coordinates, so the geometry may have any width.
        point_of_sample = point_of_class[known][weights.class_index]
        placed = replace(geometry.solution.embedding, point_of_sample=point_of_sample)
    else:
        prototypes = geometry.class_means.points
        points, new = prototypes[known], np.flatnonzero(known < 0)
        if len(new):
            points[new] = _new_points(geometry, prototypes, weights, new, name)
        placed = BlockEmbedding.of_points(points, weights.class_index)
    return moved(geometry, placed, weights=weights)


def class_points(geometry: Geometry) -> Indices | None:
    """The point on which each class sits, or None if some class spreads over several."""
    points, class_index = geometry.solution.embedding.point_of_sample, geometry.weights.class_index
    point_of_class: Indices = points[members(class_index)]
    return point_of_class if np.array_equal(point_of_class[class_index], points) else None


def moved(geometry: Geometry, embedding: BlockEmbedding, **changes: Any) -> Geometry:
    """A geometry with other points, and with these changes to its problem."""
    solution = replace(geometry.solution, embedding=embedding)
    problem = replace(geometry.problem, **changes)
    return replace(geometry, problem=problem, solution=solution)


def _new_points(
    geometry: Geometry, prototypes: Floats, weights: Weights, new: Indices, name: str
) -> Floats:
    trained, similarity = geometry.weights, geometry.problem.similarity
    stride = -(-trained.class_count // limits.SCORED_CLASSES)
    old, prototypes = np.arange(0, trained.class_count, stride), prototypes[::stride]
    factors = tuple(
        replace(own, features=np.concatenate([own.features[old], other.features[new]]), labels=None)
        for own, other in zip(trained.factors, weights.factors, strict=True)
    )
    both = OneTowerWeights(factors, np.arange(len(old) + len(new)))  # The known labels come first.

    def log_weights(rows: slice) -> Floats:
        return both.log_table(slice(len(old) + rows.start, len(old) + rows.stop), slice(len(old)))

    nearest, unrelated = np.empty(len(new), np.intp), np.empty(len(new), bool)
    for rows in row_blocks(len(new), len(old), least=64):
        table = log_weights(rows)
        nearest[rows], unrelated[rows] = table.argmax(axis=1), table.max(axis=1) == -np.inf
    if unrelated.any():
        lost, why = new[unrelated], "with no weight to any of the geometry's samples"
        raise UnknownLabels(
            unknown_labels(name, weights.classes[lost], weights.class_sizes[lost], why)
        )

    points = _from_nearest(both, prototypes, nearest, similarity)
    steps = min(int(_WORK / (len(new) * len(old))), _MOST_STEPS)
    if stride == 1 and steps >= _FEWEST_STEPS:
        crowd = _HeldSamples(trained, prototypes, similarity)
        for rows in row_blocks(len(new), len(old) + geometry.dim, least=64):
            points[rows] = crowd.settled(points[rows], log_weights(rows), steps)
    return points


def _from_nearest(
    both: Weights, prototypes: Floats, nearest: Indices, similarity: Similarity
) -> Floats:
    """Step from the nearest known label along the best affine map from labels to points.

    That is exact where a Gaussian scheme is realizable, and close where labels are dense.
    """
    parts = [(one.scheme.coordinates(one.features), one.features) for one in both.factors]
    labels = np.hstack([features if own is None else own for own, features in parts])
    old, new = np.split(labels - labels.mean(axis=0), [len(prototypes)])
    scales = np.where(old.std(axis=0) > 0, old.std(axis=0), 1)
    centred = (old - old.mean(axis=0)) / scales
    slopes = np.linalg.lstsq(centred, prototypes - prototypes.mean(axis=0), _THIN)[0]
    points: Floats = prototypes[nearest] + (new - old[nearest]) / scales @ slopes
    if not similarity.spherical:
        return points
    has_direction = squared_norms(points)[:, None] > tolerances.CONSTANT
    return unit_rows(np.where(has_direction, points, prototypes[nearest]))


class _HeldSamples:
    """The geometry's samples, held at their prototypes while one more joins them."""

    def __init__(self, weights: Weights, points: Floats, similarity: Similarity) -> None:
        from scipy.special import logsumexp

        self.points, self.similarity, self.sizes = points, similarity, weights.class_sizes
        self.log_normalisers, self.log_totals = np.empty((2, len(points)))
        for rows, table in weights.scan():
            counts = np.tile(self.sizes, (len(table), 1))
            counts[np.arange(len(table)), np.arange(rows.start, rows.stop)] -= 1
            log_counts = log_or_minus_infinity(counts)
            self.log_normalisers[rows] = logsumexp(self._logits(points[rows]) + log_counts, axis=1)
            self.log_totals[rows] = logsumexp(table + log_counts, axis=1)

    def _logits(self, rows: Floats) -> Floats:
        norms = squared_norms(rows)[:, None] + squared_norms(self.points)
        return self.similarity.sharpness * (2 * rows @ self.points.T - norms)

    def settled(self, start: Floats, log_weights: Floats, steps: int) -> Floats:
        """Lower the loss that each newcomer adds, as an anchor and in every other softmax."""
        from scipy.optimize import minimize
        from scipy.special import expit

        spherical, width = self.similarity.spherical, self.similarity.width
        log_sizes, has_weight = np.log(self.sizes), log_weights > -np.inf
        anchors = self.sizes * (has_weight | (self.log_totals > -np.inf))
        with np.errstate(invalid="ignore"):
            share_of_others = np.where(has_weight, expit(log_weights - self.log_totals), 0)
        attraction = log_softmax(log_weights + log_sizes)[0] + anchors * share_of_others

        def loss(flat: Floats) -> tuple[float, Floats]:
            free = width * flat.reshape(start.shape)
            z = unit_rows(free) if spherical else free
            logits = self._logits(z)
            chances, logs = log_softmax(logits + log_sizes)
            odds = logits - self.log_normalisers
            repulsion = np.logaddexp(0, odds)
            own = logits[:, 0] + log_sizes[0] - logs[:, 0]  # Each newcomer's log-normaliser.
            value = own.sum() + np.vdot(anchors, repulsion) - np.vdot(attraction, logits)
            forces = chances + anchors * np.exp(odds - repulsion) - attraction
            gradient = forces @ self.points - forces.sum(axis=1, keepdims=True) * z
            if spherical:
                gradient -= np.einsum("ij,ij->i", gradient, z)[:, None] * z
                gradient /= np.sqrt(squared_norms(free))[:, None]
            return float(value), 2 * self.similarity.sharpness * width * gradient.ravel()

        options = {"maxfun": steps, "ftol": 1e-13, "gtol": 1e-7}
        found = minimize(loss, start.ravel() / width, jac=True, method="L-BFGS-B", options=options)
        points: Floats = width * found.x.reshape(start.shape)
        return unit_rows(points) if spherical else points
