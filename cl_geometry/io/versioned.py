"""The library's own .npz files, each of which has the version of its format."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.io.refusal import Refusal, parsing

Contents = TypeVar("Contents")
Arrays = Mapping[str, NDArray[Any]]


def as_json_array(value: Any, allow_nan: bool = True) -> NDArray[np.uint8]:
    return np.frombuffer(
        json.dumps(value, allow_nan=allow_nan, default=np.generic.item).encode(), np.uint8
    )


def write_versioned(path: str | os.PathLike[str], version: int, arrays: Arrays) -> None:
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, format_version=np.array(version), **arrays)


def read_versioned(
    path: str | os.PathLike[str],
    kind: str,
    marker: str,
    writer: str,
    latest: int,
    contents: Callable[[Arrays], Contents],
) -> Contents:
    """Read a ``kind`` of file that ``writer`` saves. Every version has the array ``marker``."""
    with open(os.fspath(path), "rb") as file:
        try:
            archive = NpzArchive(file, own=True)
            if "format_version" not in archive:
                raise Refusal(f"it has no format version, so {writer} did not write it")
            if "header" in archive and marker not in archive:  # It is ours, but of another kind.
                raise Refusal(f"it lacks {marker!r}")
            with parsing(f"saved {kind}"):
                version = int(archive["format_version"])
                if 1 <= version <= latest:
                    return contents(dict(archive))
        except Refusal as error:
            cause = error.__cause__
            why = f"it lacks {cause}" if isinstance(cause, KeyError) else error
            raise ValueError(f"{path} is not a readable {kind}: {why}") from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads up to {latest}; "
        "upgrade cl_geometry"
    )
