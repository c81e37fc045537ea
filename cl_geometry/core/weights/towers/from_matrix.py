"""Check an m × n matrix, and merge its equal rows and its equal columns into classes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_numbers, is_sparse, is_tensor, precision_of
from cl_geometry.base.arrays import Indices, log_or_minus_infinity, members
from cl_geometry.core.weights.matrix import stored_entries
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.towers.two_towers import (
    NO_PARTNER,
    TwoTowerWeights,
    of_matched_ids,
    table_factor,
)


def of_matrix(matrix: Any, probabilities: bool) -> TwoTowerWeights:
    """Build weights from a user's matrix, whose entries may have to be ``probabilities``."""
    entries = _checked(matrix, probabilities)
    rows, columns = _equal_rows(entries), _equal_rows(entries.T)
    table = entries[members(rows)][:, members(columns)]
    if (matched := _as_matched(table, rows, columns)) is not None:
        return matched
    if is_sparse(table):
        table.data = np.log(table.data)
    scheme = SparseTable(table) if is_sparse(table) else DenseTable(log_or_minus_infinity(table))
    class_index = np.append(rows, table.shape[0] + columns)
    return TwoTowerWeights(
        (table_factor(scheme, precision_of(matrix)),), class_index, 0.0, len(rows)
    )


def _checked(matrix: Any, probabilities: bool) -> Any:
    """Return a float64 copy: a dense array, or a CSR array that stores no zero."""
    sparse = is_sparse(matrix) or (is_tensor(matrix) and "sparse" in str(matrix.layout))
    given = matrix if sparse else as_numbers(matrix, "matrix")
    shape = tuple(given.shape)
    if len(shape) != 2 or not all(shape):
        hint = "; for a count of pairs or their ids, use weights.clip" if len(shape) < 2 else ""
        raise ValueError(f"matrix must have a shape (m, n), got {shape}{hint}")
    if sparse:
        from scipy.sparse import csr_array

        values, rows, columns = stored_entries(given, "matrix")
        entries = csr_array((values.astype(np.float64), (rows, columns)), shape=shape)
        entries.eliminate_zeros()
    else:
        limits.require_fits("matrix", *shape, "use a sparse matrix")
        entries = values = np.add(given, 0.0, dtype=np.float64)  # this turns -0.0 into 0.0
    allowed = (values >= 0) & (values <= 1 if probabilities else values < math.inf)
    if not allowed.all():
        first = int(allowed.argmin())
        row, column = (rows[first], columns[first]) if sparse else divmod(first, shape[1])
        rule = "weights must be finite and non-negative"
        if probabilities:
            rule = "a bias selects the sigmoid loss, whose targets must lie in [0, 1]"
        raise ValueError(f"matrix has {values.flat[first]:g} at [{row}, {column}]; {rule}")
    return entries


def _equal_rows(entries: Any) -> Indices:
    """Number the distinct rows in the order of their first appearance."""
    if not is_sparse(entries):
        return _numbered(row.tobytes() for row in entries)
    stored = entries.tocsr().sorted_indices()
    filled = np.diff(stored.indptr) > 0
    # Most documents of a large corpus are relevant to no query, and one stands for them all.
    read = np.union1d(np.flatnonzero(filled), filled.argmin())
    spans = map(slice, stored.indptr[read].tolist(), stored.indptr[read + 1].tolist())
    numbers = _numbered(stored.indices[at].tobytes() + stored.data[at].tobytes() for at in spans)
    classes = np.full(len(filled), numbers[np.searchsorted(read, filled.argmin())])
    classes[read] = numbers
    return classes


def _numbered(keys: Iterable[bytes]) -> Indices:
    numbers: dict[bytes, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp)


def _as_matched(table: Any, rows: Indices, columns: Indices) -> TwoTowerWeights | None:
    """Return weights like CLIP's if each class has at most one partner, always of one weight."""
    if not 0 < (table.nnz if is_sparse(table) else np.count_nonzero(table)) <= min(table.shape):
        return None
    places = table.nonzero()
    values = table[places]
    if np.ptp(values) or any(len(np.unique(side)) < len(side) for side in places):
        return None
    ids = []
    for side, size, classes in zip(places, table.shape, (rows, columns), strict=True):
        id_of_class = np.full(size, NO_PARTNER)
        id_of_class[side] = np.arange(len(side))
        ids.append(id_of_class[classes])
    return replace(of_matched_ids("two_tower", *ids), log_scale=math.log(values[0]))
