"""Curves of runs: a history beside what its loss could reach, and a metric over a setting."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.wording import listed
from cl_geometry.plot.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    SERIES,
    VERMILION,
    literal_legend,
    panels,
)

_POINTS = 100  # Each point is the mean of a run of steps, as single batches are noisy.
_LOSSES = {
    "loss": (BLUE, "-", "loss"),
    "optimum": (ORANGE, "--", "at the optimum"),
    "floor": (GREY, ":", "floor"),
}
_SCORES = {  # The keys are axis labels. A recommender's names end in "@k".
    "r² of training samples": {"procrustes_r2": "Procrustes", "similarity_r2": "similarity"},
    "score on validation": {"recall": "Recall", "ndcg": "NDCG"},
    "score on fresh samples": {"affine_r2": "R²", "mcc": "MCC"},
}
_HELD_OUT = "validation_", "test_"
_SCORE_STYLES = (BLUE, "o"), (GREEN, "s")


def training_curves(history: Any, *, axes: Any = None) -> Sequence[Axes]:
    """Draw the batch loss with its floor and optimum, and any recorded scores over time.

    Args:
        history: A run's ``history``, or any mapping with ``"loss"`` for each step and perhaps
            ``"floor"`` and ``"optimum"``. It may also be a list of a loss's ``last_batch`` at each
            step, or of plain losses.
        axes: The Matplotlib axes to draw on, or None for a new figure. A history with scores
            needs two, and any other needs one. A held-out score is drawn with the others.

    Returns:
        The axes of the loss, followed by those of the scores if there are any.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import training_curves
        >>> history = {"loss": [3.0, 2.2, 2.1], "floor": [2.0, 2.0, 2.0]}
        >>> (ax,) = training_curves(history, axes=Figure().subplots())
        >>> [line.get_label() for line in ax.lines]
        ['loss', 'floor']
    """
    history = history if hasattr(history, "keys") else _as_history(history)
    if "loss" not in history:
        raise ValueError(f"history must have a 'loss', but has only {listed(list(history))}")
    steps, (axis, scores) = len(as_rows(history["loss"], "the loss")), _scores_in(history)
    held_out = [name for name in history if name.startswith(_HELD_OUT) and "evaluated" in history]
    row = panels(axes, 1 + bool(scores or held_out))
    runs = np.array_split(np.arange(steps), min(_POINTS, steps))
    for name, (colour, style, label) in _LOSSES.items():
        if name in history:
            values = np.broadcast_to(history[name], steps)
            means = [(run.mean(), values[run].mean()) for run in runs]
            row[0].plot(*np.transpose(means), style, color=colour, label=label)
    row[0].set(xlabel="step", ylabel="batch loss (nats)")
    row[0].legend(frameon=False)
    if scores:
        for label, (colour, marker) in zip(scores, itertools.cycle(_SCORE_STYLES)):
            points = history["evaluated"], scores[label]
            row[1].plot(*points, color=colour, marker=marker, ms=3, label=label)
        row[1].set(xlabel="step", ylabel=axis, ylim=(0, 1.03))
        row[1].legend(frameon=False)
    for name in held_out:
        _draw_held_out(row[1], history["evaluated"], history[name], name)
    return row


def _draw_held_out(ax: Axes, steps: Any, values: Any, name: str) -> None:
    """A score that is no share, such as an error, gets a scale of its own beside the r²."""
    lines, label = [*ax.lines], name.replace("_", " ")
    own = ax.twinx() if lines and name.endswith("_mae") else ax
    lines += own.plot(steps, values, color=VERMILION, marker="^", ms=3, label=label)
    own.set(xlabel="step", ylabel="score" if own is ax and lines[1:] else label)
    ax.legend(handles=lines, frameon=False)


def _as_history(steps: Any) -> dict[str, Any]:
    """Turn a list of what each step reported into a series for each name."""
    if isinstance(steps, str) or not np.iterable(steps):
        raise TypeError(f"history must be a mapping or a list, got {type(steps).__name__}")
    steps = list(steps)
    if missing := [step for step, report in enumerate(steps) if report is None]:
        raise ValueError(
            f"history is None at step {listed(missing)}; read last_batch after calling the loss"
        )
    reports = [step._asdict() if hasattr(step, "_asdict") else step for step in steps]
    if not reports or not all(isinstance(report, Mapping) for report in reports):
        return {"loss": reports}
    names = [name for name in reports[0] if all(name in report for report in reports)]
    return {name: [report[name] for report in reports] for name in names}


def _scores_in(history: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return an axis label, and the values of each recorded score by its label."""
    for axis, labels in _SCORES.items() if "evaluated" in history else ():
        scores = {
            label + name.removeprefix(kind): values
            for kind, label in labels.items()
            for name, values in history.items()
            if name.partition("@")[0] == kind
        }
        if scores:
            return axis, scores
    return "", {}


def seed_curves(
    series: Mapping[str, Mapping[Any, Any]], xlabel: str, ylabel: str, *, ax: Any = None
) -> Axes:
    """Draw a metric's mean and standard deviation over seeds, at each value of a setting.

    Args:
        series: ``series[name][value]`` lists the seeds' results for one curve at one value. The
            values are spaced evenly in the order given, and so may be names. Both they and the
            curves' names are drawn as plain text.
        xlabel: The name of the setting.
        ylabel: The name of the metric.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import seed_curves
        >>> series = {"LightGCN": {32: [0.36, 0.37], 64: [0.38, 0.39]}}
        >>> seed_curves(series, "dim", "recall", ax=Figure().subplots()).get_ylabel()
        'recall'
    """
    if not series or not all(series.values()):
        raise ValueError("series needs at least one curve, and each curve at least one point")
    ticks = list({value: None for curve in series.values() for value in curve})
    (axes,), drawn = panels(ax, 1), {}
    for (name, curve), (colour, marker) in zip(series.items(), itertools.cycle(SERIES)):
        seeds = [as_rows(np.ravel(curve[value]), f"{name} at {value}") for value in curve]
        means = [found.mean() for found in seeds]
        spreads = [found.std(ddof=1) if len(found) > 1 else 0 for found in seeds]
        places = [ticks.index(value) for value in curve]
        drawn[name] = axes.errorbar(
            places, means, spreads, color=colour, marker=marker, capsize=3, label=name
        )
    axes.set_xticks(range(len(ticks)), [str(value) for value in ticks], parse_math=False)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    literal_legend(axes, drawn, frameon=False)
    return axes
