"""Read a sheet of an .xlsx workbook. A formula gives the value that was saved with it."""

import itertools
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
from cl_geometry.io.zip_files import open_zip, uncompressed

_KIND = ".xlsx workbook"
_ROWS = 2**20  # Excel's own limit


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
        rows = list(_rows(sheet))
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


def _rows(sheet: Any) -> Iterator[tuple[int, Row]]:
    sheet.reset_dimensions()  # or each row is padded to the size that the sheet declares
    cells = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells += len(values)
        if number > _ROWS or cells > limits.SHEET_CELLS:
            raise Refusal(
                f"its sheet is past the limit of {_ROWS:,} rows or {limits.SHEET_CELLS:,} cells"
            )
        if any(row := tuple(map(as_cell, values))):
            yield number, trimmed(row)
