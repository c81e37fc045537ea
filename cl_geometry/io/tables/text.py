"""Read delimited text, in the encoding and with the delimiter that it turns out to have."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from cl_geometry.base import limits
from cl_geometry.base.wording import listed
from cl_geometry.io.notes import carrying
from cl_geometry.io.refusal import require_bytes
from cl_geometry.io.tables.arrow_rows import ArrowRows
from cl_geometry.io.tables.grid import HEAD_ROWS, Grid
from cl_geometry.io.tables.header import named_header
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.table import ReadOptions

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = ("\t", "::", ";", ",", "|")  # a comma may be a decimal mark, so ";" comes first
_ONE_COLUMN = "\x1f"  # this control character is in no file, so it splits nothing
_HEAD_CHARACTERS = 2**20
_ARROW_FROM = 2**17  # Arrow starts this many characters in: past any titles, and in no short file


def read_text(file: IO[bytes], size: int, options: ReadOptions) -> Grid:
    """Read the cells of a stream that is said to have ``size`` bytes, and read no further."""
    require_bytes(size, limits.TABLE_BYTES)
    with carrying([]) as notes:
        return replace(_grid(_decoded(file.read(size), notes), options, notes), notes=notes)


def _grid(text: str, options: ReadOptions, notes: list[str]) -> Grid:
    delimiter = _delimiter_of(text, options)
    if '" ' in text:  # the csv module takes no space after a closing quote
        text = re.sub(f'(?m)" +(?={re.escape(delimiter)}|\r?$)', '"', text)
    text, delimiter = _with_one_character(text, delimiter)
    start = text[: text.find("\n", _ARROW_FROM) + 1]
    is_clean_cut = start.count('"') % 2 == 0 and start.count("\r") == start.count("\r\n")
    is_long = start and is_clean_cut and delimiter != " "
    if is_long and (tail := ArrowRows.parse(text[len(start) :], delimiter)):
        grid = Grid.of(_rows(start, delimiter, notes), delimiter)
        return grid.followed_by(tail, start.count("\n") + 1)
    return Grid.of(_rows(text, delimiter, notes), delimiter)


def _decoded(content: bytes, notes: list[str]) -> str:
    import charset_normalizer

    found = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=_ENCODINGS)
    # Windows-1252 takes nearly any bytes, so it is the answer only if nothing else is.
    match = min(found, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252, nor a known format")
    if match.encoding == "cp1252":
        notes.append("the text is not UTF-8, so it is read as Windows-1252")
    return text


def _rows(text: str, delimiter: str, notes: list[str] | None) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number. With no ``notes`` it is a trial, which never raises."""
    lines, strict = io.StringIO(text, newline=None), notes is not None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    # In one column, a writer quotes an empty cell to tell it from a blank line.
    keeps_empty = delimiter == _ONE_COLUMN and re.search(r'(?m)^""\r?$', text)
    spaced, line, spans = delimiter == " ", 0, []
    try:
        for row in reader:
            first, line = line + 1, reader.line_num
            if row and (row[0].strip() or keeps_empty or any(map(str.strip, row))):
                if spaced and not row[-1]:
                    row.pop()
                if first < line:
                    spans.append((first, line))
                yield first, row
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line + 1} is malformed: {error}") from error
    if spans and notes is not None:  # one note serves, as prose has such a cell in every row
        (first, last), *others = spans
        also = f"; so do those from {listed([start for start, _ in others])}" if others else ""
        notes.append(f"a quoted cell runs from line {first} to line {last}{also}")


def _delimiter_of(text: str, options: ReadOptions) -> str:
    """Choose a delimiter under which a row names a wanted column, or else one most lines have."""
    lines = [line for line in text[:_HEAD_CHARACTERS].splitlines() if line.strip()][:HEAD_ROWS]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    common = [d for d in _DELIMITERS if 2 * sum(d in line for line in unquoted) >= len(lines)]
    header_lines = {d: _header_line(lines, d, options) for d in (*_DELIMITERS, _ONE_COLUMN, " ")}
    if fitting := [delimiter for delimiter in common if header_lines[delimiter]]:
        return fitting[0]
    latest = max(header_lines, key=header_lines.__getitem__)  # a title may name a column too
    if header_lines[latest] and (latest == _ONE_COLUMN or not common):
        return latest
    spaced = [line.split() for line in lines if len(line.split()) > 1]
    numeric = 2 * sum(is_number(fields[-1]) for fields in spaced) > len(lines)
    return next(iter(common), " " if options.least_columns > 1 or numeric else _ONE_COLUMN)


def _header_line(lines: list[str], delimiter: str, options: ReadOptions) -> int:
    """Find the line that this delimiter splits into names, one of them wanted, or return 0."""
    text = "\n".join(lines)
    if delimiter != _ONE_COLUMN and delimiter not in text:
        return 0
    grid = Grid.of(_rows(*_with_one_character(text, delimiter), notes=None))
    header = named_header(grid, options)
    if header is None or (grid.widths[header] == 1 and delimiter != _ONE_COLUMN):
        return 0
    return int(grid.places.numbers[header])


def _with_one_character(text: str, delimiter: str) -> tuple[str, str]:
    return (text.replace("::", "\t"), "\t") if delimiter == "::" else (text, delimiter)
