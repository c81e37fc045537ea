"""Write a file so that a crash leaves either the old one or the whole new one."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cl_geometry.io.notes import Keyword, Message
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.io.refusal import Refusal

_OVERWRITE = Keyword("overwrite", in_python="overwrite=True")
_INSIST = Message("choose another name, or pass ", _OVERWRITE, " to replace it")


class FileKind(NamedTuple):
    """A kind of output. It replaces an earlier file of its kind, and none of the user's own."""

    name: str
    is_one: Callable[[BinaryIO], object]
    remedy: str = _INSIST

    @classmethod
    def starting(cls, name: str, pattern: bytes, remedy: str = _INSIST) -> "FileKind":
        """Make the kind whose first bytes match this pattern."""
        return cls(name, lambda file: re.match(pattern, file.read(1_024)), remedy)

    @classmethod
    def with_arrays(cls, name: str, arrays: set[str], remedy: str = _INSIST) -> "FileKind":
        """Make the kind of the .npz archives that have these arrays."""

        def has_them(file: BinaryIO) -> bool:
            with suppress(Refusal):
                return NpzArchive(file, own=True).keys() >= arrays
            return False

        return cls(name, has_them, remedy)


def writable(path: str | os.PathLike[str], kind: FileKind | None = None) -> Path:
    """Return the file that writing to ``path`` would replace, or raise. Long work asks first."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if Path(path).exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a device or a pipe, which is not replaced")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is read-only")
    if kind and target.exists() and target.stat().st_size:
        with target.open("rb") as file:
            if not kind.is_one(file):
                cause = f"cannot write {path}: it exists, and is no {kind.name}; "
                raise FileExistsError(Message(cause, kind.remedy))
    return target


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that replaces ``path`` once it is whole. A failure names ``path``."""
    target = writable(path)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():  # a private file stays private
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.filename not in (None, str(partial)):
            raise  # the caller's own work failed, and not the write
        named = type(error)(f"cannot write {path}: {error.strerror or error}")
        named.errno = error.errno
        raise named from error
    finally:
        partial.unlink(missing_ok=True)
