"""A grid holds the cells of a text file or a sheet, before it is known which row is the header.

Arrays pass between Arrow and NumPy by their buffers, since Arrow's own conversions import pandas.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices, Labels, Selection, row_blocks
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.io.tables.column import Mask, RowNumbers

HEAD_ROWS = 100
"""The number of rows in which a header is looked for, and from which the layout is judged."""

Row = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid's rows may have any length. Blank rows are left out."""

    cells: Any
    """An Arrow array of an empty cell, and then every row's stripped cells, laid end to end."""
    starts: Indices
    widths: Indices
    """The number of cells in each row, in a type that may be as small as a byte."""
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

    def column(self, place: int, first_row: int = 0) -> Labels | CodedLabels:
        """Return the column's cells. Coding them pays only if some repeat."""
        parts = (self._cells_in(place, rows) for rows in self._parts(first_row))
        if self._has_repeats(place):
            return CodedLabels.joined(map(_coded, parts))
        cells = itertools.chain.from_iterable(part.to_pylist() for part in parts)
        return np.fromiter(cells, object, len(self) - first_row)

    def has(self, place: int, text: str) -> Mask:
        """Say whether each row has this text in this column."""
        from pyarrow import compute

        def has_it(rows: slice) -> Any:
            cells = self._cells_in(place, rows)
            is_as_long = np.diff(offsets_of(cells)) == len(text.encode())
            return is_as_long & as_mask(compute.starts_with(cells, text))

        return np.concatenate([*map(has_it, self._parts())])

    def filled_beyond(self, width: int) -> Mask:
        def is_filled(rows: slice) -> Any:
            offsets, starts = offsets_of(self.cells), self.starts[rows]
            ends = starts + self.widths[rows]
            return offsets[ends] > offsets[np.minimum(ends, starts + width)]

        return np.concatenate([*map(is_filled, self._parts())])

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, without the empty cells at their ends."""
        starts, widths = self.starts[:HEAD_ROWS].tolist(), self.widths[:HEAD_ROWS].tolist()
        cells = self._unmarked(self.cells[: starts[-1] + widths[-1]]).to_pylist() if starts else []
        return [trimmed(tuple(cells[k : k + n])) for k, n in zip(starts, widths, strict=True)]

    def _parts(self, first_row: int = 0) -> Iterator[slice]:
        """Cover the rows in parts, so that work on a long file takes little memory."""
        for rows in row_blocks(len(self) - first_row, 1):
            yield slice(first_row + rows.start, first_row + rows.stop)

    def _has_repeats(self, place: int) -> bool:
        """Try a sample of 4√n rows, which has about eight repeats if each cell comes twice."""
        count = min(len(self), 4 * math.isqrt(len(self)))
        rows = np.random.default_rng(0).choice(len(self), count, replace=False)
        return len(self._cells_in(place, rows).unique()) < count

    def _cells_in(self, place: int, rows: Selection) -> Any:
        from pyarrow import Array, int32, py_buffer

        at = np.where(self.widths[rows] > place, self.starts[rows] + place, 0).astype(np.int32)
        places = Array.from_buffers(int32(), len(at), [None, py_buffer(at)])
        return self._unmarked(self.cells.take(places))

    def _unmarked(self, cells: Any) -> Any:
        from pyarrow import compute

        for mark in self.marks:
            if mark.encode() in bytes_of(cells):  # this is far quicker than a search in each cell
                cells = compute.replace_substring(cells, mark, "")
        return cells


def _coded(cells: Any) -> tuple[list[str], Indices]:
    coded = cells.dictionary_encode()
    codes: Indices = np.frombuffer(coded.indices.buffers()[1], np.int32, len(cells))
    return coded.dictionary.to_pylist(), codes


def bytes_of(cells: Any) -> bytes:
    """Return the text of these Arrow strings, laid end to end."""
    offsets = offsets_of(cells)
    return bytes(cells.buffers()[2][offsets[0] : offsets[-1]])


def offsets_of(cells: Any) -> Indices:
    """Return where each of these Arrow strings starts in their bytes, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, offset=4 * cells.offset)


def as_mask(booleans: Any) -> Mask:
    bits = np.frombuffer(booleans.buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(booleans), bitorder="little").view(bool)


def trimmed(row: Row) -> Row:
    filled = (place + 1 for place in reversed(range(len(row))) if row[place])
    return row[: next(filled, len(row))]
