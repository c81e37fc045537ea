"""Check what a file of embeddings shows of its order, beyond the ids that are named as such."""

from collections.abc import Iterator

import numpy as np

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.wording import label_text, quoted
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, is_index_name, is_plain_id_name
from cl_geometry.io.tables.numerals import as_number
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import matches
from cl_geometry.io.tables.vectors import Vectors

USUAL_LABELS = ("label", "labels", "target", "targets", "class", "classes")


def ids_to_match(vectors: Vectors, source: Source) -> Column | None:
    """Return the column that holds the source's ids, under whatever name, or else None."""
    ids, named = all_composed(source.ids or []), vectors.ids
    if not ids or (named is not None and not set(ids).isdisjoint(all_composed(id_texts(named)))):
        return named
    wanted = {ids[row] for row in source.kept.tolist()}
    for name, column in _spare_columns(vectors):
        # An index holds the ids 0, 1, 2 by chance.
        if (
            not is_index_name(name)
            and wanted <= set(all_composed(id_texts(column)))
            and len(wanted) == len(source.kept)
        ):
            vectors.notes.append(
                f"took {column.name} as the ids, as it has all of {source.id_column}"
            )
            return column
    is_named = is_plain_id_name(source.id_column) or source.id_column.startswith("column ")
    if named is None or is_named or matches([named.name], source.id_column):
        return named
    vectors.notes.append(
        f"rows are matched by their order, as {named.name} has no value of {source.id_column}"
    )
    return None


def contradiction(vectors: Vectors, rows: Indices, weights: Weights, source: Source) -> str | None:
    """Describe a label in these rows of the file that shows them not to be the samples, if any."""
    labels = list(_label_columns(weights)) if source.columns else []
    if len(labels) != len(source.columns):  # a column held a whole vector
        return None
    for name, column in _spare_columns(vectors):
        for own, (expected, is_measure) in zip(source.columns, labels, strict=True):
            is_same = bool(matches([name], own))
            if not (is_same or name.casefold() in USUAL_LABELS) or column.missing()[rows].all():
                continue
            given = ~column.missing()[rows]
            found, expected = column[rows[given]], expected[weights.class_index[given]]
            if (row := _first_conflict(found, expected, is_measure, is_same)) is not None:
                return (
                    f"its {column.name} is {found.shown(row)} in {found.places[[row]]}, where that "
                    f"sample's {own} is {quoted(label_text(expected[row]))}"
                )
    return None


def note_shuffled_index(vectors: Vectors) -> None:
    """pandas keeps a row's old number when it shuffles. The labels may have been shuffled too."""
    numbers = [*map(str, range(len(vectors.rows)))]
    for name, column in _spare_columns(vectors):
        if (
            is_index_name(name)
            and (ids := id_texts(column)) != numbers
            and set(ids) == set(numbers)
        ):
            vectors.notes.append(
                f"{column.name} numbers the rows out of order; if the labels were not shuffled "
                "in the same way, sort by it"
            )


def _spare_columns(vectors: Vectors) -> Iterator[tuple[str, Column]]:
    """Yield the columns that are no coordinates, and that have one value for each row."""
    table = vectors.table
    for place in vectors.spare if table else ():
        column = table and table.readable(place)
        if table and column and column.shape == (len(vectors.rows),):
            yield table.names[place] if table.names else "", column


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
    numbers = map(as_number, texts)
    return object_array([n if abs(n) < 2**53 else t for t, n in zip(texts, numbers, strict=True)])[
        codes
    ]
