"""Read a column as ids, numbers or dates. A cell that is not one is an error that gives its row."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import EVERY, Floats, Indices, Labels, row_blocks
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.labels import object_array
from cl_geometry.base.wording import listed, quoted
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.tables import numerals
from cl_geometry.io.tables.dates import as_seconds

Mask = NDArray[np.bool_]

NO_ID = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
NO_ID |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # a spreadsheet's errors
NO_VALUE = NO_ID | {"n.a.", "<na>", "nat", "-", "--", "–", "—", "?", "."}
TRUTH_VALUES = {"true": 1, "false": 0, "yes": 1, "no": 0}
_ORDERS = Message(
    Keyword("day_first", in_python="day_first=True"),
    " or ",
    Keyword("no_day_first", in_python="day_first=False"),
)
_EITHER = Message(Keyword("decimal", ","), " or ", Keyword("decimal", "."))
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False)
class RowNumbers:
    """These numbers say where each row is in its file, as the user would look for it."""

    numbers: Indices
    unit: str = "row"
    counting: str = ""

    @classmethod
    def of_array(cls, rows: int) -> "RowNumbers":
        return cls(np.arange(rows), counting=" (from 0)")

    def __getitem__(self, rows: Any) -> "RowNumbers":
        return replace(self, numbers=self.numbers[rows])

    def before_gaps(self) -> Indices:
        """Return the numbers that the next row's does not follow at once."""
        before, after = self.numbers[:-1], self.numbers[1:]
        parts = [after[rows] - before[rows] > 1 for rows in row_blocks(len(before), 1)]
        return before[np.concatenate(parts)] if parts else before

    def __str__(self) -> str:
        return f"{self.unit}{'s' * (len(self.numbers) > 1)} {listed(self.numbers)}{self.counting}"


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: NDArray[Any] | CodedLabels
    """Numbers, or stripped text that is coded or in an object array. A row may hold a vector."""
    places: RowNumbers
    nearby_marks: frozenset[str] = frozenset()
    """The decimal marks that other columns show."""
    decimal: str | None = None
    """The decimal mark that the user gave."""

    @classmethod
    def of_array(cls, name: str, array: NDArray[Any]) -> "Column":
        if array.ndim == 0 or not array.size or array.dtype.kind in "cV":
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, not rows of values")
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.dtype.kind not in "biuf":
            cells = array.astype(str) if array.dtype.kind == "M" else array
            array = object_array([as_cell(value) for value in cells.flat]).reshape(array.shape)
        return cls(name, array, RowNumbers.of_array(len(array)))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Any) -> "Column":
        return replace(self, cells=self.cells[rows], places=self.places[rows])

    @property
    def is_text(self) -> bool:
        return isinstance(self.cells, CodedLabels) or self.cells.dtype == object

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),) if isinstance(self.cells, CodedLabels) else self.cells.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def values(self) -> NDArray[Any]:
        """The cells in an array, which takes eight bytes for each row of coded text."""
        return np.asarray(self.cells)

    def cell(self, row: int) -> Any:
        """Return one row's value, without expanding the rest of a coded column."""
        return self[[row]].values[0]

    def first_texts(self) -> list[str]:
        """Return the first cells if each row holds one piece of text, and else nothing."""
        return self[:100].values.tolist() if self.is_text and self.ndim == 1 else []

    @cached_property
    def coded(self) -> tuple[list[str], Indices]:
        """The distinct cells of text, and each row's place among them."""
        if not isinstance(coded := self.cells, CodedLabels):
            coded = CodedLabels.joined([(self.single_values(), EVERY)])
        return coded.distinct.tolist(), coded.codes

    def respelled(self, spell: Callable[[str], str]) -> "Column":
        """Return the column with each cell of text replaced. Numbers stay as they are."""
        if not self.is_text:
            return self
        distinct, codes = self.coded
        if (spelled := [*map(spell, distinct)]) == distinct:
            return self
        return replace(self, cells=CodedLabels.joined([(spelled, codes)]))

    def single_values(self) -> NDArray[Any]:
        if self.ndim > 1:
            raise ValueError(f"{self.name} has shape {self.shape}, not one value a row")
        return self.values

    def missing(self, marks: frozenset[str] = NO_VALUE) -> Mask:
        if not self.is_text:
            return np.asarray(np.isnan(self.values).reshape(len(self), -1).any(axis=1))
        distinct, codes = self.coded
        return np.array([cell.casefold() in marks for cell in distinct], bool)[codes]

    def labels(self) -> Labels | CodedLabels:
        """Return integers if each cell is written as one, and else text: 007 and 7 differ."""
        if not self.is_text:
            return self.single_values()
        distinct, codes = self.coded
        if all(map(_PLAIN_INTEGER.fullmatch, distinct)):
            return CodedLabels(np.fromiter(map(int, distinct), np.int64, len(distinct)), codes)
        return CodedLabels(object_array(distinct), codes)

    def ids(self) -> Labels | CodedLabels:
        self.refuse_missing(self.missing(NO_ID))
        return self.labels()

    def numbers(self, excused: Any = False) -> NDArray[Any]:
        """Return the cells as numbers, which must be finite except in the ``excused`` rows."""
        values = self._parsed() if self.is_text else self.values
        if (bad := ~(np.isfinite(values).reshape(len(self), -1).all(axis=1) | excused)).any():
            self.refuse_missing(bad & self.missing())
            self.refuse(bad, f"{self.name} must be a finite number, as in 1234.5")
        return values

    def times(self, day_first: bool | None, notes: list[str]) -> Floats:
        """Return numbers as they are, or dates as seconds.

        Unless ``day_first`` is given, the dates themselves must show which part is the month.
        """
        if not self.is_text or numerals.is_number(self[:1].single_values()[0]):
            return self.numbers().astype(np.float64)
        distinct, codes = self.coded
        orders = (False, True) if day_first is None else (day_first,)
        found = [np.array([as_seconds(cell, order) for cell in distinct]) for order in orders]
        best = int(np.argmin([np.isnan(seconds).sum() for seconds in found]))
        values: Floats = found[best][codes]
        self.refuse_missing(np.isnan(values) & self.missing())
        self.refuse(np.isnan(values), f"{self.name} must be a date, as in 2024-01-31")
        if (differ := (found[0] != found[-1])[codes]).any():
            if not np.isnan(found).any():
                self.refuse(differ, Message("its day and month could be swapped: give ", _ORDERS))
            order = "day/month/year" if orders[best] else "month/day/year"
            notes.append(f"read {self.name} as {order}, the only order that fits every row")
        return values

    def equals(self, texts: Sequence[str]) -> Mask:
        """Mark the cells that are one of these texts, or the same number or truth value as one."""
        wanted = {_compared(text.strip()) for text in texts}
        if not self.is_text:
            numbers = [value for value in wanted if not isinstance(value, str)]
            return np.isin(self.single_values(), numbers)
        distinct, codes = self.coded
        return np.array([_compared(cell) in wanted for cell in distinct], bool)[codes]

    def refuse(self, rows: Mask, rule: str) -> None:
        """Raise an error that names these rows, if there are any, and the rule they break."""
        if rows.any():
            raise self._error(rows, f"{self.shown(int(rows.argmax()))}, but ", rule)

    def refuse_missing(self, rows: Mask, remedy: str = "") -> None:
        if rows.any():
            first = int(rows.argmax())
            mark = "empty" if self.is_text and not self.cell(first) else self.shown(first)
            raise self._error(rows, f"no {self.name} (it is {mark})", end=remedy and f"; {remedy}")

    def shown(self, row: int) -> str:
        value = self.cell(row)
        if isinstance(value, np.ndarray):
            value = value.flat[np.isfinite(value).argmin()]
        return quoted(value) if self.is_text else str(value)

    def _error(self, rows: Mask, *fault: str, end: str = "") -> ValueError:
        places = self.places[rows]
        also = f"; see also {places[1:]}" if len(places.numbers) > 1 else ""
        return ValueError(Message(f"{places[:1]} has ", *fault, also, end))

    def _parsed(self) -> Floats:
        is_coded, values = isinstance(self.cells, CodedLabels), None
        cells, codes = self.coded if is_coded else (self.single_values().tolist(), EVERY)
        if not (text := "\n".join(cells)).isascii():
            cells, text = list(map(numerals.in_ascii, cells)), numerals.in_ascii(text)
        with contextlib.suppress(ValueError):  # plain numbers need no more than float()
            values = None if "_" in text else np.fromiter(map(float, cells), float, len(cells))
        if values is None:
            values = np.fromiter(map(numerals.as_number, cells), float, len(cells))
        # One mark is given for all the files of a command, so a file that shows another keeps it.
        shown = numerals.decimal_marks(cells) or self.nearby_marks or {self.decimal or "."}
        decimal = {self.decimal} if self.decimal in shown else shown | {self.decimal}
        for mark in set(numerals.MARKS) - decimal:
            if mark in text and (pattern := numerals.doubtful(mark)).search(text):
                rows = np.array([bool(pattern.fullmatch(cell)) for cell in cells])
                if not self.decimal:
                    doubt = f"its {mark!r} could mark decimals or thousands: "
                    remedy = "give the file's decimal mark, as "
                    self.refuse(rows[codes], Message(doubt, remedy, _EITHER))
                values[rows] = np.round(1000 * values[rows])
        return values[codes]


def truth_as_numbers(column: Column) -> Column:
    """Write true and yes as 1, and false and no as 0."""
    return column.respelled(lambda cell: str(TRUTH_VALUES.get(cell.casefold(), cell)))


def _compared(cell: str) -> str | float:
    """A number with a leading zero stays text, as 007 is not the id 7."""
    if _PLAIN_INTEGER.fullmatch(whole := re.sub(r"[.,]0*$", "", cell)):
        return int(whole)
    is_fraction = not cell.isdecimal() and numerals.is_number(cell)
    return numerals.as_number(cell) if is_fraction else TRUTH_VALUES.get(cell.casefold(), cell)


def as_cell(value: object) -> str:
    """Spell a value of a workbook or an array as a text file would hold it."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    return "" if value is None else str(value).strip()
