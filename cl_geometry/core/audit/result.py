"""``Audit``: what ``audit`` found, and what it says of itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.display import Block, Result, Table, number
from cl_geometry.base.wording import counted, short_label
from cl_geometry.core.audit.neighbourhoods import NEAREST
from cl_geometry.core.scoring.evaluation.description import PRINTED_ROWS, Namer, namer
from cl_geometry.core.scoring.evaluation.score import mean_of
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import label_namer

_UNSEEN = {
    "classes": "Swaps between alike classes look like their natural overlap, unless they are many.",
    "numbers": "A measure that is only a little wrong looks like an honest error.",
    "tags": "A tag that the features do not show cannot be checked.",
    "pairs": "A wrong document on the query's topic looks right, and missing pairs are not found.",
}


class Confusion(NamedTuple):
    """Two classes that the features mix up."""

    label: Any
    """One class."""
    other: Any
    """The other."""
    samples: int
    """How many samples of either are taken for the other."""


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """The labels or pairs that are probably wrong. Every number in it is an estimate."""

    task: str
    """It is ``"classes"``, ``"numbers"``, ``"tags"`` or ``"pairs"``."""
    probability: Floats
    """The chance that each sample's label is wrong, or for two towers each row of ``pairs``.

    It is NaN for a sample whose class has under three distinct samples, and for all samples if the
    features say nothing of the labels.
    """
    weights: Weights
    duplicates: Indices | None
    """The pairs of rows that are nearly the same point, of shape (m, 2); for two towers, columns.

    Those with different labels or in different groups come first, and then the closest.
    """
    conflicts: int
    """How many of the duplicates have different labels, or are in different groups."""
    hubs: Indices | None
    """The rows or columns that are among the 10 nearest of too many anchors, the worst first."""
    hub_counts: Indices | None
    outranking: Indices | None
    """For two towers, each (row, column) with no weight that the row ranks above all its positives.

    A query has up to 10. They are candidates to judge, and not errors.
    """
    pairs: Indices | None = None
    """For two towers, the (row, column) of each positive pair, with the most doubtful first."""
    suggested: Labels | None = None
    """Each sample's likeliest label, which is its own unless ``probability`` is over ½."""
    confusions: tuple[Confusion, ...] | None = None
    """For classes, up to 20 pairs of them, with the most often confused first."""
    groups: Labels | None = None

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels or pairs. It misses errors that look natural."""
        return mean_of(self.probability)

    @property
    def left_out(self) -> int:
        """How many samples or pairs have no probability."""
        return int(np.isnan(self.probability).sum())

    @property
    def suspects(self) -> Indices:
        """The rows whose ``probability`` is over ½, with the most doubtful first."""
        order = np.argsort(-self.probability, kind="stable")
        return np.asarray(order[self.probability[order] > 0.5])

    def _blocks(self) -> Iterator[Block]:
        yield from self.opening()
        yield from self.listings(namer(self.weights), PRINTED_ROWS)

    def opening(self) -> Iterator[str]:
        noun, count = "pair" if self.task == "pairs" else "label", len(self.probability)
        if math.isnan(self.noise_rate):
            yield (
                f"The features say too little of these {counted(count, noun)} to judge them. Check "
                "that the rows line up, or use better features."
            )
            return
        yield (
            f"Of {counted(count - self.left_out, noun)}, an estimated {self.noise_rate:.1%} are "
            f"wrong, and {len(self.suspects):,} are more likely wrong than right."
        )
        yield (
            f"{_UNSEEN[self.task]} So a low rate does not show that all is well. An encoder that "
            f"was trained on these {noun}s hides their errors too."
        )
        if self.left_out:
            yield f"It leaves out {counted(self.left_out, 'sample')} of a class too small to judge."

    def label_of(self, row: int, suggested: bool = False) -> str:
        labels, place = self.weights.classes, self.weights.class_index[row]
        label = self.suggested[row] if suggested and self.suggested is not None else labels[place]
        if self.task == "numbers":
            return ", ".join(f"{value:.6g}" for value in np.ravel(np.array(label, float)))
        return short_label(label_namer(self.weights)(label), 10**6)

    def listings(self, name: Namer, most: int) -> Iterator[Table]:
        order = np.argsort(-self.probability, kind="stable")[
            : len(self.probability) - self.left_out
        ]
        rows = [(*self._cells(k, name), number(self.probability[k], ".3f")) for k in order[:most]]
        header = ("query", "document") if self.task == "pairs" else ("sample", "label", "suggested")
        tables = [Table(rows, {len(header)}, (*header, "probability"), "The most doubtful")]
        rows = [
            (short_label(a), short_label(b), f"{n:,}") for a, b, n in (self.confusions or ())[:most]
        ]
        tables.append(
            Table(rows, {2}, ("class", "other", "samples"), "The classes that are confused most")
        )
        if self.duplicates is not None and self.hubs is not None and self.hub_counts is not None:
            rows = [
                (name(1, a), name(1, b), self.conflict(a, b)) for a, b in self.duplicates[:most]
            ]
            title = f"Near duplicates, of which there are {len(self.duplicates):,}"
            tables.append(Table(rows, (), ("one", "other", "conflict"), title))
            rows = [
                (name(1, k), f"{n:,}")
                for k, n in zip(self.hubs[:most], self.hub_counts, strict=False)
            ]
            title = f"Hubs, which are among the {NEAREST} nearest of too many anchors"
            tables.append(Table(rows, {1}, ("hub", "anchors"), title))
        if self.outranking is not None:
            firsts = np.unique(self.outranking[:, 0], return_index=True)[1][:most]
            rows = [(name(0, row), name(1, column)) for row, column in self.outranking[firsts]]
            title = (
                f"Some of {len(self.outranking):,} unjudged documents that outrank a query's own"
            )
            tables.append(Table(rows, (), ("query", "document"), title))
        return (table for table in tables if table.rows)

    def conflict(self, first: int, second: int) -> str:
        """Say how two duplicates differ, if they do."""
        if self.task == "pairs":
            own = self.weights.towers[1].class_index
            return "other judgements" * bool(own[first] != own[second])
        found = [[self.label_of(first), self.label_of(second)]]
        found += [] if self.groups is None else [[*map(str, self.groups[[first, second]])]]
        return "; ".join(
            " and ".join(map(short_label, both)) for both in found if both[0] != both[1]
        )

    def _cells(self, place: int, name: Namer) -> tuple[str, ...]:
        if self.pairs is not None:
            return name(0, self.pairs[place, 0]), name(1, self.pairs[place, 1])
        return name(0, place), *(short_label(self.label_of(place, own)) for own in (False, True))
