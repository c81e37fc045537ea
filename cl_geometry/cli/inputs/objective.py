"""The weights that a file of labels and a ``LabelOptions`` define."""

import functools
import logging
import operator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.label_options import (
    CLASS_SCHEMES,
    MATRIX_SCHEMES,
    LabelOptions,
    SchemeColumns,
)
from cl_geometry.cli.inputs.matrix import read_matrix
from cl_geometry.cli.inputs.schemes import Weighted, weigh
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.tables import ids
from cl_geometry.io.tables.column import NO_VALUE, Column, Mask
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions, Table, name_matcher
from cl_geometry.io.tables.vectors import ColumnOptions, coordinates, with_numbered_header

_OF_VECTORS = ("xclr", "jaccard")

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LoadedWeights:
    weights: Weights
    source: Source
    description: str
    """Such as "soft-supcon on site (ε = 0.01) × y-aware on age (σ = 5)"."""


def read_objective(
    path: Path, options: LabelOptions, reading: ReadOptions, ids_too: bool = False
) -> LoadedWeights:
    """Ids are looked for only with ``ids_too``, as a million of them take longer than the rest."""
    terms = options.terms()
    for name in options.idle():
        log.warning(f"--{name.replace('_', '-')} has no effect under this --scheme")
    reading = replace(reading, is_name=name_matcher([*options.label, options.id or ""]))
    with open_table(path, reading) as table:
        if table.of_arrays and {"format_version", "header"} <= set(table.names or ()):
            raise ValueError("it is a saved geometry, which cl-geometry compare takes")
        if (scheme := terms[0].scheme) in MATRIX_SCHEMES:
            found = read_matrix(table, options.label, options.id, scheme == "log-matrix")
            return LoadedWeights(*found, "its own matrix of weights")
        if options.label:
            table = table.unstacked()
        elif scheme in _OF_VECTORS and table.width > 2:  # 0, 1 may well be a vector
            table = with_numbered_header(table, lambda rows: False)
        return _from_labels(table, terms, options, ids_too)


def _from_labels(
    table: Table, terms: list[SchemeColumns], options: LabelOptions, ids_too: bool
) -> LoadedWeights:
    places = [table.select(term.names) or _unnamed(table, term, options) for term in terms]
    columns = [[table.read(place) for place in own] for own in places]
    first, *others = every = [column for own in columns for column in own]
    for column in others:
        if len(column) != len(first):
            raise ValueError(f"{column.name} has {len(column):,} rows, not {len(first):,}")
    if table.names is None and first.is_text and not table.of_arrays:
        log.info(f"found no header, so {first.places[:1]} is the first sample")
    missing = _missing(terms, columns, options)
    if missing.any():
        columns = [[column[~missing] for column in own] for own in columns]
    parts = _weighed(terms, columns, options)
    source = Source(len(first), np.flatnonzero(missing), tuple(column.name for column in every))
    if ids_too or options.id:
        source = _with_ids(source, table, options, {place for own in places for place in own})
    weights = functools.reduce(operator.mul, (part.weights for part in parts))
    return LoadedWeights(weights, source, " × ".join(part.description for part in parts))


def _unnamed(table: Table, term: SchemeColumns, options: LabelOptions) -> list[int]:
    """With no --label: the only column, or all of them where a label is a vector."""
    if table.width == 1:
        if table.names and not table.of_arrays:
            log.info(f"took {listed(table.names)} as the header")
        return [0]
    if term.scheme not in _OF_VECTORS or options.label_embeddings:
        raise ValueError(f"name its labels with --label: {table.contents}")
    return coordinates(table, ids.find_ids(table, options.id), ColumnOptions())


def _missing(
    terms: list[SchemeColumns], columns: list[list[Column]], options: LabelOptions
) -> Mask:
    missing = np.zeros(len(columns[0][0]), bool)
    for term, own in zip(terms, columns, strict=True):
        are_classes = term.scheme in CLASS_SCHEMES or (
            term.scheme == "xclr" and options.label_embeddings is not None
        )
        for column in own:
            rows = column.missing(frozenset({""}) if are_classes and options.verbatim else NO_VALUE)
            if rows.any() and not options.drop_missing:
                is_word = are_classes and column.is_text and column.values[rows.argmax()]
                keep = ", or --verbatim if it is a class" if is_word else ""
                column.refuse_missing(rows, f"pass --drop-missing to leave such rows out{keep}")
            missing |= rows
    if missing.all():
        raise ValueError("every row lacks a label")
    if missing.any():
        where = columns[0][0].places[missing]
        log.warning(f"dropped {counted(int(missing.sum()), 'row')} with no label: {where}")
    return missing


def _weighed(
    terms: list[SchemeColumns], columns: list[list[Column]], options: LabelOptions
) -> list[Weighted]:
    """Several values of sigma go to y-Aware's columns in order."""
    widths = [
        sum(column.values[:1].size for column in own) if term.scheme == "y-aware" else 0
        for term, own in zip(terms, columns, strict=True)
    ]
    if any(widths) and len(options.sigma) not in (1, sum(widths)):
        has = counted(sum(widths), "column")
        raise ValueError(f"--sigma has {len(options.sigma)} values, but y-aware has {has}")
    parts = []
    for term, own, end, width in zip(terms, columns, np.cumsum(widths), widths, strict=True):
        sigma = options.sigma if len(options.sigma) == 1 else options.sigma[end - width : end]
        parts.append(weigh(term.scheme, own, replace(options, sigma=sigma)))
    return parts


def _with_ids(source: Source, table: Table, options: LabelOptions, labels: set[int]) -> Source:
    if (place := ids.find_ids(table, options.id, besides=labels)) is None:
        return source
    texts = ids.id_texts(column := table.read(place))
    if len(texts) != source.rows:
        raise ValueError(f"{column.name} has {len(texts):,} rows, not {source.rows:,}")
    if options.id:
        ids.require_distinct(column, texts)
    elif repeat := ids.repeated(column, texts):
        log.warning(f"{repeat}, so embeddings will have to be in this file's order")
    return replace(source, ids=texts, id_column=column.name)
