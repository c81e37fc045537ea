"""Read the sets of tags that Jaccard's weights compare: as a column for each, or as lists."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Labels
from cl_geometry.base.wording import counted, listed
from cl_geometry.io.tables.column import TRUTH_VALUES, Column, as_cell, truth_as_numbers
from cl_geometry.io.tables.lists import literal_list
from cl_geometry.io.tables.numerals import is_number
from cl_geometry.io.tables.vectors import stacked

_SEPARATORS = "|;,"


def read_tags(columns: list[Column], scheme: str, notes: list[str]) -> Labels:
    """Return zeros and ones, with a row for each sample and a column for each tag."""
    if len(columns) > 1 or not _lists_tags(column := columns[0]):
        return stacked(_zeros_and_ones(column, scheme) for column in columns)[0]
    if column.is_text:
        distinct, codes = column.coded
        sets, how = _sets(column, distinct)
    else:
        rows, codes = np.unique(column.values, axis=0, return_inverse=True)
        sets, how = [*map(set, rows.tolist())], "in lists"
    place_of = {tag: place for place, tag in enumerate(sorted(set().union(*sets)))}
    limits.require_fits(f"the tags of {column.name}", len(codes), len(place_of), "use fewer tags")
    flags = np.zeros((len(sets), max(len(place_of), 1)), np.uint8)
    for row, tags in zip(flags, sets, strict=True):
        row[[place_of[tag] for tag in tags]] = 1
    notes.append(
        f"read {column.name} as {counted(len(place_of), 'tag')}, {how}: {listed([*place_of])}"
    )
    return flags[codes.ravel()]


def _lists_tags(column: Column) -> bool:
    if not column.is_text:
        return column.ndim == 2 and column.values.dtype.kind in "iu" and column.values.max() > 1
    return not all(is_number(cell) or cell.casefold() in TRUTH_VALUES for cell in column.coded[0])


def _sets(column: Column, cells: list[str]) -> tuple[list[set[Any]], str]:
    """Return each cell's tags, and say how they were told apart."""
    if any(cell.startswith("[") for cell in cells):
        lists, codes = [*map(literal_list, cells)], column.coded[1]
        broken = np.array([own is None for own in lists])[codes]
        column.refuse(broken, f"{column.name} must be a list, as in ['war', 'drama']")
        return [_tags(own or ()) for own in lists], "in lists"
    separators = " " if column.name.endswith(":token_seq") else _SEPARATORS
    mark = next((mark for mark in separators if any(mark in cell for cell in cells)), None)
    how = f"parted by {mark!r}" if mark else "with one to a row"
    return [_tags(cell.split(mark) if mark else [cell]) for cell in cells], how


def _tags(items: Iterable[object]) -> set[str]:
    return set(map(as_cell, items)) - {""}


def _zeros_and_ones(column: Column, scheme: str) -> Column:
    values = (column := truth_as_numbers(column)).numbers()
    other = ((values != 0) & (values != 1)).reshape(len(column), -1).any(axis=1)
    column.refuse(other, f"{column.name} must be 0 or 1 under {scheme}")
    return replace(column, cells=values)
