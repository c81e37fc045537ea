"""Labels that NumPy can hold only as objects, as JSON instead of a pickle."""

import decimal
import fractions
import pathlib
import uuid
import warnings
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any

import numpy as np

# A tag, the type, and how to write it as text and read it back. Subclasses come first.
_AS_TEXT: list[tuple[str, type, Callable[[Any], str], Callable[[str], Any]]] = [
    ("float", float, float.hex, float.fromhex),
    ("complex", complex, str, complex),
    ("bytes", bytes, bytes.hex, bytes.fromhex),
    ("datetime", datetime, lambda value: value.isoformat(), datetime.fromisoformat),
    ("date", date, str, date.fromisoformat),
    ("time", time, str, time.fromisoformat),
    ("decimal", decimal.Decimal, str, decimal.Decimal),
    ("fraction", fractions.Fraction, str, fractions.Fraction),
    ("uuid", uuid.UUID, str, uuid.UUID),
    ("path", pathlib.PurePath, str, pathlib.Path),
]
_READERS = {tag: read for tag, _, _, read in _AS_TEXT}


def to_json(label: Any) -> Any:
    """Write a string, integer or boolean as itself, and any other label as [tag, value]."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int):
        return label
    if isinstance(label, tuple | frozenset):
        return ["tuple" if isinstance(label, tuple) else "frozenset", list(map(to_json, label))]
    for tag, kind, write, _ in _AS_TEXT:
        if isinstance(label, kind):
            return [tag, write(label)]
    warnings.warn(
        f"labels of type {type(label).__name__} cannot be saved without a pickle, so they are "
        "saved as text; the geometry and each sample's class are kept exactly",
        stacklevel=1,
    )
    return str(label)


def from_json(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    tag, content = value
    if tag in ("tuple", "frozenset"):
        return (tuple if tag == "tuple" else frozenset)(map(from_json, content))
    return _READERS[tag](content)
