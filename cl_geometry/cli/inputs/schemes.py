"""Turn a scheme's columns into its weights. The kind of its labels says how they are read."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arrays import Labels
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.wording import counted, label_text, listed
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.tags import read_tags
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind, NamedScheme
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, rows_of
from cl_geometry.io.tables.numerals import as_number
from cl_geometry.io.tables.spellings import alike, composed, loose_spelling
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions, Vectors, open_vectors, stacked
from cl_geometry.io.tables.written_vectors import parsed_vectors

_NAMED_COLUMNS = 4
_STARTS_AS_NUMBER = re.compile(r"\W*\d")


class SchemeColumns(NamedTuple):
    """One factor of the weights: a scheme, and the columns that hold its labels."""

    named: NamedScheme
    columns: list[Column]


def settings_of(factors: list[SchemeColumns], given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each factor's settings. A list of values is dealt out to the columns in order."""
    found = [{n: given.get(n, v) for n, v in named.defaults.items()} for named, _ in factors]
    widths = [sum(math.prod(column.shape[1:]) for column in columns) for _, columns in factors]
    for name, values in given.items():
        users = [k for k, own in enumerate(found) if name in own]
        # A setting that is off by default, as Jaccard's ε is, leaves the option to one that is on.
        off = [k for k in users if not factors[k].named.defaults[name]]
        for k in off if len(off) < len(users) else ():
            found[k][name] = factors[k].named.defaults[name]
        if not (users and isinstance(values, list) and len(values) > 1):
            continue
        if len(values) != (width := sum(widths[k] for k in users)):
            flag, scheme = name.replace("_", "-"), factors[users[0]].named.name
            has = counted(width, "column")
            raise ValueError(f"--{flag} has {len(values)} values, but {scheme} has {has}")
        for k in users:
            found[k][name], values = values[: widths[k]], values[widths[k] :]
    return found


def weigh(
    factor: SchemeColumns,
    settings: dict[str, Any],
    options: LabelOptions,
    reading: ReadOptions,
    notes: list[str],
) -> tuple[Weights, str]:
    """Return the factor's weights and their description, and add to ``notes``."""
    (named, columns), kind = factor, factor.named.scheme.label_kind
    names = [column.name for column in columns]
    on = ", ".join(names) if len(names) <= _NAMED_COLUMNS else f"{names[0]} to {names[-1]}"

    def build(labels: Labels | CodedLabels, /, **more: Any) -> Weights:
        with warnings.catch_warnings(record=True) as caught:  # so each keeps its place in notes
            weights: Weights = named.weights(labels, options.verbatim, **settings, **more)
        notes.extend(str(one.message) for one in caught)
        return weights

    if kind is LabelKind.CLASS:
        weights = build(_classes(columns, options.verbatim))
        lone = weights.classes[weights.class_sizes == 1]
        if 0 < len(lone) < len(weights):  # a slip of the keyboard makes such a class
            shown = [*map(label_text, lone[:5].tolist()), *lone[5:]]
            notes.append(f"only one row has each of these values of {on}: {listed(shown)}")
    elif kind is LabelKind.DIRECTION and (path := options.label_embeddings):
        if len(columns) > 1:
            raise ValueError("--label-embeddings needs one --label, which holds the classes")
        classes, index = encode_labels(class_labels(columns[0], options.verbatim))
        vectors = _class_vectors(path, reading, names[0], classes, notes)
        weights = build(vectors, labels=index)
        weights = replace(weights, factors=(replace(weights.factors[0], labels=classes),))
    elif kind is LabelKind.TAGS:
        weights = build(read_tags(columns, named.name, notes))
    elif kind is LabelKind.MEASURES:
        weights = build(_measures(columns, named.name))
    else:
        weights = build(_vectors(columns, named.name))
    about = ", ".join(
        (s.symbol and f"{s.symbol} = ") + setting_text(settings[s.name])
        for s in named.settings
        if settings[s.name]
    )
    return weights, f"{named.name} on {on}" + (about and f" ({about})")


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _classes(columns: list[Column], verbatim: bool) -> Labels | CodedLabels:
    """With several columns, each combination of their values is a class."""
    labels = [class_labels(column, verbatim) for column in columns]
    if len(labels) == 1:
        return labels[0]
    return object_array(list(zip(*(own.tolist() for own in labels), strict=True)))


def _measures(columns: list[Column], scheme: str) -> Labels:
    for column in columns:
        cells = column[:100].values.flat[:100]
        if column.is_text and not any(_STARTS_AS_NUMBER.match(cell) for cell in cells):
            raise ValueError(
                f"{column.name} holds text, such as {column.shown(0)} in {column.places[:1]}, and "
                f"{scheme} needs numbers; give classes a scheme of their own, as in --label "
                f"site,age --scheme soft-supcon,{scheme}"
            )
    return stacked(columns)[0]


def _vectors(columns: list[Column], scheme: str) -> Labels:
    columns = [*map(parsed_vectors, columns)]
    if len(columns) == 1 and columns[0].ndim == 1:
        raise ValueError(
            f"{scheme} needs a vector for each label, and {columns[0].name} is one column; name "
            "the vectors' columns, as in --label 'e*', or pass --label-embeddings FILE"
        )
    vectors = Vectors(*stacked(columns), ids=None, notes=[])
    return vectors.taken(np.arange(len(vectors.rows)), nonzero=True)


def _class_vectors(
    path: Path, reading: ReadOptions, label: str, classes: Labels, notes: list[str]
) -> Labels:
    """Read each class's row of a file: by name if the file names its rows, and else by number."""
    texts = id_texts(Column.of_array(label, classes))
    numbers = np.array([*map(as_number, texts)])  # pandas writes 1.0 in a column that had a gap
    is_whole = bool(((numbers >= 0) & (numbers < 2**53) & (numbers == numbers.round())).all())
    expected = [int(numbers.max()) + 1] if is_whole else []
    chosen = ColumnOptions(id_like=label, of_classes=True)
    with open_vectors(path, reading, chosen, expected) as vectors:
        if vectors.ids is not None:
            if is_whole and set(texts).isdisjoint(id_texts(vectors.ids)):
                texts = [f"{number:.0f}" for number in numbers]
            rows = rows_of(texts, vectors.ids, label)
        elif is_whole and numbers.max() < len(vectors.rows):
            rows = numbers.astype(np.intp)
        else:
            raise ValueError(
                f"its rows have no names, so {label} must number them from 0 to "
                f"{len(vectors.rows) - 1:,}, but runs from {classes[0]} to {classes[-1]}"
            )
        notes += vectors.notes
        return vectors.taken(rows, nonzero=True)


def class_labels(column: Column, verbatim: bool) -> Labels | CodedLabels:
    """Read a column as classes. Two spellings of what may be one class are a question."""
    if not column.is_text:
        column.numbers()  # an infinite label is no class
    elif not verbatim and (pair := alike(column := column.respelled(composed), _value)):
        raise ValueError(
            f"{pair}, which differ only in letter case or spacing, or are one number; spell them "
            "alike, or pass --verbatim to keep them as two classes"
        )
    return column.labels()


def _value(cell: str) -> float | str:
    """Past 2⁵³ a number stays text, as distinct integers would round together."""
    number = as_number(cell) if cell[-1].isdigit() else math.nan
    return number if abs(number) < 2**53 else loose_spelling(cell)
