"""Read the weights that a file of labels and a ``LabelOptions`` define."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cl_geometry.base.source import PANDAS_INDEX, Source
from cl_geometry.base.wording import counted, listed, quoted
from cl_geometry.cli.inputs.label_options import MATRIX_SCHEMES, LabelOptions
from cl_geometry.cli.inputs.matrix import read_matrix
from cl_geometry.cli.inputs.schemes import SchemeColumns, class_labels, settings_of, weigh
from cl_geometry.core.weights.groups import within
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind, NamedScheme, named_schemes
from cl_geometry.io.notes import Keyword, Message, carrying
from cl_geometry.io.refusal import reading as naming_faults
from cl_geometry.io.tables import ids
from cl_geometry.io.tables.column import NO_VALUE, Column, Mask
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.selection import require_rows, rows_where
from cl_geometry.io.tables.table import ReadOptions, Table, name_matcher
from cl_geometry.io.tables.vectors import ColumnOptions, coordinates, with_numbered_header

_VECTOR_KINDS = (LabelKind.DIRECTION, LabelKind.TAGS)
Gaps = tuple[Column, frozenset[str], str]
"""A column, the cells that stand for no value in it, and how a user would keep such a cell."""


class LoadedWeights(NamedTuple):
    weights: Weights
    description: str
    """The objective in words, as in "soft-supcon on site (ε = 0.01) × y-aware on age (σ = 5)"."""
    notes: list[str]


def read_objective(
    path: Path, options: LabelOptions, reading: ReadOptions, ids_too: bool = False
) -> LoadedWeights:
    """Ids are looked for only with ``ids_too``, as a million of them take longer than the rest."""
    names, labels = zip(*options.labels_by_scheme(), strict=True)
    asked = [*options.label, options.id or "", options.within or ""]
    is_name = name_matcher([*asked, *(c.column for c in reading.where)])
    # The rows that are not selected are dropped here, so that embeddings may still have them.
    with open_table(path, replace(reading, is_name=is_name, where=())) as table:
        if table.of_arrays and {"format_version", "header"} <= set(table.names or ()):
            raise ValueError("it is a saved geometry, which cl-geometry compare takes")
        if names[0] in MATRIX_SCHEMES:
            if reading.where or options.ignore_label:
                raise ValueError("--where and --ignore-label select labels, not rows of a matrix")
            if options.within:
                raise ValueError("--within names a column of labels, so it needs a --scheme")
            found = read_matrix(table, options.label, options.id, names[0] == "log-matrix")
            return LoadedWeights(found, "its own matrix of weights", table.notes)
        schemes = [named_schemes()[name] for name in names]
        if options.label or options.within or reading.where:
            table = table.unstacked()
        elif schemes[0].scheme.label_kind in _VECTOR_KINDS and table.width > 2:
            table = with_numbered_header(table, lambda rows: False)  # 0, 1 may well be a vector
        group = [table.find(options.within)] if options.within else []
        places = [
            (named, table.select(own) or _default_columns(table, named, options, group))
            for named, own in zip(schemes, labels, strict=True)
        ]
        places += [(named_schemes()["supcon"], group)] * len(group)  # Groups are read as classes.
        kept = rows_where(table, reading.where) if reading.where else None
        factors, source = _labelled_rows(table, places, options, kept, ids_too)
    notes = table.notes
    del table  # the cells of a long file take more memory than its weights
    with naming_faults(path), carrying(notes):
        groups = factors.pop().columns[0] if group else None
        settled = zip(factors, settings_of(factors, options.settings), strict=True)
        weights, about = zip(
            *(weigh(*one, options, reading.of_other_files(), notes) for one in settled), strict=True
        )
        product = functools.reduce(operator.mul, weights)
        described = " × ".join(about)
        if groups is not None:
            product = within(product, class_labels(groups, options.verbatim))
            described += f" within {groups.name}"
    return LoadedWeights(replace(product, source=source), described, notes)


def _labelled_rows(
    table: Table,
    places: list[tuple[NamedScheme, list[int]]],
    options: LabelOptions,
    selected: Mask | None,
    ids_too: bool,
) -> tuple[list[SchemeColumns], Source]:
    factors = [SchemeColumns(named, [*map(table.read, own)]) for named, own in places]
    every = [column for _, columns in factors for column in columns]
    kept = np.ones(len(every[0]), bool) if selected is None else selected
    for column in every:
        require_rows(column, len(kept))
    _note_header(table, every[0])
    of_labels = every[:-1] if options.within else every  # A group is no label to ignore.
    kept = _without_ignored(of_labels, kept, options.ignore_label, table.notes)
    kept = with_values(_gaps_in(factors, options), kept, "label", options, table.notes)
    if not kept.all():
        factors = [SchemeColumns(named, [c[kept] for c in own]) for named, own in factors]
    source = Source(len(kept), np.flatnonzero(~kept), tuple(column.name for column in every))
    if ids_too or options.id:
        source = _with_ids(source, table, options, {place for _, own in places for place in own})
    return factors, source


def _note_header(table: Table, first: Column) -> None:
    if not table.header_is_guessed:
        return
    below = (cell for place in range(table.width) for cell in table.first_texts(place)[:1])
    if not table.names:
        found = f"found no header, so {first.places[:1]} is the first sample; if it is a header, "
        table.notes.append(Message(found, "pass ", Keyword("header")))
    elif table.width == 1 or not any(map(is_number, below)):  # a word above a number is a name
        took = f"took {listed(table.names)} as the header; if it is a sample, pass "
        table.notes.append(Message(took, Keyword("no_header")))


def _without_ignored(
    columns: list[Column], kept: Mask, ignored: Sequence[str], notes: list[str]
) -> Mask:
    for value in ignored:
        rows = np.any([c.equals([value]) for c in columns if c.ndim == 1], axis=0) & kept
        notes.append(f"dropped {counted(int(rows.sum()), 'row')} whose label is {quoted(value)}")
        kept = kept & ~rows
    return kept


def _default_columns(
    table: Table, named: NamedScheme, options: LabelOptions, group: list[int]
) -> list[int]:
    """With no --label, take the only column, or all of them where a label is a vector."""
    if len(places := [k for k in range(table.width) if k not in [*table.index, *group]]) == 1:
        return places
    if named.scheme.label_kind not in _VECTOR_KINDS or options.label_embeddings or group:
        raise ValueError(f"name its labels with --label: {table.contents}")
    return coordinates(table, ids.find_ids(table, options.id), ColumnOptions(named_by="label"))


def _gaps_in(factors: list[SchemeColumns], options: LabelOptions) -> Iterator[Gaps]:
    for named, columns in factors:
        kind, by_name = named.scheme.label_kind, options.label_embeddings is not None
        are_classes = kind is LabelKind.CLASS or (kind is LabelKind.DIRECTION and by_name)
        marks = frozenset({""}) if are_classes and options.verbatim else NO_VALUE
        keep = ", or --verbatim if it is a class" * are_classes
        yield from ((own, marks, keep) for own in columns)


def with_values(
    gaps: Iterable[Gaps], kept: Mask, what: str, options: LabelOptions, notes: list[str]
) -> Mask:
    """Leave out the kept rows that lack a label or an id, or without --drop-missing refuse them."""
    missing = np.zeros(len(kept), bool)
    for column, marks, keep in gaps:
        missing |= (rows := require_rows(column, len(kept)).missing(marks) & kept)
        if rows.any() and not options.drop_missing:
            keep *= bool(column.is_text and column.cell(int(rows.argmax())))
            column.refuse_missing(rows, f"pass --drop-missing to leave such rows out{keep}")
    if count := missing.sum():
        kept = kept & ~missing
        notes.append(f"dropped {counted(count, 'row')} with no {what}: {column.places[missing]}")
    if not kept.any():
        raise ValueError(f"every row lacks {'an' if what == 'id' else 'a'} {what}")
    return kept


def _with_ids(source: Source, table: Table, options: LabelOptions, labels: set[int]) -> Source:
    place = ids.find_ids(table, options.id, skip=labels)
    if place is None and (options.id is False or (place := ids.guess_ids(table, labels)) is None):
        return source
    try:
        texts = ids.id_texts(column := require_rows(table.read(place), source.rows))
    except ValueError as error:
        if options.id:
            raise
        table.notes.append(f"stored no ids, as {error}")
        return source
    used = column[source.kept] if len(source.dropped) else column
    used_texts = ids.id_texts(used) if len(source.dropped) else texts
    if options.id:
        ids.require_distinct(used, used_texts)
    elif repeat := ids.repeated(used, used_texts):
        table.notes.append(f"{repeat}, so embeddings will have to be in this file's order")
    is_index = table.names and not options.id and ids.is_index_name(table.names[place])
    return replace(source, ids=texts, id_column=PANDAS_INDEX if is_index else column.name)
