"""The loss and the share of it that is explained, which all weights have as scores."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, sums_by
from cl_geometry.core.scoring.anchor_losses import AnchorLosses
from cl_geometry.core.scoring.evaluation.score import Score, by_sample, mean_of
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights


class LossScores(NamedTuple):
    loss: Score
    explained: Score
    entropic_bound: float


def loss_scores(
    subject: Subject, anchors: list[Indices], summed: list[AnchorLosses], collapsed: float
) -> LossScores:
    sides, terms = subject.weights.sides, []
    for read in summed:
        losses = read.losses
        terms.append(np.array([losses, np.where(np.isnan(losses), np.nan, read.entropies)]))
    means = [np.array([*map(mean_of, own)]) for own in terms]
    loss, bound = map(
        float, sum(side.share * own for side, own in zip(sides, means, strict=True)) + np.zeros(2)
    )
    learnable = collapsed - bound if collapsed - bound > tolerances.INFIMUM else math.nan
    explained, gaps = 1 - (loss - bound) / learnable, terms[0][0] - terms[0][1]

    # A sample moves the means through its own terms, and as a candidate of the others.
    moves = np.zeros((2, len(subject.owners)))
    for side, rows, own, mean, read in zip(sides, anchors, terms, means, summed, strict=True):
        count = max(np.sum(~np.isnan(own[0])), 1)
        part = np.zeros((2, len(side.anchors.class_index)))
        part[:, rows] = np.nan_to_num(own - mean[:, None]) * (side.share / count)
        if side.leaves_out_itself:
            part += (read.effects - read.effects.mean(axis=1, keepdims=True)) / count
        moves += part if side.anchors.number == sides[0].anchors.number else _on_rows(part, subject)
    of_explained = (explained * moves[1] - moves[0]) / learnable
    return LossScores(
        Score(loss, terms[0][0], partial(by_sample, subject.owners, moves[0])),
        Score(explained, 1 - gaps / learnable, partial(by_sample, subject.owners, of_explained)),
        bound,
    )


def _on_rows(of_columns: Floats, subject: Subject) -> Floats:
    """Deal each column's terms out to the rows that it is a positive of, as they come together."""
    weights = subject.weights
    assert isinstance(weights, TwoTowerWeights)
    (rows, columns), support = weights.towers, weights.support
    by_class = np.array([sums_by(columns.class_index, own) for own in of_columns])
    by_class /= np.maximum(rows.class_sizes @ support, 1)
    dealt: Floats = (support @ by_class.T).T[:, rows.class_index]
    return dealt
