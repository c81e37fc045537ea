"""Delimited text as rows of cells, each of which knows its line."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from cl_geometry.core.arrays import Floats

TEXT_BYTES = 2**29
"""The largest table that is read, once unpacked. Its cells take some twenty times as much."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = ("\t", "::", ";", ",", "|")  # a comma may be a decimal mark, so ";" comes first
_SNIFFED_LINES = 50
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass(frozen=True, eq=False)
class Table:
    rows: list[tuple[str, ...]]
    """Stripped cells. Blank rows are left out."""
    lines: list[int]
    delimiter: str

    @classmethod
    def read(cls, path: Path) -> "Table":
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return cls.parse(file)

    @classmethod
    def parse(cls, file: IO[bytes] | gzip.GzipFile) -> "Table":
        content = file.read(TEXT_BYTES + 1)
        if len(content) > TEXT_BYTES:
            raise ValueError(f"it is past the limit of {TEXT_BYTES >> 20} MiB; pass a DataFrame")
        decoded = charset_normalizer.from_bytes(
            content, threshold=1, cp_isolation=_ENCODINGS
        ).best()
        if decoded is None or "\0" in (text := str(decoded)):
            raise ValueError("it is not text")
        delimiter = _delimiter_of(text)
        if delimiter == "::":
            text, delimiter = text.replace("::", "\t"), "\t"
        stream = io.StringIO(text, newline=None)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows, lines = [], []
        try:
            for cells in reader:
                if any(row := tuple(map(str.strip, cells))):
                    rows.append(tuple(filter(None, row)) if delimiter == " " else row)
                    lines.append(reader.line_num)
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num} is malformed: {error}") from error
        if not rows:
            raise ValueError("it is empty")
        return cls(rows, lines, delimiter)

    def below(self, row: int) -> "Table":
        return Table(self.rows[row + 1 :], self.lines[row + 1 :], self.delimiter)

    def require_width(self, width: int) -> None:
        for row, line in zip(self.rows, self.lines, strict=True):
            if len(row) < width or any(row[width:]):
                raise ValueError(f"line {line} has {len(row)} fields, not {width}: {_short(row)}")

    def ids(self, column: int, what: str) -> NDArray[Any]:
        """Integers if each is written as one, and otherwise text: 007 and 7 are two ids."""
        cells = [row[column] for row in self.rows]
        distinct = set(cells)
        if missing := {cell for cell in distinct if cell.casefold() in _MISSING}:
            row = next(row for row, cell in enumerate(cells) if cell in missing)
            raise ValueError(f"line {self.lines[row]} has no {what}: {_short(self.rows[row])}")
        if all(map(_PLAIN_INTEGER.fullmatch, distinct)):
            return np.fromiter(map(int, cells), np.int64, len(cells))
        return np.fromiter(cells, object, len(cells))

    def numbers(self, column: int, what: str) -> Floats:
        cells = [row[column] for row in self.rows]
        value_of = {cell: as_number(cell) for cell in set(cells)}
        values = np.fromiter(map(value_of.__getitem__, cells), np.float64, len(cells))
        self._require(np.isfinite(values), column, f"{what} must be a number, as in 1234.5")
        return values

    def times(self, column: int, what: str) -> Floats:
        """Numbers as they are, or ISO 8601 dates as seconds."""
        if np.isfinite(as_number(self.rows[0][column])):
            return self.numbers(column, what)
        values = np.array([as_seconds(row[column]) for row in self.rows])
        self._require(np.isfinite(values), column, f"{what} must be a date, as in 2024-01-31")
        return values

    def _require(self, sound: NDArray[np.bool_], column: int, rule: str) -> None:
        if not sound.all():
            row = int(sound.argmin())
            raise ValueError(f"line {self.lines[row]} has {self.rows[row][column]!r}, but {rule}")


def as_number(cell: str) -> float:
    """With a decimal point or comma. NaN for other text, and for 1,234, which could be either."""
    try:
        return np.nan if _THOUSANDS_OR_DECIMAL.fullmatch(cell) else float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def as_seconds(moment: object) -> float:
    """Of a date or its ISO 8601 text, in UTC unless it names a zone. NaN for anything else."""
    try:
        parsed = datetime.fromisoformat(str(moment))
    except ValueError:
        return np.nan
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def _delimiter_of(text: str) -> str:
    """The first that most leading lines have, as a title or a damaged row may have none."""
    lines = [line for line in text[: 2**16].splitlines() if line.strip()][:_SNIFFED_LINES]
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    common = (mark for mark in _DELIMITERS if 2 * sum(mark in line for line in lines) >= len(lines))
    return next(common, " ")


def _short(row: Sequence[str]) -> str:
    return repr(", ".join(row)[:60])
