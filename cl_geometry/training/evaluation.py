"""Learned embeddings beside what ``realize`` predicts from the labels alone."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Floats, Indices, means_by, row_blocks, unit_rows
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.compare.placing import at_labels, moved
from cl_geometry.core.compare.shape import is_pinned
from cl_geometry.core.compare.unsquared import kruskal_similarity, unsquared_procrustes_r2
from cl_geometry.core.design.batches.batching import Batching
from cl_geometry.core.design.batches.expectation import expected_loss
from cl_geometry.core.design.batches.samplers import Sampler, Uniform
from cl_geometry.core.distance.simplex import regular_simplex
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.realize import realize
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.weights.other_labels import UnknownLabels, with_labels
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.training.objective import Objective
from cl_geometry.training.split import Split

LOSS_SAMPLES = 5_000  # A loss costs n², so it uses a fixed sample. Each r² uses every sample.
_SOLVER_STEPS = 300  # On MNIST, more steps in each descent change r² by under 1e-4.
_PROBE_STEPS = 200
_SIMPLEX_CLASSES = 2_000
_PROBE_ENTRIES = 10**8  # Samples × classes, of which a logistic regression holds several copies.
_FLOAT64_ENTRIES = 2**26  # Larger embeddings, and their optimum, are scored from float32.

Metrics = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Prediction:
    """Where the optimum puts each sample of a split."""

    objective: Objective
    split: Split
    geometry: Geometry
    optimum: Array

    @classmethod
    def solve(cls, objective: Objective, split: Split, dim: int, progress: bool) -> "Prediction":
        is_small = limits.is_small(split.weights.class_count, dim)  # a large solve stops by itself
        geometry = realize(
            split.weights,
            objective.metric,
            objective.temperature,
            dim,
            max_iterations=_SOLVER_STEPS if is_small and not objective.for_classes else None,
            progress=progress,
        )
        return cls(objective, split, geometry, _whole(geometry.rows))

    def for_batches(self, sampler: Sampler) -> "Prediction":
        """The optimum for a sampler's batches. Uniform ones keep that of the whole split."""
        if isinstance(sampler, Uniform):
            return self
        problem = replace(self.geometry.problem, weights=self.split.weights)
        options = replace(self.geometry.options, max_iterations=None)
        prototypes = expected_loss(problem, Batching(sampler, 1, 0), options).prototypes()
        if prototypes is None:  # the whole split's optimum was the better
            return self
        geometry = moved(
            self.geometry, BlockEmbedding.of_points(prototypes, problem.weights.class_index)
        )
        return replace(self, geometry=geometry, optimum=_whole(geometry.rows))

    def for_held_out(self, split: Split, progress: bool) -> "Prediction":
        """Predict a held-out split from the training optimum, as ``compare`` does.

        A split with weights of its own, or with a label that the optimum has no place for, is
        solved by itself.
        """
        if split.labels is None:
            return self.solve(self.objective, split, self.geometry.dim, progress)
        try:
            weights = with_labels(self.geometry.weights, split.labels, len(split), "test")
            placed = at_labels(self.geometry, weights, "test")
        except UnknownLabels:
            return self.solve(self.objective, split, self.geometry.dim, progress)
        return replace(self, split=split, optimum=_whole(placed.rows))

    def sample(self, size: int) -> Indices:
        return np.random.default_rng(0).permutation(len(self.split))[:size]

    def entropic_gap(self, embeddings: Floats, rows: Indices) -> float:
        """Score these rows of the split's embeddings as one batch."""
        weights, similarity = self.split.weights[rows], self.geometry.problem.similarity
        return Embedding(weights, (embeddings[rows],), similarity).pairs.mean(progress=False)

    def agreement(self, embeddings: Floats, rows: Indices) -> Metrics:
        z = points(embeddings, self.objective)
        return self._if_pinned(_moments(z, self.optimum[rows]).both_r2())

    @cached_property
    def _is_pinned(self) -> bool:
        return is_pinned(self.geometry, self.geometry.dim, None)

    def _if_pinned(self, scores: Metrics) -> Metrics:
        """A score of likeness means nothing against one of many unlike optima."""
        return scores if self._is_pinned else dict.fromkeys(scores)

    def metrics(self, embeddings: Floats) -> Metrics:
        rows = self.sample(LOSS_SAMPLES)
        learned, best = (self.entropic_gap(z, rows) for z in (embeddings, self.optimum))
        floor = Pairs.of_weights(self.split.weights[rows]).mean(progress=False)
        losses = {"loss": floor + learned, "entropic_gap": learned, "excess": learned - best}
        z = points(embeddings, self.objective)
        found = _moments(z, self.optimum).both_r2()
        used_axes = self.optimum.any(axis=0)  # nidl's target has no columns of padding
        target = self.optimum if used_axes.all() else self.optimum[:, used_axes]
        found["unsquared_r2"] = _r2(unsquared_procrustes_r2, z, target)
        sampled, metric = (z[rows], self.optimum[rows]), self.objective.metric
        found["kruskal_similarity"] = _r2(kruskal_similarity, *sampled, metric=metric)
        if self.split.classes is not None:
            _, index = np.unique(self.split.classes, return_inverse=True)
            means = means_by(index, z), means_by(index, self.optimum)
            found["class_mean_r2"] = _moments(*means).procrustes_r2()
        against = self._against_simplex if self.objective.for_classes else self._against_labels
        return losses | self._if_pinned(found) | against(z)

    def _against_simplex(self, z: Floats) -> Metrics:
        index, count = self.split.weights.class_index, self.split.weights.class_count
        if not 2 <= count <= _SIMPLEX_CLASSES:
            return {}
        simplex = regular_simplex(count)
        rows = self.sample(len(z) if count <= z.shape[1] + 1 else LOSS_SAMPLES)
        return {
            "simplex_r2": _moments(z[rows], simplex[index[rows]]).procrustes_r2(scale=True),
            "class_mean_simplex_r2": _moments(means_by(index, z), simplex).procrustes_r2(
                scale=True
            ),
        }

    def _against_labels(self, z: Floats) -> Metrics:
        if self.split.labels is None:
            return {}
        labels = self.split.labels.reshape(len(z), -1).astype(np.float64)
        sigma = np.ravel(self.objective.settings().get("sigma", 1.0))
        are_directions = self.objective.label_kind is LabelKind.DIRECTION
        labels = unit_rows(labels) if are_directions else labels / sigma
        return {f"label_{name}": r2 for name, r2 in _moments(z, labels).both_r2(True).items()}


def _whole(rows: Rows) -> Array:
    is_small = math.prod(rows.shape) <= _FLOAT64_ENTRIES
    array = np.empty(rows.shape, np.float64 if is_small else np.float32)
    for block in row_blocks(*rows.shape):
        array[block] = rows.read(block)
    return array


def points(embeddings: Floats, objective: Objective) -> Array:
    """Return the embeddings as the loss sees them, which under cosine is at unit length."""
    return _whole(Rows.of(embeddings, objective.metric == "cosine"))


def linear_probe(z: Floats, classes: Any) -> Callable[[Floats, Any], float]:
    """Fit a logistic regression on standardised points, and return its accuracy on any others.

    With too many classes for that, the nearest class mean stands in, which is linear too.
    """
    if len(z) * len(np.unique(classes)) > _PROBE_ENTRIES:
        return _nearest_mean_probe(z, classes)
    # Imported here, so that those who want only the losses do not wait for scikit-learn.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=_PROBE_STEPS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the budget is part of the method
        model.fit(z.astype(np.float32), classes)
    return lambda others, truth: float(model.score(others.astype(np.float32), truth))


def _nearest_mean_probe(z: Floats, classes: Any) -> Callable[[Floats, Any], float]:
    names, index = encode_labels(classes)
    means = ClassMeans.of(Rows.of(z, unit=False), index, spherical=False)
    row_of = {name: row for row, name in enumerate(names.tolist())}

    def accuracy(others: Floats, truth: Any) -> float:
        known = np.array([row_of.get(label, -1) for label in truth.tolist()])
        return means.accuracy(Rows.of(others, unit=False), known)

    return accuracy


def _moments(z: Floats, target: Floats) -> Moments:
    return Moments.of(Rows.of(z, False), Rows.of(target, False))


def _r2(measure: Callable[..., float], z: Floats, target: Floats, **options: Any) -> float | None:
    try:
        return measure(z, target, **options)
    except ValueError:  # the inputs are sound, so the target has no variance to explain
        return None
