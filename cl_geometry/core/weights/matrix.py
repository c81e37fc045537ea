"""Check a plain matrix, whether dense, sparse or torch, and turn it into a table of log-weights."""

from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_numbers, is_tensor
from cl_geometry.base.arrays import Floats, Indices, Labels, diagonal_of, row_blocks
from cl_geometry.core.weights.scheme import LARGEST_LOG_WEIGHT
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.io.notes import Keyword, Message

_TWO_TOWERS = Keyword("scheme", "two-tower", in_python="weights.two_tower(matrix)")


def require_square(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        hint = "; for labels, use a scheme in cl_geometry.weights" if len(shape) == 1 else ""
        if len(shape) == 2 and all(shape):
            hint = Message("; for the rows and columns of two encoders, use ", _TWO_TOWERS)
        raise ValueError(Message(f"{name} must be a square matrix, got shape {tuple(shape)}", hint))


def _bad_entry(name: str, value: float, row: int, column: int, logarithms: bool) -> ValueError:
    kind = "a NaN" if np.isnan(value) else "an infinite" if np.isinf(value) else "a negative"
    rule = "weights must be finite and non-negative"
    if logarithms:
        kind = "a huge" if np.isfinite(value) else kind
        rule = f"log-weights must lie within ±{LARGEST_LOG_WEIGHT:g}, or be -inf for a zero"
    return ValueError(f"{name} has {kind} entry at [{row}, {column}] ({value:g}); {rule}")


def _self_weights(row_maxima: Floats) -> Floats:
    """Return each sample's log-weight for a copy of itself, which is the largest in its row."""
    return np.where(row_maxima > -np.inf, row_maxima, 0.0)


def dense_table(value: Any, name: str, logarithms: bool) -> DenseTable:
    matrix = as_numbers(value, name)
    require_square(matrix.shape, name)
    remedy = "use a sparse matrix or a scheme in cl_geometry.weights"
    limits.require_fits(name, len(matrix), len(matrix), remedy)
    entries = np.empty(matrix.shape)
    for rows in row_blocks(*matrix.shape):
        block = entries[rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            (np.positive if logarithms else np.log)(matrix[rows], out=block, dtype=np.float64)
        block[diagonal_of(rows)] = -np.inf
        maxima = block.max(axis=1)  # NaN if any entry was NaN or negative
        if logarithms or not maxima.max() < LARGEST_LOG_WEIGHT:
            bad = np.argwhere(~(np.abs(block) < LARGEST_LOG_WEIGHT) & (block != -np.inf))
            if len(bad):
                row, column = rows.start + bad[0, 0], bad[0, 1]
                raise _bad_entry(name, matrix[row, column], row, column, logarithms)
        block[diagonal_of(rows)] = _self_weights(maxima)
    return DenseTable(entries)


def stored_entries(matrix: Any, name: str) -> tuple[Labels, Indices, Indices]:
    """Return the values, rows and columns of a sparse matrix or tensor, with repeats summed."""
    if is_tensor(matrix):
        tensor = matrix.detach().cpu().to_sparse_coo().coalesce()
        rows, columns = tensor.indices().numpy()
        return as_numbers(tensor.values(), name), rows, columns
    stored = matrix.tocoo(copy=True)
    stored.sum_duplicates()
    return as_numbers(stored.data, name), stored.row, stored.col


def sparse_table(W: Any) -> SparseTable:
    import scipy.sparse

    require_square(W.shape, "W")
    size = W.shape[0]
    values, rows, columns = stored_entries(W, "W")
    kept = (rows != columns) & (values != 0)
    values, rows, columns = values[kept].astype(np.float64), rows[kept], columns[kept]
    bad = np.flatnonzero(~(np.isfinite(values) & (values > 0)))
    if len(bad):
        raise _bad_entry("W", values[bad[0]], rows[bad[0]], columns[bad[0]], logarithms=False)
    logs, maxima, diagonal = np.log(values), np.full(size, -np.inf), np.arange(size)
    np.maximum.at(maxima, rows, logs)
    places = np.append(rows, diagonal), np.append(columns, diagonal)
    data = np.append(logs, _self_weights(maxima))
    return SparseTable(scipy.sparse.csr_array((data, places), shape=(size, size)))
