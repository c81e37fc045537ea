"""A grid holds the cells of a text file or a sheet, before it is known which row is the header.

Arrays pass between Arrow and NumPy by their buffers, since Arrow's own conversions import pandas.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import object_array
from cl_geometry.io.tables.column import Mask, RowNumbers

HEAD_ROWS = 100
"""The number of rows in which a header is looked for, and from which the layout is judged."""

Row = tuple[str, ...]
_SAMPLED, _PART_ROWS = 1_000, 2**18


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid's rows may have any length. Blank rows are left out."""

    cells: Any
    """An Arrow array of an empty cell, and then every row's stripped cells, laid end to end."""
    starts: Indices
    widths: Indices
    places: RowNumbers
    delimiter: str | None = None
    """The text's delimiter. It is None in a sheet, where a row cannot lose or gain a field."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed in reading the file."""
    marks: str = ""
    """Characters that the parser left in the cells. They are removed from those that are read."""

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Row]]) -> "Grid":
        """Make the grid of a sheet, from each row's number and cells."""
        import pyarrow

        cells = pyarrow.array(["", *(cell for _, row in rows for cell in row)])
        numbers, widths = np.array([(k, len(row)) for k, row in rows], np.intp).reshape(-1, 2).T
        return cls(cells, 1 + np.cumsum(widths) - widths, widths, RowNumbers(numbers))

    def __len__(self) -> int:
        return len(self.widths)

    def row(self, index: int) -> Row:
        cells = self.cells.slice(self.starts[index], self.widths[index])
        return tuple(self._unmarked(cells).to_pylist())

    def column(self, place: int) -> Labels:
        return self._by_parts(object, lambda rows: _as_objects(self._cells_in(place, rows)))

    def has(self, place: int, text: str) -> Mask:
        """Say whether each row has this text in this column."""
        from pyarrow import compute

        def has_it(rows: slice) -> Any:
            cells = self._cells_in(place, rows)
            is_as_long = np.diff(offsets_of(cells)) == len(text.encode())
            return is_as_long & as_mask(compute.starts_with(cells, text))

        return self._by_parts(bool, has_it)

    def filled_beyond(self, width: int) -> Mask:
        def is_filled(rows: slice) -> Any:
            offsets, starts, widths = offsets_of(self.cells), self.starts[rows], self.widths[rows]
            return offsets[starts + widths] > offsets[starts + np.minimum(widths, width)]

        return self._by_parts(bool, is_filled)

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, without the empty cells at their ends."""
        return [trimmed(self.row(index)) for index in range(min(len(self), HEAD_ROWS))]

    def _by_parts(self, kind: type, find: Callable[[slice], Any]) -> NDArray[Any]:
        """Find a value for each row, a part at a time, so that the work takes little memory."""
        values: NDArray[Any] = np.empty(len(self), kind)
        for start in range(0, len(self), _PART_ROWS):
            values[start : start + _PART_ROWS] = find(slice(start, start + _PART_ROWS))
        return values

    def _cells_in(self, place: int, rows: slice) -> Any:
        from pyarrow import Array, int32, py_buffer

        at = np.where(self.widths[rows] > place, self.starts[rows] + place, 0).astype(np.int32)
        places = Array.from_buffers(int32(), len(at), [None, py_buffer(at)])
        return self._unmarked(self.cells.take(places))

    def _unmarked(self, cells: Any) -> Any:
        from pyarrow import compute

        for mark in self.marks:
            if as_mask(compute.match_substring(cells, mark)).any():
                cells = compute.replace_substring(cells, mark, "")
        return cells


def _as_objects(cells: Any) -> Labels:
    if len(cells[:_SAMPLED].unique()) == _SAMPLED:
        return object_array(cells.to_pylist())
    coded = cells.dictionary_encode()  # each label becomes one string
    codes = np.frombuffer(coded.indices.buffers()[1], np.int32, len(cells))
    return object_array(coded.dictionary.to_pylist())[codes]


def offsets_of(cells: Any) -> Indices:
    """Return where each of these Arrow strings starts in their bytes, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)


def as_mask(booleans: Any) -> Mask:
    bits = np.frombuffer(booleans.buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(booleans), bitorder="little").view(bool)


def trimmed(row: Row) -> Row:
    filled = (place + 1 for place in reversed(range(len(row))) if row[place])
    return row[: next(filled, len(row))]
