"""The cells of a text file or a sheet, and the table that they hold under their title rows."""

import logging
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.core.arrays import EVERY, Indices, Labels
from cl_geometry.core.weights.labels import object_array
from cl_geometry.core.wording import counted, quoted
from cl_geometry.datasets.tables.column import Column, Places
from cl_geometry.datasets.tables.numerals import decimal_marks, is_number
from cl_geometry.datasets.tables.table import Reading, Table, title

HEAD_ROWS = 100
"""The rows in which a header is looked for, and from which the layout is judged."""

Row = tuple[str, ...]
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of any length, without the blank ones. Their cells lie in one array."""

    cells: Labels
    widths: Indices
    places: Places
    delimiter: str | None
    """None in a sheet, where a row cannot lose or gain a field."""

    @classmethod
    def of(cls, rows: Iterable[tuple[int, list[str]]], delimiter: str | None = None) -> "Grid":
        cells: list[str] = []
        widths, numbers = [], []
        for number, row in rows:
            cells += row
            widths.append(len(row))
            numbers.append(number)
        cells.append("")  # what a short row has in the columns that it lacks
        places = Places(np.array(numbers, np.intp), "line" if delimiter else "row")
        return cls(object_array(cells), np.array(widths, np.intp), places, delimiter)

    def __len__(self) -> int:
        return len(self.widths)

    def row(self, index: int) -> Row:
        start = self._starts[index]
        return tuple(map(str.strip, self.cells[start : start + self.widths[index]]))

    def column(self, place: int, rows: slice = EVERY) -> Labels:
        at = np.where(self.widths[rows] > place, self._starts[rows] + place, -1)
        return np.fromiter(map(str.strip, self.cells[at].tolist()), object, len(at))

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, without the empty cells at their ends."""
        return [_trimmed(self.row(index)) for index in range(min(len(self), HEAD_ROWS))]

    def named_header(self, reading: Reading) -> int | None:
        """The widest row that names a wanted column: a title may name one too."""
        named = [
            index
            for index, row in enumerate(self.head)
            if sum(map(bool, row)) >= reading.least_columns and any(map(reading.is_name, row))
        ]
        return max(named, key=lambda index: len(self.head[index]), default=None)

    def table(self, reading: Reading) -> Table:
        if not len(self):
            raise ValueError("it is empty")
        first = self.named_header(reading)
        has_header = first is not None
        if first is None:
            first = self._first_below_titles()
            has_header = reading.guess_header and self._is_header(first)
        body = slice(first + has_header, None)
        if not len(self.widths[body]):
            raise ValueError("it has a header, but no rows")
        top = self._over_row_names(first) if has_header else self.head[first]
        width = self._width(len(top), body)
        names = top + ("",) * (width - len(top)) if has_header else None
        if first:
            log.info(f"skipped {self.places[:first]}, above the table")
        if has_header and width > 1:
            self._refuse_repeated(top, body)
        marks = decimal_marks(cell for row in self.head[body] for cell in row)

        def read(place: int) -> Column:
            cells = self.column(place, body)
            return Column(title(names, place), cells, self.places[body], marks, reading.decimal)

        return Table(names, width, read)

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum(self.widths) - self.widths

    def _first_below_titles(self) -> int:
        """Titles are narrower than the table. A damaged row may be too, and it must not be lost."""
        usual = statistics.mode(len(row) for row in reversed(self.head))
        first = next(
            index
            for index, row in enumerate(self.head)
            if len(row) == usual
            or (len(row) > usual and self.delimiter != " ")
            or self._lacks_row_names(index)
        )
        titles = (row[0].startswith("#") or _is_caption(row) for row in self.head[:first])
        return first if all(titles) or self._is_header(first) else 0

    def _is_header(self, index: int) -> bool:
        """A row of text is data if any of it comes again, and otherwise a header."""
        row = self.head[index]
        if len(row) > 1 and not row[0] and all(row[1:]) and self.column(0)[-1]:
            return True  # over an index column
        if any(map(is_number, row)):
            return False
        below = slice(index + 1, None)
        return not any(
            cell and (self.column(place, below) == cell).any() for place, cell in enumerate(row)
        )

    def _lacks_row_names(self, index: int) -> bool:
        """R writes no name over its row names. After commas, the extra field may be a decimal."""
        below, row = self.head[index + 1 :], self.head[index]
        return (
            self.delimiter in ("\t", " ", ";")
            and not _is_caption(row)
            and not any(map(is_number, row))
            and {len(other) for other in below} == {self.widths[index] + 1}
            and len({other[0] for other in below}) == len(below) > 1
            and not row[0].startswith("#")
        )

    def _over_row_names(self, index: int) -> Row:
        if not self._lacks_row_names(index):
            return self.head[index]
        log.warning("the header is one field short, so the first column is taken as row names")
        return ("", *self.head[index])

    def _width(self, width: int, body: slice) -> int:
        """In text, a row with another number of fields may have its cells in the wrong columns."""
        widths = self.widths[body]
        if self.delimiter is None:
            return max(width, int(widths.max()))
        wrong = widths < width
        starts = self._starts[body]
        for row in np.flatnonzero(widths > width).tolist():
            extra = self.cells[starts[row] + width : starts[row] + widths[row]]
            wrong[row] = any(map(str.strip, extra))
        if wrong.any():
            index = body.start + int(wrong.argmax())
            row_text = quoted(", ".join(self.row(index)))
            fields = counted(int(self.widths[index]), "field")
            raise ValueError(f"{self.places[[index]]} has {fields}, not {width}: {row_text}")
        return width

    def _refuse_repeated(self, header: Row, body: slice) -> None:
        last = self.column(len(header) - 1, body)
        for index in np.flatnonzero(last == header[-1]) + body.start:
            if _trimmed(self.row(index)) == header:
                raise ValueError(f"{self.places[[index]]} repeats the header; remove it")


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def _trimmed(row: Row) -> Row:
    filled = (place + 1 for place in reversed(range(len(row))) if row[place])
    return row[: next(filled, len(row))]


def _is_caption(row: Row) -> bool:
    return sum(map(bool, row)) == 1 and not is_number(row[-1])
