"""Zip archives whose members unpack, in memory, to no more than they declare."""

import io
import zipfile
from typing import IO

from cl_geometry.io.refusal import Refusal, parsing, require_bytes

_BOUNDED_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # zipfile unpacks the others whole


def open_zip(file: IO[bytes], kind: str, limit: int) -> zipfile.ZipFile:
    """An archive whose members fit in ``limit`` together."""
    with parsing(kind):
        archive = zipfile.ZipFile(file)
    require_bytes(sum(member.file_size for member in archive.infolist()), limit, "unpacked, it")
    if {member.compress_type for member in archive.infolist()} - _BOUNDED_METHODS:
        raise Refusal("it is damaged, or compressed by a method other than deflate")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """``ZipFile.read`` unpacks a gibibyte before it sees that a member is longer than it says."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def uncompressed(archive: zipfile.ZipFile) -> IO[bytes]:
    """A copy that a library can read with no such care."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name in set(archive.namelist()):
            target.writestr(name, read_member(archive, name))
    return copy
