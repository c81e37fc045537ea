"""The pages of ``evaluate``, ``leaderboard`` and ``head``, each of which opens with its scores."""

from collections.abc import Iterable, Sequence

from cl_geometry.base.display import Table, add, number, signed
from cl_geometry.base.wording import short_label
from cl_geometry.core.head.summary import HeadSummary
from cl_geometry.core.scoring.evaluation import advice, description
from cl_geometry.core.scoring.evaluation.description import Namer
from cl_geometry.core.scoring.evaluation.leaderboard import Leaderboard
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.plot.heads import head_curves
from cl_geometry.plot.leaderboards import ranking, ranking_size
from cl_geometry.report.page import Page

LISTED_ROWS = 10


def evaluation_report(
    found: Evaluation, title: str, about: str, notes: Sequence[str], name: Namer
) -> bytes:
    page = Page.titled(title, about, description.headline(found))
    page.show(description.headline(found), description.score_table(found))
    _ending(page, found, [*description.remarks(found), *advice.next_steps(found)], notes, name)
    return page.content()


def leaderboard_report(board: Leaderboard, about: str, notes: Sequence[str], name: Namer) -> bytes:
    page, best = Page.titled("Leaderboard", about, board.by), board[board.names[0]]
    page.show(board.headline(), board.table())
    if len(board) == 2:
        page.show(_before_and_after(board))
    caption = (
        "Each model's score. A bar is the paired 95% interval of its difference from the best, so "
        "one that reaches the dashed line is within noise."
    )
    page.figure(caption, 1, lambda ax: ranking(board, ax=ax), ranking_size(board))
    _ending(
        page,
        best,
        [advice.choice(board), *description.remarks(best)],
        notes,
        name,
        "the best model",
    )
    return page.content()


def head_report(summary: HeadSummary, title: str, about: str, notes: Sequence[str]) -> bytes:
    page = Page.titled(title, about, "a head")
    page.show(summary.headline(), *summary.tables(), *summary.remarks())
    caption = (
        "The held-out score against the penalty and the width. These folds chose the settings, so "
        "the peaks are a little high."
    )
    page.figure(caption, 2, lambda axes: head_curves(summary, axes=axes))
    page.notes(notes)
    return page.content()


def _before_and_after(board: Leaderboard) -> Table:
    """The two models are in the order in which they were given."""
    (first, before), (second, after) = board.evaluations.items()
    rows = []
    for name, own in after.details.items():
        change, ends = own.less(before.details[name])
        cells = number(before.scores[name]), number(own.value), signed(change)
        rows.append((name, *cells, description.interval_text(ends)))
    header = "score", short_label(first), short_label(second), "change", "95% interval"
    return Table(rows, range(1, 5), header, "Every score")


def _ending(
    page: Page,
    found: Evaluation,
    steps: Iterable[str],
    notes: Sequence[str],
    name: Namer,
    whose: str = "",
) -> None:
    box = add(page.body, "section", kind="verdict")
    add(box, "strong", "What to do")
    for step in steps:
        add(box, "p", step)
    for table in description.listings(found, name, LISTED_ROWS):
        page.show(table._replace(title=f"{table.title}, for {whose}") if whose else table)
    page.notes(notes)
