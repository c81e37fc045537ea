"""What ``sweep`` finds over temperatures and dimensions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from cl_geometry.base.arguments import as_rows
from cl_geometry.core.design.sweep import Sweep
from cl_geometry.plot.canvas import BLUE, GREEN, GREY, ORANGE, SKY, panels

_VERDICTS = {"realizable": GREEN, "degenerate": SKY, "inconsistent": ORANGE, "saturated": "0.8"}
_WRITTEN_CELLS = 80
_LINEAR_BELOW = 1e-3  # nats; a logarithmic axis has no place for a gap of 0


def _as_sweep(sweep: object) -> Sweep:
    if not isinstance(sweep, Sweep):
        raise TypeError(f"sweep must be what cl_geometry.sweep returns, got {type(sweep).__name__}")
    return sweep


def verdict_map(sweep: Sweep, *, ax: Axes | None = None) -> Axes:
    """The verdict at each temperature and dimension, with the gap that is left written in."""
    rows = _as_sweep(sweep).rows
    temperatures, dims = sorted({r.temperature for r in rows}), sorted({r.dim for r in rows})
    (ax,) = panels(ax, 1, width=7)
    cells = np.full((len(temperatures), len(dims)), np.nan)
    for row in rows:
        y, x = temperatures.index(row.temperature), dims.index(row.dim)
        cells[y, x] = list(_VERDICTS).index(row.verdict)
        if cells.size <= _WRITTEN_CELLS:
            gap = "0" if row.verdict in ("realizable", "degenerate") else f"{row.gap:.2g}"
            ax.text(x, y, gap, ha="center", va="center", fontsize="small")
    colours = ListedColormap(list(_VERDICTS.values()))
    ax.imshow(cells, colours, vmin=-0.5, vmax=len(_VERDICTS) - 0.5, origin="lower", aspect="auto")
    ax.set_xticks(range(len(dims)), [str(dim) for dim in dims])
    ax.set_yticks(range(len(temperatures)), [f"{tau:g}" for tau in temperatures])
    ax.set(xlabel="dimension", ylabel="temperature", title="verdict, and gap in nats")
    met = {row.verdict for row in rows}
    keys = [Patch(color=colour, label=name) for name, colour in _VERDICTS.items() if name in met]
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def gap_sweep(sweep: Sweep, measured: Any = None, *, ax: Axes | None = None) -> Axes:
    """The predicted gap along a sweep of temperature or of dimension, with its limit marked.

    ``measured`` has a row for each setting, with the entropic gap of each trained encoder.
    """
    rows, first = _as_sweep(sweep).rows, sweep.geometries[0]
    by_temperature = len({row.temperature for row in rows}) > 1
    if by_temperature and len({row.temperature for row in rows}) < len(rows):
        raise ValueError("sweep varies both temperature and dim; use verdict_map, or vary one")
    gaps = None if measured is None else as_rows(measured, "measured")
    if gaps is not None and len(gaps) != len(rows):
        raise ValueError(f"sweep has {len(rows)} settings, but measured has {len(gaps)} rows")
    settings = np.array([row.temperature if by_temperature else row.dim for row in rows])
    (ax,) = panels(ax, 1)
    predicted = sorted(zip(settings, (row.gap for row in rows), strict=True))
    ax.plot(*np.transpose(predicted), "--", color=ORANGE, marker="x", label="predicted")
    if gaps is not None:
        ax.plot(
            settings.repeat(gaps.shape[1]), gaps.ravel(), "o", color=BLUE, ms=4, label="trained"
        )
    name = "max_temperature" if by_temperature else "min_dim"
    if (limit := getattr(first, name)) is not None and np.isfinite(limit):
        ax.axvline(limit, color=GREY, ls=":", label=f"{name} = {limit:.3g}")
    ax.set_yscale("symlog", linthresh=_LINEAR_BELOW)
    ax.set_ylim(-0.2 * _LINEAR_BELOW, 2 * max(ax.dataLim.y1, _LINEAR_BELOW))
    ax.set(xlabel="temperature" if by_temperature else "dimension", ylabel="entropic gap (nats)")
    ax.legend(frameon=False)
    return ax
