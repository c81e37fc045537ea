"""Find the column that identifies the rows, and put one file's rows in the order of another's."""

import itertools
import re
from collections.abc import Container, Sequence
from typing import Literal, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import counted, listed, quoted
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.tables.column import NO_ID, Column
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import Table, matches, plain, title

IdColumn: TypeAlias = str | Literal[False] | None
"""The ids' column is given by name or position. False means no ids; None means a usual name."""

_USUAL = re.compile(
    r"(participant|subject|subj|sub|sample|patient|image|scan|record)?ids?"
    r"|participant|subject|sample|filename"
)
_POSSIBLE = re.compile(r".*([\W_](?i:id)|[a-z]I[dD])|(?i:[eru]id|ptid|uuid|name|file|path|image)")
_ID = Keyword("id", in_python="a column named id")
_LONGEST = 200  # this is enough for a path, and keeps prose out of a saved geometry
_INDEX = re.compile(r"|unnamed0|index|idx|indexlevel0|level0|row|rownames")


def is_id_name(cell: str) -> bool:
    return bool(_USUAL.fullmatch(plain(cell)))


def is_index_name(cell: str) -> bool:
    return bool(_INDEX.fullmatch(plain(cell)))


def is_plain_id_name(name: str) -> bool:
    """Say whether a column would be taken as ids for its name, and not only for its values."""
    return is_id_name(name) or is_index_name(name) or bool(_POSSIBLE.fullmatch(name))


def find_ids(
    table: Table,
    asked: IdColumn,
    like: str = "",
    skip: Container[int] = (),
    or_first: bool = False,
    or_any: bool = False,
) -> int | None:
    """Find the ids' column by the name ``asked``, by the name ``like``, or by how ids look.

    With ``or_first``, text in the first column serves under any name. With ``or_any``, so does any
    column of short texts that all differ. A guess is noted.
    """
    if asked is not None:
        return None if asked is False else table.find(asked)
    if found := matches(table.names or (), like) if like else []:
        return found[0]
    names = {k: name for k, name in enumerate(table.names or [""]) if k not in skip}

    def repeats(place: int) -> float:
        if (column := table.readable(place)) is None or column.ndim > 1:
            return np.inf
        return len(ids := id_texts(column)) - len(set(ids))

    if len(usual := [place for place, name in names.items() if is_id_name(name)]) == 1:
        return usual[0]
    if table.width == 1:
        return None
    unnamed = [place for place, name in names.items() if is_index_name(name)] + [0] * or_first
    possible = (place for place, name in names.items() if _POSSIBLE.fullmatch(name))
    others = (place for place in names if or_any and _look_like_ids(table.first_texts(place)))
    candidates = itertools.chain(
        sorted(usual, key=repeats),  # as a scan's id wins over a participant's
        (place for place in possible if not repeats(place)),
        (place for place in unnamed if _are_words(table.first_texts(place))),
        (place for place in others if not repeats(place)),
    )
    if (place := next(candidates, None)) is not None:
        took = f"took {title(table.names, place)} as the ids"
        table.notes.append(took if or_first else Message(took, "; ", _ID, " chooses others"))
    return place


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
    """Find the row of ``column`` that has each of the ``wanted`` ids. Others may be anything."""
    ids = id_texts(column)
    if not set(ids).issuperset(wanted):  # exact matches come first, in case a file has both forms
        ids, wanted = all_composed(ids), all_composed(wanted)
    known, row_of = set(wanted), dict(zip(ids, range(len(ids)), strict=True))
    if absent := [one for one in dict.fromkeys(wanted) if one not in row_of]:
        require_distinct(column, ids)
        others = [one for one in ids if one not in known]
        raise ValueError(
            f"{column.name} lacks {counted(len(absent), 'value')} of {whose}: {listed(absent)}"
            + (f"; it has {listed(others)} instead" if others else "")
        )
    if len(row_of) < len(ids):
        used = column[np.array([one in known for one in ids])]
        require_distinct(used, [one for one in ids if one in known])
    return np.fromiter(map(row_of.__getitem__, wanted), np.intp, len(wanted))


def _are_words(cells: Sequence[str]) -> bool:
    return bool(cells) and not any(map(is_number, cells))


def _look_like_ids(cells: Sequence[str]) -> bool:
    is_short = all(0 < len(cell) <= _LONGEST and cell[0] != "[" for cell in cells)
    return is_short and len(set(cells)) == len(cells) and _are_words(cells)
