"""One ``Evaluation`` from those of several folds, each of which had a model of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.evaluation import parts
from cl_geometry.core.scoring.evaluation.nearest_mean import balanced_mean
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.score import Score
from cl_geometry.core.scoring.evaluation.subject import Subject


class Fold(NamedTuple):
    evaluation: Evaluation
    samples: Indices  # that it held out, in order
    columns: Indices  # the documents that they ranked, if there are two towers


def pooled(folds: Sequence[Fold], subject: Subject) -> Evaluation:
    """``subject`` has all the samples. Those that no fold held out are left out."""
    found, count = [fold.evaluation for fold in folds], subject.sample_count
    sizes = np.array([one.samples - one.left_out for one in found])
    by_sample = np.full((2, count), np.nan)
    for one, samples, _ in folds:
        by_sample[:, samples] = one.by_sample.score, one.by_sample.loss
    details = {name: _mean([one.details[name] for one in found], sizes) for name in found[0].scores}
    by_class = None
    if found[0].by_class is not None:
        weights = subject.weights[:count]
        by_class = parts.class_scores(weights, weights.class_sizes, weights.class_index, *by_sample)
        balanced = balanced_mean(by_sample[0], weights.class_index)
        details[found[0].main] = replace(details[found[0].main], value=balanced)
    queries = [
        parts.QueryScore(
            int(samples[row]), score, *(None if k is None else int(columns[k]) for k in documents)
        )
        for one, samples, columns in folds
        for row, score, *documents in one.worst_queries or ()
    ]
    queries.sort(key=lambda query: (query.score, -by_sample[1, query.row]))
    middle = sorted(found, key=lambda one: one.best_temperature or 0)[len(found) // 2]
    return replace(
        middle,
        scores={name: score.value for name, score in details.items()},
        entropic_bound=_weighted(np.array([one.entropic_bound for one in found]), sizes),
        collapsed=_weighted(np.array([one.collapsed for one in found]), sizes),
        samples=count,
        left_out=count - int(sizes.sum()),
        estimated=any(one.estimated for one in found),
        by_sample=parts.sample_table(*by_sample),
        by_class=by_class,
        worst_queries=None if middle.worst_queries is None else tuple(queries[: parts.LISTED]),
        details=details,
    )


def _mean(scores: list[Score], sizes: Indices) -> Score:
    """The folds have different samples, so their deviations are independent."""
    values, deviations = np.array([one.value for one in scores]), [one.deviations for one in scores]
    known = [
        (size * own, one.by_anchor)
        for size, own, one in zip(sizes / sizes.sum(), deviations, scores, strict=True)
        if own is not None and one.by_anchor is not None
    ]
    if len(known) < len(scores) or np.isnan(values).any():
        return Score(_weighted(values, sizes))
    joined, by_anchor = map(np.concatenate, zip(*known, strict=True))
    return Score(
        _weighted(values, sizes), by_anchor, partial(np.asarray, joined), scores[0].is_share
    )


def _weighted(values: Floats, sizes: Indices) -> float:
    known = ~np.isnan(values) & (sizes > 0)
    return float(np.average(values[known], weights=sizes[known])) if known.any() else math.nan
