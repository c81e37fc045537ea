"""Read tensors from safetensors and PyTorch files as NumPy arrays. Neither needs torch."""

import io
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base import limits
from cl_geometry.base.wording import quoted
from cl_geometry.io.numpy_files import size_of
from cl_geometry.io.refusal import Refusal, parsing, require_bytes, require_shape
from cl_geometry.io.tables.pickles import NUMPY_BUILDERS, InertUnpickler, StandIn, numpy_array
from cl_geometry.io.zip_files import open_zip, read_member

Loaders = dict[str, Callable[[], NDArray[Any]]]

_TYPES = {  # NumPy's code for each type, with its names in safetensors and in PyTorch's files
    "f8": ("F64", "DoubleStorage"),
    "f4": ("F32", "FloatStorage"),
    "f2": ("F16", "HalfStorage"),
    "i8": ("I64", "LongStorage"),
    "i4": ("I32", "IntStorage"),
    "i2": ("I16", "ShortStorage"),
    "i1": ("I8", "CharStorage"),
    "u8": ("U64", "uint64"),
    "u4": ("U32", "uint32"),
    "u2": ("U16", "uint16", "BF16", "BFloat16Storage"),
    "u1": ("U8", "ByteStorage", "BOOL", "BoolStorage"),
}
_CODES = {name: code for code, names in _TYPES.items() for name in names}
_PYTORCH, _DEEPEST = "PyTorch file", 8


def read_safetensors(file: IO[bytes]) -> Loaders:
    import safetensors

    require_bytes(size_of(file), limits.ARRAY_BYTES)
    with parsing("safetensors file"):
        stored = dict(safetensors.deserialize(file.read()))  # type: ignore[no-untyped-call]

    def load(tensor: dict[str, Any]) -> NDArray[Any]:
        require_shape(tensor["shape"], 1)
        return _numbers(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])

    return {name: partial(load, stored[name]) for name in sorted(stored)}


def read_pytorch(file: IO[bytes]) -> tuple[Loaders, bool]:
    """Give a loader for each array or plain list that ``torch.save`` wrote, by its dotted key.

    Also say whether the file holds a list. Other objects are refused only if they are asked for.
    """
    archive = open_zip(file, _PYTORCH, limits.ARRAY_BYTES)
    index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
    folder = index.removesuffix("data.pkl")
    require_bytes(archive.getinfo(index).file_size, limits.TABLE_BYTES, "its index")
    with parsing(_PYTORCH):
        order = f"{folder}byteorder"
        if order in archive.namelist() and read_member(archive, order) != b"little":
            raise Refusal("it was saved on a big-endian machine")
        content = InertUnpickler(io.BytesIO(read_member(archive, index))).load()

    @lru_cache(1)  # the rows of one tensor share its storage
    def storage(key: str, kind: str) -> NDArray[Any]:
        return _numbers(read_member(archive, f"{folder}data/{key}"), kind)

    leaves = _leaves(content, "", _DEEPEST, set())
    loaders: Loaders = {name: partial(_array, leaf, name, storage) for name, leaf in leaves}
    return loaders, isinstance(content, list | tuple)


def _leaves(value: Any, name: str, depth: int, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """An object with items, such as an ``OrderedDict``, is searched as a dict is."""
    is_row = isinstance(value, list | tuple) and value and all(map(_is_scalar, value))
    if is_row or (isinstance(value, StandIn) and not value):
        yield name, value
    elif isinstance(value, dict | list | tuple) and depth and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if _is_scalar(key):
                own = _scalar(key)
                yield from _leaves(item, f"{name}.{own}" if name else str(own), depth - 1, seen)


def _is_scalar(value: Any) -> bool:
    return type(value) in (str, int, float) or getattr(value, "name", "") == "scalar"


def _scalar(value: Any) -> Any:
    with parsing(_PYTORCH):
        return numpy_array(value).item() if isinstance(value, StandIn) else value


def _array(leaf: Any, name: str, storage: Callable[[str, str], NDArray[Any]]) -> NDArray[Any]:
    with parsing(_PYTORCH):
        if not isinstance(leaf, StandIn):
            values = [*map(_scalar, leaf)]
            return np.array(values, dtype=object if str in map(type, values) else None)
        if leaf.name == "_rebuild_from_type_v2":  # a subclass, or a tensor with attributes
            leaf = leaf.arguments[0](*leaf.arguments[2])
        if leaf.name.startswith("_rebuild_parameter"):
            leaf = leaf.arguments[0]
        if leaf.name in NUMPY_BUILDERS:
            return np.asarray(numpy_array(leaf))
        if leaf.name not in ("_rebuild_tensor_v2", "_rebuild_tensor_v3"):
            what = f"{name or 'it'} holds a {quoted(leaf.name)}"
            raise Refusal(f"{what}, and only arrays are read, or dense tensors")
        (_, kind, key, *_), offset, shape, strides, _, _, *more = leaf.arguments
        kind = more.pop(0) if leaf.name.endswith("3") else kind  # a type that has no storage
        if more and any(more[0].values()):  # a pending negation or conjugation
            raise Refusal("it holds a lazy view of a tensor; save tensor.clone()")
        flat = storage(key, kind.name)
        require_shape(shape, size := flat.itemsize)
        # NumPy checks that every element of the view lies within the buffer.
        return np.ndarray(shape, flat.dtype, flat, offset * size, [size * step for step in strides])


def _numbers(data: bytes, kind: str) -> NDArray[Any]:
    if kind not in _CODES:
        raise Refusal(f"it holds numbers of type {kind!r}, which is not read; save float32")
    values = np.frombuffer(data, f"<{_CODES[kind]}")
    if kind in ("BF16", "BFloat16Storage"):  # the upper half of a float32
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values
