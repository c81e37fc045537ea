"""The weights that a scheme gives to other samples than those it was built from."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_array, as_rows, directions, is_pandas
from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels, encode_rows, object_array
from cl_geometry.base.source import Source
from cl_geometry.base.wording import counted, listed, name_rows, quoted, short_label
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.placeholders import refuse_code, unlabelled_measure
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.schemes.classes import SameClass

_NAMED_LABELS = 5


class UnknownLabels(ValueError):
    """Some labels have no place in a geometry."""


def label_kind(factor: Factor) -> LabelKind:
    """Return the kind of label that this factor was given for each sample.

    Labels that pick a row of a table, as X-CLR's may, are classes. So are those of a table of
    weights, which has no formula for a label that it lacks.
    """
    kind: LabelKind = getattr(factor.scheme, "label_kind", LabelKind.CLASS)
    if factor.labels is None or (factor.labels.ndim == 1 and factor.name != "y_aware"):
        return LabelKind.CLASS
    # from_target scales its points to unit length under cosine, and keeps them as they are if not.
    is_scaled = factor.name == "from_target" and not np.array_equal(factor.labels, factor.features)
    return LabelKind.DIRECTION if is_scaled else kind


def has_classes(weights: Weights) -> bool:
    """Say whether the distinct labels are classes, and not points in a continuous range."""
    repeat = 2 * weights.class_count <= len(weights)
    return (
        weights.tower_count == 1
        and weights.groups is None
        and all(
            factor.name != "y_aware"
            and (repeat or (label_kind(factor) is LabelKind.CLASS and factor.features.ndim == 2))
            for factor in weights.factors
        )
    )


def has_views(weights: Weights) -> bool:
    """Say whether the classes are samples, each in several views, and so there are no labels."""
    return [factor.name for factor in weights.label_factors] == ["ntxent"]


def label_namer(weights: Weights) -> Callable[[Any], Any]:
    """Return a function that turns a row of tags into their names, and keeps any other label."""
    first, names = weights.factors[0], weights.source.columns if weights.source else ()
    has_tags = len(weights.factors) == 1 and label_kind(first) is LabelKind.TAGS
    if not has_tags or len(names) != first.features.shape[1]:
        return lambda label: label
    return lambda tags: ", ".join(itertools.compress(names, tags)) or "no tag"


def takes_other_labels(weights: Weights) -> bool:
    """Say whether the weights have a scheme that can be applied to other samples."""
    return weights.tower_count == 1 and all(one.labels is not None for one in weights.factors)


def require_labels(weights: Weights, name: str) -> None:
    if weights.tower_count > 1:
        raise ValueError(
            "the optimum of two towers has no place for other pairs; score them with evaluate, or "
            "pass them as held_out=((U2, V2), W2)"
        )
    if not takes_other_labels(weights):
        raise ValueError(
            f"{name} cannot be placed, as the geometry's weights came from a plain matrix, which "
            "has no labels; build them with a scheme of cl_geometry.weights"
        )


def with_labels(
    weights: Weights,
    labels: Any,
    samples: int,
    name: str,
    verbatim: bool = True,
    new_classes: bool = False,
) -> Weights:
    """Apply the same scheme to other samples. ``name`` is what messages call their labels."""
    require_labels(weights, name)
    columns = _by_factor(_by_name(labels, weights), len(weights.factors), samples, name)
    parts = []
    for factor, own in zip(weights.factors, columns, strict=True):
        part = _relabelled(factor, _by_name(own, weights), name, new_classes)
        if factor.name == "y_aware" and not verbatim and label_kind(factor) is LabelKind.MEASURES:
            seen = np.concatenate([factor.features, part.factors[0].features])
            if (code := unlabelled_measure(seen)) not in factor.features.min(axis=0):
                refuse_code(code, name)
        parts.append(replace(part, source=Source.of(own) or Source.of(labels)))
    for part in parts:
        if len(part) != samples:
            raise ValueError(
                f"{name} has {len(part):,} entries, but the embedding has {samples:,} rows"
            )
    return reduce(mul, parts)


def known_classes(other: Weights, weights: Weights) -> Indices:
    """Find each class of ``other`` among those of ``weights``. A missing one gets -1."""

    def table(side: Weights) -> Labels:
        pairs = zip(side.factors, weights.factors, strict=True)
        columns: list[Any] = [own.labels if _is_vector(own) else _ids(own, of) for own, of in pairs]
        return np.column_stack(columns)

    distinct, codes = encode_rows(np.concatenate([table(weights), table(other)]))
    class_of_code = np.full(len(distinct), -1)
    class_of_code[codes[: weights.class_count]] = np.arange(weights.class_count)
    return class_of_code[codes[weights.class_count :]]


def unknown_labels(name: str, labels: Labels, counts: Indices, why: str) -> str:
    """Name the commonest of these labels, each with its number of samples."""
    order = np.argsort(-counts, kind="stable")[:_NAMED_LABELS]
    shown = ", ".join(f"{_shown(labels[k])} ({counted(counts[k], 'sample')})" for k in order)
    more = f" and {len(labels) - len(order):,} more" if len(labels) > len(order) else ""
    return f"{name} has {counted(len(labels), 'label')} {why}: {shown}{more}"


def _shown(label: Any) -> str:
    return quoted(label) if isinstance(label, str) else short_label(label)


def _is_vector(factor: Factor) -> bool:
    return label_kind(factor) is not LabelKind.CLASS


def _ids(factor: Factor, among: Factor) -> Indices:
    """For each label of a factor, find a row of ``among`` that has it. A missing one gets -1."""
    assert factor.labels is not None
    assert among.labels is not None
    row_of = {label: row for row, label in enumerate(_hashable(among.labels))}
    return np.array([row_of.get(label, -1) for label in _hashable(factor.labels)])


def _hashable(labels: Labels) -> list[Any]:
    return [*map(tuple, labels.tolist())] if labels.ndim == 2 else list(labels.tolist())


def _by_name(labels: Any, weights: Weights) -> Any:
    """Put a DataFrame's columns in the order that the weights' own labels had."""
    if not is_pandas(labels) or labels.ndim != 2 or weights.source is None:
        return labels
    known, names = weights.source.columns, set(labels.columns)
    if names.issubset(known):
        return labels[sorted(labels.columns, key=known.index)]
    if len(names) == len(known) and not names.isdisjoint(known):
        raise ValueError(
            f"the labels have the columns {listed([*labels.columns])}, but the geometry's had "
            f"{listed(known)}; give them those columns, or pass .to_numpy() to match by position"
        )
    return labels


def _by_factor(labels: Any, factors: int, samples: int, name: str) -> list[Any]:
    """Split the labels of a product, which come as one array for each factor or as one table."""
    if factors == 1:
        return [labels]
    if not isinstance(labels, Sequence):
        table = as_array(labels, name)
        labels = table.tolist() if table.ndim else []
    sizes = {len(item) if hasattr(item, "__len__") else 0 for item in labels}
    if sizes == {factors} and (len(labels) == samples or len(labels) != factors):
        return [list(column) for column in zip(*labels, strict=True)]
    if len(labels) != factors or 0 in sizes:
        raise ValueError(
            f"the geometry's weights are a product of {factors} schemes, so {name} must be "
            f"{factors} arrays in their order, or a table with {factors} columns"
        )
    return list(labels)


def _relabelled(factor: Factor, labels: Any, name: str, new_classes: bool) -> Weights:
    assert factor.labels is not None
    if not _is_vector(factor):
        return _looked_up(factor, labels, name, new_classes)
    kind, width = label_kind(factor), factor.features.shape[1]
    rows = as_rows(labels, name, nonzero=kind is LabelKind.DIRECTION)
    if rows.shape[1] != width:
        raise ValueError(
            f"{name} has {counted(rows.shape[1], 'column')}, but the geometry's labels have {width}"
        )
    if kind is LabelKind.TAGS and (other := ((rows != 0) & (rows != 1)).any(axis=1)).any():
        raise ValueError(f"{name} must hold only 0 and 1, but does not in {name_rows(other)}")
    distinct, class_index = encode_rows(rows)
    features = directions(distinct) if kind is LabelKind.DIRECTION else distinct.astype(np.float64)
    own = distinct[:, 0] if factor.labels.ndim == 1 else distinct
    return OneTowerWeights((replace(factor, features=features, labels=own),), class_index)


def _looked_up(factor: Factor, labels: Any, name: str, new_classes: bool) -> Weights:
    assert factor.labels is not None
    if factor.labels.ndim == 2:
        labels = object_array(_hashable(as_rows(labels, name)))
    distinct, class_index = encode_labels(labels, name)
    rows = _ids(replace(factor, labels=distinct), factor)
    if (new_classes or factor.is_group) and isinstance(factor.scheme, SameClass):
        unused = factor.features.max() + 1 + np.arange(len(rows))
        features = np.where(rows < 0, unused, factor.features[rows, 0])[:, None]
        return OneTowerWeights((replace(factor, features=features, labels=distinct),), class_index)
    if (lacked := rows < 0).any():
        counts = np.bincount(class_index)[lacked]
        text = unknown_labels(name, distinct[lacked], counts, "that the geometry lacks")
        known = ", ".join(map(_shown, factor.labels[:: max(len(factor.labels) // 2, 1)][:2]))
        raise UnknownLabels(f"{text}. Its own are such as {known}; leave the others' samples out")
    return OneTowerWeights((factor.take(rows),), class_index)
