"""Read a file that holds the weighting matrix itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.matching import column_order
from cl_geometry.base.source import Source, is_count
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import as_one_tower, from_log
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import IdColumn, find_ids, id_texts, is_id_like
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.table import Table, title
from cl_geometry.io.tables.vectors import vector_column, with_numbered_header

_ROUNDED_DIGITS = range(6, 15)  # fewer digits were typed, so are exact; more are all of float64's
_SAMPLED_ENTRIES = 2_000
_NO_WEIGHT = ("-inf", "-infinity")


def read_matrix(table: Table, names: Sequence[str], id: IdColumn, logarithms: bool) -> Weights:
    convert = from_log if logarithms else as_one_tower
    if table.sparse is not None:
        return convert(table.sparse())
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
    if ids is None or id is False:
        return weights
    texts = id_texts(require_rows(ids, len(weights)))
    return replace(weights, source=Source(len(weights), ids=texts, id_column=ids.name))


def _row_names(table: Table, id: IdColumn) -> int | None:
    """A table with one column too many has row names, even if they are numbers."""
    if id or table.of_arrays:
        return find_ids(table, id)
    if table.width != len(table.read(0)) + 1:
        return find_ids(table, None) if table.holds_vectors else None
    names, ids = table.names or (), id_texts(table.read(0))
    named = (place for place, name in enumerate(names) if is_id_like(name))  # Parquet's is last
    if (place := next(iter(table.index), next(named, None))) is not None:
        return place
    if set(ids) == set(names[1:]) if names else is_count(ids) or not is_number(ids[0]):
        table.notes.append(f"took {title(table.names, 0)} as the names of the rows")
        return 0
    return None


def _in_row_order(table: Table, places: list[int], ids: Column | None) -> list[int]:
    """Order the columns as the rows, which may have been sorted without them, by their names."""
    names, rows = [table.names[k] for k in places if table.names], id_texts(ids) if ids else []
    if not rows or sorted(rows) != sorted(names) or rows == names:
        return places
    table.notes.append("the columns are taken in the order of the rows, which have the same names")
    return [places[k] for k in column_order(names, rows)]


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
