"""Find the column that identifies the rows, and put one file's rows in the order of another's."""

import re
from collections.abc import Container, Sequence
from typing import Literal, TypeAlias

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.source import are_integers, is_count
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
_ID_LIKE = re.compile(
    r".*([\W_](?i:id)|[a-z]I[dD])|(?i:[eru]id|ptid|uuid|(file_?)?(name|path)s?|file|image)"
)
_ID = Keyword("id", in_python="a column named id")
_LONGEST = 200  # this is enough for a path, and keeps prose out of a saved geometry
_INDEX = re.compile(r"|unnamed0|index|idx|indexlevel0|level0|row|rownames")


def is_id_name(cell: str) -> bool:
    return bool(_USUAL.fullmatch(plain(cell)))


def is_index_name(cell: str) -> bool:
    return bool(_INDEX.fullmatch(plain(cell)))


def is_id_like(name: str) -> bool:
    """Say whether a column's name alone suggests that it identifies the rows."""
    return is_id_name(name) or is_index_name(name) or bool(_ID_LIKE.fullmatch(name))


def find_ids(
    table: Table, asked: IdColumn, like: str = "", skip: Container[int] = ()
) -> int | None:
    """Find the ids' column by name: the one ``asked``, or ``like``, a usual one, or the file's."""
    if asked is not None:
        return None if asked is False else table.find(asked)
    names = table.names or ()
    usual = [place for place, name in enumerate(names) if is_id_name(name) and place not in skip]
    named = matches(names, like) if like else []
    declared = [place for place in table.index if not is_index_name(names[place])]
    return next(iter(named or usual * (len(usual) == 1) or declared), None)


def guess_ids(table: Table, skip: Container[int] = ()) -> int | None:
    """Find a column whose values all differ, and note the guess.

    Such a column can only put rows in their right order, unless another has the same values.
    """
    names, found = table.names or [""] * table.width, dict[int, list[str]]()
    for place in (k for k in range(table.width) if k not in skip and table.width > 1):
        may_be_numbers = not place or (names[place] and is_id_like(names[place]))
        could_be = may_be_numbers or _are_words(table.first_texts(place))
        if could_be and (column := table.readable(place)) is not None and column.ndim == 1:
            are_fit = _are_words((ids := id_texts(column))[:100]) or are_integers(ids)
            is_plain_index = is_index_name(names[place]) and is_count(ids)
            if are_fit and not is_plain_index and len(set(ids)) == len(ids):
                found[place] = ids
    if not found:
        return None
    best = max(found, key=lambda k: (not is_index_name(names[k]), is_id_like(names[k])))
    if any(ids != found[best] and {*ids} == {*found[best]} for ids in found.values()):
        rivals = listed([title(table.names, place) for place in found])
        raise ValueError(Message(f"any of {rivals} could be the ids; choose with ", _ID))
    took = f"took {title(table.names, best)} as the ids; "
    table.notes.append(Message(took, _ID, " chooses others"))
    return best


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


def rows_of(wanted: list[str], column: Column, whose: str, hint: str = "") -> Indices:
    """Find the row of ``column`` that has each of the ``wanted`` ids. Others may be anything."""
    ids = id_texts(column)
    if not set(ids).issuperset(wanted):  # exact matches come first, in case a file has both forms
        ids, wanted = all_composed(ids), all_composed(wanted)
    known, row_of = set(wanted), dict(zip(ids, range(len(ids)), strict=True))
    if absent := [one for one in dict.fromkeys(wanted) if one not in row_of]:
        require_distinct(column, ids)
        others = [one for one in ids if one not in known]
        lacks = f"{column.name} lacks {counted(len(absent), 'value')} of {whose}: {listed(absent)}"
        raise ValueError(lacks + f"; it has {listed(others)} instead" * bool(others) + hint)
    if len(row_of) < len(ids):
        used = column[np.array([one in known for one in ids])]
        require_distinct(used, [one for one in ids if one in known])
    return np.fromiter(map(row_of.__getitem__, wanted), np.intp, len(wanted))


def _are_words(cells: Sequence[str]) -> bool:
    """Say whether these cells are short texts that all differ, and so may be ids."""
    are_short = all(0 < len(cell) <= _LONGEST and cell[0] != "[" for cell in cells)
    return are_short and 0 < len(set(cells)) == len(cells) and not any(map(is_number, cells))
