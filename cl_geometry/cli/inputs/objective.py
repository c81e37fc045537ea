"""Read the weights that a file of labels and a ``LabelOptions`` define."""

import functools
import operator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.label_options import MATRIX_SCHEMES, LabelOptions
from cl_geometry.cli.inputs.matrix import read_matrix
from cl_geometry.cli.inputs.schemes import SchemeColumns, settings_of, weigh
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind, NamedScheme, named_schemes
from cl_geometry.io.tables import ids
from cl_geometry.io.tables.column import NO_VALUE, Mask
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions, Table, name_matcher
from cl_geometry.io.tables.vectors import ColumnOptions, coordinates, with_numbered_header

_VECTOR_KINDS = (LabelKind.DIRECTION, LabelKind.TAGS)


class LoadedWeights(NamedTuple):
    weights: Weights
    source: Source
    description: str
    """The objective in words, as in "soft-supcon on site (ε = 0.01) × y-aware on age (σ = 5)"."""
    notes: list[str]


def read_objective(
    path: Path, options: LabelOptions, reading: ReadOptions, ids_too: bool = False
) -> LoadedWeights:
    """Ids are looked for only with ``ids_too``, as a million of them take longer than the rest."""
    names, labels = zip(*options.labels_by_scheme(), strict=True)
    reading = replace(reading, is_name=name_matcher([*options.label, options.id or ""]))
    with open_table(path, reading) as table:
        if table.of_arrays and {"format_version", "header"} <= set(table.names or ()):
            raise ValueError("it is a saved geometry, which cl-geometry compare takes")
        if names[0] in MATRIX_SCHEMES:
            found = read_matrix(table, options.label, options.id, names[0] == "log-matrix")
            return LoadedWeights(*found, "its own matrix of weights", table.notes)
        schemes = [named_schemes()[name] for name in names]
        if options.label:
            table = table.unstacked()
        elif schemes[0].scheme.label_kind in _VECTOR_KINDS and table.width > 2:
            table = with_numbered_header(table, lambda rows: False)  # 0, 1 may well be a vector
        places = [
            (named, table.select(own) or _default_columns(table, named, options))
            for named, own in zip(schemes, labels, strict=True)
        ]
        return _from_labels(table, places, options, ids_too)


def _from_labels(
    table: Table, places: list[tuple[NamedScheme, list[int]]], options: LabelOptions, ids_too: bool
) -> LoadedWeights:
    factors = [SchemeColumns(named, [*map(table.read, own)]) for named, own in places]
    first, *others = every = [column for _, columns in factors for column in columns]
    for column in others:
        if len(column) != len(first):
            raise ValueError(f"{column.name} has {len(column):,} rows, not {len(first):,}")
    if table.names is None and first.is_text and not table.of_arrays:
        table.notes.append(f"found no header, so {first.places[:1]} is the first sample")
    if (missing := _missing(factors, options)).any():
        dropped = counted(int(missing.sum()), "row")
        table.notes.append(f"dropped {dropped} with no label: {first.places[missing]}")
        factors = [SchemeColumns(named, [c[~missing] for c in own]) for named, own in factors]
    settled = zip(factors, settings_of(factors, options.settings), strict=True)
    weights, about = zip(*(weigh(*one, options, table.notes) for one in settled), strict=True)
    source = Source(len(first), np.flatnonzero(missing), tuple(column.name for column in every))
    if ids_too or options.id:
        source = _with_ids(source, table, options, {place for _, own in places for place in own})
    product = functools.reduce(operator.mul, weights)
    return LoadedWeights(product, source, " × ".join(about), table.notes)


def _default_columns(table: Table, named: NamedScheme, options: LabelOptions) -> list[int]:
    """With no --label, take the only column, or all of them where a label is a vector."""
    if table.width == 1:
        if table.names and not table.of_arrays:
            table.notes.append(f"took {listed(table.names)} as the header")
        return [0]
    if named.scheme.label_kind not in _VECTOR_KINDS or options.label_embeddings:
        raise ValueError(f"name its labels with --label: {table.contents}")
    return coordinates(table, ids.find_ids(table, options.id), ColumnOptions())


def _missing(factors: list[SchemeColumns], options: LabelOptions) -> Mask:
    """Mark the rows that lack a label. Any such row is an error without --drop-missing."""
    missing = np.zeros(len(factors[0].columns[0]), bool)
    for named, columns in factors:
        are_classes = named.scheme.label_kind is LabelKind.CLASS or (
            named.scheme.label_kind is LabelKind.DIRECTION and options.label_embeddings is not None
        )
        for column in columns:
            rows = column.missing(frozenset({""}) if are_classes and options.verbatim else NO_VALUE)
            if rows.any() and not options.drop_missing:
                is_word = are_classes and column.is_text and column.values[rows.argmax()]
                keep = ", or --verbatim if it is a class" if is_word else ""
                column.refuse_missing(rows, f"pass --drop-missing to leave such rows out{keep}")
            missing |= rows
    if missing.all():
        raise ValueError("every row lacks a label")
    return missing


def _with_ids(source: Source, table: Table, options: LabelOptions, labels: set[int]) -> Source:
    if (place := ids.find_ids(table, options.id, skip=labels)) is None:
        return source
    texts = ids.id_texts(column := table.read(place))
    if len(texts) != source.rows:
        raise ValueError(f"{column.name} has {len(texts):,} rows, not {source.rows:,}")
    if options.id:
        ids.require_distinct(column, texts)
    elif repeat := ids.repeated(column, texts):
        table.notes.append(f"{repeat}, so embeddings will have to be in this file's order")
    return replace(source, ids=texts, id_column=column.name)
