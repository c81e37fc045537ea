"""Check an m × n matrix, and merge its equal rows and its equal columns into classes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_numbers, is_sparse, is_tensor, precision_of
from cl_geometry.base.arrays import Indices, log_or_minus_infinity, members
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.matrix import stored_entries
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.towers.left_out import LeftOut
from cl_geometry.core.weights.towers.two_towers import (
    COLUMNS,
    NO_PARTNER,
    ROWS,
    TwoTowerWeights,
    of_matched_ids,
    table_factor,
)


def of_matrix(
    matrix: Any, probabilities: bool, exclude: Any = None, candidates: Any = None
) -> TwoTowerWeights:
    """Build weights from a user's matrix, whose entries may have to be ``probabilities``."""
    entries = _checked(matrix, probabilities)
    marks = None if exclude is None else _as_marks(exclude, "exclude", entries.shape)
    if candidates is not None:
        listed = _as_marks(candidates, "candidates", entries.shape)
        marks = listed if marks is None else listed > marks
    if marks is None or marks.nnz == (0 if candidates is None else math.prod(entries.shape)):
        return of_entries(entries, precision_of(matrix))
    if is_sparse(entries):
        marked = entries.multiply(marks).tocsr()
        entries = entries - marked if candidates is None else marked
        entries.eliminate_zeros()
    else:
        entries *= marks.toarray() ^ (candidates is None)
    return of_entries(entries, precision_of(matrix), LeftOut.of(marks, candidates is not None))


def of_entries(
    entries: Any,
    precision: float,
    left_out: LeftOut | None = None,
    non_anchors: np.ndarray | None = None,
) -> TwoTowerWeights:
    """Merge the rows, and the columns, that are equal in the entries and in what else is given."""
    rows, columns = _equal_rows(entries), _equal_rows(entries.T)
    if left_out is not None:
        rows = _refined(rows, _equal_rows(left_out.marks)[left_out.keys[ROWS]])
        columns = _refined(columns, _equal_rows(left_out.marks.T)[left_out.keys[COLUMNS]])
    if non_anchors is not None:
        columns = _refined(columns, non_anchors.astype(np.intp))
    firsts = members(rows), members(columns)
    table = entries[firsts[ROWS]][:, firsts[COLUMNS]]
    is_plain = left_out is None and non_anchors is None
    if is_plain and (matched := _as_matched(table, rows, columns)) is not None:
        return matched
    if is_sparse(table):
        table.data = np.log(table.data)
    scheme = SparseTable(table) if is_sparse(table) else DenseTable(log_or_minus_infinity(table))
    return TwoTowerWeights(
        (table_factor(scheme, precision),),
        np.append(rows, table.shape[0] + columns),
        row_count=len(rows),
        left_out=left_out and left_out.taken(*firsts),
        non_anchors=None if non_anchors is None else non_anchors[firsts[COLUMNS]],
    )


def _refined(classes: Indices, further: Indices) -> Indices:
    """Number the combinations of two numberings in the order of their first appearance."""
    joint = encode_labels(classes * (further.max() + 1) + further)[1]
    return np.argsort(np.argsort(members(joint)))[joint]


def _as_marks(mask: Any, name: str, shape: tuple[int, ...]) -> Any:
    """Return a boolean CSR array. A sparse matrix marks every entry that is not zero."""
    from scipy.sparse import csr_array

    given = mask if (sparse := _is_stored_sparsely(mask)) else as_numbers(mask, name)
    if tuple(given.shape) != shape:
        raise ValueError(f"{name} must have the shape of matrix, {shape}, got {tuple(given.shape)}")
    if sparse:
        values, rows, columns = stored_entries(given, name)
    else:
        values = given[(places := np.nonzero(given))]
        rows, columns = places
    if (odd := np.isnan(values) if sparse else values != 1).any():
        first = int(odd.argmax())
        raise ValueError(
            f"{name} must be a mask of True and False, but has {values[first]:g} at "
            f"[{rows[first]}, {columns[first]}]"
        )
    kept = values != 0
    return csr_array((kept[kept], (rows[kept], columns[kept])), shape=shape)


def _is_stored_sparsely(matrix: Any) -> bool:
    return is_sparse(matrix) or (is_tensor(matrix) and "sparse" in str(matrix.layout))


def _checked(matrix: Any, probabilities: bool) -> Any:
    """Return a float64 copy: a dense array, or a CSR array that stores no zero."""
    sparse = _is_stored_sparsely(matrix)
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
