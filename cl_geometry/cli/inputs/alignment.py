"""Check what a file of embeddings shows of its order, beyond the ids that are named as such."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.source import PANDAS_INDEX, Source, are_integers, is_count, is_shuffled_count
from cl_geometry.base.wording import label_text, quoted
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, is_id_like
from cl_geometry.io.tables.numerals import as_number
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import matches
from cl_geometry.io.tables.vectors import Vectors

USUAL_LABELS = ("label", "labels", "target", "targets", "class", "classes")


class LabelCheck(NamedTuple):
    """What the label columns in a file of embeddings say of the order of its rows."""

    conflicts: list[str]
    """A description of each column that disagrees with the samples' own labels."""
    confirms: bool
    """Whether a column with the very name of the samples' labels agrees with them."""


def ids_to_match(vectors: Vectors, source: Source) -> Column | None:
    """Return the column that has the source's ids, under whatever name, or else None.

    If the source's ids are such by their name, a column of other ids is returned, to be refused.
    """
    if not (ids := set(all_composed(source.sample_ids or []))):
        return None
    if (are_numbers := are_integers([*ids])) and source.id_column == PANDAS_INDEX:
        return next((c for c in _indexes(vectors) if not is_count(id_texts(c))), None)
    # Any column may hold a few of the numbers by chance, or all of 0, 1, 2.
    least: float = 1
    if are_numbers:
        least = math.inf if is_count(sorted(ids, key=int)) else len(source.kept)
    for column in filter(None, [vectors.ids, *vectors.others]):
        shared = ids.intersection(all_composed(id_texts(column)))
        if len(shared) >= (1 if column is vectors.ids else least):
            return column
    rivals = (c for c in vectors.others if c.name != PANDAS_INDEX and is_id_like(c.name))
    is_named = is_id_like(source.id_column) or source.id_column.startswith("column ")
    return (vectors.ids or next(rivals, None)) if is_named else None


def doubt_of_order(vectors: Vectors, source: Source, labels: LabelCheck) -> str | None:
    """Say what speaks against the file's order, unless a column of labels confirms that order."""
    if labels.conflicts:
        return f"{labels.conflicts[0]}, so its rows are in another order"
    if labels.confirms:
        return None
    if shuffled := [c.name for c in vectors.others if is_shuffled_count(id_texts(c))]:
        return f"its {shuffled[0]} numbers the rows out of order"
    was_shuffled = source.id_column == PANDAS_INDEX and is_shuffled_count(source.ids or ["0"])
    return "only the labels' index is shuffled" if was_shuffled and _indexes(vectors) else None


def _indexes(vectors: Vectors) -> list[Column]:
    return [c for c in vectors.others if c.name == PANDAS_INDEX and are_integers(id_texts(c))]


def check_labels(vectors: Vectors, rows: Indices, weights: Weights, owner: str) -> LabelCheck:
    """Compare the labels in these rows of the file with those of the weights' samples."""
    names, conflicts, confirms = weights.source.columns if weights.source else (), [], False
    if weights.tower_count > 1 or len(labels := [*_label_columns(weights)]) != len(names):
        return LabelCheck([], False)  # a column held a whole vector
    for name, (classes, is_measure) in zip(names, labels, strict=True):
        for column in vectors.others:
            is_same = bool(matches([column.name], name))
            is_label = is_same or column.name.casefold() in USUAL_LABELS
            if not (is_label and (given := ~column.missing()[rows]).any()):
                continue
            own, expected = column[rows[given]], classes[weights.class_index[given]]
            if (row := _first_conflict(own, expected, is_measure, is_same)) is None:
                confirms |= is_same
            else:
                cell = f"{own.name} is {own.shown(row)} in {own.places[[row]]}"
                theirs = f"that sample's {name} is {quoted(label_text(expected[row]))}"
                conflicts.append(f"its {cell}, where {theirs} in {owner}")
    return LabelCheck(conflicts, confirms)


def _label_columns(weights: Weights) -> Iterator[tuple[Labels, bool]]:
    """Yield each label column's value in each class, and whether it is a measure."""
    for factor in weights.factors:
        if (labels := factor.labels) is None:
            continue
        if isinstance(labels[0], tuple):
            yield from ((object_array(own), False) for own in zip(*labels, strict=True))
        else:
            is_measure = factor.scheme.label_kind is LabelKind.MEASURES
            yield from ((own, is_measure) for own in labels.reshape(len(labels), -1).T)


def _first_conflict(found: Column, expected: Labels, is_measure: bool, is_same: bool) -> int | None:
    """Find a row whose label cannot be the expected one, however it was coded, scaled or rounded.

    A column of another name conflicts only if it has just the expected values, in another order.
    """
    ours, theirs = _comparable(found.values), _comparable(expected)
    _, codes = encode_labels(np.concatenate([ours, theirs]))
    our_codes, their_codes = codes.reshape(2, -1)
    if is_measure and is_same:
        values = np.array([np.nan if isinstance(own, str) else own for own in ours.tolist()])
        order = np.lexsort((values, expected))
        wrong = order[1:][np.diff(values[order]) < 0]
    elif (np.sort(our_codes) == np.sort(their_codes)).all():
        wrong = np.flatnonzero(our_codes != their_codes)
    else:
        _, first, classes = np.unique(their_codes, return_index=True, return_inverse=True)
        wrong = np.flatnonzero((our_codes != our_codes[first][classes]) & is_same)
    return int(wrong.min()) if len(wrong) else None


def _comparable(labels: Labels) -> Labels:
    """Spell labels so that 1, "1" and "1.0" are equal, and so are Cat and cat."""
    distinct, codes = encode_labels(labels)
    texts = [label_text(label).casefold() for label in distinct.tolist()]
    numbers = zip(map(as_number, texts), texts, strict=True)
    values = [number if abs(number) < 2**53 else text for number, text in numbers]
    return object_array(values)[codes]
