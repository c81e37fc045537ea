"""The events in a text file, an adjacency list, a DataFrame or an array."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cl_geometry.core.arrays import Floats
from cl_geometry.core.inputs import as_array, as_rows
from cl_geometry.core.weights.labels import encode_labels
from cl_geometry.core.wording import name_rows
from cl_geometry.datasets.interactions.columns import ROLES, Column, find_columns, names_a_role
from cl_geometry.datasets.interactions.pairs import Events
from cl_geometry.datasets.tables import Table, as_number, as_seconds

LAYOUTS = ("auto", "table", "adjacency")
_TITLE_ROWS = 20  # searched for a header


def from_table(table: Table, asked: Mapping[str, Column], layout: str) -> Events:
    if layout == "adjacency" or (layout == "auto" and _is_adjacency(table)):
        return _from_adjacency(table)
    header, place = None, _header_row(table, asked)
    if place is not None:
        header, table = table.rows[place], table.below(place)
    if not table.rows:
        raise ValueError("it has a header, but no rows")
    width = len(header or table.rows[0])
    while not (header or table.rows[0])[width - 1]:  # a spreadsheet's unused columns
        width -= 1
    table.require_width(width)
    read = {"user": table.ids, "item": table.ids, "rating": table.numbers, "time": table.times}
    found = find_columns(header, width, asked)
    columns: dict[str, Any] = {role: read[role](at, role) for role, at in found.items()}
    return Events(*(columns.get(role) for role in ROLES))  # type: ignore[arg-type]


def from_memory(source: Any, asked: Mapping[str, Column]) -> Events:
    """Of a DataFrame, a mapping from names to columns, or rows."""
    header = None
    if hasattr(source, "columns") or isinstance(source, Mapping):
        header = list(source.keys() if isinstance(source, Mapping) else source.columns)
        columns = [source[name] for name in header]
        header = None if header == list(range(len(header))) else header
    else:
        listed = isinstance(source, list | tuple)  # as objects, so that text leaves numbers be
        rows = np.array(source, dtype=object) if listed else as_array(source, "data")
        if rows.ndim != 2:
            raise ValueError(
                "data must be a name, a path, a DataFrame, or rows of equal length that start "
                f"with a user and an item; got {type(source).__name__} of shape {rows.shape}"
            )
        columns = list(rows.T)
    found = {role: columns[at] for role, at in find_columns(header, len(columns), asked).items()}
    if len({len(column) for column in found.values()}) > 1:
        raise ValueError("the columns of data must have one length")
    users, items = (encode_labels(found[role], f"the {role} column") for role in ROLES[:2])
    return Events(
        users[0][users[1]],
        items[0][items[1]],
        _numbers(found["rating"], "the rating column") if "rating" in found else None,
        _times(found["time"]) if "time" in found else None,
    )


def _numbers(column: Any, name: str) -> Floats:
    return as_rows(column, name)[:, 0].astype(np.float64)


def _times(column: Any) -> Floats:
    values = as_array(column, "the time column")
    if values.dtype.kind == "M":
        seconds = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif np.isfinite(as_number(str(values[0]))):
        return _numbers(values, "the time column")
    else:
        seconds = np.array([as_seconds(value) for value in values])
    if (missing := np.isnan(seconds)).any():
        raise ValueError(f"the time column has no number or ISO date in {name_rows(missing)}")
    return np.asarray(seconds, np.float64)


def _header_row(table: Table, asked: Mapping[str, Column]) -> int | None:
    for place, row in enumerate(table.rows[:_TITLE_ROWS]):
        if sum(map(bool, row)) > 1 and names_a_role(row, asked):
            return place
    first = table.rows[0]
    if any(np.isfinite(as_number(cell)) for cell in first):
        return None
    # A row of text is data if any of it comes again, and otherwise a header with unusual names.
    recurs = any(a == b != "" for row in table.rows[1:] for a, b in zip(first, row, strict=False))
    return None if recurs else 0


def _is_adjacency(table: Table) -> bool:
    """A table repeats its users, and has at most a few columns."""
    if table.delimiter != " " or len({row[0] for row in table.rows}) < len(table.rows):
        return False
    widths = {len(row) for row in table.rows}
    return (len(widths) > 1 or max(widths) > len(ROLES)) and table.rows[0][0].isdecimal()


def _from_adjacency(table: Table) -> Events:
    for row, line in zip(table.rows, table.lines, strict=True):
        if bad := [cell for cell in row if not (cell.isdecimal() and len(cell) < 19)]:
            raise ValueError(f"line {line} has {bad[0]!r}, but an adjacency list holds integers")
    users = np.repeat([int(row[0]) for row in table.rows], [len(row) - 1 for row in table.rows])
    if not len(users):
        raise ValueError("it lists no items")
    return Events(users, np.array([int(cell) for row in table.rows for cell in row[1:]]))
