"""Learned coordinates against the true factors."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_integer, as_rows
from cl_geometry.core.compare.recovery import matched_columns
from cl_geometry.plot.canvas import BLUE, panels


def factor_scatter(Z: Any, factors: Any, *, samples: int = 500, axes: Any = None) -> Sequence[Axes]:
    """A panel for each factor, against the column of Z that ``mcc`` matches with it.

    A recovered factor is a straight line. The first ``samples`` rows are drawn; the correlations
    are of all rows.
    """
    samples = as_integer(samples, "samples")
    matches = list(zip(*matched_columns(Z, factors), strict=True))
    z, s = as_rows(Z, "Z")[:samples], as_rows(factors, "factors")[:samples]
    row = panels(axes, len(matches), width=2.6, height=2.6)
    for panel, (own, learned, correlation) in zip(row, matches, strict=True):
        panel.scatter(s[:, own], z[:, learned], s=5, color=BLUE, linewidths=0)
        panel.set(xlabel=f"true factor {own}", ylabel=f"learned column {learned}")
        panel.set_title(f"|correlation| {correlation:.3f}", fontsize="medium")
    return row
