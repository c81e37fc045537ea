"""Find which column holds the users, the items, the ratings and the times."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from cl_geometry.base.wording import listed, quoted
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.tables.ids import is_index_name
from cl_geometry.io.tables.table import ReadOptions, matches, plain

ColumnName: TypeAlias = str | int | None
Asked: TypeAlias = Mapping[str, ColumnName]

ROLES = ("user", "item", "rating", "time")
_USUAL_NAMES = {
    "user": "(user|customer|u)(id)?",
    "item": "(item|movie|artist|product|business|book|track|i)(id)?",
    "rating": "rating|stars|score|weight|plays",
    "time": "time|timestamp|date|datetime",
}
_OUTCOME = re.compile("label|target|(is|has)?(click|like|purchase|watch)(e?d)?")


def read_options(asked: Asked, **given: Any) -> ReadOptions:
    """A row that names the user's or the item's column is the header."""

    def is_name(cell: str) -> bool:
        return any(_matches([cell], role, asked.get(role)) for role in ROLES[:2])

    return ReadOptions(is_name, least_columns=2, **given)


def find_columns(
    header: Sequence[object] | None, width: int, asked: Asked, notes: list[str]
) -> dict[str, int]:
    """Place each role by the column asked for, else by a usual name, else in ``ROLES``' order."""
    found: dict[str, int] = {}
    positional = header is None and all(column is None for column in asked.values())
    for place, role in enumerate(ROLES):
        column = asked.get(role)
        if column is None and header is None:
            places = [place] if place < (width if positional else min(2, width)) else []
        elif isinstance(column, int):
            places = [column] if 0 <= column < width else []
        else:
            places = _matches(header or (), role, column)
        if header and column is None and place < 2 and not places:
            places = [at for at in _only_free_column(header, asked) if at not in found.values()]
        if len(places) == 1:
            found[role] = places[0]
        elif column is not None or place < 2 or (places and role == "rating"):
            has = (
                f"the columns {listed(header, 30)}"
                if header
                else f"{width} column(s) and no header"
            )
            what = f"the {role} column" + ("" if column is None else f" {column!r}")
            fault = f"{what} is {'ambiguous' if places else 'not found'} among {has}; give "
            raise ValueError(Message(fault, Keyword(role), " as a name, or as a position from 0"))
        elif places:
            several = listed([header[at] for at in places] if header else places)
            notes.append(
                Message(f"took none of {several} as the {role}; ", Keyword(role), " chooses one")
            )
    if len(set(found.values())) < len(found):
        raise ValueError(f"one column cannot have two roles, but the positions are {found}")
    _note_guesses(header, {r: at for r, at in found.items() if asked.get(r) is None}, notes)
    return found


def _only_free_column(header: Sequence[object], asked: Asked) -> list[int]:
    """Find the column that has no other role, if there is just one."""
    taken: set[ColumnName] = {k for role in ROLES for k in _matches(header, role, asked.get(role))}
    taken |= {*asked.values(), *outcome_columns(header, {})}
    free = [k for k, name in enumerate(header) if k not in taken and not is_index_name(str(name))]
    return free if len(free) == 1 else []


def outcome_columns(header: Sequence[object] | None, taken: Mapping[str, int]) -> list[int]:
    """List the columns whose name suggests that they say whether a row is an interaction at all."""
    named = (k for k, name in enumerate(header or ()) if _OUTCOME.fullmatch(plain(name)))
    return [place for place in named if place not in taken.values()]


def _note_guesses(header: Sequence[object] | None, found: dict[str, int], notes: list[str]) -> None:
    names = {
        role: quoted(str(header[at])) if header else f"column {at}"
        for role, at in found.items()
        if not (header and plain(header[at]).startswith(role))
    }
    if names:
        took = ", ".join(f"{name} as the {role}" for role, name in names.items())
        settings = [part for role in names for part in (", ", Keyword(role))][1:]
        start = "" if header else "found no header, and "
        notes.append(Message(f"{start}took {took}; to change that, give ", *settings))


def _matches(cells: Sequence[object], role: str, column: ColumnName) -> list[int]:
    if isinstance(column, str):
        return matches(cells, column)
    usual = re.compile(_USUAL_NAMES[role])
    found = [place for place, cell in enumerate(cells) if usual.fullmatch(plain(cell))]
    return (role == "rating" and matches(cells, role)) or found  # A score may stand beside it.
