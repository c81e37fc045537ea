"""Convert a column of Arrow, as Parquet, Arrow and JSON Lines files give it, to a ``Column``."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.source import PANDAS_INDEX
from cl_geometry.io.refusal import Refusal, parsing, require_shape
from cl_geometry.io.tables.column import Column, RowNumbers, as_cell
from cl_geometry.io.tables.lists import RECORD_ID
from cl_geometry.io.tables.table import Table, title


def table_of(
    names: Sequence[str], rows: int, load: Callable[[str], Any], kind: str, schema: Any = None
) -> Table:
    """Make the table of a file of this ``kind``, whose ``load`` gives a column by its name."""
    if not rows or not names:
        raise Refusal("it has no rows")
    with parsing(kind):
        index, span = _pandas_index(schema, names, rows)
    names = [*names, index] if span else names

    @lru_cache(1)
    def read(place: int) -> Column:
        name = title(names, place)
        if names.count(names[place]) > 1:
            raise Refusal(f"two of its columns are named {name}")
        with parsing(kind):
            if span and names[place] == index:
                require_shape([rows], 8)
                return Column.of_array(name, np.arange(span.start, span.stop, span.step))
            (column := load(names[place])).validate(full=True)
            values = _values(column.combine_chunks(), name)
        return Column(name, values, RowNumbers.of_array(len(values)))

    places = [place for place, name in enumerate(names) if name == index]
    return Table(tuple(map(str.strip, names)), len(names), read, holds_vectors=True, index=places)


def _pandas_index(schema: Any, names: Sequence[str], rows: int) -> tuple[Any, range | None]:
    """Name pandas' index. One that is evenly spaced has no column, and comes with its range."""
    about = getattr(schema, "pandas_metadata", None) or {}
    if not isinstance(index := next(iter(about.get("index_columns", ())), None), dict):
        return index, None
    name = str(index["name"] or PANDAS_INDEX)
    span = range(index["start"], index["stop"], index["step"])
    is_telling = (index["name"] or span.step < 0) and len(span) == rows and name not in names
    return (name, span) if is_telling else (None, None)


def require_readable(kind: Any, name: str) -> None:
    """Refuse a column by its type, so that a column of pictures is never loaded."""
    from pyarrow import types

    inner = getattr(kind, "storage_type", kind)
    while "list" in type(inner).__name__.lower():
        inner = getattr(inner.value_type, "storage_type", inner.value_type)
    if types.is_nested(inner) and (inner is kind or not _has_ids(inner)):
        raise Refusal(f"{name} holds records, not values or lists of them")


def _has_ids(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_struct(kind) and kind.get_field_index(RECORD_ID) >= 0)


def _values(array: Any, name: str) -> NDArray[Any]:
    from pyarrow import types

    require_readable(kind := array.type, name)
    if extension := getattr(kind, "extension_name", None):
        if extension == "arrow.uuid":
            return np.array([*map(as_cell, array.to_pylist())], dtype=object)
        if extension == "arrow.fixed_shape_tensor" and sum(n > 1 for n in kind.shape) > 1:
            raise Refusal(f"{name} holds tensors of shape {tuple(kind.shape)}, not vectors")
        return _values(array.storage, name)
    if types.is_nested(kind):
        return _lists(array, name)
    if types.is_floating(kind) or (types.is_integer(kind) and not array.null_count):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if types.is_temporal(kind) or types.is_string_view(kind):
        array = array.cast("large_string")  # a time is then in ISO 8601
    coded = array if types.is_dictionary(kind) else array.dictionary_encode()
    cells = np.array([*map(as_cell, coded.dictionary.to_pylist()), ""], dtype=object)
    return np.asarray(cells[coded.indices.cast("int64").fill_null(-1).to_numpy()])


def _lists(array: Any, name: str) -> NDArray[Any]:
    """Numbers in lists of one length are vectors. Other lists are tags, written as in JSON."""
    from pyarrow import LargeListArray, compute, types

    lengths = compute.list_value_length(array).fill_null(0).to_numpy()
    other, items = np.flatnonzero((lengths != lengths.max()) | (lengths == 0)), array.flatten()
    if _has_ids(items.type):
        if (ids := items.field(RECORD_ID)).null_count:
            raise Refusal(f"{name} holds records, and not all of them have a {RECORD_ID}")
        return _lists(LargeListArray.from_arrays(np.append(0, lengths.cumsum()), ids), name)
    if not other.size and lengths.max() == 1 and types.is_nested(items.type):
        return _lists(items, name)  # each vector was saved as a batch of one
    if types.is_nested(items.type):
        raise Refusal(f"{name} holds lists of lists, not vectors")
    if other.size and types.is_floating(items.type):
        places = RowNumbers.of_array(len(lengths))[other]
        raise Refusal(f"{name} has lists of {lengths.max()} numbers, but not in {places}")
    if not other.size and types.is_primitive(items.type):
        rows: NDArray[Any] = items.to_numpy(zero_copy_only=False).reshape(len(lengths), -1)
        if rows.dtype.kind in "biuf":
            return rows[:, 0] if rows.shape[1] == 1 else rows
    write = json.JSONEncoder(ensure_ascii=False, default=str).encode
    return np.array(["" if own is None else write(own) for own in array.to_pylist()], dtype=object)
