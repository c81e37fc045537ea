"""Read a row of numbers for each sample or class, from an array or from a table's columns."""

import contextlib
import string
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices
from cl_geometry.base.matching import column_order, series_of
from cl_geometry.base.source import PANDAS_INDEX, are_integers, is_count
from cl_geometry.base.wording import listed
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.refusal import reading
from cl_geometry.io.tables.batches import joined, joined_column, numbered_files
from cl_geometry.io.tables.column import NO_VALUE, TRUTH_VALUES, Column, RowNumbers
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import (
    IdColumn,
    find_ids,
    guess_ids,
    is_id_like,
    is_id_name,
    is_index_name,
)
from cl_geometry.io.tables.large_rows import rows_at, stacked_on_disk
from cl_geometry.io.tables.numerals import as_number
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.table import ReadOptions, Table, matches, name_matcher, plain, title
from cl_geometry.io.tables.written_vectors import has_written_vectors, parsed_vectors

_USUAL_ARRAYS = ("embeddings", "embedding", "z", "weights", "w")
_KEY = Keyword("columns", in_python="arrays[key] after loading the file")
_COLUMNS = Keyword("columns", in_python="table[columns] after loading the file")


@dataclass(frozen=True)
class ColumnOptions:
    """These options say which columns hold the coordinates, and which holds the ids."""

    columns: Sequence[str] = ()
    id: IdColumn = None
    id_like: str = ""
    """The name of the ids' column in another file, which is tried here too."""
    label_names: Collection[str] = ()
    """The names of the columns that hold labels, and so are not coordinates."""
    of_classes: bool = False
    """Whether the rows are classes. No setting chooses among the columns of such a file."""
    named_by: str = ""
    """The setting that chooses other columns, if the vectors are labels."""
    like: Sequence[str] = ()
    """The names of the coordinates in another file, whose order these take."""
    takes_views: bool = False
    """Whether an array may have the shape (samples, views, columns)."""

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        is_asked = name_matcher([*self.columns, self.id or "", self.id_like])
        return replace(options, is_name=lambda cell: is_asked(cell) or is_id_name(cell))


@dataclass(frozen=True, eq=False)
class Vectors:
    rows: NDArray[Any]
    places: RowNumbers
    ids: Column | None
    notes: list[str]
    names: Sequence[str] = ()
    """The names of the coordinates, if each has a column."""
    others: Sequence[Column] = ()
    """The other columns with one value for each row. An index is named ``PANDAS_INDEX``."""
    unchecked: Sequence[Column] = ()
    """The coordinates that are not finite in every row."""
    views: int = 1
    """The number of views that stand side by side in each row."""

    def taken(self, rows: Indices, nonzero: bool) -> NDArray[Any]:
        """Return these rows once they are checked. The others may hold anything."""
        for column in self.unchecked:
            column[rows].numbers()
        if nonzero and (zero := ~np.asarray(self.rows.any(axis=1))[rows]).any():
            raise ValueError(f"it is all zeros in {self.places[rows][zero]}, which has no cosine")
        return rows_at(self.rows, rows)


@contextlib.contextmanager
def open_vectors(
    path: Path, options: ReadOptions, chosen: ColumnOptions, expected: Collection[int]
) -> Iterator[Vectors]:
    """Open a file of vectors, or a folder of shards.

    The ``expected`` row counts tell a header 0, 1, 2 from data.
    """
    if path.is_dir():
        with reading(path):
            yield _of_shards(numbered_files(path), options, chosen)
        return
    with open_table(path, chosen.applied_to(options)) as table:
        table = table.unstacked() if chosen.columns else table
        table = table if _has_named(table, chosen.columns) else joined(table, expected)
        table = with_numbered_header(table, lambda rows: rows in expected)
        id_place = find_ids(table, chosen.id, chosen.id_like)
        if id_place is None and chosen.of_classes:
            starts_with_numbers = table.names is None and not _has_words(table, 0)
            id_place = guess_ids(table, skip=[0] if starts_with_numbers else [])
        places = table.select(chosen.columns) or coordinates(table, id_place, chosen)
        order = column_order([title(table.names, place) for place in places], chosen.like)
        places, unchecked = [places[k] for k in order], list[Column]()
        columns, views = (parsed_vectors(table.read(place)) for place in places), 1
        if chosen.takes_views and len(places) == 1 and (whole := table.read(places[0])).ndim == 3:
            views, flat = whole.shape[1], whole.values.reshape(len(whole), -1)
            columns = (replace(whole, cells=flat) for _ in places)
        rows, where = stacked(columns, unchecked)
        others = spare_columns(table, places, len(rows))
        if id_place is not None and (chosen.id or chosen.id_like):  # Ids that are used must fit.
            require_rows(table.read(id_place), len(rows))
        names, ids = [title(table.names, place) for place in places], others.get(id_place)
        yield Vectors(rows, where, ids, table.notes, names, [*others.values()], unchecked, views)


def spare_columns(table: Table, used: Collection[int], rows: int) -> dict[int | None, Column]:
    """Read the other columns that have one value for each row, by their places."""
    found: dict[int | None, Column] = {}
    for place in sorted({*range(table.width)} - {*used}):
        if (column := table.readable(place)) is not None and column.shape == (rows,):
            is_index = is_index_name(table.names[place]) if table.names else not place
            found[place] = replace(column, name=PANDAS_INDEX) if is_index else column
    return found


def _of_shards(paths: list[Path], options: ReadOptions, chosen: ColumnOptions) -> Vectors:
    """Join the files so that only one of them is in memory at a time."""
    names, notes, columns = [*chosen.like], list[str](), list[list[Column | None]]()

    def rows_in(path: Path) -> NDArray[Any]:
        with open_vectors(
            path, options, replace(chosen, like=names, takes_views=False), ()
        ) as shard:
            names[:], notes[:] = shard.names, [*notes, *shard.notes]
            columns.append([shard.ids, *shard.others])
            return shard.taken(np.arange(len(shard.rows)), nonzero=False)

    rows = stacked_on_disk(map(rows_in, paths))
    ids, *others = (joined_column(own, len(rows)) for own in zip(*columns, strict=False))
    return Vectors(rows, RowNumbers.of_array(len(rows)), ids, notes, names, [*filter(None, others)])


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
    if (
        rows == 1
        or fits(rows)
        or (table.width == 1 and not fits(rows - 1))
        or not is_count([*first])
    ):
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
        table.notes.append(choice if chosen.of_classes else Message(choice, "; ", *remedy))

    if (single := vector_column(table, places)) is not None:
        if len(places) > 1 and plain(name := title(table.names, single)) not in _USUAL_ARRAYS:
            note(f"took {name} as the {role}", key, " chooses others")
        return [single]
    if not (kept := _of_numbers(table, places, chosen.label_names)):
        raise ValueError(Message(f"choose its {role} with ", columns, f": {table.contents}"))
    lists = [place for place in kept if has_written_vectors(table.first_texts(place))]
    kept = lists if len(lists) == 1 else kept
    names = [title(table.names, place) for place in kept]
    if not (chosen.named_by or chosen.of_classes or _are_one_series(names)):
        doubt = f"{listed(names)} form no one series, such as z0, z1, z2, so some may be no "
        raise ValueError(Message(doubt, "coordinates; choose the coordinates with ", columns))
    if left := sorted({*places} - {*kept}):
        others = listed([title(table.names, place) for place in left])
        note(f"left {others} out of the {role}", columns, " chooses them")
    elif not _are_one_series(names):
        note(f"took {listed(names)} as the {role}", columns, " chooses others")
    return kept


def _of_numbers(table: Table, places: list[int], labels: Collection[str]) -> list[int]:
    """Keep the one numbered series, such as z0, z1, z2, or else all that are no ids or labels."""
    if (names := table.names) is None:
        kept = places[places[0] == 0 and _is_index(table) :]
    else:
        counts = Counter(filter(None, (series_of(names[place]) for place in places)))
        series = [stem for stem, count in counts.items() if count > 1]
        kept = [place for place in places if [series_of(names[place])] == series]
        plain_ones = [place for place in places if not is_id_like(names[place])]
        of_labels = {place for label in labels for place in matches(names, label)}
        kept = kept or [place for place in plain_ones if place not in of_labels] or plain_ones
    return [place for place in kept if not _has_words(table, place)]


def _are_one_series(names: list[str]) -> bool:
    """Say whether the names differ only in a number, or in adjacent last letters, as x, y, z do."""
    letters = "".join(sorted(name[-1] for name in names)).casefold()
    is_lettered = len({name[:-1] for name in names}) == 1 and letters in string.ascii_lowercase
    return len(names) == 1 or is_lettered or {series_of(names[0]) or 0} == {*map(series_of, names)}


def _has_words(table: Table, place: int) -> bool:
    """Say whether a column holds words, or pictures. One that is only empty may be damaged."""
    if table.holds_vectors and table.readable(place) is None:
        return True
    cells = [
        cell.casefold() for cell in table.first_texts(place) if cell.casefold() not in NO_VALUE
    ]
    is_numeric = (c in TRUTH_VALUES or c[0] == "[" or not np.isnan(as_number(c)) for c in cells)
    return bool(cells) and not any(is_numeric)


def _is_index(table: Table) -> bool:
    """With no header, distinct whole numbers are an index if they count, or stand by fractions."""
    if not (column := table.read(0)).is_text or len(ids := column.values.tolist()) < 3:
        return False
    stands_out = are_integers(ids) and not are_integers([*table.first_texts(1)])
    return is_count(ids) or (stands_out and len(set(ids)) == len(ids))
