"""Find what an Arrow file unpacks to. Arrow does not say, so its FlatBuffers are read here."""

import struct
from typing import Any

# These are the numbers of the fields in Arrow's File.fbs and Message.fbs.
_DICTIONARIES, _BATCHES, _HEADER, _DATA, _BUFFERS, _COMPRESSION = 2, 3, 2, 1, 2, 3


def unpacked_bytes(content: bytes) -> int:
    """Sum the sizes of all the buffers that Arrow would read, once for each time that it would."""
    from pyarrow import ipc, py_buffer

    if not content.startswith(b"ARROW1"):
        return sum(map(_message_bytes, ipc.MessageReader.open_stream(content)))
    footer = _target(content, len(content) - 10 - _number("<i", content, len(content) - 10))
    blocks = (b for k in (_DICTIONARIES, _BATCHES) for b in _structs("<qqq", content, footer, k))
    return sum(_message_bytes(ipc.read_message(py_buffer(content)[at:])) for at, _, _ in blocks)


def _message_bytes(message: Any) -> int:
    if message.type == "schema":
        return 0
    about, body = bytes(message.metadata), message.body
    batch = _field(about, _target(about, 0), _HEADER)
    batch = _field(about, batch, _DATA) if message.type == "dictionary" else batch
    # A compressed buffer starts with its full size. Arrow before 1.0 marked those in another way.
    is_packed = _field(about, batch, _COMPRESSION) or b"experimental_compression" in about
    buffers = _structs("<qq", about, batch, _BUFFERS)
    return sum(max(n, _number("<q", body, at) if is_packed else 0) for at, n in buffers if n > 0)


def _number(kind: str, data: bytes, at: int) -> int:
    return int(struct.unpack_from(kind, data, at)[0])


def _target(data: bytes, at: int) -> int:
    return at + _number("<I", data, at)


def _field(data: bytes, table: int, field: int) -> int:
    """Return the place of the table or the vector that a field points to, or 0 if it is unset."""
    layout, entry = table - _number("<i", data, table), 4 + 2 * field
    offset = entry < _number("<H", data, layout) and _number("<H", data, layout + entry)
    return offset and _target(data, table + offset)


def _structs(kind: str, data: bytes, table: int, field: int) -> Any:
    start = _field(data, table, field)
    size = start and _number("<I", data, start) * struct.calcsize(kind)
    return struct.iter_unpack(kind, data[start + 4 : start + 4 + size])
