"""The figures of a ``ContrastiveHead``: its held-out score against the penalty and the width."""

import math
from typing import Any

from matplotlib.axes import Axes

from cl_geometry.base.wording import brief
from cl_geometry.core.head.summary import HeadSummary
from cl_geometry.plot.canvas import BLUE, GREY, panels


def head_curves(head: Any, *, axes: Any = None) -> list[Axes]:
    """Draw a head's cross-validated score against its penalty, and against its width.

    The curves are of the folds that chose the settings, so their peaks are a little high.

    Args:
        head: A fitted ``ContrastiveHead``, or its ``summary_``.
        axes: Two Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes of the penalty and those of the width.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import head_curves
        >>> labels = np.arange(60) % 3
        >>> X = np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.5, (60, 4))
        >>> head = clg.ContrastiveHead().fit(X, labels)
        >>> [ax.get_xlabel() for ax in head_curves(head, axes=Figure().subplots(1, 2))]
        ['penalty', 'width']
    """
    if not isinstance(summary := getattr(head, "summary_", head), HeadSummary):
        raise TypeError(f"head must be a fitted ContrastiveHead, got {brief(head)}")
    (left, right), (name, before, *_) = panels(axes, 2), summary.changes[0]
    penalties, scores = zip(*summary.by_penalty, strict=True)
    left.plot(scores, "o-", color=BLUE, label="head")
    left.axhline(before, color=GREY, ls="--", label="features")
    ticks = ["start" if math.isinf(penalty) else f"{penalty:g}" for penalty in penalties]
    left.set_xticks(range(len(ticks)), ticks)
    left.set(xlabel="penalty", ylabel=f"held-out {name}")

    widths, of_features, of_head = zip(*summary.by_width, strict=True)
    right.plot(widths, of_head, "o-", color=BLUE, label="head")
    right.plot(widths, of_features, "s--", color=GREY, label="principal axes of the features")
    right.set(xscale="log", xlabel="width", ylabel=f"held-out {name}")
    right.set_xticks(widths, map(str, widths))
    right.minorticks_off()
    for ax in left, right:
        ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return [left, right]
