"""Read the arrays that a pickle describes, and run none of it.

Unpickling imports and calls whatever a file names. Here every name becomes an inert ``StandIn``,
and the stand-ins that describe an array are then turned into one from their bytes.
"""

import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np

from cl_geometry.base.wording import quoted
from cl_geometry.io.numpy_files import require_unicode
from cl_geometry.io.refusal import Refusal, parsing

NUMPY_BUILDERS = ("_reconstruct", "_frombuffer", "scalar")
_DEEPEST = 4  # this allows a dict of lists of lists of rows


class StandIn(dict[Any, Any]):
    """It takes the place of a class, a function or an object, and only records what it is given."""

    def __init__(self, name: str, arguments: tuple[Any, ...] = ()) -> None:
        self.name, self.arguments, self.state = name, arguments, None

    def __call__(self, *arguments: Any) -> "StandIn":
        return StandIn(self.name, arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Any) -> None:
        """Take the items of an object that is also a list, and drop them."""

    append = extend

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other


class _Tuple(tuple[Any, ...]):
    """As a key it is not searched, since a few bytes can describe a tuple of 2⁶⁰ items."""

    __hash__ = object.__hash__


def _with_flat_hash(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_tuple(unpickler: Any) -> None:
        load(unpickler)
        unpickler.stack[-1] = _Tuple(unpickler.stack[-1])

    return load_tuple


class InertUnpickler(pickle._Unpickler):
    """This is ``pickle.Unpickler`` in its Python form, which imports nothing and calls nothing.

    The form in C sizes its memo by a number in the file, so that five bytes can take 64 GB.
    """

    dispatch: ClassVar[dict[int, Any]] = {
        code: _with_flat_hash(load) if load.__name__.startswith("load_tuple") else load
        for code, load in pickle._Unpickler.dispatch.items()
    }
    dispatch[ord(pickle.NEWOBJ)] = dispatch[ord(pickle.REDUCE)]  # a stand-in is no class
    dispatch[ord(pickle.BYTEARRAY8)] = dispatch[ord(pickle.BINBYTES8)]  # no size is trusted

    def find_class(self, module: str, name: str) -> StandIn:
        return StandIn(name)

    def persistent_load(self, pid: Any) -> Any:
        return pid


def read_pickled_arrays(file: IO[bytes]) -> Any:
    """Return what ``pickle.load`` would, with None for any object that is no NumPy array."""
    with parsing("pickle of arrays"):
        return _built(InertUnpickler(file).load(), _DEEPEST, set())


def _built(value: Any, depth: int, seen: set[int]) -> Any:
    if isinstance(value, StandIn):
        return numpy_array(value) if value.name in NUMPY_BUILDERS else None
    if not isinstance(value, (list, tuple, dict)) or not value:
        return value
    if not depth or id(value) in seen:  # a few bytes can describe a list that never ends
        raise Refusal("its lists repeat, or are nested too deeply")
    seen.add(id(value))
    if isinstance(value, dict):
        return {key: _built(item, depth - 1, seen) for key, item in value.items()}
    return [_built(item, depth - 1, seen) for item in value]


def numpy_array(call: Any) -> Any:
    """Build the NumPy array or scalar that a stand-in describes."""
    if call.name == "_reconstruct":
        _, shape, kind, fortran, data = call.state
    elif call.name == "_frombuffer":
        data, kind, shape, order = call.arguments
        fortran = order == "F"
    else:
        (kind, data), shape, fortran = call.arguments, (), False
    code, byte_order = kind.arguments[0], kind.state[1]
    if isinstance(data, StandIn):  # protocol 2, which PyTorch uses, has no bytes
        data = data.arguments[0].encode("latin-1") if data.arguments else b""
    if code[0] == "O" and isinstance(data, list) and {*map(type, data)} == {str}:
        return np.array(data, dtype=object).reshape(shape)
    if not (code[0] in "biufU" and code[1:].isdecimal()):
        raise Refusal(f"it has an array of type {quoted(code)}, not of numbers or text")
    values = np.frombuffer(data, np.dtype(code).newbyteorder(byte_order))
    require_unicode(values)
    return values.reshape(shape, order="F" if fortran else "C")
