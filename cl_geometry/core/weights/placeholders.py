"""Refuse the numbers that usually stand for "no label", until the user says what they mean."""

import contextlib
import math
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Array, Labels
from cl_geometry.io.notes import Keyword, Message

CODES = (-1, -9, -99, -100, -999, -9_999)
FAR_CODES = (-999, -9_999)
"""These are told from a measure even among other negative values, and in a small batch."""

_SPELLED = {*CODES, *(f"{code}{end}" for code in CODES for end in ("", ".0"))}
_VERBATIM = Keyword("verbatim", in_python="verbatim=True")


def class_codes(labels: Array) -> Array:
    """Mark each label that is the lowest and a code, unless all are the -1 and 1 of two classes.

    It takes floats of NumPy or torch, and reads none of them, so that no device is waited for.
    """
    return _is_among(labels, CODES) & (labels == labels.min()) & (abs(labels) != 1).any()


def far_codes(measures: Array) -> Array:
    """Mark each far code in rows of measures, if nothing else in its column is half as low."""
    is_code = _is_among(measures, FAR_CODES)
    return is_code & ~((measures < FAR_CODES[0] / 2) & ~is_code).any(0)


def _is_among(values: Array, codes: tuple[int, ...]) -> Array:
    return sum(values == code for code in codes) > 0


def unlabelled_class(classes: Labels) -> float | None:
    """Find a code among class labels, which may be numbers, text, or tuples of those."""
    if classes.dtype.kind not in "if":
        names = classes.tolist() if classes.dtype.kind in "OUT" else []
        if names and all(isinstance(name, tuple) for name in names):
            parts = (np.fromiter(part, object) for part in zip(*names, strict=False))
            return next(filter(None, map(unlabelled_class, parts)), None)
        if _SPELLED.isdisjoint(names):
            return None
        classes = np.array([*map(_as_number, names)])
    return _first(values := classes.astype(np.float64), class_codes(values))


def unlabelled_measure(rows: Labels, is_batch: bool = False) -> float | None:
    """Find a code among rows of measures.

    In a whole data set, a small code counts too if it is the only negative value of its column
    and lies apart from the others. In a batch, a true -1 would be so by chance.
    """
    if (lowest := rows.min(axis=0)).min() >= 0:
        return None
    columns = rows[:, np.isin(lowest, CODES)].astype(np.float64)
    if (code := _first(columns, far_codes(columns))) or is_batch:
        return code
    for values in map(np.unique, columns.T):
        steps = np.diff(values)
        if len(steps) > 2 and values[1] >= 0 and steps[0] > 2 * max(np.median(steps[1:]), 1):
            return float(values[0])
    return None


def refuse_code(code: float | None, name: str, in_python: str = "") -> None:
    """Raise if a code was found. ``in_python`` says how a caller leaves such samples out."""
    if code is not None:
        leave = Keyword("ignore_label", f"{code:.0f}", in_python or "only the other samples")
        raise ValueError(
            Message(
                f"{name} has {code:.0f}, which often means unlabelled. If it does here, pass ",
                leave,
                "; if it is a label like any other, pass ",
                _VERBATIM,
            )
        )


def refuse_missing_id(code: float | None, name: str) -> None:
    """Raise if a code was found among the ids of pairs, which would all match one another."""
    if code is not None:
        raise ValueError(
            f"{name} has {code:.0f}, which often means no id. If it does here, give each such "
            "pair an id of its own; if it is an id like any other, number the ids from 0"
        )


def _first(values: Labels, marked: Labels) -> float | None:
    return float(values[marked][0]) if marked.any() else None


def _as_number(label: Any) -> float:
    """A label that is no number counts as a class above all others."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return np.nan_to_num(float(label), nan=math.inf).item()  # type: ignore[no-any-return]
    return math.inf
