"""Read a column that has a list in each row, such as a sample's tags or a query's negatives."""

import ast
import contextlib
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.labels import object_array
from cl_geometry.io.tables.column import Column, as_cell

RECORD_ID = "docid"
"""A list of records stands for the list of these fields, as in Tevatron's files."""

_ITEM = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[0-9.]++)(\s+(?=['"0-9-]))?""")


def literal_list(cell: str) -> list[Any] | None:
    """Parse a list as JSON, Python or NumPy prints it. NumPy leaves out the commas."""
    if not cell.startswith("["):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    try:
        found = ast.literal_eval(_ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return found if isinstance(found, list) and ... not in found else None


def as_lists(column: Column) -> tuple[Column, Indices] | None:
    """Return the items of all the lists, and the row of each. It is None if there are no lists.

    A text may start with a bracket, so lists are only what most of the filled cells are.
    """
    if column.ndim == 2:
        rows = np.repeat(np.arange(len(column)), column.shape[1])
        return replace(column, cells=column.values.ravel(), places=column.places[rows]), rows
    if not column.is_text or not any(cell.startswith("[") for cell in column.first_texts()):
        return None
    cells = column.values.tolist()
    if 2 * sum(cell[:1] + cell[-1:] == "[]" for cell in cells) <= sum(map(bool, cells)):
        return None
    lists = [literal_list(cell) if cell else [] for cell in cells]
    column.refuse(np.array([own is None for own in lists]), f"{column.name} must be a list")
    rows = np.repeat(np.arange(len(cells)), [len(own or ()) for own in lists])
    items = (item for own in lists for item in own or ())
    texts = [as_cell(one.get(RECORD_ID) if isinstance(one, dict) else one) for one in items]
    return replace(column, cells=object_array(texts), places=column.places[rows]), rows
