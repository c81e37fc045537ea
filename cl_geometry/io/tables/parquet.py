"""Read Parquet a column at a time. A column of lists of one length holds vectors."""

from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base import limits
from cl_geometry.io.refusal import Refusal, parsing, require_bytes
from cl_geometry.io.tables.column import Column, RowNumbers, as_cell
from cl_geometry.io.tables.table import Table, title

_KIND = "Parquet file"


def read_parquet(file: IO[bytes]) -> Table:
    from pyarrow import parquet

    with parsing(_KIND):
        schema = (opened := parquet.ParquetFile(file)).schema_arrow
        names, metadata = tuple(schema.names), opened.metadata
        texts = [leaf.path for leaf in opened.schema if leaf.physical_type == "BYTE_ARRAY"]
        # As dictionaries, a long text that repeats is held once.
        opened = parquet.ParquetFile(
            file, metadata=metadata, read_dictionary=texts, pre_buffer=False
        )
    if not metadata.num_rows or not names:
        raise ValueError("it has no rows")
    if len(set(names)) < len(names):
        raise ValueError("two of its columns have one name")
    read_so_far = {}

    def read(place: int) -> Column:
        name = names[place]
        require_bytes(8 * metadata.num_rows, limits.ARRAY_BYTES, "each of its columns")
        with parsing(_KIND):
            read_so_far[name] = max(_declared_bytes(opened, name), 8 * metadata.num_rows)
            require_bytes(sum(read_so_far.values()), limits.ARRAY_BYTES, f"with {name!r}, it")
            column = opened.read([name], use_threads=False).column(name)
            column.validate(full=True)
            values = _values(column.combine_chunks(), title(names, place))
        return Column(title(names, place), values, RowNumbers.of_array(len(values)))

    return Table(tuple(map(str.strip, names)), len(names), lru_cache(1)(read), holds_vectors=True)


def _declared_bytes(opened: Any, name: str) -> int:
    leaves = [k for k, leaf in enumerate(opened.schema) if f"{leaf.path}.".startswith(f"{name}.")]
    size = 0
    for group in range(opened.num_row_groups):
        # Damaged metadata aborts the process in column(), but raises when a row is read first.
        next(opened.iter_batches(1, [group], [name], use_threads=False), None)
        for chunk in map(opened.metadata.row_group(group).column, leaves):
            size += max(chunk.total_uncompressed_size, 4 * chunk.num_values)
    return size


def _values(array: Any, name: str) -> NDArray[Any]:
    from pyarrow import types

    kind = array.type
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _vectors(array, name)
    if types.is_nested(kind):
        raise Refusal(f"{name} holds {kind}, not values or lists of numbers")
    if types.is_floating(kind) or (types.is_integer(kind) and not array.null_count):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    array = array.cast("string") if types.is_temporal(kind) else array  # ISO 8601
    coded = array if types.is_dictionary(kind) else array.dictionary_encode()
    cells = np.array([*map(as_cell, coded.dictionary.to_pylist()), ""], dtype=object)
    return np.asarray(cells[coded.indices.cast("int64").fill_null(-1).to_numpy()])


def _vectors(array: Any, name: str) -> NDArray[Any]:
    lengths = array.value_lengths().fill_null(0).to_numpy()
    if (other := np.flatnonzero((lengths != lengths.max()) | (lengths == 0))).size:
        places = RowNumbers.of_array(len(lengths))[other]
        raise Refusal(f"{name} has lists of {lengths.max()} numbers, but not in {places}")
    flat = array.flatten().to_numpy(zero_copy_only=False)
    if flat.dtype.kind not in "biuf":
        raise Refusal(f"{name} holds {array.type}, not lists of numbers")
    rows: NDArray[Any] = flat.reshape(len(lengths), -1)
    return rows[:, 0] if rows.shape[1] == 1 else rows
