"""The part of the page that says how close an embedding came, and who carries the excess."""

from collections.abc import Mapping, Sequence
from typing import Any

from cl_geometry.base.display import add, add_html
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.description import (
    caveats,
    diagnosis_blocks,
    listings,
    loss_table,
    score_table,
    shape_table,
)
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.evaluation.description import namer, worst_query_table
from cl_geometry.plot import comparisons
from cl_geometry.plot.embeddings import aligned_embeddings, similarity_maps, similarity_scatter
from cl_geometry.plot.optimum import cosine_histograms, optimum_map
from cl_geometry.report.page import Page

_LISTED_ROWS, _DRAWN_COLUMNS = 12, 3
_HEADLINES = {
    "objective": "The objective is the limit",
    "dimension": "The width is the limit",
    "training": "Training is the limit",
    "generalisation": "Generalisation is the limit",
    "encoder": "The encoder is far from the optimum",
    "temperature": "The temperature does not match",
    "classes": "Some classes are off",
    "collapse": "The embedding has collapsed",
    "order": "The rows seem not to line up",
    "labels": "Some labels seem wrong",
    "groups": "The embedding gives the groups away",
    "nothing": "The embedding is near the optimum",
}


def opening(
    page: Page, found: Comparison, diagnosis: str, texts: Sequence[Mapping[str, str]]
) -> None:
    """Show the scores of the task, then what to do, and then the queries that fail."""
    page.show(score_table(found))
    box = add(page.body, "section", kind=f"verdict {found.limited_by}")
    # With no held-out samples, nothing shows that more training would help.
    is_unproven = found.limited_by == "training" and not found.held_out
    add(box, "strong", _HEADLINES["encoder" if is_unproven else found.limited_by])
    add_html(box, diagnosis_blocks(diagnosis), heading="h2")
    if (last := found.held_out or found).evaluation.worst_queries:
        table = worst_query_table(last.evaluation, namer(last.target.weights, texts), _LISTED_ROWS)
        page.show(
            table._replace(title=table.title.replace("queries", "held-out queries"))
            if found.held_out
            else table
        )


def details(page: Page, points: Sequence[Any], found: Comparison) -> None:
    page.show(loss_table(found))
    if found.held_out:
        caption = "Training beside held-out samples. Each bar is the entropic gap."
        page.figure(caption, 1, lambda ax: comparisons.beside_held_out(found, ax=ax))
    _carriers(page, found)
    _shape(page, points, found)


def _carriers(page: Page, found: Comparison) -> None:
    if not found.worst_queries:  # Those have opened the page, by their ranking.
        page.show(*listings(found, _LISTED_ROWS))
    if found.by_range:
        for column in range(min(found.by_range[-1].column + 1, _DRAWN_COLUMNS)):
            caption = "The excess along the label. Each bar spans about a tenth of the samples."
            page.figure(
                caption, 1, lambda ax, k=column: comparisons.excess_by_label(found, k, ax=ax)
            )
    if found.by_class and len(found.by_class) > 1 and found.evaluation.task != "views":
        page.heading("Every class")
        caption = "The excess by class size. Each point is a class, and the worst are named."
        page.figure(caption, 1, lambda ax: comparisons.excess_by_size(found, ax=ax))
        page.figure(
            "The cosines between class means. Similar classes are next to each other, so groups "
            "show as blocks and merged classes as dark cells beside the diagonal.",
            1,
            lambda ax: comparisons.class_map(found, ax=ax),
            comparisons.map_size(len(found.by_class)),
        )


def _shape(page: Page, points: Sequence[Any], found: Comparison) -> None:
    page.show(shape_table(found), *caveats(found))
    if len(points) > 1:
        _towers(page, points, found.optimum)
        return
    if not found.shape_is_pinned:  # Pictures of one shape among many would mislead as its r² does.
        return
    (Z,) = points
    caption = "Similarities between samples, learned and predicted, on one scale."
    page.figure(caption, 2, lambda axes: similarity_maps(Z, found.target, axes=axes))
    page.figure(
        "Learned against predicted. Left, each pair's similarity; right, the embedding after the "
        "rigid motion that fits best.",
        2,
        lambda axes: (
            similarity_scatter(Z, found.target, ax=axes[0]),
            aligned_embeddings(Z, found.target, ax=axes[1]),
        ),
    )


def _towers(page: Page, Z: Any, optimum: Geometry) -> None:
    page.figure(
        "The cosines between the towers, learned and at the optimum. The loss falls as the two "
        "kinds of pair move apart.",
        2,
        lambda axes: cosine_histograms(optimum, Z, axes),
    )
    page.figure(
        "Each embedding on its own two main axes. A modality gap shows as two separate clouds.",
        2,
        lambda axes: (
            optimum_map(optimum, Z, axes[0]),
            optimum_map(optimum, None, axes[1]),
        ),
    )
