"""Read cells such as ``[0.1, 0.2]``, in which pandas saves a column of lists or arrays as text."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.numerals import as_number

_SCALAR_TYPE = re.compile(r"np\.float\d+|[()]")  # a list of NumPy's numbers prints np.float32(0.1)


def has_written_vectors(first_cells: Sequence[str]) -> bool:
    return any(cell.startswith("[") for cell in first_cells)


def parsed_vectors(column: Column) -> Column:
    """Return the column as vectors if its cells are lists, with NaN for any that is missing."""
    if not has_written_vectors(column.first_texts()):
        return column
    cells, missing = column.values.tolist(), column.missing()
    shortened = np.array(["..." in cell for cell in cells])
    column.refuse(shortened, "NumPy left numbers out in printing it; save .npy or Parquet instead")
    rows = [_numbers(cell) for cell in cells]
    lengths = np.array([*map(len, rows)])
    width = statistics.mode(lengths[lengths > 0].tolist() or [1])
    column.refuse((lengths != width) & ~missing, f"{column.name} must be a list of {width} numbers")
    vectors = np.full((len(rows), width), np.nan)
    vectors[~missing] = [row for row in rows if len(row)]
    return replace(column, cells=vectors)


def _numbers(cell: str) -> np.ndarray:
    if not (cell.startswith("[") and cell.endswith("]")):
        return np.empty(0)
    entries = _SCALAR_TYPE.sub("", cell[1:-1]) if "(" in cell else cell[1:-1]
    return np.fromiter(map(as_number, entries.replace(",", " ").split()), float)
