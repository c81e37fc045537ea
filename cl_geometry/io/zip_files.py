"""Read zip archives so that no member unpacks, in memory, to more than it declares."""

import io
import zipfile
from typing import IO

from cl_geometry.io.refusal import Refusal, parsing, require_bytes

_BOUNDED_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # zipfile unpacks the others whole


def open_zip(file: IO[bytes], kind: str, limit: int) -> zipfile.ZipFile:
    """Open an archive, and refuse it unless its members fit in ``limit`` together."""
    with parsing(kind):
        archive = zipfile.ZipFile(file)
    require_bytes(sum(member.file_size for member in archive.infolist()), limit, "unpacked, it")
    if {member.compress_type for member in archive.infolist()} - _BOUNDED_METHODS:
        raise Refusal("it is damaged, or compressed by a method other than deflate")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read only the declared size. ``ZipFile.read`` may unpack a gibibyte before it checks."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def uncompressed(archive: zipfile.ZipFile) -> IO[bytes]:
    """Copy the archive without compression, so that a library can read it with no size checks."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name in set(archive.namelist()):
            target.writestr(name, read_member(archive, name))
    return copy
