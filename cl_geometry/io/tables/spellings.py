"""Find cells that are spelled differently, but may well name one thing."""

import unicodedata
from collections.abc import Callable, Hashable
from functools import partial
from logging import WARNING

import numpy as np

from cl_geometry.base.wording import quoted
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.column import Column

_INVISIBLE = dict.fromkeys(map(ord, "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\xad"))

composed = partial(unicodedata.normalize, "NFC")
"""An é is one letter, whether it came as one character or, as in macOS's file names, as two."""


def all_composed(texts: list[str]) -> list[str]:
    return texts if all(map(str.isascii, texts)) else [*map(composed, texts)]


def loose_spelling(cell: str) -> str:
    """Leave out what a reader hardly sees: the letter case, the spacing and Unicode's variants."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE)
    return " ".join(cell.casefold().split())


def alike(column: Column, key: Callable[[str], Hashable]) -> str | None:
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


def note_alike_ids(column: Column, notes: list[str]) -> None:
    """Such ids stay apart, since a hash or a video's id may truly differ in case alone."""
    if column.is_text and (found := alike(column, lambda cell: loose_spelling(cell).rstrip("."))):
        apart = "which are spelled nearly alike, but are taken as two ids"
        notes.append(Message(f"{found}, {apart}", level=WARNING))
