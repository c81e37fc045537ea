"""Select rows by the values of their columns, as ``split=train`` does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cl_geometry.base.wording import listed, quoted
from cl_geometry.io.tables.column import Column, Mask
from cl_geometry.io.tables.table import Condition, Table


def rows_where(table: Table, conditions: Sequence[Condition]) -> Mask:
    """Mark the rows that meet every condition, and note how many they are."""
    masks = []
    for condition in conditions:
        column = table.read(table.find(condition.column))
        for value in condition.values:
            if not column.equals([value]).any():
                has = listed([*dict.fromkeys(column.values.tolist())])
                raise ValueError(f"{column.name} is never {quoted(value)}; it has {has}")
        masks.append(column.equals(condition.values) != condition.negated)
        require_rows(column, len(masks[0]))
    kept: Mask = np.logical_and.reduce(masks)
    rule = " and ".join(conditions)
    if not kept.any():
        raise ValueError(f"no row has {rule}")
    table.notes.append(f"kept {kept.sum():,} of {len(kept):,} rows, those with {rule}")
    return kept


def selected(table: Table, conditions: Sequence[Condition]) -> Table:
    """Return the table of the rows that meet every condition."""
    if not conditions:
        return table
    table = table.unstacked()
    kept = rows_where(table, conditions)
    return replace(table, read=lambda place: require_rows(table.read(place), len(kept))[kept])


def require_rows(column: Column, rows: int) -> Column:
    if len(column) != rows:
        raise ValueError(f"{column.name} has {len(column):,} rows, not {rows:,}")
    return column
