"""Split delimited text into cells with Arrow's CSV parser.

Arrow wants rows of one length, which titles, stray cells and adjacency lists do not have. So it is
given a single column. Each delimiter becomes a carriage return, at which Arrow ends a row, and each
line gains a NUL, which shows where the real rows end. Inside quotes both are changed back.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from cl_geometry.base.wording import listed
from cl_geometry.io.tables.column import RowNumbers
from cl_geometry.io.tables.grid import Grid, as_mask, offsets_of

ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column. It is a control character, and so splits nothing."""

_INDEX: Any = np.int32  # a short row would take less room than its 64-bit indices
_PADDING = "\0" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_QUOTED = rb'"(?:[^"]++|"")*+"'
_AFTER_SPACES = re.compile(rb"(?<![^\r\n]) *+(%s)" % _QUOTED)
_WELL_CLOSED = re.compile(rb'(?:[^"]++|(?<=[^\r\n])"|%s *+(?=[\r\0])|"[^"\n]*+")*+' % _QUOTED)


def split_cells(content: bytes, delimiter: str, notes: list[str] | None = None) -> Grid:
    """Split UTF-8 whose lines end in line feeds. With no ``notes`` it is a lenient trial."""
    import pyarrow
    from pyarrow import compute

    content = content.replace(delimiter.encode(), b"\r").replace(b"\n", b"\0\n")
    if b' "' in content:  # Arrow takes a quote after a space for a letter
        content = _AFTER_SPACES.sub(rb"\1", content)
    if delimiter == " " and b"\r\0" in content:  # spaces at the end of a line add no cell
        content = re.sub(rb"(?<!\r)\r++\0", b"\0", content)
    if delimiter == ONE_COLUMN and b'""' in content:  # this is an empty cell, and no blank line
        content = re.sub(rb'(?m)^""\0', b"\1\0", content)
    first = pyarrow.nulls(1, "string"), [1], [1]  # a short row reads this cell where it has none
    blocks, *bounds = zip(first, *_blocks(content, delimiter[0]), strict=True)
    starts, lines = (np.concatenate(own, dtype=_INDEX) for own in bounds)
    if notes is not None and len(lines) <= content.count(b"\n"):
        notes.append(_about_long_cells(content, lines))
    del content, bounds  # each is as large as the file
    cells = pyarrow.concat_arrays(blocks)
    filled = np.diff(offsets_of(cells)[starts]) > 0
    cells = compute.ascii_trim(cells, "\1") if delimiter == ONE_COLUMN else cells
    places = RowNumbers(lines[:-1][filled], "line")
    return Grid(cells, starts[:-1][filled], np.diff(starts)[filled], places, delimiter, notes or [])


def _blocks(content: bytes, delimiter: str) -> Iterator[tuple[Any, Any, Any]]:
    """Yield blocks of cells, with the cell and the line at which the row after each row starts."""
    from pyarrow import ArrowInvalid, BufferReader, compute, csv

    reading = csv.ReadOptions(use_threads=False, column_names=["cell"])
    parsing = csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=delimiter == " "
    )
    types, cell, line = csv.ConvertOptions(column_types={"cell": "string"}), 1, 1
    with contextlib.suppress(ArrowInvalid):  # the caller finds that lines are missing
        for (block,) in csv.open_csv(BufferReader(content), reading, parsing, types):
            ends = np.flatnonzero(as_mask(compute.ends_with(block, "\0"))) + 1
            text = np.frombuffer(block.buffers()[2], np.uint8)
            breaks = np.flatnonzero(text == 0)
            lines = np.searchsorted(breaks, offsets_of(block)[ends])
            if len(breaks) > len(ends):
                block = compute.replace_substring(block, "\0", "")
            if (text == ord("\r")).any():
                block = compute.replace_substring(block, "\r", delimiter)
            yield compute.utf8_trim(block, _PADDING), _INDEX(cell + ends), _INDEX(line + lines)
            cell, line = cell + len(block), line + len(breaks)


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
