"""The main score and the loss of each class, group and sample, and the worst queries."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, sums_by
from cl_geometry.base.wording import label_values
from cl_geometry.core.scoring.evaluation.classes import Classes
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.nearest_mean import balanced_mean
from cl_geometry.core.scoring.evaluation.score import mean_of
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.ranking import NO_CANDIDATE
from cl_geometry.core.weights.lazy import Weights

LISTED = 20


class ClassScore(NamedTuple):
    """How the samples of one class fare."""

    label: Any
    """The class."""
    samples: int
    """The number of its samples."""
    score: float
    """The share of them that lie nearest to its own mean, or NaN if it has too few."""
    loss: float
    """Their mean loss, or NaN if none of them has a positive."""


class GroupScore(NamedTuple):
    """How the samples of one group, such as a site, fare among all the candidates."""

    group: Any
    """The group."""
    samples: int
    """The number of its samples."""
    score: float
    """The main score of its samples."""
    loss: float
    """Their mean loss."""
    bias: float | tuple[float, ...] | None
    """Their predicted measure less the true one, on average; None unless the labels are numbers.

    Labels of several columns have a bias for each.
    """


class QueryScore(NamedTuple):
    """A query whose ranking is among the worst. If the direction is "columns", it is a column."""

    row: int
    """Its row of U, from 0."""
    score: float
    """Its NDCG."""
    wrong: int | None
    """The row of V that it ranks highest among those with no weight, if one is among the k."""
    missed: int | None
    """The row of V with the largest weight that is not among the k, if there is one."""


def by_sample(task: Task, scores: Floats, losses: Floats) -> np.recarray[Any, Any]:
    means = [_means(task.owners, own, task.subject.sample_count) for own in (scores, losses)]
    return sample_table(*means)


def sample_table(scores: Floats, losses: Floats) -> np.recarray[Any, Any]:
    fields = [("score", float), ("loss", float)]
    table: np.recarray[Any, Any] = np.rec.fromarrays([scores, losses], fields)
    table.setflags(write=False)
    return table


def by_class(task: Task, scores: Floats, losses: Floats) -> tuple[ClassScore, ...] | None:
    if not isinstance(task, Classes):
        return None
    weights = task.subject.weights
    sizes, codes = weights.class_sizes // task.subject.views, weights.class_index[task.anchors]
    return class_scores(weights, sizes, codes, scores, losses)


def class_scores(
    weights: Weights, sizes: Indices, codes: Indices, scores: Floats, losses: Floats
) -> tuple[ClassScore, ...]:
    means = (_means(codes, own, len(sizes)).tolist() for own in (scores, losses))
    return tuple(map(ClassScore, label_values(weights.classes), sizes.tolist(), *means))


def by_group(task: Task, scores: Floats, losses: Floats, groups: Groups) -> Iterator[GroupScore]:
    codes, errors, sizes = groups.codes[task.owners], task.errors(), np.bincount(groups.codes)
    places = np.split(np.argsort(codes), np.cumsum(np.bincount(codes, minlength=len(sizes))))
    for name, size, own in zip(label_values(groups.names), sizes.tolist(), places, strict=False):
        score, bias = mean_of(scores[own]), None
        if isinstance(task, Classes):
            classes = task.subject.weights.class_index[task.anchors[own]]
            score = balanced_mean(scores[own], classes)
        if errors is not None:
            bias = tuple(map(mean_of, errors[own].T))
        yield GroupScore(
            name, size, score, mean_of(losses[own]), bias and (bias if bias[1:] else bias[0])
        )


def worst_queries(task: Task, scores: Floats, losses: Floats) -> tuple[QueryScore, ...] | None:
    if (mistakes := task.mistakes()) is None:
        return None
    order = np.lexsort((-losses, scores))[:LISTED]
    return tuple(
        QueryScore(
            int(task.anchors[k]),
            float(scores[k]),
            *(None if one == NO_CANDIDATE else one for one in mistakes[k].tolist()),
        )
        for k in order[scores[order] < 1 - 1e-9]
    )


def _means(codes: Indices, values: Floats, count: int) -> Floats:
    """Average the values that are not NaN for each code. A code with none gets NaN."""
    codes, known = np.append(codes, count), np.append(~np.isnan(values), False)
    totals, sizes = sums_by(codes, np.nan_to_num(np.append(values, 0))), sums_by(codes, known * 1.0)
    return (totals / np.where(sizes > 0, sizes, np.nan))[:count]
