"""Find which column holds the user, the item, the rating and the time."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from cl_geometry.io.tables import table

Column: TypeAlias = str | int | None

ROLES = ("user", "item", "rating", "time")
_USUAL_NAMES = {
    "user": "(user|customer|u)(id)?",
    "item": "(item|movie|artist|product|business|book|track|i)(id)?",
    "rating": "rating|stars|score|weight|plays",
    "time": "time|timestamp|date|datetime",
}


def names_a_role(cells: Sequence[object], asked: Mapping[str, Column]) -> bool:
    """Say whether these cells name the user's or the item's column, as a header would."""
    return any(_matches(cells, role, asked.get(role)) for role in ROLES[:2])


def find_columns(
    header: Sequence[object] | None, width: int, asked: Mapping[str, Column]
) -> dict[str, int]:
    """Place each role by the column asked for, else by a usual name, else in ``ROLES``' order."""
    found = {}
    positional = header is None and all(column is None for column in asked.values())
    for place, role in enumerate(ROLES):
        column = asked.get(role)
        if column is None and header is None:
            matches = [place] if place < (width if positional else min(2, width)) else []
        elif isinstance(column, int):
            matches = [column] if 0 <= column < width else []
        else:
            matches = _matches(header or (), role, column)
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches or column is not None or place < 2:
            has = f"the columns {list(header)}" if header else f"{width} column(s) and no header"
            what = f"the {role} column" + ("" if column is None else f" {column!r}")
            raise ValueError(
                f"{what} is {'ambiguous' if matches else 'not found'} among {has}; "
                f"give {role}= as a name, or as a position from 0"
            )
    if len(set(found.values())) < len(found):
        raise ValueError(f"one column cannot have two roles, but the positions are {found}")
    return found


def _matches(cells: Sequence[object], role: str, column: Column) -> list[int]:
    if isinstance(column, str):
        return table.matches(cells, column)
    usual = re.compile(_USUAL_NAMES[role])
    return [place for place, cell in enumerate(cells) if usual.fullmatch(table.plain(cell))]
