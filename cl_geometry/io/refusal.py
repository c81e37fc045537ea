"""Errors that say why a file is not read: it is too large, or its parser found it damaged."""

import contextlib
import math
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from cl_geometry.base import limits
from cl_geometry.io.notes import Message, notes_of

_UNREADABLE = (ValueError, EOFError, OSError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


class Refusal(ValueError):
    """This error's message is already worded for the user, so ``parsing`` lets it through."""


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Parsers meet damage with exceptions of every type, so each becomes one ``ValueError``."""
    try:
        yield
    except Refusal:
        raise
    except MemoryError as error:
        raise Refusal("it asks for more memory than there is") from error
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise Refusal(f"it is truncated, damaged or no {kind} ({detail})") from error


@contextlib.contextmanager
def reading(path: Path, origin: str | None = None, remedy: str = "") -> Iterator[None]:
    """Turn whatever is wrong with a file into one error: its path, the cause and its origin."""
    try:
        yield
    except _UNREADABLE as error:
        cause = "it is truncated" if isinstance(error, EOFError) else error
        cause = getattr(error, "strerror", None) or cause  # without the path again
        remedy = f". Replace it from {origin}" if origin else remedy
        refused = ValueError(Message(f"cannot read {path}: ", cause, remedy))
        refused.__notes__ = notes_of(error)
        raise refused from error


def require_bytes(size: int, limit: int, what: str = "it") -> None:
    if size > limit:
        raise Refusal(f"{what} declares {_amount(size)}, past the limit of {_amount(limit)}")


def require_shape(shape: Sequence[int], item_bytes: int, limit: int | None = None) -> None:
    """Refuse an array by its header. An empty axis does not excuse the length of the others."""
    size = max(item_bytes, 1) * math.prod(max(length, 1) for length in shape)
    require_bytes(size, limit or limits.ARRAY_BYTES, f"its array of shape {tuple(shape)}")


def _amount(size: int) -> str:
    unit, name = (2**30, "GiB") if size >= 2**30 else (2**20, "MiB")
    return f"{size / unit:,.1f} {name}".replace(".0 ", " ")
