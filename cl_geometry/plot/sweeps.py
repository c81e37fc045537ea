"""What ``sweep`` finds over one setting or two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from cl_geometry.base.arguments import as_rows
from cl_geometry.core.design.sweep import Sweep, setting_text
from cl_geometry.plot.canvas import BLUE, GREEN, GREY, ORANGE, SKY, panels

_VERDICTS = {
    "realizable": GREEN,
    "degenerate": SKY,
    "inconsistent": ORANGE,
    "saturated": "0.8",
    "undecided": "0.95",
}
_WRITTEN_CELLS = 80
_LINEAR_BELOW = 1e-3  # The axis is linear below this many nats, so that a gap of 0 has a place.


def _as_sweep(sweep: object) -> Sweep:
    if not isinstance(sweep, Sweep):
        raise TypeError(f"sweep must be what cl_geometry.sweep returns, got {type(sweep).__name__}")
    return sweep


def _values(sweep: Sweep, name: str) -> list[Any]:
    values = {getattr(row, name) for row in sweep.rows}
    return sorted(values, key=lambda value: value if isinstance(value, tuple) else (value,))


def _axis_name(setting: str) -> str:
    return "dimension" if setting == "dim" else setting.replace("_", " ")


def verdict_map(sweep: Sweep, *, ax: Axes | None = None) -> Axes:
    """Draw the verdict at each pair of two settings, with the gap written in up to 80 cells.

    Args:
        sweep: What ``cl_geometry.sweep`` returns, over at most two arguments.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import verdict_map
        >>> W = clg.weights.soft_supcon([0, 0, 1, 1, 2, 2])
        >>> ax = verdict_map(clg.sweep(W, temperature=[0.1, 0.5], dim=3), ax=Figure().subplots())
        >>> [text.get_text() for text in ax.get_legend().texts]
        ['realizable', 'inconsistent']
    """
    rows = _as_sweep(sweep).rows
    if len(sweep.varied) > 2:
        raise ValueError(f"sweep varies {', '.join(sweep.varied)}; a map shows two of them")
    names = [*dict.fromkeys([*sweep.varied, "temperature", "dim"])][:2]
    up, across = names[::-1] if names[0] == "dim" else names
    heights, places = (_values(sweep, name) for name in (up, across))
    (ax,) = panels(ax, 1, width=7)
    cells = np.full((len(heights), len(places)), np.nan)
    for row in rows:
        y, x = heights.index(getattr(row, up)), places.index(getattr(row, across))
        cells[y, x] = list(_VERDICTS).index(row.verdict)
        if cells.size <= _WRITTEN_CELLS:
            gap = "0" if row.verdict in ("realizable", "degenerate") else f"{row.gap:.2g}"
            ax.text(x, y, gap, ha="center", va="center", fontsize="small")
    colours = ListedColormap(list(_VERDICTS.values()))
    ax.imshow(cells, colours, vmin=-0.5, vmax=len(_VERDICTS) - 0.5, origin="lower", aspect="auto")
    ax.set_xticks(range(len(places)), [*map(setting_text, places)])
    ax.set_yticks(range(len(heights)), [*map(setting_text, heights)])
    ax.set(xlabel=_axis_name(across), ylabel=_axis_name(up), title="verdict, and gap in nats")
    met = {row.verdict for row in rows}
    keys = [Patch(color=colour, label=name) for name, colour in _VERDICTS.items() if name in met]
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def gap_sweep(sweep: Sweep, measured: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the predicted gap along a sweep, with ``max_temperature`` or ``min_dim`` marked.

    Args:
        sweep: What ``cl_geometry.sweep`` returns, over one argument.
        measured: The entropic gaps of trained encoders, of shape (settings,) or (settings, runs).
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import gap_sweep
        >>> sweep = clg.sweep(clg.weights.soft_supcon([0, 0, 1, 1, 2, 2]), temperature=[0.1, 0.5])
        >>> ax = gap_sweep(sweep, measured=[0.01, 0.1], ax=Figure().subplots())
        >>> [line.get_label() for line in ax.lines]
        ['predicted', 'trained', 'max_temperature = 0.326']
    """
    rows, first = _as_sweep(sweep).rows, sweep.geometries[0]
    varied, *others = sweep.varied or ("dim",)
    if others:
        raise ValueError(
            f"sweep varies both {varied} and {others[0]}; use verdict_map, or vary one"
        )
    gaps = None if measured is None else as_rows(measured, "measured")
    if gaps is not None and len(gaps) != len(rows):
        raise ValueError(f"sweep has {len(rows)} settings, but measured has {len(gaps)} rows")
    values = [getattr(row, varied) for row in rows]
    are_numbers = not any(isinstance(value, str | tuple) for value in values)
    settings = np.array(values if are_numbers else [*map(setting_text, values)])
    (ax,) = panels(ax, 1)
    predicted = sorted(zip(settings, (row.gap for row in rows), strict=True))
    ax.plot(*zip(*predicted, strict=True), "--", color=ORANGE, marker="x", label="predicted")
    if gaps is not None:
        repeated = settings.repeat(gaps.shape[1])
        ax.plot(repeated, gaps.ravel(), "o", color=BLUE, ms=4, label="trained")
    name = {"temperature": "max_temperature", "dim": "min_dim"}.get(varied, "")
    if (limit := getattr(first, name, None)) is not None and np.isfinite(limit):
        ax.axvline(limit, color=GREY, ls=":", label=f"{name} = {limit:.3g}")
    ax.set_yscale("symlog", linthresh=_LINEAR_BELOW)
    ax.set_ylim(-0.2 * _LINEAR_BELOW, 2 * max(ax.dataLim.y1, _LINEAR_BELOW))
    ax.set(xlabel=_axis_name(varied), ylabel="entropic gap (nats)")
    ax.legend(frameon=False)
    return ax
