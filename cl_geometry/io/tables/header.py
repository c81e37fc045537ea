"""Find the table in a grid: below its titles, and under a header if it has one."""

import bisect
import statistics
from dataclasses import replace
from logging import INFO, WARNING

import numpy as np

from cl_geometry.base.wording import counted, quoted
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.grid import Grid, Row, trimmed
from cl_geometry.io.tables.numerals import decimal_marks, is_number
from cl_geometry.io.tables.table import ReadOptions, Table, title

_TOTALS = ("total", "grand total", "sum")


def table_in(grid: Grid, options: ReadOptions) -> Table:
    if not len(grid):
        raise ValueError("it is empty")
    if _is_word2vec(grid):
        return _word_vectors(grid)
    first = named_header(grid, options)
    has_header, is_guess = first is not None, first is None and options.header is None
    if first is None:
        first = _below_titles(grid)
        has_header = (
            options.guess_header and _is_header(grid, first) if is_guess else bool(options.header)
        )
    body = slice(first + has_header, None)
    if body.start == len(grid):
        raise ValueError("it has a header, but no rows")
    top = grid.head[first]
    if has_header and _lacks_row_names(grid, first):
        note = "the header is one field short, so the first column is taken as row names"
        grid.notes.append(Message(note, level=WARNING))
        top = ("", *top)
    width = _width(grid, max(len(top), int(grid.widths[first])), len(top), body)
    names = top + ("",) * (width - len(top)) if has_header else None
    if has_header and width > len(top):
        rows = grid.places[body][grid.filled_beyond(len(top))[body]]
        grid.notes.append(
            f"the columns past the header's last name are unnamed, with cells in {rows}"
        )
    if has_header and len(top) > 1:
        _refuse_repeated(grid, top, body)
    if first:
        note = f"skipped {grid.places[:first]}, above the table"
        grid.notes.append(Message(note, level=INFO if has_header else WARNING))
    places = grid.places[body]
    if width == 1 and (after := places.before_gaps()).size:
        blank = replace(places, numbers=after + 1)
        note = f"skipped the blank {blank}; in one column, a blank may be a missing value"
        grid.notes.append(Message(note, level=WARNING))
    is_total = (last := grid.row(len(grid) - 1)[0]).casefold().rstrip(":s") in _TOTALS
    if is_total and width > 1 and grid.has(0, last).sum() == 1:
        doubt = "which may sum up the others; delete that row, or move it up if it is a sample"
        raise ValueError(f"{places[-1:]} starts with {quoted(last)}, {doubt}")
    marks = decimal_marks(cell for row in grid.head[body] for cell in row)

    def read(place: int) -> Column:
        cells = grid.column(place, body.start)
        return Column(title(names, place), cells, places, marks, options.decimal)

    def first_cells(place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for row in grid.head[body]]

    return Table(
        names, width, read, header_is_guessed=is_guess, first_cells=first_cells, notes=grid.notes
    )


def _is_word2vec(grid: Grid) -> bool:
    """Its first line gives the number of words and the length of their vectors."""
    if grid.delimiter != " " or len(grid) < 2 or grid.widths[1] < 3:
        return False
    return grid.row(0) == (str(len(grid) - 1), str(grid.widths[1] - 1))


def _word_vectors(grid: Grid) -> Table:
    width = _width(grid, int(grid.widths[1]), int(grid.widths[1]), slice(1, None))
    names = ("id", *(f"z{place}" for place in range(width - 1)))

    def read(place: int) -> Column:
        return Column(names[place], grid.column(place, 1), grid.places[1:], decimal=".")

    return Table(names, width, read, notes=grid.notes)


def named_header(grid: Grid, options: ReadOptions) -> int | None:
    """Find the row that names a wanted column. A title may name one too, so the widest wins."""
    named = [
        index
        for index, row in enumerate(grid.head)
        if options.header is not False
        and sum(map(bool, row)) >= options.least_columns
        and any(map(options.names_a_column, row))
        and not _is_amid_data(grid.head, index)
    ]
    return max(named, key=lambda index: len(grid.head[index]), default=None)


def _is_amid_data(rows: list[Row], index: int) -> bool:
    """A value may happen to be a column's name. Taking its row as the header would lose data."""
    row = rows[index]
    if not index or len(row) < 2 or len(rows[index - 1]) != len(row):
        return False
    others = (other for other in rows if other != row and len(other) == len(row))
    recurs = any(a == b != "" for other in others for a, b in zip(row, other, strict=True))
    return recurs or any(map(is_number, row))


def _below_titles(grid: Grid) -> int:
    """Find the first row below the titles, which are narrower than the table.

    A damaged row may be narrow too, and it must not be skipped as a title.
    """
    usual = statistics.mode(len(row) for row in reversed(grid.head))
    first = next(
        index
        for index, row in enumerate(grid.head)
        if len(row) == usual
        or (len(row) > usual and grid.delimiter != " ")
        or _lacks_row_names(grid, index)
    )
    titles = (row[0].startswith("#") or _is_caption(row) for row in grid.head[:first])
    return first if all(titles) or _is_header(grid, first) else 0


def _is_caption(row: Row) -> bool:
    return sum(map(bool, row)) == 1 and not is_number(row[-1])


def _is_header(grid: Grid, index: int) -> bool:
    """A row of text is data if any of it comes again, and otherwise a header."""
    row, below = grid.head[index], slice(index + 1, None)
    if not row[0] and all(row[1:]) and grid.head[below] and not grid.has(0, "")[below].any():
        return True  # only a header is empty above an index column
    if _lacks_row_names(grid, index):
        return True
    if any(map(is_number, row)):
        return False
    return not any(cell and grid.has(place, cell)[below].any() for place, cell in enumerate(row))


def _lacks_row_names(grid: Grid, index: int) -> bool:
    """Say whether this row is a header with no name over the row names, as R writes it.

    Commas do not count, since the extra field below could be the decimals of a number.
    """
    row, below = grid.head[index], grid.head[index + 1 :]
    return (
        grid.delimiter in ("\t", " ", ";")
        and not (_is_caption(row) or row[0].startswith("#") or any(map(is_number, row)))
        and {len(other) for other in below} == {grid.widths[index] + 1}
        and len({other[0] for other in below}) == len(below) > 1
    )


def _width(grid: Grid, fields: int, width: int, body: slice) -> int:
    """Return the table's width, where the first row has ``width`` cells and then empty ``fields``.

    Text with a row of another width is refused as misaligned.
    """
    if grid.delimiter is None:
        return max(width, int(grid.widths[body].max()))
    beyond = grid.filled_beyond(width)
    if (wrong := ((grid.widths < width) | (beyond & (grid.widths > fields)))[body]).any():
        index = body.start + int(wrong.argmax())
        found, cells = counted(int(grid.widths[index]), "field"), ", ".join(grid.row(index))
        raise ValueError(f"{grid.places[[index]]} has {found}, not {width}: {quoted(cells)}")
    if not beyond[body].any():
        return width
    return 1 + bisect.bisect(
        range(fields), False, key=lambda k: not grid.filled_beyond(k + 1)[body].any()
    )


def _refuse_repeated(grid: Grid, header: Row, body: slice) -> None:
    place = next((place for place, name in enumerate(header) if name), 0)
    for index in np.flatnonzero(grid.has(place, header[place])[body]) + body.start:
        if trimmed(grid.row(index)) == header:
            raise ValueError(f"{grid.places[[index]]} repeats the header; remove it")
