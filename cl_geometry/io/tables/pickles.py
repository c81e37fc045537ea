"""Read the arrays that a pickle describes, and run none of it.

Unpickling calls whatever a file names. Here a call is only noted, and the notes that describe an
array are then turned into one from their bytes.
"""

import math
import pickletools
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from cl_geometry.base.wording import quoted
from cl_geometry.io.refusal import Refusal

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_TUPLE": tuple}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_TAKES_TO_MARK = ("TUPLE", "APPENDS", "SETITEMS")
_IGNORED = ("PROTO", "FRAME", "STOP", "READONLY_BUFFER", "BINPERSID")  # an id stands for itself
_DEEPEST = 4  # this allows a dict of lists of lists of rows


@dataclass
class Call:
    """A call that the pickle asks for, which is recorded and never made."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None


def read_pickled_arrays(file: IO[bytes]) -> Any:
    """Return the arrays as ``pickle.load`` would, for protocols 3 to 5, or raise ``ValueError``."""
    try:
        return _built(parse_pickle(file, ("numpy",)), _DEEPEST, set())
    except (IndexError, KeyError, TypeError, AttributeError, OverflowError, MemoryError) as error:
        raise ValueError(f"it is no pickle of arrays ({error!r})") from error


def parse_pickle(file: IO[bytes], packages: tuple[str, ...]) -> Any:
    """Return the containers and values, with a ``Call`` for each object of these packages."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(file):
        code = opcode.name
        if code in _TAKES or code in _TAKES_TO_MARK:
            start = len(stack) - _TAKES[code] if code in _TAKES else marks.pop()
            taken, stack[start:] = stack[start:], []
            if code.startswith("TUPLE"):
                stack.append(tuple(taken))
            elif code.startswith("APPEND"):
                stack[-1].extend(taken)
            else:
                stack[-1].update(zip(map(_key, taken[::2]), taken[1::2], strict=True))
        elif code in _LITERALS or code in _CONSTANTS:
            stack.append(_CONSTANTS.get(code, argument))
        elif code in _EMPTY:
            stack.append(_EMPTY[code]())
        elif code == "MARK":
            marks.append(len(stack))
        elif code in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif code in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif code in ("GLOBAL", "STACK_GLOBAL"):
            name, module = str(argument).split()[::-1] if argument else (stack.pop(), stack.pop())
            if module.partition(".")[0] not in packages:
                raise Refusal(f"it holds a {quoted(f'{module}.{name}')}, and only arrays are read")
            stack.append(name)
        elif code == "REDUCE":
            stack[-2:] = [{} if stack[-2] == "OrderedDict" else Call(*stack[-2:])]
        elif code == "BUILD":
            state = stack.pop()
            if not isinstance(stack[-1], dict):  # a state dict's attributes are of no use here
                stack[-1].state = state
        elif code not in _IGNORED:
            raise Refusal(f"it has the pickle instruction {code}, and only arrays are read")
    return stack.pop()


def _key(key: Any) -> str | int:
    if not isinstance(key, str | int):
        raise Refusal(f"it has a dict with a key of type {type(key).__name__}, not text")
    return key


def _built(value: Any, depth: int, seen: set[int]) -> Any:
    if isinstance(value, Call):
        return _array(value)
    if not isinstance(value, (list, tuple, dict)) or not value:
        return value
    if not depth or id(value) in seen:  # a few bytes can describe a list that never ends
        raise ValueError("its lists repeat, or are nested too deeply")
    seen.add(id(value))
    if isinstance(value, dict):
        return {key: _built(item, depth - 1, seen) for key, item in value.items()}
    return [_built(item, depth - 1, seen) for item in value]


def _array(call: Call) -> Any:
    if call.name == "_reconstruct":
        _, shape, kind, fortran, data = call.state
    elif call.name == "_frombuffer":
        data, kind, shape, order = call.arguments
        fortran = order == "F"
    elif call.name == "scalar":
        (kind, data), shape, fortran = call.arguments, (), False
    else:
        raise ValueError(f"it holds a numpy {call.name}, and only arrays are read")
    code, byte_order = kind.arguments[0], kind.state[1]
    if not (isinstance(code, str) and code[0] in "biuf" and code[1:].isdecimal()):
        raise ValueError(f"it has an array of type {code!r}, not of numbers")
    values = np.frombuffer(data, np.dtype(code).newbyteorder(byte_order))
    if len(values) != math.prod(shape):
        raise ValueError(f"it has {len(values):,} values for an array of shape {shape}")
    return values.reshape(shape, order="F" if fortran else "C")
