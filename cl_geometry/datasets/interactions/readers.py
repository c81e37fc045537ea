"""Read the events in a table, an adjacency list or an array."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from logging import WARNING
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_array
from cl_geometry.base.arrays import Floats, Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.wording import counted
from cl_geometry.datasets.interactions.pairs import Events, Ids
from cl_geometry.datasets.interactions.roles import (
    ROLES,
    Asked,
    find_columns,
    outcome_columns,
    read_options,
)
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.tables.column import Column, Mask, truth_as_numbers
from cl_geometry.io.tables.grid import Grid
from cl_geometry.io.tables.header import table_in
from cl_geometry.io.tables.selection import require_rows, rows_where
from cl_geometry.io.tables.spellings import note_alike_ids
from cl_geometry.io.tables.table import ReadOptions, Table

LAYOUTS = ("auto", "table", "adjacency")


@dataclass(frozen=True)
class EventReader:
    """It holds what the caller said of a log, and reads the log's events."""

    asked: Asked = field(default_factory=dict)
    options: ReadOptions = field(default_factory=lambda: read_options({}))
    layout: str = "auto"
    day_first: bool | None = None

    def from_cells(self, cells: Grid | Table) -> Events:
        if isinstance(cells, Grid):
            if self.layout == "auto" and _is_adjacency(cells):
                took = "took each line as a user and then their items; if it is one pair, give "
                cells.notes.append(Message(took, Keyword("layout", "table")))
                return replace(self, layout="adjacency").from_cells(cells)
            if self.layout == "adjacency" and not self.options.where:
                return _from_adjacency(cells)
            cells = cells if self.layout == "adjacency" else table_in(cells, self.options)
        if isinstance(cells, Grid) or self.layout == "adjacency":
            raise ValueError(
                "an adjacency list must be a text file, and has no columns to select by"
            )
        table = cells.unstacked()

        def ids(place: int, role: str, kept: Any) -> Ids:
            column = _kept(replace(table.read(place), name=role), kept)
            note_alike_ids(column, table.notes)
            return column.ids()

        return self._events(table, ids)

    def from_memory(self, source: Any, notes: list[str]) -> Events:
        """Read the events in a DataFrame, in a mapping from names to columns, or in rows."""
        header, columns = _columns_of(source)

        def read(place: int) -> Column:
            return _as_column(columns[place], str(header[place]) if header else f"column {place}")

        def ids(place: int, role: str, kept: Any) -> Labels:
            distinct, index = encode_labels(columns[place], f"the {role} column")
            return distinct.take(_kept(Column.of_array(role, index), kept).values)

        return self._events(Table(header, len(columns), read, notes=notes), ids)

    def _events(self, table: Table, ids: Callable[[int, str, Any], Ids]) -> Events:
        found = find_columns(table.names, table.width, self.asked, table.notes)
        kept = _interactions(table, found, self.options)
        users, items = (ids(found[role], role, kept) for role in ROLES[:2])
        if len(users) != len(items):
            raise ValueError("its columns must have one length")
        values, faults = {}, {}
        for role in [role for role in ROLES[2:] if role in found]:
            column = None
            try:
                column = _kept(replace(table.read(found[role]), name=role), kept)
                values[role] = self._numbers(require_rows(column, len(users)), table.notes)
            except ValueError as error:
                says_no = role == "rating" and column and column.equals(["0", "-1"]).any()
                if says_no or self.asked.get(role) is not None:
                    raise
                faults[role] = Message(error)  # only a use of the column makes this an error
                table.notes.append(Message(f"left out the {role}s, as ", error, level=WARNING))
        return Events(users, items, values.get("rating"), values.get("time"), faults)

    def _numbers(self, column: Column, notes: list[str]) -> Floats:
        column[:1].single_values()  # this refuses a column of vectors
        if column.name == "time":
            return column.times(self.day_first, notes)
        column = truth_as_numbers(column)
        ratings: Floats = column.numbers(unrated := column.missing()).astype(np.float64)
        if unrated.any():
            notes.append(
                f"there is no rating in {column.places[unrated]}, so no least rating is met"
            )
        return ratings


def _interactions(table: Table, found: Mapping[str, int], options: ReadOptions) -> Mask | None:
    """Mark the selected rows, without those that a 0/1 label says are no interaction."""
    kept = rows_where(table, options.where) if options.where else None
    selecting = {str(k): table.find(own.column) for k, own in enumerate(options.where)}
    for place in outcome_columns(table.names, {**found, **selecting}):
        if (column := table.readable(place)) is None or column.ndim > 1:
            continue
        require_rows(column, len(column if kept is None else kept))
        ones, zeros = column.equals(["1"]), column.equals(["0", "-1"])
        if (ones | zeros | column.missing()).all() and zeros.any():
            if not (kept := ~zeros if kept is None else kept & ~zeros).any():
                raise ValueError(f"no row is an interaction, as {column.name} is never 1")
            left = f"left out {counted(int(zeros.sum()), 'row')} whose {column.name} is "
            left += f"{column.shown(int(zeros.argmax()))}; to keep them, give "
            least = Keyword("min_rating", "-1", "min_rating=-1")
            keep = Message(Keyword("rating", column.name), " and ", least)
            table.notes.append(Message(left, keep, level=WARNING))
            break
    return kept


def _kept(column: Column, rows: Mask | None) -> Column:
    return column if rows is None else require_rows(column, len(rows))[rows]


def _columns_of(source: Any) -> tuple[Any, list[Any]]:
    """Return the names of a table in memory, if it has any, and its columns."""
    if hasattr(source, "columns") or isinstance(source, Mapping):
        header = tuple(source.keys() if isinstance(source, Mapping) else source.columns)
        return None if header == tuple(range(len(header))) else header, [source[n] for n in header]
    listed = isinstance(source, list | tuple)  # as objects, numbers beside text stay numbers
    rows = np.array(source, dtype=object) if listed else as_array(source, "data")
    if rows.ndim != 2:
        raise ValueError(
            "data must be a name, a path, a DataFrame, or rows of equal length that start "
            f"with a user and an item; got {type(source).__name__} of shape {rows.shape}"
        )
    return None, list(rows.T)


def _as_column(column: Any, name: str) -> Column:
    values = as_array(column, name)
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return Column.of_array(name, np.array(values.tolist()) if values.dtype == object else values)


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
