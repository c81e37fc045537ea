"""The page for a geometry or a comparison has its verdict, advice, numbers and pictures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.display import Table, add, add_html, number
from cl_geometry.base.wording import counted, label_text, shortened
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.design.breakdown import gap_breakdown
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry.description import advice, optimum_table, remarks
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.weights.other_labels import has_views, label_namer
from cl_geometry.io.notes import Keyword, worded
from cl_geometry.plot.optimum import asked_beside_attained, optimum_map
from cl_geometry.report import comparison
from cl_geometry.report.page import Page

_TABULATED_CLASSES, _SHOWN_CLASSES = 1_000, 30
_EXPECTED = {
    Verdict.REALIZABLE: "Training can reach the entropic bound, with the shape shown below.",
    Verdict.DEGENERATE: "The loss does not settle the shape. Pass your encoder's width as {dim}.",
    Verdict.INCONSISTENT: "Training can at best reach a distorted shape, which is shown below.",
    Verdict.SATURATED: "The loss keeps pushing those pairs apart. Its best shape is shown below.",
    Verdict.UNDECIDED: "The entropic bound may be in reach. The best shape found is shown below.",
}


def html_report(
    geometry: Geometry,
    title: str,
    about: str,
    notes: Sequence[str],
    spell: Callable[[Keyword], str],
    suggestion: str | None,
    compared: tuple[Any, Comparison, Sequence[Mapping[str, str]]] | None = None,
) -> bytes:
    """Describe a geometry, or the embeddings, comparison and texts that ``compared`` has.

    ``spell`` writes a setting in the way that the page's reader would give it, and
    ``suggestion`` is the geometry's in that spelling.
    """
    page = Page.titled(title, about, geometry.verdict)
    if compared is None:
        _objective(page, geometry, spell(Keyword("dim")), suggestion)
        page.notes(notes)
        _optimum(page, geometry)
        return page.content()
    points, found, texts = compared
    comparison.opening(page, found, worded(found.diagnosis, spell), texts)
    page.notes(notes)
    comparison.details(page, points, found)
    page.heading("The objective")
    if (own := found.gap + found.dimension_cost) > found.negligible:
        _objective(page, geometry, spell(Keyword("dim")), suggestion)
        _optimum(page, geometry)
    else:
        page.show(
            f"Its optimum lies only {own:z.4f} nats above the entropic bound at this width, "
            "so it is not what limits the model."
        )
    return page.content()


def _objective(page: Page, geometry: Geometry, dim: str, suggestion: str | None) -> None:
    verdict = add(page.body, "section", kind=f"verdict {geometry.verdict}")
    add(verdict, "strong", f"The objective is {geometry.verdict}")
    add(verdict, "p", geometry.reason[:1].upper() + geometry.reason[1:])
    add(verdict, "p", _EXPECTED[geometry.verdict].format(dim=dim))
    add_html(verdict, advice(geometry, suggestion), heading="h2")


def _optimum(page: Page, geometry: Geometry) -> None:
    words = {True: "yes", False: "no", None: "unknown"}
    rows = [
        *optimum_table(geometry).rows,
        ("converged", words[geometry.converged], "the shape meets the optimality conditions"),
        ("unique", words[geometry.unique], "every optimum of this width has this shape"),
    ]
    if geometry.modality_gap is not None:
        rows.append(("modality gap", number(geometry.modality_gap), "between the towers' means"))
    page.show(Table(rows, {1}, title="The optimum"), *remarks(geometry))
    page.figure(
        "The weights beside the optimum's similarities. Under a realizable objective the two "
        "patterns are the same. Grey is no weight.",
        2,
        lambda axes: asked_beside_attained(geometry, axes),
    )
    caption = "The optimum on its two main axes. Points that meet here may lie apart on other axes."
    page.figure(caption, 1, lambda ax: optimum_map(geometry, ax=ax))
    # The number of a row says nothing to a reader, so only classes with labels are listed.
    weights = geometry.weights
    has_names = weights.tower_count == 1 and weights.labelled and not has_views(weights)
    if has_names and weights.class_count <= _TABULATED_CLASSES:
        _classes(page, geometry)


def _classes(page: Page, geometry: Geometry) -> None:
    sizes, has_gap = geometry.weights.class_sizes, geometry.gap > tolerances.INFIMUM
    shares = gap_breakdown(geometry).by_class / geometry.gap if has_gap else np.zeros(len(sizes))
    named = label_namer(geometry.weights)
    page.heading("Labels")
    if len(sizes) > _SHOWN_CLASSES:
        by = "largest share of the gap" if has_gap else "most samples"
        page.show(f"The {_SHOWN_CLASSES} of {counted(len(sizes), 'label')} with the {by}.")
    rows = [
        (
            shortened(label_text(named(geometry.class_names[k])), 200),
            f"{sizes[k]:,}",
            f"{geometry.within_cosine[k]:.3f}" if sizes[k] > 1 else "",
            f"{shares[k]:.1%}" if has_gap else "",
        )
        for k in np.lexsort((-sizes, -shares))[:_SHOWN_CLASSES]
    ]
    page.show(Table(rows, {1, 2, 3}, ("label", "samples", "cosine within", "share of the gap")))
