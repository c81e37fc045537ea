"""Read delimited text, in the encoding and with the delimiter that it turns out to have."""

import contextlib
import io
import re
from dataclasses import replace
from typing import IO

from cl_geometry.base import limits
from cl_geometry.io.notes import Keyword, Message, carrying
from cl_geometry.io.refusal import require_bytes
from cl_geometry.io.tables.arrow_files import JSON_LINES_START, read_json_lines
from cl_geometry.io.tables.delimited import ONE_COLUMN, split_cells
from cl_geometry.io.tables.grid import HEAD_ROWS, Grid
from cl_geometry.io.tables.header import named_header
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.other_formats import refuse_other_format
from cl_geometry.io.tables.table import ReadOptions, Table

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# One command may read a sheet's export beside UTF-8, so a named encoding does not apply to these.
_UNMISTAKABLE = ("utf-8", "UTF-8-SIG", "UTF-16")
_DELIMITERS = ("\t", "::", ";", ",", "|")  # a comma may be a decimal mark, so ";" comes first
_HEAD_BYTES = 2**20
_ANOTHER = Message(Keyword("encoding"), " names another encoding")
_WORD2VEC = re.compile(rb"[0-9]+ ([0-9]{1,9}) *\n([^\n]*)")
_COMMENT = re.compile(rb"(?m)^[ \t]*#.*")
_STRAY_QUOTE = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\n]++|"")*+" *+[\t\n])')
_GLOVE = re.compile(rb'\n" (-?[0-9]+\.[0-9e+-]+ )+-?[0-9]+\.[0-9e+-]+\n')


def read_text(file: IO[bytes], size: int, options: ReadOptions) -> Grid | Table:
    """Read the cells of a stream that is said to have ``size`` bytes, and read no further."""
    refuse_other_format(file.read(512))
    file.seek(0)
    require_bytes(size, limits.TABLE_BYTES)
    with carrying([]) as notes:
        content = bytearray(_decoded(file.read(size), options.encoding, notes), "utf-8")
        content += b"\n"
        if JSON_LINES_START.match(content):
            return replace(read_json_lines(bytes(content)), notes=notes)
        if _has_word_vectors(content):
            return split_cells(content, " ", notes, quotes=False)
        start = content[:_HEAD_BYTES].decode(errors="ignore")
        if options.is_trec(start):
            content[:] = _COMMENT.sub(b"", content).replace(b"\t", b" ")
            return split_cells(content, " ", notes, quotes=False)
        if options.free_text and _is_unquoted(content):
            return split_cells(content, "\t", notes, quotes=False)
        return split_cells(content, _delimiter_of(start, options), notes)


def _known(name: str) -> str:
    """Check the name of an encoding that a user gave."""
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}; give one such as cp1251 or gbk") from None
    return name


def _decoded(content: bytes, given: str | None, notes: list[str]) -> str:
    """Return the text, with a line feed at each kind of line end."""
    import chardet

    given = given and _known(given)
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    encoding = given if given and found["encoding"] not in _UNMISTAKABLE else found["encoding"]
    if encoding == "Windows-1252" and not given:
        notes.append(Message("the text is not UTF-8, so it is read as Windows-1252; ", _ANOTHER))
    with contextlib.suppress(UnicodeError), io.BytesIO(content) as file:
        if encoding and "\0" not in (text := io.TextIOWrapper(file, encoding).read()):
            return text.removeprefix("\N{BYTE ORDER MARK}")
    tried = given or "UTF-8, UTF-16 or Windows-1252"
    raise ValueError(Message(f"it is not text in {tried}, nor a known format; ", _ANOTHER))


def _has_word_vectors(content: bytearray) -> bool:
    """In the files of word2vec and GloVe, a quotation mark is a word like any other."""
    counts = _WORD2VEC.match(content)
    return len(counts[2].split()) == int(counts[1]) + 1 if counts else bool(_GLOVE.search(content))


def _is_unquoted(content: bytearray) -> bool:
    """Say whether all lines have as many tabs, though a quote opens a cell and does not end it."""
    if b"\t" not in content[:_HEAD_BYTES] or not _STRAY_QUOTE.search(content):
        return False
    lines = (line[0] for line in re.finditer(rb"[^\n]+", content) if line[0].strip())
    return len({line.count(b"\t") for line in lines}) == 1


def _delimiter_of(start: str, options: ReadOptions) -> str:
    """Choose a delimiter under which a row names a wanted column, or else one most lines have."""
    lines = [line for line in start.splitlines() if line.strip()][:HEAD_ROWS]
    bare = re.sub(r'"[^"]*"', '""', start).splitlines()  # a quoted cell may have several lines
    bare = [line for line in bare if line.strip()][:HEAD_ROWS]
    common = [d for d in _DELIMITERS if 2 * sum(d in line for line in bare) >= len(bare)]
    header_lines = {d: _header_line(lines, d, options) for d in (*_DELIMITERS, ONE_COLUMN, " ")}
    if fitting := [delimiter for delimiter in common if header_lines[delimiter]]:
        return fitting[0]
    latest = max(header_lines, key=header_lines.__getitem__)  # a title may name a column too
    if header_lines[latest] and (latest == ONE_COLUMN or not common):
        return latest
    spaced = [line.split() for line in lines if len(line.split()) > 1]
    numeric = 2 * sum(is_number(fields[-1]) for fields in spaced) > len(lines)
    return next(iter(common), " " if options.least_columns > 1 or numeric else ONE_COLUMN)


def _header_line(lines: list[str], delimiter: str, options: ReadOptions) -> int:
    """Find the line that this delimiter splits into names, one of them wanted, or return 0."""
    text = "\n".join(lines)
    if delimiter != ONE_COLUMN and delimiter not in text:
        return 0
    grid = split_cells(bytearray(f"{text}\n", "utf-8"), delimiter)
    header = named_header(grid, options)
    if header is None or (grid.widths[header] == 1 and delimiter != ONE_COLUMN):
        return 0
    return int(grid.places.numbers[header])
