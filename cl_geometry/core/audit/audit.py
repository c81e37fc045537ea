"""``audit``: the chance that each label or pair is wrong, with the duplicates and the hubs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_choice
from cl_geometry.base.arrays import Indices
from cl_geometry.base.budget import Budget
from cl_geometry.base.wording import label_values
from cl_geometry.core.audit.label_models import ClassModel, LabelModel, MeasureModel, TagModel
from cl_geometry.core.audit.labels import FOLDS, LabelAudit
from cl_geometry.core.audit.neighbourhoods import Neighbourhoods
from cl_geometry.core.audit.pairs import PairAudit
from cl_geometry.core.audit.result import Audit, Confusion
from cl_geometry.core.head.folds import components, joined_if_fine, with_copies
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.classes import Classes
from cl_geometry.core.scoring.evaluation.evaluate import task_of
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.measures import Measures
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.other_labels import label_kind
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.io.notes import Keyword, Message

_LISTED = 20


def audit(
    X: Any,
    W: Any,
    metric: str = "cosine",
    *,
    groups: Any = None,
    duplicates: bool = True,
    progress: bool = True,
) -> Audit:
    """Find the labels or pairs that are probably wrong, and the samples that are copies or hubs.

    Each label is judged by a head that was fitted without its sample. Give features from before
    training, since an encoder that was trained on these very labels has learned their errors.

    Args:
        X: The features, of shape (n, d), or a pair ``(queries, documents)`` for two towers. Views
            of shape (n, views, d) are averaged.
        W: The ``Weights`` of classes, of measures, of tags, or of two towers.
        metric: ``"cosine"`` or ``"euclidean"``, by which the features are compared.
        groups: The group of each sample of one tower, such as its split. Duplicates in different
            groups are listed first.
        duplicates: Whether to look for duplicates, hubs and documents to judge. That takes a pass
            over all pairs, which for many rows is most of the time.
        progress: Whether to show a progress bar on stderr once the work has taken two seconds.

    Returns:
        A probability for each label or pair, with the estimated rate of noise.

    Examples:
        >>> labels = np.arange(90) % 3
        >>> X = np.eye(8)[labels] + np.random.default_rng(0).normal(0, 0.15, (90, 8))
        >>> labels[7] = 0
        >>> found = clg.audit(X, clg.weights.supcon(labels))
        >>> found.suspects.tolist(), found.suggested[7].item()
        ([7], 1)
    """
    if W is None:
        raise TypeError("W is missing; an audit needs the weights of the labels that it checks")
    subject = Subject.checked(X, W, as_choice(metric, "metric", ("cosine", "euclidean")), None, "X")
    return audited(subject, groups, bool(duplicates), bool(progress))


def audited(subject: Subject, groups: Any, duplicates: bool, progress: bool) -> Audit:
    """``audit`` for checked features."""
    # A label is right or wrong whichever samples it is contrasted with.
    subject = subject.ungrouped()
    weights, rows = subject.weights, subject.weights.shape[1] // subject.views
    if duplicates and rows * max(weights.shape) // subject.views > limits.EVALUATED_PAIRS:
        skip = Keyword("no_duplicates", in_python="duplicates=False")
        most = f"{math.isqrt(limits.EVALUATED_PAIRS):,}"
        raise ValueError(Message(f"the search for duplicates takes up to {most} rows; pass ", skip))
    with Budget(progress=progress) as budget:
        if weights.tower_count == 1:
            return _of_labels(subject, groups, duplicates, budget)
        if groups is not None:
            raise ValueError("groups sort the duplicates of one tower, so two towers take none")
        return _of_pairs(subject.embedding, duplicates, budget)


def _model(subject: Subject) -> type[LabelModel]:
    factors, task = subject.weights.factors, task_of(subject)
    if task is Classes and subject.weights.class_count > 1:
        return ClassModel
    if task is Measures:
        return MeasureModel
    if len(factors) == 1 and label_kind(factors[0]) is LabelKind.TAGS:
        return TagModel
    raise ValueError(
        "an audit takes the weights of two or more classes, of measures, of tags or of two towers, "
        f"but got {subject.weights!r}; audit each label of a product by itself"
    )


def _of_labels(subject: Subject, groups: Any, duplicates: bool, budget: Budget) -> Audit:
    kind, features, count = _model(subject), subject.embedding, subject.sample_count
    named = None if groups is None else Groups.checked(groups, subject)
    if subject.views > 1:
        means = features.towers[0].reshape(subject.views, count, -1).mean(axis=0)
        features = replace(features, weights=features.weights[:count], towers=(means,))
    model, rows, near = (
        kind(features.weights, features.towers[0]),
        np.arange(count),
        Neighbourhoods(),
    )
    if duplicates:
        near = Neighbourhoods.of_one_tower(features, named and named.codes, budget)
    # Features that put each class on one point are perfect, and not copies.
    least = FOLDS + features.weights.class_count * (kind is ClassModel)
    units = with_copies(rows, features.towers[0], rows, least)
    if near.duplicates is not None:
        first, second = near.duplicates.T
        units = joined_if_fine(units, components(first, second, count), least)
    found = LabelAudit(features, model, units, budget).verdicts()
    chances = found.chances if found.is_informative else np.full(count, np.nan)
    suggested = model.given.copy()
    suggested[chances > 0.5] = found.others[chances > 0.5]
    has_confusions = kind is ClassModel and found.is_informative
    return Audit(
        model.task,
        chances,
        features.weights,
        suggested=model.spelled(suggested),
        confusions=_confusions(model, found.guesses) if has_confusions else None,
        groups=named and named.names[named.codes],
        **near._asdict(),
    )


def _of_pairs(features: Embedding, duplicates: bool, budget: Budget) -> Audit:
    assert isinstance(features.weights, TwoTowerWeights)
    weights, judge = replace(features.weights, direction="rows"), PairAudit(features, budget)
    chances = judge.verdicts()
    order = np.argsort(-chances, kind="stable")
    near = (
        Neighbourhoods.of_documents(features, weights, budget) if duplicates else Neighbourhoods()
    )
    return Audit("pairs", chances[order], weights, pairs=judge.pairs[order], **near._asdict())


def _confusions(model: LabelModel, guesses: Indices) -> tuple[Confusion, ...]:
    mixed = np.sort(np.column_stack([model.index, guesses])[guesses != model.index], axis=1)
    pairs, counts = np.unique(mixed, axis=0, return_counts=True)
    labels = label_values(model.weights.classes)
    return tuple(
        Confusion(labels[pairs[k, 0]], labels[pairs[k, 1]], int(counts[k]))
        for k in np.argsort(-counts, kind="stable")[:_LISTED]
    )
