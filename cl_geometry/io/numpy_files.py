"""Read .npy and .npz files, each array's size checked from its header. Nothing is unpickled."""

import io
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base import limits
from cl_geometry.io.refusal import Refusal, parsing, require_shape
from cl_geometry.io.zip_files import open_zip

_HEADER_BYTES = 2**14  # NumPy itself takes no header past 10,000 characters


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


def read_npy(file: IO[bytes], size: int, limit: int | None = None) -> NDArray[Any]:
    """Read the array in a stream of ``size`` bytes."""
    with parsing(".npy file"), warnings.catch_warnings(action="ignore"):  # old headers warn
        start, npy = io.BytesIO(file.read(_HEADER_BYTES)), np.lib.format
        is_first = npy.read_magic(start) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(start)
        if dtype.hasobject:
            raise Refusal(
                "it holds Python objects, which only unpickling could read; save numbers, or "
                "text as array.astype(str)"
            )
        require_shape(shape, dtype.itemsize, limit)
        if (needed := start.tell() + dtype.itemsize * math.prod(shape)) > size:
            raise Refusal(f"it is truncated, with {size:,} of {needed:,} bytes")
        file.seek(0)
        array: NDArray[Any] = npy.read_array(file, allow_pickle=False)
        require_unicode(array)
        return array


def require_unicode(array: NDArray[Any]) -> None:
    """NumPy takes any four bytes for a character, and Python then fails on first use."""
    for name in array.dtype.names or ():
        require_unicode(array[name])
    if array.dtype.kind == "U":
        codes = np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4")
        if (codes > sys.maxunicode).any():
            raise Refusal("it is damaged: its text is not Unicode")


class NpzArchive(Mapping[str, NDArray[Any]]):
    """The arrays of an open .npz file, each read when it is asked for.

    ``own`` is for the files that this package writes. They are not compressed, and so may be of
    any size that they really have.
    """

    def __init__(self, file: IO[bytes], own: bool = False) -> None:
        self._limit = max(limits.ARRAY_BYTES, own * size_of(file))
        self._archive = open_zip(file, ".npz archive", self._limit)
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in self._archive.infolist()
            if member.filename.endswith(".npy")
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        member = self._members[name]
        with parsing(".npz archive"), self._archive.open(member) as file:
            array = read_npy(file, member.file_size, self._limit)
            if file.read(1):  # the checksum is checked only at the member's end
                raise Refusal(f"it is damaged: {name!r} is longer than its header says")
            return array

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def read_sparse(archive: NpzArchive) -> Any:
    """Unlike ``load_npz``, it checks the size first, and then that every index is in range."""
    from scipy import sparse

    with parsing("sparse matrix"):
        layout, shape = archive["format"].astype(str).item(), tuple(archive["shape"].tolist())
        if max(shape) > limits.SPARSE_SAMPLES:
            raise Refusal(f"it has shape {shape}, past the limit of {limits.SPARSE_SAMPLES:,} rows")
        if layout == "coo":
            places = archive["coords"] if "coords" in archive else (archive["row"], archive["col"])
            return sparse.coo_array((archive["data"], tuple(places)), shape=shape)
        if layout == "dia":
            return sparse.dia_array((archive["data"], archive["offsets"]), shape=shape)
        kind = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[layout]
        matrix = kind((archive["data"], archive["indices"], archive["indptr"]), shape=shape)
        matrix.check_format(full_check=True)
        return matrix
