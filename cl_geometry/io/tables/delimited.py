"""Split delimited text into cells with Arrow's CSV parser.

Arrow wants rows of one length, which titles, stray cells and adjacency lists do not have. So it is
given a single column. Each delimiter becomes a carriage return, at which Arrow ends a row, and each
line gains a mark, which shows where the real rows end. Inside quotes both are changed back.
"""

import contextlib
import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from cl_geometry.base.wording import listed
from cl_geometry.io.tables.column import Mask, RowNumbers
from cl_geometry.io.tables.grid import Grid, as_mask, offsets_of

ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column. It is a control character, and so splits nothing."""

_END = b"\x1e"  # this control character is stripped as white space; a NUL would derail Arrow
_EMPTY = b"\x01"  # this one is not stripped, and so keeps an empty cell from being a blank line
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_AFTER_SPACES = re.compile(rb"(?<![^\r\n]) *+(%s)" % _QUOTED)
_WELL_CLOSED = re.compile(  # a quote is a letter, or ends its cell, or is closed on its own line
    rb'[^"]*+(?:(?:(?<=[^\r\n])"|%s *+[\r%s]|"[^"\n]*+")[^"]*+)*+' % (_QUOTED, _END)
)


def split_cells(
    content: bytes, delimiter: str, notes: list[str] | None = None, quotes: bool = True
) -> Grid:
    """Split UTF-8 whose lines end in line feeds. With no ``notes`` it is a lenient trial."""
    from pyarrow import StringArray, py_buffer

    content = _as_one_column(content, delimiter, quotes)
    # These grow in place, as joining blocks would hold a long file twice.
    text, offsets, starts, lines = bytearray(), array("i", [0, 0]), array("i", [1]), array("i", [1])
    for block, ends, next_lines in _blocks(content, delimiter[0], quotes):
        starts.frombytes((ends + len(offsets) - 1).astype(np.int32).tobytes())
        lines.frombytes(next_lines.astype(np.int32).tobytes())
        offsets.frombytes((offsets_of(block)[1:] + len(text)).tobytes())
        text += block.buffers()[2][: offsets_of(block)[-1]]
    if notes is not None and len(lines) <= content.count(b"\n"):
        notes.append(_about_long_cells(content, np.asarray(lines)))
    del content
    cells = StringArray.from_buffers(len(offsets) - 1, py_buffer(offsets), py_buffer(text))
    bounds = np.asarray(starts)
    filled = np.diff(offsets_of(cells)[bounds]) > 0
    every_row = bounds[:-1], np.diff(bounds), np.asarray(lines)[:-1]
    firsts, widths, numbers = (_compacted(own, filled) for own in every_row)
    marks = "".join(mark.decode() for mark in (_END, _EMPTY) if mark in text)
    return Grid(cells, firsts, widths, RowNumbers(numbers, "line"), delimiter, notes or [], marks)


def _as_one_column(content: bytes, delimiter: str, quotes: bool) -> bytes:
    content = content.replace(_END, b" ").replace(delimiter.encode(), b"\r")
    content = content.replace(b"\n", _END + b"\n")
    has_quotes = quotes and b'"' in content
    if has_quotes and b' "' in content:  # Arrow takes a quote after a space for a letter
        content = _AFTER_SPACES.sub(rb"\1", content)
    if has_quotes and delimiter == ONE_COLUMN:  # a writer quotes a lone empty cell
        content = re.sub(rb'(?m)^""' + _END, _EMPTY + _END, content)
    if delimiter == " " and b"\r" + _END in content:  # spaces at the end of a line add no cell
        content = re.sub(rb"(?<!\r)\r++" + _END, _END, content)
    return content


def _blocks(content: bytes, delimiter: str, quotes: bool) -> Iterator[tuple[Any, Any, Any]]:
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
            _, offsets, stored = block.buffers()
            text = stored[: offsets_of(block)[-1]].to_pybytes().replace(b"\r", delimiter.encode())
            breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(_END))
            lines = np.arange(len(ends)) + 1
            if len(breaks) > len(ends):
                lines = np.searchsorted(breaks, offsets_of(block)[ends])
            cells = StringArray.from_buffers(len(block), offsets, py_buffer(text))
            yield compute.utf8_trim_whitespace(cells), ends, line + lines
            line += len(breaks)


def _compacted(values: Any, kept: Mask) -> Any:
    """Move the kept values to the front, in place, and return that part."""
    front = values[: kept.sum()]
    front[:] = values[kept]
    return front


def _about_long_cells(content: bytes, lines: Any) -> str:
    """Describe the cells of several lines, and refuse one that a stray quote made."""
    if (sound := next(_WELL_CLOSED.finditer(content)).end()) < len(content):
        line = content.count(b"\n", 0, sound) + 1
        raise ValueError(f"line {line} is malformed: a quote opens a cell, and none closes it")
    if lines[-1] <= content.count(b"\n"):
        raise ValueError(f"line {lines[-1]} has a cell that is past the limit of 1 MiB")
    first, others = np.split(np.flatnonzero(np.diff(lines) > 1), [1])
    also = f"; so do those from {listed(lines[others])}" if len(others) else ""
    return f"a quoted cell runs from line {lines[first][0]} to line {lines[first + 1][0] - 1}{also}"
