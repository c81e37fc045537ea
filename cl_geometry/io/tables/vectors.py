"""Read a row of numbers for each sample or class, from an array or from a table's columns."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.wording import listed
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.tables.batches import joined
from cl_geometry.io.tables.column import NO_VALUE, TRUTH_VALUES, Column, RowNumbers
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import IdColumn, find_ids, is_id_name, is_index_name
from cl_geometry.io.tables.numerals import as_number
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.table import ReadOptions, Table, matches, name_matcher, plain, title
from cl_geometry.io.tables.written_vectors import has_written_vectors, parsed_vectors

_USUAL_ARRAYS = ("embeddings", "embedding", "z", "weights", "w")
_KEY = Keyword("key", in_python="arrays[key] after loading the file")
_COLUMNS = Keyword("columns", in_python="table[columns] after loading the file")


@dataclass(frozen=True)
class ColumnOptions:
    """These options say which columns hold the coordinates, and which holds the ids."""

    columns: Sequence[str] = ()
    id: IdColumn = None
    id_like: str = ""
    """The name of the ids' column in another file, which is tried here too."""
    labels: Collection[str] = ()
    """The names of the columns that hold labels, and so are not coordinates."""
    first_names_rows: bool = False
    """Whether text in the first column is the ids, whatever its name."""
    named_by: str = ""
    """The setting that chooses other columns, if the vectors are labels."""
    some_rows: bool = False
    """Whether only some rows will be used, so that ``require_finite`` checks them later."""

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        is_asked = name_matcher([*self.columns, self.id or "", self.id_like])
        return replace(options, is_name=lambda cell: is_asked(cell) or is_id_name(cell))


@dataclass(frozen=True, eq=False)
class Vectors:
    rows: NDArray[Any]
    places: RowNumbers
    ids: Column | None
    notes: list[str]
    table: Table | None = None
    spare: Sequence[int] = ()
    """The table's columns that are no coordinates."""
    unchecked: Sequence[Column] = ()
    """The coordinates that are not finite in every row."""

    def require_finite(self, rows: Any) -> None:
        for column in self.unchecked:
            column[rows].numbers()

    def require_nonzero(self, rows: Any = slice(None)) -> None:
        if (zero := ~np.asarray(self.rows.any(axis=1))[rows]).any():
            raise ValueError(f"it is all zeros in {self.places[rows][zero]}, which has no cosine")


@contextlib.contextmanager
def open_vectors(
    path: Path, options: ReadOptions, chosen: ColumnOptions, expected: Collection[int]
) -> Iterator[Vectors]:
    """Open a file of vectors. The ``expected`` row counts tell a header 0, 1, 2 from data."""
    with open_table(path, chosen.applied_to(options)) as table:
        if chosen.columns:
            table = table.unstacked()
        if not _has_named(table, chosen.columns):
            table = joined(table, expected)
        table = with_numbered_header(table, lambda rows: rows in expected)
        id_place = find_ids(table, chosen.id, chosen.id_like, or_first=chosen.first_names_rows)
        places = table.select(chosen.columns) or coordinates(table, id_place, chosen)
        are_used = chosen.id or chosen.id_like or chosen.first_names_rows
        ids = None if id_place is None else (table.read if are_used else table.readable)(id_place)
        unchecked: list[Column] = []
        columns = (parsed_vectors(table.read(place)) for place in places)
        rows, where = stacked(columns, unchecked if chosen.some_rows else None)
        if ids is not None and len(ids) != len(rows):
            if are_used:
                raise ValueError(f"it has {len(rows):,} rows, but {ids.name} has {len(ids):,}")
            ids = None
        spare = sorted({*range(table.width)} - {*places})
        yield Vectors(rows, where, ids, table.notes, table, spare, unchecked)


def _has_named(table: Table, columns: Sequence[str]) -> bool:
    """Say whether the table has a column that was asked for, or an array of a usual name."""
    is_name = name_matcher(columns) if columns else lambda name: plain(name) in _USUAL_ARRAYS
    return any(map(str.isdecimal, columns)) or any(map(is_name, table.names or ()))


def stacked(
    columns: Iterable[Column], unchecked: list[Column] | None = None
) -> tuple[NDArray[Any], RowNumbers]:
    """Put the columns side by side, as an (n, d) array of finite numbers.

    If a list ``unchecked`` is given, a column with other cells is added to it, and not refused.
    """
    blocks = []
    for column in columns:
        if column.ndim > 2:
            raise ValueError(f"{column.name} has shape {column.shape}, not (rows, columns)")
        blocks.append(column.numbers(unchecked is not None).reshape(len(column), -1))
        if unchecked is not None and not np.isfinite(blocks[-1]).all():
            unchecked.append(column)
        require_rows(column, len(blocks[0]))
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks), column.places


def with_numbered_header(table: Table, fits: Callable[[int], bool]) -> Table:
    """Take a first row 0, 1, 2 as pandas' header, unless the row count ``fits`` with it as data."""
    if (
        table.names is not None
        or not table.header_is_guessed
        or not (column := table.read(0)).is_text
    ):
        return table
    rows, first = len(column), (table.read(place).cell(0) for place in range(table.width))
    if rows == 1 or fits(rows) or (table.width == 1 and not fits(rows - 1)) or not _counts(first):
        return table
    table.notes.append(f"took {column.places[:1]}, which only numbers the columns, as the header")
    return table.with_header(tuple(str(int(column.cell(0)) + k) for k in range(table.width)))


def vector_column(table: Table, places: Sequence[int]) -> int | None:
    """Find the array, or the column of lists, that holds all the numbers, if there is one."""
    names = table.names or ()
    if table.width == 1:
        return 0
    usual = [k for k in places if table.of_arrays and plain(names[k]) in _USUAL_ARRAYS]
    if len(usual) == 1:
        return usual[0]
    shapes, errors = {}, []
    for place in places if table.holds_vectors else ():
        try:
            shapes[place] = table.read(place).shape
        except ValueError as error:  # a scalar or an object beside the array is no obstacle
            errors.append(error)
    found = [place for place, shape in shapes.items() if len(shape) > 1]
    if not found and table.of_arrays:
        if errors:
            raise errors[0]
        found = list(shapes)
    if len(found) > 1 or (table.of_arrays and not found):
        raise ValueError(Message("choose its array with ", _KEY, f": {table.contents}"))
    return found[0] if found else None


def coordinates(table: Table, id_place: int | None, chosen: ColumnOptions) -> list[int]:
    """Find the columns that are neither ids, an index, labels nor words, and note the choice."""
    places = [place for place in range(table.width) if place != id_place]
    if not places:
        raise ValueError(f"it has ids, but no numbers: {table.contents}")
    role = "labels" if chosen.named_by else "coordinates"
    key, columns = [Keyword(chosen.named_by)] * 2 if chosen.named_by else (_KEY, _COLUMNS)

    def note(choice: str, *remedy: object) -> None:
        """No setting chooses among the columns of a file of classes."""
        table.notes.append(choice if chosen.first_names_rows else Message(choice, "; ", *remedy))

    if (single := vector_column(table, places)) is not None:
        if len(places) > 1 and plain(name := title(table.names, single)) not in _USUAL_ARRAYS:
            note(f"took {name} as the {role}", key, " chooses others")
        return [single]
    if not (kept := _of_numbers(table, places, chosen.labels)):
        raise ValueError(Message(f"choose its {role} with ", columns, f": {table.contents}"))
    if len(lists := [k for k in kept if has_written_vectors(table.first_texts(k))]) == 1:
        kept = lists
    names = [title(table.names, place) for place in kept]
    if left := sorted({*places} - {*kept}):
        others = listed([title(table.names, place) for place in left])
        note(f"left {others} out of the {role}", columns, " chooses them")
    elif not all(name[-1].isdigit() for name in names):
        note(f"took {listed(names)} as the {role}", columns, " chooses others")
    return kept


def _of_numbers(table: Table, places: list[int], labels: Collection[str]) -> list[int]:
    if (names := table.names) is None:
        kept = places[_is_index(table.read(0)) and places[0] == 0 :]
    else:
        of_labels = {place for label in labels for place in matches(names, label)}
        kept = [k for k in places if not (is_index_name(names[k]) or is_id_name(names[k]))]
        kept = [place for place in kept if place not in of_labels] or kept
        kept = _numbered([names[place] for place in kept], kept)
    return [place for place in kept if not _holds_no_numbers(table, place)]


def _holds_no_numbers(table: Table, place: int) -> bool:
    """Say whether a column holds words or pictures. One that is only empty may be damaged."""
    if table.holds_vectors and table.readable(place) is None:
        return True
    cells = [
        cell.casefold() for cell in table.first_texts(place) if cell.casefold() not in NO_VALUE
    ]
    is_numeric = (c in TRUTH_VALUES or c[0] == "[" or not np.isnan(as_number(c)) for c in cells)
    return bool(cells) and not any(is_numeric)


def _numbered(names: list[str], places: list[int]) -> list[int]:
    """Keep only the columns such as z0, z1, z2, if one such series stands among others."""
    stems = [re.fullmatch(r"(\D*)\d+", name.casefold()) for name in names]
    series = [stem for stem, count in Counter(s[1] for s in stems if s).items() if count > 1]
    if len(series) != 1:
        return places
    return [place for place, s in zip(places, stems, strict=True) if s and s[1] == series[0]]


def _is_index(column: Column) -> bool:
    return column.is_text and len(column) > 2 and _counts(column.values.tolist())


def _counts(cells: Iterable[str]) -> bool:
    """Say whether the cells run 0, 1, 2 or 1, 2, 3."""
    rest = iter(cells)
    if (first := next(rest)) not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(rest, int(first) + 1))
