"""Keep a matrix in a temporary file, so that it takes no memory of the process's own."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices, row_blocks


def stacked_on_disk(blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Stack blocks of rows into a read-only memory map. Its file goes when it is no longer used."""
    forms = set()
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            forms.add((block.shape[1], block.dtype))
            if len(forms) > 1:
                found = " and ".join(sorted(f"{width} columns of {kind}" for width, kind in forms))
                raise ValueError(f"its parts must have one width and type, but have {found}")
            file.write(np.ascontiguousarray(block).data)
        file.flush()
        ((width, kind),) = forms
        return np.memmap(file, kind, "r").reshape(-1, width)


def rows_at(matrix: NDArray[Any], rows: Indices) -> NDArray[Any]:
    """Return these rows, with no copy if they are all in order. Rows on disk stay on disk."""
    if np.array_equal(rows, np.arange(len(matrix))):
        return matrix
    if isinstance(matrix, np.memmap):
        return stacked_on_disk(matrix[rows[own]] for own in row_blocks(len(rows), matrix.shape[1]))
    return matrix[rows]
