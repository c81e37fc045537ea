"""New axes, and the colours that every figure shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.wording import brief

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
VERMILION, SKY, GREY = "#D55E00", "#56B4E9", "0.55"
SEQUENTIAL = "viridis"
SERIES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (VERMILION, "D"), (SKY, "v"), (GREY, "x"))
"""A colour and a marker for each of several things in one figure."""


def panels(given: Any, count: int, width: float = 4.4, height: float = 3.7) -> Sequence[Axes]:
    """Return the axes that were passed, or those of a new figure with ``count`` in a row."""
    if given is None:
        from matplotlib import pyplot  # importing it chooses a backend, so it waits until now

        _, given = pyplot.subplots(1, count, figsize=(width * count, height), layout="constrained")
    axes = list(np.ravel(given))
    if len(axes) != count or not all(isinstance(one, Axes) for one in axes):
        raise ValueError(f"this figure needs {count} Matplotlib axes, got {brief(given)}")
    return axes


def literal_legend(axes: Axes, entries: Mapping[Any, Any], **style: Any) -> None:
    """Add a legend whose names are plain text. Matplotlib would parse $ and hide a leading _."""
    legend = axes.legend(list(entries.values()), [""] * len(entries), **style)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(name), parse_math=False)
