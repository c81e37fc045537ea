"""What a reader of some scores can do next, in sentences that rest on those scores alone."""

import math
from collections.abc import Iterator

from cl_geometry.base.wording import counted, short_label
from cl_geometry.core.scoring.evaluation.description import LOWER_IS_BETTER
from cl_geometry.core.scoring.evaluation.leaderboard import Leaderboard
from cl_geometry.core.scoring.evaluation.result import Evaluation

_NEXT_TO_NOTHING = 0.01  # of the loss
_WEAK = 0.5  # A class is weak if its accuracy is below this share of the balanced accuracy.


def next_steps(found: Evaluation) -> Iterator[str]:
    if found.explained < _NEXT_TO_NOTHING:
        yield (
            "The embedding explains almost none of the loss. Check first that its rows are in the "
            "order of the labels."
        )
        return
    if weak := [
        row for row in found.by_class or () if row.score < _WEAK * found.scores[found.main]
    ]:
        yield (
            f"Look at the {counted(len(weak), 'class', 'classes')} with under half the mean "
            "accuracy. Check their labels, or add samples of them."
        )
    if found.task == "retrieval" and (failed := int((found.by_sample.score == 0).sum())):
        yield (
            f"Read the {counted(failed, 'query', 'queries')} with no relevant document at the top. "
            "If the first wrong document does answer one, the judgements are incomplete."
        )
    if len(groups := [row for row in found.by_group or () if not math.isnan(row.score)]) > 1:
        order = sorted(groups, key=lambda row: row.score, reverse=found.main in LOWER_IS_BETTER)
        yield (
            f"The {found.main} runs from {order[0].score:.3g} in {short_label(order[0].group)!r} "
            f"to {order[-1].score:.3g} in {short_label(order[-1].group)!r}. Report it by group."
        )
    yield (
        "To see whether a change helps, put both models on a leaderboard. Its paired interval "
        "tells far smaller differences than these intervals do."
    )


def choice(board: Leaderboard) -> str:
    best, *others = board.rows
    name = repr(short_label(best.name))
    if others and others[0].within_noise is None:
        return f"Choose by a score that has an interval, such as {board[best.name].main}."
    if not (tied := [row for row in others if row.within_noise]):
        return f"Use {name}. If these samples chose it among many, score it again on new ones."
    narrowest = min([best, *tied], key=lambda row: row.dim)
    hint = f" The narrowest is {short_label(narrowest.name)!r}." * (narrowest is not best)
    return (
        f"These samples do not tell {name} from {counted(len(tied), 'other model')}. Choose among "
        f"them by their cost, or score more samples.{hint}"
    )
