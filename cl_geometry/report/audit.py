"""The page of ``audit``: the estimated noise, how the doubts are spread, and what to check."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.display import add
from cl_geometry.core.audit.result import Audit
from cl_geometry.core.scoring.evaluation.description import Namer
from cl_geometry.plot.canvas import BLUE, GREY
from cl_geometry.report.page import Page

_LISTED_ROWS = 20


def audit_report(found: Audit, title: str, about: str, notes: Sequence[str], name: Namer) -> bytes:
    page, (headline, *caveats) = Page.titled(title, about, "an audit"), found.opening()
    box = add(page.body, "section", kind="verdict")
    add(box, "strong", headline)
    for caveat in caveats:
        add(box, "p", caveat)
    page.show(*found.listings(name, _LISTED_ROWS))
    if not math.isnan(found.noise_rate):
        caption = (
            "The errors that checking would find. The curve is the sum of the probabilities, from "
            "the most doubtful on, so stop checking where it flattens."
        )
        page.figure(caption, 1, lambda ax: _expected_errors(found, ax))
    page.notes(notes)
    return page.content()


def _expected_errors(found: Audit, ax: Axes) -> None:
    totals = np.append(0, np.cumsum(-np.sort(-found.probability[~np.isnan(found.probability)])))
    shown = min(max(int(4 * totals[-1]), _LISTED_ROWS), len(totals))
    ax.plot(totals[:shown], color=BLUE)
    ax.axhline(totals[-1], color=GREY, ls="--", label="all that are expected")
    ax.set(xlabel="rows checked", ylabel="errors expected among them")
    ax.legend(frameon=False, loc="lower right")
