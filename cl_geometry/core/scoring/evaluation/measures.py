"""Numbers, such as ages, are judged by how well the mean label of the nearest predicts them."""

from functools import partial

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.evaluation.score import (
    Score,
    depth_for_halving,
    first_in_half,
)
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.neighbours import Neighbours
from cl_geometry.core.scoring.sweep import Reader
from cl_geometry.core.weights.lazy import Weights

NEIGHBOURS = 20


class Measures(Task):
    name = "numbers"

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        super().__init__(subject, anchors, k)
        depth = NEIGHBOURS if subject.gallery else depth_for_halving(NEIGHBOURS)
        self.neighbours = Neighbours(len(self.anchors), depth)
        self.labels = labels_of(self.candidates)
        self.truth = labels_of(subject.weights)[self.anchors]

    def readers(self, side: int) -> list[Reader]:
        return [*self.without_own_views(), self.neighbours]

    def errors(self) -> Floats:
        nearest = self.neighbours.nearest[:, :NEIGHBOURS]
        return _predicted(self.labels, nearest, nearest >= 0) - self.truth

    def scores(self) -> dict[str, Score]:
        errors = np.abs(self.errors()).mean(axis=1)
        if self.subject.gallery:
            return {"mae": Score.of_independent(errors, self.owners, is_share=False)}
        rescore = partial(_errors_in_half, self.labels, self.neighbours.nearest, self.anchors)
        owners = self.subject.owners
        return {"mae": Score.of_neighbours(errors, owners, self.anchors, rescore, is_share=False)}


def labels_of(weights: Weights) -> Floats:
    labels = [factor.labels for factor in weights.label_factors if factor.labels is not None]
    return np.column_stack(labels).astype(np.float64)[weights.class_index]


def _predicted(labels: Floats, nearest: Indices, exist: np.ndarray) -> Floats:
    counts = exist.sum(axis=1, keepdims=True)
    sums = [np.vecdot(column[nearest], exist) for column in labels.T]
    means: Floats = np.column_stack(sums) / np.where(counts > 0, counts, np.nan)
    return means


def _errors_in_half(
    labels: Floats, nearest: Indices, anchors: Indices, is_first: np.ndarray
) -> Floats:
    """A half takes half as many neighbours, which then lie as far away as the whole set's."""
    places, exist = first_in_half(nearest, anchors, is_first, NEIGHBOURS // 2)
    predicted = _predicted(labels, np.take_along_axis(nearest, places, axis=1), exist)
    errors: Floats = np.abs(predicted - labels[anchors]).mean(axis=1)
    return errors
