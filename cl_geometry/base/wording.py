"""Counts, rows and labels as messages and figures spell them."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_LISTED = 5


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as ``1 row`` or ``1,000 rows``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[Any] | np.ndarray, most: int = _LISTED) -> str:
    """List the first items, as in ``3, 8 and 40 more``. Text is quoted, so its spaces show."""
    shown = (quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def name_rows(mask: ArrayLike) -> str:
    """Name the rows of a mask, as in ``row 3`` or ``rows 3, 8, 9, 12, 20 and 40 more``."""
    rows = np.flatnonzero(mask)
    return f"row{'s' * (len(rows) > 1)} {listed(rows)}"


def quoted(text: str) -> str:
    return repr(shortened(str(text), 60))


def brief(value: object) -> str:
    """A value as an error quotes it: a few items of a collection, and the start of a long text."""
    return repr(shortened(value, 60)) if isinstance(value, str) else reprlib.repr(value)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def label_values(labels: np.ndarray) -> list[Any]:
    """Labels as plain Python values. Dates stay as they are, as ``tolist`` may give integers."""
    return list(labels) if labels.dtype.kind in "mM" else list(labels.tolist())


def label_text(label: Any) -> str:
    """A label as text, whether it is a value, a vector or the parts of a product."""
    if isinstance(label, np.ndarray | list):
        return np.array2string(np.asarray(label), precision=3, threshold=6)
    return ", ".join(map(label_text, label)) if isinstance(label, tuple) else str(label)


def short_label(label: Any, most: int = 40) -> str:
    """A label that fits on one line of a table or a figure."""
    text = f"{label:.6g}" if isinstance(label, float) and label % 1 else label_text(label)
    return shortened(" ".join(text.split()), most)
