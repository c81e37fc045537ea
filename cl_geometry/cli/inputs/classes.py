"""Read a column as class labels. Two spellings of what may be one class never pass in silence."""

import math
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import object_array
from cl_geometry.base.wording import quoted
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.numerals import as_number

_INVISIBLE = dict.fromkeys(map(ord, "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\xad"))


def class_labels(column: Column, verbatim: bool, notes: list[str]) -> Labels:
    if not column.is_text:
        column.numbers()  # an infinite label is no class
    elif not verbatim:
        column = _composed(column)
        if alike := _alike(column, _spelling):
            raise ValueError(
                f"{alike}, which differ only in letter case or spacing; spell them alike, or "
                "pass --verbatim to keep them as two classes"
            )
        if alike := _alike(column, _value):
            notes.append(f"{alike}: one number, but two classes, as labels are never retyped")
    return column.labels()


def _composed(column: Column) -> Column:
    """An é is one letter, whether it came as one character or as two."""
    distinct, codes = column.coded
    composed = [unicodedata.normalize("NFC", cell) for cell in distinct]
    return column if composed == distinct else replace(column, values=object_array(composed)[codes])


def _alike(column: Column, key: Callable[[str], Hashable]) -> str | None:
    """Describe the first two distinct cells that have the same key, if any do."""
    distinct, codes = column.coded
    first: dict[Hashable, int] = {}
    for code, cell in enumerate(distinct):
        if (other := first.setdefault(key(cell), code)) != code:
            one, two = (
                f"{quoted(distinct[k])} in {column.places[np.flatnonzero(codes == k)[:1]]}"
                for k in (other, code)
            )
            return f"{column.name} has {one} and {two}"
    return None


def _spelling(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE)
    return " ".join(cell.casefold().split())


def _value(cell: str) -> float | str:
    number = as_number(cell) if cell[-1].isdigit() else math.nan
    return number if abs(number) < 2**53 else cell  # past that, distinct integers round together
