"""Open a file as a ``Table``. Its first bytes, and not its name, say what it is."""

import contextlib
import gzip
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, cast

from cl_geometry.base import limits
from cl_geometry.io.notes import carrying
from cl_geometry.io.numpy_files import NpzArchive, read_npy, read_sparse, size_of
from cl_geometry.io.refusal import Refusal, parsing, reading
from cl_geometry.io.tables import header, parquet, text, workbook
from cl_geometry.io.tables.arrow_files import ARROW_STARTS, read_arrow
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.grid import Grid
from cl_geometry.io.tables.other_formats import refuse_other_format
from cl_geometry.io.tables.selection import selected
from cl_geometry.io.tables.table import ReadOptions, Table, title
from cl_geometry.io.tables.tensors import Loaders, read_pytorch, read_safetensors
from cl_geometry.io.zip_files import open_zip, read_member

_CHUNK = 2**20


@contextlib.contextmanager
def open_table(path: Path, options: ReadOptions, origin: str | None = None) -> Iterator[Table]:
    """Open a file as a table, whose ``notes`` say what was skipped or assumed.

    Whatever is found wrong while it is open becomes one ``ValueError`` that names the file and
    carries the notes so far. ``origin`` says where a good copy of the file can be had.
    """
    with open_cells(path, options, origin) as found:
        table = header.table_in(found, options) if isinstance(found, Grid) else found
        yield selected(table, options.where)


@contextlib.contextmanager
def open_cells(
    path: Path, options: ReadOptions, origin: str | None = None
) -> Iterator[Grid | Table]:
    """Open a file as ``open_table`` does, but leave text and sheets as a ``Grid`` of raw rows."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    with reading(path, origin), path.open("rb") as file:
        found = _read(file if file.seekable() else _in_memory(file), options)
        with carrying(found.notes):
            yield found


def _read(file: IO[bytes], options: ReadOptions) -> Grid | Table:
    size, start = size_of(file), file.read(512)
    file.seek(0)
    if options.member:
        with parsing(f"zip file with {options.member}"):
            content = read_member(open_zip(file, "zip file", limits.TABLE_BYTES), options.member)
        return text.read_text(io.BytesIO(content), len(content), options)
    if start.startswith(b"\x1f\x8b"):
        return _read_gzip(file, options)
    if start[30:38] == b"mimetype":
        refuse_other_format(start)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _read_zip(file, options)
    if start.startswith(b"PAR1") and {0x00, 0x15} & set(start[:16]):  # PAR1 is also a gene
        return parquet.read_parquet(file)
    if start.startswith(b"\x93NUMPY"):
        return Table.of_array(read_npy(file, size))
    if start[5:9] == b"\0\0\0{":
        return _of_arrays(read_safetensors(file))
    if start.startswith(ARROW_STARTS):
        return read_arrow(file, size)
    return text.read_text(file, size, options)


def _read_gzip(file: IO[bytes], options: ReadOptions) -> Grid | Table:
    """A first pass only counts the bytes, as the size that gzip declares is modulo 4 GiB."""
    with gzip.GzipFile(fileobj=file) as packed:
        while packed.tell() <= limits.TABLE_BYTES and packed.read(_CHUNK):
            pass
        size = packed.tell()
        packed.seek(0)
        return text.read_text(cast(IO[bytes], packed), size, options)


def _read_zip(file: IO[bytes], options: ReadOptions) -> Grid | Table:
    with parsing(".npz, .xlsx or PyTorch file"):
        members = zipfile.ZipFile(file).namelist()
    if any(name.startswith("xl/") for name in members):
        return workbook.read_workbook(file, options)
    if any(name.endswith("/data.pkl") for name in members):
        loaders, is_list = read_pytorch(file)
        return replace(_of_arrays(loaders), is_list=is_list)
    if not (archive := NpzArchive(file)):
        raise Refusal("it is a zip archive, but no .npz, .xlsx or .pt file; unpack or convert it")
    table = _of_arrays({name: partial(archive.__getitem__, name) for name in archive})
    is_sparse = {"format", "shape", "data"} <= archive.keys()
    return replace(table, sparse=partial(read_sparse, archive)) if is_sparse else table


def _of_arrays(loaders: Loaders) -> Table:
    names = tuple(loaders)
    if not names:
        raise Refusal("it holds no array")
    if names == ("",):
        return Table.of_array(loaders[""]())

    @lru_cache(1)
    def read(place: int) -> Column:
        return Column.of_array(title(names, place), loaders[names[place]]())

    return Table(names, len(names), read, of_arrays=True, holds_vectors=True)


def _in_memory(pipe: IO[bytes]) -> IO[bytes]:
    if len(content := pipe.read(limits.TABLE_BYTES + 1)) > limits.TABLE_BYTES:
        raise Refusal("a pipe is read into memory, and this one is past the limit; use a file")
    return io.BytesIO(content)
