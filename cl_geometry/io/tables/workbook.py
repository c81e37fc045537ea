"""Read a sheet of an .xlsx workbook. A formula gives the value that was saved with it."""

import bisect
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from cl_geometry.base import limits
from cl_geometry.base.wording import listed, quoted
from cl_geometry.io.notes import Keyword, Message, carrying
from cl_geometry.io.refusal import Refusal, parsing
from cl_geometry.io.tables.column import as_cell
from cl_geometry.io.tables.grid import HEAD_ROWS, Grid, Row, trimmed
from cl_geometry.io.tables.header import named_header
from cl_geometry.io.tables.table import ReadOptions, matches
from cl_geometry.io.zip_files import open_zip, read_member, uncompressed

_KIND = ".xlsx workbook"
_ROWS = 2**20  # Excel's own limit
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=[\"'](([A-Z]{1,3})([0-9]+):[A-Z]+([0-9]+))")


def read_workbook(file: IO[bytes], options: ReadOptions) -> Grid:
    """Read the sheet that was asked for, else the first with a wanted column, else with cells."""
    import openpyxl

    archive = open_zip(file, _KIND, limits.TABLE_BYTES)
    # openpyxl warns of the styles that it skips.
    with carrying([]) as notes, parsing(_KIND), warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(
            uncompressed(archive), read_only=True, data_only=True, keep_links=False
        )
        sheet = _chosen({sheet.title: sheet for sheet in sheets.worksheets}, options, notes)
        rows = _with_merged_cells(
            list(_rows(sheet)), read_member(archive, sheet._worksheet_path), notes
        )
    margin = min((next(k for k, cell in enumerate(row) if cell) for _, row in rows), default=0)
    return replace(Grid.of([(number, row[margin:]) for number, row in rows]), notes=notes)


def _chosen(sheets: dict[str, Any], options: ReadOptions, notes: list[str]) -> Any:
    titles = list(sheets)
    if options.sheet is not None:
        if not (found := matches(titles, options.sheet)):
            raise Refusal(f"it has no sheet {options.sheet!r}; its sheets are {listed(titles, 30)}")
        return sheets[titles[found[0]]]
    heads = {name: Grid.of([*itertools.islice(_rows(s), HEAD_ROWS)]) for name, s in sheets.items()}
    filled = [name for name in titles if len(heads[name])]
    named = [name for name in filled if named_header(heads[name], options) is not None]
    name = next(iter(named or filled or titles))
    if len(filled) > 1:
        read = f"read the sheet {quoted(name)} of {listed(filled)}; "
        notes.append(Message(read, Keyword("sheet"), " chooses another"))
    return sheets[name]


def _with_merged_cells(
    rows: list[tuple[int, Row]], sheet: bytes, notes: list[str]
) -> list[tuple[int, Row]]:
    """Give a merged cell's value to each of its rows. openpyxl hides them in its read-only mode."""
    from openpyxl.utils import column_index_from_string

    numbers, merged, cells = [number for number, _ in rows], [], 0
    for name, letters, top, bottom in sorted(_MERGED.findall(sheet)):
        place = column_index_from_string(letters.decode()) - 1
        first, end = bisect.bisect_left(numbers, int(top)), bisect.bisect(numbers, int(bottom))
        value = rows[first][1][place : place + 1] if end - first > 1 else ()
        if not any(value) or numbers[first] != int(top):
            continue
        merged.append(name.decode())
        for at in range(first + 1, end):
            row = rows[at][1] + ("",) * (place - len(rows[at][1]))
            rows[at] = numbers[at], row[:place] + value + row[place + 1 :]
            _require_within(0, cells := cells + len(row) + 1)
    if merged:
        notes.append(f"gave each merged cell's value to all of its rows: {listed(merged)}")
    return rows


def _require_within(rows: int, cells: int) -> None:
    if rows > _ROWS or cells > limits.SHEET_CELLS:
        raise Refusal(
            f"its sheet is past the limit of {_ROWS:,} rows or {limits.SHEET_CELLS:,} cells"
        )


def _rows(sheet: Any) -> Iterator[tuple[int, Row]]:
    sheet.reset_dimensions()  # or each row is padded to the size that the sheet declares
    cells = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        _require_within(number, cells := cells + len(values))
        if any(row := tuple(map(as_cell, values))):
            yield number, trimmed(row)
