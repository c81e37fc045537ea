"""Turn labels, as people hold them, into distinct values and one index per sample."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_array, is_missing, is_tensor
from cl_geometry.base.arrays import Indices, Labels, row_blocks
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.wording import name_rows


def encode_labels(labels: Any, name: str = "labels") -> tuple[Labels, Indices]:
    """The distinct labels, sorted where they can be, and each sample's index among them."""
    if isinstance(labels, CodedLabels):
        distinct, index = encode_labels(labels.distinct, name)
        return distinct, index[labels.codes]
    values = as_label_vector(labels, name)
    if values.dtype.kind in "OT":
        return _encode_objects(values.tolist(), name)
    _refuse_missing(values != values, name)
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 4 * len(values):
        values_as_indices = values.astype(np.intp, copy=False)
        present = np.bincount(values_as_indices) > 0  # counting beats sorting
        codes = (np.cumsum(present) - 1)[values_as_indices]
        return np.flatnonzero(present).astype(values.dtype), codes
    return np.unique(values, return_inverse=True)


def encode_rows(rows: Labels) -> tuple[Labels, Indices]:
    """The distinct rows in lexicographic order, and each sample's index among them."""
    order = np.argsort(rows[:, 0])
    starts = _run_starts(rows, order)
    leading = rows[:, 0][order[starts]]
    if (leading[1:] == leading[:-1]).any():  # the first column alone did not sort them
        order = np.lexsort(rows.T[::-1])
        starts = _run_starts(rows, order)
    distinct = rows.take(order[starts], axis=0)
    codes = np.empty(len(rows), np.min_scalar_type(len(distinct)))
    codes[order] = np.cumsum(starts, dtype=codes.dtype)
    return distinct, np.subtract(codes, 1, out=order)  # the order is no longer needed


def _run_starts(rows: Labels, order: Indices) -> Labels:
    starts = np.ones(len(rows), bool)
    for block in row_blocks(len(rows) - 1, rows.shape[1]):
        places = order[block.start : block.stop + 1]
        leading = rows[places, 0]
        tied = np.flatnonzero(leading[1:] == leading[:-1])
        starts[block.start + 1 + tied] = (rows[places[tied + 1]] != rows[places[tied]]).any(axis=1)
    return starts


def object_array(values: Sequence[Any]) -> Labels:
    """A vector of Python objects, in which a tuple stays one element."""
    return np.fromiter(values, dtype=object, count=len(values))


def as_label_vector(labels: Any, name: str) -> Labels:
    """Return a vector with one label for each sample, of which some may be missing."""
    if isinstance(labels, str | bytes | Set | Mapping) or not isinstance(labels, Iterable):
        raise TypeError(
            f"{name} must be a sequence with one label per sample, got {type(labels).__name__}"
        )
    if isinstance(labels, Sequence | Iterator):
        # np.asarray would turn [1, "1"] into one label, and tuples into rows.
        items = [as_array(item, name).tolist() if is_tensor(item) else item for item in labels]
        if all(isinstance(item, list | np.ndarray) for item in items):
            values = as_array([np.array(row, dtype=object) for row in items], name)
        else:
            values = object_array(items)
    else:
        values = as_array(labels, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"{name} must have shape (n,) or (n, 1), got {values.shape}; for one-hot rows pass "
            "their argmax, and for several labels per sample use jaccard or a product of weights"
        )
    if not len(values):
        raise ValueError(f"{name} is empty")
    return values


def _refuse_missing(missing: Labels, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} has missing values (None or NaN) in {name_rows(missing)}; "
            "drop those samples or give them a label"
        )


def _encode_objects(values: list[Any], name: str) -> tuple[Labels, Indices]:
    try:
        distinct = list(dict.fromkeys(values))
    except TypeError as error:
        raise TypeError(f"{name} must be hashable, but has an {error}") from error
    if any(is_missing(label) for label in distinct):
        _refuse_missing(np.array([is_missing(value) for value in values]), name)
    with contextlib.suppress(TypeError):
        distinct = sorted(distinct)
    index = {label: code for code, label in enumerate(distinct)}
    codes = np.fromiter(map(index.__getitem__, values), dtype=np.intp, count=len(values))
    return _native(distinct), codes


def _native(distinct: list[Any]) -> Labels:
    """A typed array if that changes none of the labels."""
    kind, *others = {type(label) for label in distinct}
    if not others and issubclass(kind, np.generic):
        return np.array(distinct)
    is_text = kind is str and not others
    if is_text and 4 * len(distinct) * max(map(len, distinct)) > limits.ARRAY_BYTES:
        return object_array(distinct)  # a typed array pads every label to the longest
    if not others and kind in (bool, int, float, str):
        typed = np.array(distinct)
        if type(typed.item(0)) is kind and typed.tolist() == distinct:
            return typed
    return object_array(distinct)
