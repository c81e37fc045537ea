"""Split delimited text into cells with Arrow's CSV parser.

Arrow wants rows of one length, which titles, stray cells and adjacency lists do not have. So it is
given a single column. Each delimiter becomes a carriage return, at which Arrow ends a row, and each
line gains a mark, which shows where the real rows end. Inside quotes both are changed back.
"""

import contextlib
import re
from array import array
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import listed
from cl_geometry.io.tables.column import RowNumbers
from cl_geometry.io.tables.grid import Grid, as_mask, bytes_of, offsets_of

ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column. It is a control character, and so splits nothing."""

Bytes: TypeAlias = bytes | bytearray

_END = b"\x1e"  # this control character is stripped as white space; a NUL would derail Arrow
_EMPTY = b"\x01"  # this one is not stripped, and so keeps an empty cell from being a blank line
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_AFTER_SPACES = re.compile(rb"(?<![^\r\n]) *+(%s)" % _QUOTED)
_WELL_CLOSED = re.compile(  # a quote is a letter, or ends its cell, or is closed on its own line
    rb'[^"]*+(?:(?:(?<=[^\r\n])"|%s *+[\r%s]|"[^"\n]*+")[^"]*+)*+' % (_QUOTED, _END)
)


def split_cells(
    content: bytearray, delimiter: str, notes: list[str] | None = None, quotes: bool = True
) -> Grid:
    """Split UTF-8 whose lines end in line feeds. With no ``notes`` it is a lenient trial.

    This empties ``content``, so that a long file is not held twice.
    """
    from pyarrow import StringArray, py_buffer

    column = _as_one_column(content, delimiter, quotes)
    content.clear()
    text, offsets, rows = bytearray(), array("i", [0, 0]), _Rows()  # these grow in place
    for block, ends, next_lines in _blocks(column, delimiter[0], quotes):
        ends += len(offsets) - 1
        offsets.frombytes((offsets_of(block)[1:] + len(text)).tobytes())
        text += bytes_of(block)
        rows.extend(ends, next_lines, np.asarray(offsets))
    if notes is not None and (rows.long or rows.line <= column.count(b"\n")):
        notes.append(_about_long_cells(column, rows))
    del column
    cells = StringArray.from_buffers(len(offsets) - 1, py_buffer(offsets), py_buffer(text))
    starts, lines = np.asarray(rows.starts), RowNumbers(np.asarray(rows.lines), "line")
    marks = "".join(mark.decode() for mark in (_END, _EMPTY) if mark in text)
    return Grid(cells, starts, np.concatenate(rows.widths), lines, delimiter, notes or [], marks)


class _Rows:
    """The first cell, the width and the line of each row that is not blank, in small types."""

    def __init__(self) -> None:
        self.starts, self.lines = array("i"), array("i")
        self.widths: list[Any] = [np.empty(0, np.int8)]
        self.start, self.line = 1, 1  # of the next row
        self.long: list[Indices] = []  # the first and the last line of each row that has several

    def extend(self, ends: Indices, next_lines: Indices, offsets: Indices) -> None:
        bounds = np.concatenate([[self.start], ends], dtype=np.int32)
        lines = np.concatenate([[self.line], next_lines], dtype=np.int32)
        self.start, self.line = bounds[-1], lines[-1]
        filled = np.diff(offsets[bounds]) > 0
        self.starts.frombytes(bounds[:-1][filled].tobytes())
        self.lines.frombytes(lines[:-1][filled].tobytes())
        widths = np.diff(bounds)[filled]
        kind = np.min_scalar_type(-widths.max(initial=0) - 2)  # it is signed, and can add a 1
        self.widths.append(widths.astype(kind))
        if (is_long := np.diff(lines) > 1).any():
            self.long.append(np.column_stack([lines[:-1][is_long], lines[1:][is_long] - 1]))


def _as_one_column(lines: bytearray, delimiter: str, quotes: bool) -> Bytes:
    content: Bytes = lines.replace(_END, b" ") if _END in lines else lines
    content = content.replace(delimiter.encode(), b"\r").replace(b"\n", _END + b"\n")
    has_quotes = quotes and b'"' in content
    if has_quotes and b' "' in content:  # Arrow takes a quote after a space for a letter
        content = _AFTER_SPACES.sub(rb"\1", content)
    if has_quotes and delimiter == ONE_COLUMN:  # a writer quotes a lone empty cell
        content = re.sub(rb'(?m)^""' + _END, _EMPTY + _END, content)
    if delimiter == " " and b"\r" + _END in content:  # spaces at the end of a line add no cell
        content = re.sub(rb"(?<!\r)\r++" + _END, _END, content)
    return content


def _blocks(content: Bytes, delimiter: str, quotes: bool) -> Iterator[tuple[Any, Any, Any]]:
    """Yield blocks of cells, with the cell in the block and the line that follow each row's end."""
    from pyarrow import ArrowInvalid, BufferReader, StringArray, compute, csv, py_buffer

    reading = csv.ReadOptions(use_threads=False, column_names=["cell"])
    parsing = csv.ParseOptions(
        delimiter=delimiter,
        quote_char=quotes and '"',
        newlines_in_values=True,
        ignore_empty_lines=delimiter == " ",
    )
    types, line = csv.ConvertOptions(check_utf8=False, column_types={"cell": "string"}), 1
    with contextlib.suppress(ArrowInvalid):  # the caller finds that lines are missing
        for (block,) in csv.open_csv(BufferReader(content), reading, parsing, types):
            ends = np.flatnonzero(as_mask(compute.ends_with(block, _END.decode()))) + 1
            text = bytes_of(block).replace(b"\r", delimiter.encode())
            breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(_END))
            lines = np.arange(len(ends)) + 1
            if len(breaks) > len(ends):
                lines = np.searchsorted(breaks, offsets_of(block)[ends])
            cells = StringArray.from_buffers(len(block), block.buffers()[1], py_buffer(text))
            yield compute.utf8_trim_whitespace(cells), ends, line + lines
            line += len(breaks)


def _about_long_cells(content: Bytes, rows: _Rows) -> str:
    """Describe the cells of several lines, and refuse one that a stray quote made."""
    if (sound := next(_WELL_CLOSED.finditer(content)).end()) < len(content):
        line = content.count(b"\n", 0, sound) + 1
        raise ValueError(f"line {line} is malformed: a quote opens a cell, and none closes it")
    if rows.line <= content.count(b"\n"):
        raise ValueError(f"line {rows.line} has a cell that is past the limit of 1 MiB")
    firsts, lasts = np.concatenate(rows.long).T
    also = f"; so do those from {listed(firsts[1:])}" if len(firsts) > 1 else ""
    return f"a quoted cell runs from line {firsts[0]} to line {lasts[0]}{also}"
