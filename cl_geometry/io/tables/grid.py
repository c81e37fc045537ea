"""A grid holds the cells of a text file or a sheet, before it is known which row is the header."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import object_array
from cl_geometry.io.tables.arrow_rows import ArrowRows
from cl_geometry.io.tables.column import Mask, RowNumbers

HEAD_ROWS = 100
"""The number of rows in which a header is looked for, and from which the layout is judged."""

Row = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid's rows may have any length. Blank rows are left out."""

    cells: Labels
    """The cells of the rows before ``tail``, laid end to end."""
    widths: Indices
    places: RowNumbers
    delimiter: str | None
    """The text's delimiter. It is None in a sheet, where a row cannot lose or gain a field."""
    tail: ArrowRows | None = None
    """The later rows of a long file, which Arrow parsed."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed in reading the file."""

    @classmethod
    def of(cls, rows: Iterable[tuple[int, list[str]]], delimiter: str | None = None) -> "Grid":
        cells: list[str] = []
        widths, numbers = [], []
        for number, row in rows:
            cells += row
            widths.append(len(row))
            numbers.append(number)
        cells.append("")  # a short row reads this cell in the columns that it lacks
        places = RowNumbers(np.array(numbers, np.intp), "line" if delimiter else "row")
        return cls(object_array(cells), np.array(widths, np.intp), places, delimiter)

    def followed_by(self, tail: ArrowRows, line: int) -> "Grid":
        lines = RowNumbers(np.append(self.places.numbers, line + tail.lines), "line")
        widths = np.append(self.widths, np.full(len(tail), tail.width))
        return replace(self, widths=widths, places=lines, tail=tail)

    def __len__(self) -> int:
        return len(self.widths)

    def row(self, index: int) -> Row:
        if self.tail and index >= len(self._starts):
            return tuple(map(str.strip, self.tail.row(index - len(self._starts))))
        start = self._starts[index]
        return tuple(map(str.strip, self.cells[start : start + self.widths[index]]))

    def column(self, place: int) -> Labels:
        own = self._own_column(place)
        return np.concatenate([own, self.tail.column(place)]) if self.tail else own

    def has(self, place: int, text: str) -> Mask:
        """Say whether each row has this text in this column."""
        own: Mask = self._own_column(place) == text
        return np.concatenate([own, self.tail.has(place, text)]) if self.tail else own

    def filled_beyond(self, width: int) -> Mask:
        filled = np.zeros(len(self), bool)
        for index in np.flatnonzero(self.widths[: len(self._starts)] > width).tolist():
            filled[index] = any(self.row(index)[width:])
        for place in range(width, self.tail.width) if self.tail else ():
            filled |= ~self.has(place, "")
        return filled

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, without the empty cells at their ends."""
        return [trimmed(self.row(index)) for index in range(min(len(self), HEAD_ROWS))]

    @cached_property
    def _starts(self) -> Indices:
        own = self.widths[: len(self) - len(self.tail or ())]
        return np.cumsum(own) - own

    def _own_column(self, place: int) -> Labels:
        at = np.where(self.widths[: len(self._starts)] > place, self._starts + place, -1)
        return np.fromiter(map(str.strip, self.cells[at].tolist()), object, len(at))


def trimmed(row: Row) -> Row:
    filled = (place + 1 for place in reversed(range(len(row))) if row[place])
    return row[: next(filled, len(row))]
