"""Learned coordinates against the true factors."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_integer, as_rows
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.scoring.recovery import matched_columns
from cl_geometry.plot.canvas import BLUE, panels


def factor_scatter(Z: Any, factors: Any, *, samples: int = 500, axes: Any = None) -> Sequence[Axes]:
    """Draw each true factor against the column of Z that ``mcc`` matches with it.

    A recovered factor is a straight line. Each title gives the correlation over all rows.

    Args:
        Z: The learned embeddings, of shape (n, d).
        factors: The true factors, of shape (n, m).
        samples: The number of rows that are drawn, from the first on.
        axes: Matplotlib axes for each matched factor, or None for a new figure.

    Returns:
        The axes of each matched factor.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import factor_scatter
        >>> s = np.random.default_rng(0).random((50, 2))
        >>> axes = factor_scatter(s[:, ::-1], s, axes=Figure().subplots(1, 2))
        >>> axes[0].get_xlabel(), axes[0].get_ylabel()
        ('true factor 0', 'learned column 1')
    """
    samples = as_integer(samples, "samples")
    Z = in_order_of(Z, Source.of(factors), "Z", "factors")
    matches = list(zip(*matched_columns(Z, factors), strict=True))
    z, s = as_rows(Z, "Z")[:samples], as_rows(factors, "factors")[:samples]
    row = panels(axes, len(matches), width=2.6, height=2.6)
    for panel, (own, learned, correlation) in zip(row, matches, strict=True):
        panel.scatter(s[:, own], z[:, learned], s=5, color=BLUE, linewidths=0)
        panel.set(xlabel=f"true factor {own}", ylabel=f"learned column {learned}")
        panel.set_title(f"|correlation| {correlation:.3f}", fontsize="medium")
    return row
