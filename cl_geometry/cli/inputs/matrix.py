"""Read a file that holds the weighting matrix itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.core.geometry.source import Source
from cl_geometry.core.weights.lazy import Weights, as_weights, from_log
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import IdColumn, find_ids, id_texts, is_index_name
from cl_geometry.io.tables.table import Table, title
from cl_geometry.io.tables.vectors import vector_column, with_numbered_header

_ROUNDED_DIGITS = range(6, 15)  # fewer digits were typed, so are exact; more are all of float64's
_SAMPLED_ENTRIES = 2_000
_REORDERED = "the columns are taken in the order of the rows, which have the same names"
_NO_WEIGHT = ("-inf", "-infinity")


def read_matrix(
    table: Table, names: Sequence[str], id: IdColumn, logarithms: bool
) -> tuple[Weights, Source]:
    convert = from_log if logarithms else as_weights
    if table.sparse is not None:
        weights = convert(table.sparse())
        return weights, Source(len(weights))
    table = with_numbered_header(table, lambda rows: rows in (table.width, table.width - 1))
    id_place = _row_names(table, id)
    ids = None if id_place is None else table.read(id_place)
    places = table.select(names) or [place for place in range(table.width) if place != id_place]
    single = places[0] if len(places) == 1 else vector_column(table, places)
    if single is not None and (whole := table.read(single)).ndim > 1:
        weights = convert(whole.values)
    else:
        matrix = _entries(table, _in_row_order(table, places, ids), logarithms)
        weights = _with_written_precision(convert(matrix), matrix, table.notes)
    if ids is not None and len(ids) != len(weights):
        raise ValueError(f"its matrix has {len(weights):,} rows, but {ids.name} has {len(ids):,}")
    if ids is None or id is False:
        return weights, Source(len(weights))
    return weights, Source(len(weights), ids=id_texts(ids), id_column=ids.name)


def _row_names(table: Table, id: IdColumn) -> int | None:
    """A table with one column too many has row names, even if they are numbers."""
    if id or table.of_arrays:
        return find_ids(table, id)
    if table.width != len(table.read(0)) + 1:
        return find_ids(table, None) if table.holds_vectors else None
    place = find_ids(table, None)
    if place is None and table.names is not None:  # Parquet keeps pandas' index last
        place = next((k for k, name in enumerate(table.names) if is_index_name(name)), None)
    if place is None and not _tells_apart(table.read(0), table.names):
        return None
    if place is None:
        table.notes.append(f"took {title(table.names, 0)} as the names of the rows")
    return place or 0


def _tells_apart(column: Column, names: tuple[str, ...] | None) -> bool:
    ids = id_texts(column)
    numbers = [str(number) for number in range(len(ids) + 1)]
    return set(ids) == set(names[1:]) if names else ids in (numbers[:-1], numbers[1:])


def _in_row_order(table: Table, places: list[int], ids: Column | None) -> list[int]:
    """Order the columns as the rows, which may have been sorted without them, by their names."""
    if ids is None or table.names is None:
        return places
    place_of, rows = {table.names[place]: place for place in places}, id_texts(ids)
    if sorted(rows) != sorted(place_of) or len(place_of) < len(places):
        return places
    if rows != list(place_of):
        table.notes.append(_REORDERED)
    return [place_of[name] for name in rows]


def _entries(table: Table, places: list[int], logarithms: bool) -> NDArray[Any]:
    rows, columns = len(table.read(places[0])), []
    if rows != len(places):
        raise ValueError(
            f"it is no square matrix of weights, with {rows:,} rows and {len(places):,} "
            "columns; for labels, pass --label and --scheme, and for the matrix of two towers, "
            f"--scheme two-tower,matrix: {table.contents}"
        )
    for diagonal, place in enumerate(places):
        column = table.read(place)
        excused = np.arange(rows) == diagonal  # the diagonal is ignored, and often left empty
        if logarithms:
            excused |= np.isin(np.char.lower(column.single_values().astype(str)), _NO_WEIGHT)
        values = column.numbers(excused).reshape(rows)
        if not logarithms:
            column.refuse((values < 0) & ~excused, f"a weight in {column.name} cannot be negative")
        columns.append(values)
    return np.column_stack(columns)


def _with_written_precision(weights: Weights, matrix: NDArray[Any], notes: list[str]) -> Weights:
    """Weights that were rounded for printing have a shape only to as many digits."""
    values = np.random.default_rng(0).choice(matrix.ravel(), _SAMPLED_ENTRIES)
    values = values[np.isfinite(values)]
    if matrix.dtype != np.float64 or not len(values):
        return weights
    digits = max(len(f"{abs(value):.14e}".partition("e")[0].rstrip("0")) - 1 for value in values)
    precision = 10.0 ** (1 - digits) / 2 if digits in _ROUNDED_DIGITS else 0.0
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if digits >= _ROUNDED_DIGITS.start and (
        (single == values).all() or (single.astype(str).astype(np.float64) == values).all()
    ):
        precision = max(precision, float(np.finfo(np.float32).eps))
    if not precision:
        return weights
    notes.append(f"the weights look rounded, so their shape is judged to within {precision:.0e}")
    return replace(weights, factors=(replace(weights.factors[0], precision=precision),))
