"""Read Parquet a column at a time, each checked by the size that it declares."""

from typing import IO, Any

from cl_geometry.base import limits
from cl_geometry.io.refusal import parsing, require_bytes
from cl_geometry.io.tables.arrow_columns import require_readable, table_of
from cl_geometry.io.tables.table import Table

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
    read_so_far: dict[str, int] = {}

    def load(name: str) -> Any:
        require_readable(schema.field(name).type, name)
        require_bytes(8 * metadata.num_rows, limits.ARRAY_BYTES, "each of its columns")
        size = max(_declared_bytes(opened, name), 8 * metadata.num_rows)
        total = sum((read_so_far | {name: size}).values())
        require_bytes(total, limits.ARRAY_BYTES, f"with {name!r}, it")
        read_so_far[name] = size
        return opened.read([name], use_threads=False).column(name)

    return table_of(names, metadata.num_rows, load, _KIND, schema)


def _declared_bytes(opened: Any, name: str) -> int:
    leaves = [k for k, leaf in enumerate(opened.schema) if f"{leaf.path}.".startswith(f"{name}.")]
    size = 0
    for group in range(opened.num_row_groups):
        # Damaged metadata aborts the process in column(), but raises when a row is read first.
        next(opened.iter_batches(1, [group], [name], use_threads=False), None)
        for chunk in map(opened.metadata.row_group(group).column, leaves):
            size += max(chunk.total_uncompressed_size, 4 * chunk.num_values)
    return size
