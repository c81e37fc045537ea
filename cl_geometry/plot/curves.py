"""A training history beside the values that its loss could reach."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.core.inputs import as_rows
from cl_geometry.plot.canvas import BLUE, GREEN, GREY, ORANGE, panels

_POINTS = 100  # each the mean of a run of steps, as single batches are noisy
_LOSSES = {
    "loss": (BLUE, "-", "loss"),
    "optimum": (ORANGE, "--", "at the optimum"),
    "floor": (GREY, ":", "floor (entropic bound)"),
}
_SCORES = {"procrustes_r2": (BLUE, "o", "Procrustes"), "similarity_r2": (GREEN, "s", "similarity")}


def training_curves(history: Mapping[str, Any], *, axes: Any = None) -> Sequence[Axes]:
    """The batch loss with its floor and optimum; and, if they were recorded, both r² over time.

    ``history`` is a run's, or any mapping with "loss" and perhaps "floor" and "optimum" by step.
    """
    if "loss" not in history:
        raise ValueError(f"history must have a 'loss', but has only {list(history)}")
    steps, scored = len(as_rows(history["loss"], "the loss")), "evaluated" in history
    row = panels(axes, 1 + scored)
    runs = np.array_split(np.arange(steps), min(_POINTS, steps))
    for name, (colour, style, label) in _LOSSES.items():
        if name in history:
            values = np.broadcast_to(history[name], steps)
            means = [(run.mean(), values[run].mean()) for run in runs]
            row[0].plot(*np.transpose(means), style, color=colour, label=label)
    row[0].set(xlabel="step", ylabel="batch loss (nats)")
    row[0].legend(frameon=False)
    if scored:
        for name, (colour, marker, label) in _SCORES.items():
            row[1].plot(
                history["evaluated"], history[name], color=colour, marker=marker, ms=3, label=label
            )
        row[1].set(xlabel="step", ylabel="r² of training samples", ylim=(0, 1.03))
        row[1].legend(frameon=False)
    return row
