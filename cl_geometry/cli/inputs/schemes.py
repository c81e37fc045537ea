"""Each scheme's weights from the columns that were chosen for it."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cl_geometry import weights as constructors
from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.wording import label_text, listed
from cl_geometry.cli.inputs.classes import class_labels
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, rows_of
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions, Vectors, open_vectors, stacked

_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NAMED_COLUMNS = 4
_STARTS_AS_NUMBER = re.compile(r"\W*\d")

log = logging.getLogger(__name__)


class Weighted(NamedTuple):
    weights: Weights
    description: str


def weigh(scheme: str, columns: list[Column], options: LabelOptions) -> Weighted:
    names = [column.name for column in columns]
    on = ", ".join(names) if len(names) <= _NAMED_COLUMNS else f"{names[0]} to {names[-1]}"
    settings = ""
    if scheme == "supcon":
        weights = _noting_lone(constructors.supcon(_classes(columns, options)), on)
    elif scheme == "soft-supcon":
        weights = constructors.soft_supcon(_classes(columns, options), options.epsilon)
        weights, settings = _noting_lone(weights, on), f"ε = {options.epsilon:g}"
    elif scheme == "y-aware":
        weights = constructors.y_aware(_measures(columns), options.sigma, options.kernel)
        settings = f"{options.kernel}, σ = {', '.join(f'{sigma:g}' for sigma in options.sigma)}"
    elif scheme == "xclr":
        weights, settings = _xclr(columns, options), f"τ′ = {options.label_temperature:g}"
    else:
        weights = constructors.jaccard(stacked(map(_flags, columns))[0])
    return Weighted(weights, f"{scheme} on {on}" + (settings and f" ({settings})"))


def _classes(columns: list[Column], options: LabelOptions) -> Labels:
    """Of several columns, each combination of values is a class."""
    labels = [class_labels(column, options.verbatim) for column in columns]
    if len(labels) == 1:
        return labels[0]
    return object_array(list(zip(*(own.tolist() for own in labels), strict=True)))


def _noting_lone(weights: Weights, on: str) -> Weights:
    lone = weights.classes[weights.class_sizes == 1]
    if 0 < len(lone) < len(weights):  # a slip of the keyboard makes such a class
        shown = [*map(label_text, lone[:5].tolist()), *lone[5:]]
        log.info(f"only one row has each of these values of {on}: {listed(shown)}")
    return weights


def _measures(columns: list[Column]) -> Labels:
    for column in columns:
        cells = column.values.flat[:100]
        if column.is_text and not any(_STARTS_AS_NUMBER.match(cell) for cell in cells):
            raise ValueError(
                f"{column.name} holds text, such as {column.shown(0)} in {column.places[:1]}, and "
                "y-aware needs numbers; give classes a scheme of their own, as in --label "
                "site,age --scheme soft-supcon,y-aware"
            )
    return stacked(columns)[0]


def _flags(column: Column) -> Column:
    if column.is_text:
        distinct, codes = column.coded
        cells = object_array([_FLAGS.get(cell.casefold(), cell) for cell in distinct])
        column = replace(column, values=cells[codes])
    values = column.numbers()
    other = ((values != 0) & (values != 1)).reshape(len(column), -1).any(axis=1)
    column.refuse(other, f"{column.name} must be 0 or 1 under jaccard")
    return replace(column, values=values)


def _xclr(columns: list[Column], options: LabelOptions) -> Weights:
    if options.label_embeddings is not None:
        if len(columns) > 1:
            raise ValueError("--label-embeddings needs one --label, which holds the classes")
        return _xclr_of_classes(columns[0], options.label_embeddings, options)
    if len(columns) == 1 and columns[0].values.ndim == 1:
        raise ValueError(
            f"xclr needs a vector for each label, and {columns[0].name} is one column; name the "
            "vectors' columns, as in --label 'e*', or pass --label-embeddings FILE"
        )
    vectors = Vectors(*stacked(columns), ids=None)
    vectors.require_nonzero()
    return constructors.xclr(vectors.rows, options.label_temperature)


def _xclr_of_classes(column: Column, path: Path, options: LabelOptions) -> Weights:
    """The file has a row for each class: by name if it names them, and otherwise by number."""
    classes, index = encode_labels(class_labels(column, options.verbatim))
    is_whole = classes.dtype.kind in "iuf" and classes[0] >= 0 and not (classes % 1).any()
    expected = [int(classes[-1]) + 1] if is_whole else []
    choice = ColumnOptions(id_like=column.name, first_names_rows=True)
    with open_vectors(path, ReadOptions(), choice, expected) as vectors:
        if vectors.ids is not None:
            names = id_texts(Column.of_array(column.name, classes))
            rows = rows_of(names, vectors.ids, column.name)
        elif is_whole and classes[-1] < len(vectors.rows):
            rows = classes.astype(np.intp)
        else:
            raise ValueError(
                f"its rows have no names, so {column.name} must number them from 0 to "
                f"{len(vectors.rows) - 1:,}, but runs from {classes[0]} to {classes[-1]}"
            )
        vectors.require_nonzero(rows)
    weights = constructors.xclr(vectors.rows[rows], options.label_temperature, labels=index)
    return replace(weights, factors=(replace(weights.factors[0], labels=classes),))
