"""``HeadSummary``: what a head gains on held-out samples, and how it was fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cl_geometry.base.display import Block, Result, Table, number, signed
from cl_geometry.base.wording import counted
from cl_geometry.core.scoring.evaluation.description import LOWER_IS_BETTER, interval_text


class ScoreChange(NamedTuple):
    """One cross-validated score, before and after the head."""

    name: str
    """The name of the score."""
    before: float
    """Its value for the untouched features."""
    after: float
    """Its value for the head."""
    interval: tuple[float, float] | None
    """The paired 95% interval of ``after - before``, or None if the score has none."""


class SizeChange(NamedTuple):
    """The mean accuracy of a third of the classes, which are sorted by their sizes."""

    smallest: int
    """The number of samples in the smallest of these classes."""
    largest: int
    """That in the largest."""
    classes: int
    """How many classes they are."""
    before: float
    """Their accuracy with the untouched features."""
    after: float
    """Their accuracy with the head."""


class PenaltyScore(NamedTuple):
    """The main score at one penalty, on the folds that chose the penalty."""

    penalty: float
    """The penalty. It is inf for the start, before any descent."""
    score: float
    """The mean of the main score over the folds."""


class WidthScore(NamedTuple):
    """The main score at one width, on the folds that chose the settings."""

    dim: int
    """The width."""
    before: float
    """The score of the features' leading principal axes."""
    after: float
    """The score of the best head's. A head that is fitted at this ``dim`` may do better."""


@dataclass(frozen=True, eq=False, repr=False)
class HeadSummary(Result):
    """What ``ContrastiveHead.fit`` found. Print it, or the head itself, to read it."""

    changes: tuple[ScoreChange, ...]
    """Each score before and after, with the main one first.

    Every fold is scored with settings that were chosen without it, so the choice does not flatter
    these estimates. They are of heads with fewer samples than the final one, which is likely to
    gain a little more.
    """
    is_untouched: bool
    """Whether no head beat the features, so that the map keeps them or their principal axes."""
    certainty: str
    """It is ``"proved"`` if the map is within 0.000001 nats of the optimum at its settings.

    Only two towers have that proof. Otherwise it is ``"found"``, and a better map may exist.
    """
    dim: int
    """The width of the output."""
    moves_documents: bool
    """Whether there are two towers, and an index of the documents has to be built again."""
    temperature: float | None
    """The τ of the descent, or None if there was none."""
    penalty: float | None
    """The penalty of the descent, or None if there was none."""
    shrinkage: float | None
    """The shrinkage of the start, from 0 to 1. It is None for two towers, and if untouched."""
    is_standardised: bool
    """Whether the start took the columns at one scale."""
    task: str
    """The task, as in ``Evaluation``."""
    folds: int
    """The number of folds."""
    has_groups: bool
    """Whether ``groups`` were kept together."""
    holds_out_classes: bool
    """Whether most classes could not be split, so that each fold held out whole classes."""
    samples: int
    """The number of samples, or for two towers of queries."""
    left_out: int
    """How many of them were trained on but never scored, as those of a tiny class are."""
    by_size: tuple[SizeChange, ...]
    """For a long tail, the accuracy of each third of the classes, with the rarest first."""
    by_penalty: tuple[PenaltyScore, ...]
    """The main score at each penalty that was tried."""
    by_width: tuple[WidthScore, ...]
    """The main score at widths that double up to the head's own."""

    @property
    def within_noise(self) -> bool:
        """Whether these samples fail to tell the head's main score from the features'."""
        ends = self.changes[0].interval
        return ends is None or ends[0] <= 0 <= ends[1]

    def _blocks(self) -> Iterator[Block]:
        yield self.headline()
        yield from self.tables()
        yield from self.remarks()

    def headline(self) -> str:
        name, before, after, _ = self.changes[0]
        if self.is_untouched:
            return (
                f"A head will not help: none beat the held-out {name} of {number(before)} that the "
                "features have, so they are kept."
            )
        text = f"The head takes the held-out {name} from {number(before)} to {number(after)}"
        if self.within_noise:
            return f"{text}, which is within noise."
        if _is_worse(self.changes[0]):
            return f"{text}, which is worse, so keep the features."
        return f"{text}, which is beyond noise."

    def tables(self) -> Iterator[Table]:
        if self.is_untouched:
            return
        rows = [(one.name, *_cells(one), interval_text(one.interval)) for one in self.changes]
        yield Table(rows, range(1, 5), ("score", "features", "head", "change", "95% interval"))
        if self.by_size:
            rows = [
                (f"{one.smallest:,} to {one.largest:,}", f"{one.classes:,}", *_cells(one))
                for one in self.by_size
            ]
            header = "samples in a class", "classes", "features", "head", "change"
            yield Table(rows, range(1, 5), header, "The accuracy by the size of the class")

    def remarks(self) -> Iterator[str]:
        nouns = ("query", "queries") if self.task == "retrieval" else ("sample", "samples")
        kept = " that keep each group whole" * self.has_groups
        kept = " that hold out whole classes" if self.holds_out_classes else kept
        yield (
            f"These scores are estimated by {self.folds} folds{kept}, on "
            f"{counted(self.samples - self.left_out, *nouns)}."
            + " Each fold's settings were chosen without it."
            * (not self.is_untouched)
        )
        if self.left_out:
            why = (
                "of a class too small for the folds"
                if self.task == "classes"
                else "with no positive"
            )
            yield f"They leave out {counted(self.left_out, *nouns)} {why}."
        if worse := [one.name for one in self.changes[1:] if _is_worse(one)]:
            yield f"It makes {', '.join(worse)} worse, so keep the features if you rely on that."
        if self.task == "retrieval" and not (self.has_groups or self.is_untouched):
            yield "If queries share topics, new topics may gain less. Pass the topics as groups."
        if not self.is_untouched:
            yield f"The head has a width of {self.dim:,}. {self._method()}"

    def _method(self) -> str:
        if self.penalty is None:
            return "It is the start in closed form, which is not proved to be optimal."
        at = f"at τ = {self.temperature:.2g} with a penalty of {self.penalty:g}"
        text = f"Descent found it {at}, and a better one may exist."
        text = f"It is proved optimal {at}." if self.certainty == "proved" else text
        keeps_index = self.task == "retrieval" and not self.moves_documents
        return text + " Only the queries move, so your index stays valid." * keeps_index


def _cells(change: ScoreChange | SizeChange) -> tuple[str, ...]:
    return number(change.before), number(change.after), signed(change.after - change.before)


def _is_worse(change: ScoreChange) -> bool:
    """Say whether a score got worse beyond noise."""
    low, high = change.interval or (0, 0)
    return low > 0 if change.name in LOWER_IS_BETTER else high < 0
