"""Find the column that identifies the rows, and put one file's rows in the order of another's."""

import itertools
import re
from collections.abc import Container
from typing import Literal, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import counted, listed, quoted
from cl_geometry.io.tables.column import NO_ID, Column
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.table import Table, matches, plain

IdColumn: TypeAlias = str | Literal[False] | None
"""The ids' column is given by name or position. False means no ids; None means a usual name."""

_USUAL = re.compile(
    r"(participant|subject|subj|sub|sample|patient|image|scan|record)?ids?"
    r"|participant|subject|sample|filename"
)
_POSSIBLE = re.compile(r".*([\W_](?i:id)|[a-z]I[dD])|(?i:[eru]id|ptid|uuid|name|file|path|image)")
_INDEX = re.compile(r"|unnamed0|index|idx|indexlevel0|level0|row|rownames")


def is_id_name(cell: str) -> bool:
    return bool(_USUAL.fullmatch(plain(cell)))


def is_index_name(cell: str) -> bool:
    return bool(_INDEX.fullmatch(plain(cell)))


def find_ids(
    table: Table, asked: IdColumn, like: str = "", skip: Container[int] = (), or_first: bool = False
) -> int | None:
    """Find the ids' column by the name ``asked``, by the name ``like``, or by how ids look.

    With ``or_first``, text in the first column serves under any name.
    """
    if asked is not None:
        return None if asked is False else table.find(asked)
    if found := matches(table.names or (), like) if like else []:
        return found[0]
    names = {k: name for k, name in enumerate(table.names or [""]) if k not in skip}

    def repeats(place: int) -> int:
        return len(ids := id_texts(table.read(place))) - len(set(ids))

    # The column with the fewest repeats wins, as a scan's id does over a participant's.
    if usual := [place for place, name in names.items() if is_id_name(name)]:
        return min(usual, key=repeats) if usual[1:] else usual[0]
    if table.width == 1:
        return None
    unnamed = [place for place, name in names.items() if is_index_name(name)] + [0] * or_first
    possible = (place for place, name in names.items() if _POSSIBLE.fullmatch(name))
    candidates = itertools.chain(
        (place for place in possible if table.read(place).values.ndim == 1 and not repeats(place)),
        (place for place in unnamed if _holds_words(table.read(place))),
    )
    return next(candidates, None)


def id_texts(column: Column) -> list[str]:
    """Spell the ids as a text file would hold them, so that they match across formats."""
    values = column.single_values()
    if values.dtype.kind == "f":
        return [repr(value).removesuffix(".0") for value in values.tolist()]
    return values.tolist() if column.is_text else list(map(str, values.tolist()))


def repeated(column: Column, ids: list[str]) -> str | None:
    """Describe the first id that comes twice, or return None if all are distinct."""
    hashes = np.sort(np.fromiter(map(hash, ids), np.int64, len(ids)))  # quicker than a set
    if (hashes[1:] != hashes[:-1]).all() or len(set(ids)) == len(ids):
        return None
    first: dict[str, int] = {}
    twice = next(one for row, one in enumerate(ids) if first.setdefault(one, row) != row)
    rows = [row for row, one in enumerate(ids) if one == twice]
    return f"{column.name} has {quoted(twice)} in {column.places[rows]}"


def require_distinct(column: Column, ids: list[str]) -> None:
    column.refuse_missing(column.missing(NO_ID))
    if repeat := repeated(column, ids):
        raise ValueError(f"{repeat}, but an id must name one row")


def rows_of(wanted: list[str], column: Column, whose: str) -> Indices:
    """Find the row of ``column`` that has each of the ``wanted`` ids."""
    ids = id_texts(column)
    require_distinct(column, ids)
    row_of = dict(zip(ids, range(len(ids)), strict=True))
    if absent := [one for one in dict.fromkeys(wanted) if one not in row_of]:
        known = set(wanted)
        others = [one for one in ids if one not in known]
        raise ValueError(
            f"{column.name} lacks {counted(len(absent), 'value')} of {whose}: {listed(absent)}"
            + (f"; it has {listed(others)} instead" if others else "")
        )
    return np.fromiter(map(row_of.__getitem__, wanted), np.intp, len(wanted))


def _holds_words(column: Column) -> bool:
    return column.is_text and not any(map(is_number, column.values.flat[:100]))
