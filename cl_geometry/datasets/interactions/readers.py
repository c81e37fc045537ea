"""Find each role's column, and read the events in a table, an adjacency list or an array."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base.arguments import as_array
from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.datasets.interactions.pairs import Events
from cl_geometry.io.tables.column import Column as Cells
from cl_geometry.io.tables.grid import Grid
from cl_geometry.io.tables.header import table_in
from cl_geometry.io.tables.table import ReadOptions, Table, matches, plain

LAYOUTS = ("auto", "table", "adjacency")
Column: TypeAlias = str | int | None

ROLES = ("user", "item", "rating", "time")
_USUAL_NAMES = {
    "user": "(user|customer|u)(id)?",
    "item": "(item|movie|artist|product|business|book|track|i)(id)?",
    "rating": "rating|stars|score|weight|plays",
    "time": "time|timestamp|date|datetime",
}


def read_options(asked: Mapping[str, Column], **given: Any) -> ReadOptions:
    """A row that names the user's or the item's column is the header."""
    return ReadOptions(
        lambda cell: any(_matches([cell], role, asked.get(role)) for role in ROLES[:2]), 2, **given
    )


def from_cells(
    cells: Grid | Table, asked: Mapping[str, Column], options: ReadOptions, layout: str
) -> Events:
    if isinstance(cells, Grid):
        if layout == "adjacency" or (layout == "auto" and _is_adjacency(cells)):
            return _from_adjacency(cells)
        cells = table_in(cells, options)
    elif layout == "adjacency":
        raise ValueError("an adjacency list must be a text file")
    table = cells.unstacked()
    found = find_columns(table.names, table.width, asked)
    columns = {role: replace(table.read(at), name=role) for role, at in found.items()}
    return _events(columns.pop("user").ids(), columns.pop("item").ids(), columns)


def from_memory(source: Any, asked: Mapping[str, Column]) -> Events:
    """Read the events in a DataFrame, in a mapping from names to columns, or in rows."""
    header = None
    if hasattr(source, "columns") or isinstance(source, Mapping):
        header = list(source.keys() if isinstance(source, Mapping) else source.columns)
        columns = [source[name] for name in header]
        header = None if header == list(range(len(header))) else header
    else:
        listed = isinstance(source, list | tuple)  # as objects, numbers beside text stay numbers
        rows = np.array(source, dtype=object) if listed else as_array(source, "data")
        if rows.ndim != 2:
            raise ValueError(
                "data must be a name, a path, a DataFrame, or rows of equal length that start "
                f"with a user and an item; got {type(source).__name__} of shape {rows.shape}"
            )
        columns = list(rows.T)
    found = {role: columns[at] for role, at in find_columns(header, len(columns), asked).items()}
    users, items = (encode_labels(found.pop(role), f"the {role} column") for role in ROLES[:2])
    others = {role: _as_column(values, f"the {role} column") for role, values in found.items()}
    return _events(users[0][users[1]], items[0][items[1]], others)


def _as_column(column: Any, name: str) -> Cells:
    values = as_array(column, name)
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return Cells.of_array(name, np.array(values.tolist()) if values.dtype == object else values)


def _events(users: Labels, items: Labels, others: Mapping[str, Cells]) -> Events:
    if len({len(users), len(items), *(len(own.single_values()) for own in others.values())}) > 1:
        raise ValueError("its columns must have one length")
    ratings = others["rating"].numbers().astype(np.float64) if "rating" in others else None
    return Events(users, items, ratings, others["time"].times() if "time" in others else None)


def _is_adjacency(grid: Grid) -> bool:
    """Tell an adjacency list from a table, which repeats its users and has only a few columns."""
    if grid.delimiter != " " or not len(grid) or not grid.row(0)[0].isdecimal():
        return False
    ragged_or_wide = np.ptp(grid.widths) > 0 or grid.widths[0] > len(ROLES)
    return bool(ragged_or_wide) and len(set(grid.column(0))) == len(grid)


def _from_adjacency(grid: Grid) -> Events:
    rows = [grid.row(index) for index in range(len(grid))]
    for index, row in enumerate(rows):
        if bad := [cell for cell in row if not (cell.isdecimal() and len(cell) < 19)]:
            raise ValueError(
                f"{grid.places[[index]]} has {bad[0]!r}, but an adjacency list holds integers"
            )
    users = np.repeat([int(row[0]) for row in rows], grid.widths - 1)
    if not len(users):
        raise ValueError("it lists no items")
    return Events(users, np.array([int(cell) for row in rows for cell in row[1:]]))


def find_columns(
    header: Sequence[object] | None, width: int, asked: Mapping[str, Column]
) -> dict[str, int]:
    """Place each role by the column asked for, else by a usual name, else in ``ROLES``' order."""
    found = {}
    positional = header is None and all(column is None for column in asked.values())
    for place, role in enumerate(ROLES):
        column = asked.get(role)
        if column is None and header is None:
            places = [place] if place < (width if positional else min(2, width)) else []
        elif isinstance(column, int):
            places = [column] if 0 <= column < width else []
        else:
            places = _matches(header or (), role, column)
        if len(places) == 1:
            found[role] = places[0]
        elif places or column is not None or place < 2:
            has = f"the columns {list(header)}" if header else f"{width} column(s) and no header"
            what = f"the {role} column" + ("" if column is None else f" {column!r}")
            raise ValueError(
                f"{what} is {'ambiguous' if places else 'not found'} among {has}; "
                f"give {role}= as a name, or as a position from 0"
            )
    if len(set(found.values())) < len(found):
        raise ValueError(f"one column cannot have two roles, but the positions are {found}")
    return found


def _matches(cells: Sequence[object], role: str, column: Column) -> list[int]:
    if isinstance(column, str):
        return matches(cells, column)
    usual = re.compile(_USUAL_NAMES[role])
    return [place for place, cell in enumerate(cells) if usual.fullmatch(plain(cell))]
