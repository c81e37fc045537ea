"""What an ``Evaluation`` says of itself, in print, in a notebook and in the report."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.display import Block, Table, number, signed
from cl_geometry.base.wording import counted, short_label
from cl_geometry.core.scoring.evaluation.measures import NEIGHBOURS
from cl_geometry.core.weights.lazy import Weights

if TYPE_CHECKING:
    from cl_geometry.core.scoring.evaluation.result import Evaluation

PRINTED_ROWS, _LONGEST_TEXT = 5, 130
LOWER_IS_BETTER = frozenset({"mae", "loss", "alignment", "uniformity", "group_leakage"})
_MEANINGS = {
    "balanced_accuracy": "the mean accuracy of a class",
    "accuracy": "by the nearest class mean",
    "precision@1": "how often the nearest neighbour is a positive",
    "map@r": "how well the positives are ranked",
    "mae": f"the error of the mean label of the {NEIGHBOURS} nearest",
    "ndcg": "how well the top of the list is ordered",
    "recall": "the share of the positives that are found",
    "mrr": "1 over the rank of the first positive",
    "alignment": "the squared distance between views",
    "uniformity": "lower if the samples are spread evenly",
    "rankme": "the dimensions in use, without centring",
    "lidar": "the dimensions that tell samples apart",
    "explained": "the share of the loss that has been learned",
    "effective_rank": "the dimensions in use",
    "group_leakage": "how well the group can be read off",
}

Namer = Callable[[int, int], str]
"""A function from the number of a tower, with the anchors' first, and a row of it to its name."""


def namer(weights: Weights, texts: Sequence[Mapping[str, str]] | None = None) -> Namer:
    """Name a row by its id, or else by its number. Its text follows if ``texts`` has one."""
    side, ids = weights.sides[0], cache(partial(row_ids, weights))

    def name(role: int, row: int) -> str:
        tower = (side.candidates if role else side.anchors).number
        own = ids(tower)[row]
        if texts is None:
            return short_label(own)
        text = texts[tower].get(own)
        return short_label(f"{own}: {text}" if text else own, _LONGEST_TEXT)

    return name


def row_ids(weights: Weights, tower: int) -> list[str]:
    """Return the id of each sample of a tower, or else its row from 0 in the user's table."""
    source, own = weights.source, weights.towers[tower]
    if source and (ids := source.sample_ids):
        return ids[own.samples]
    has_rows = source and weights.tower_count == 1
    return [*map(str, source.kept.tolist() if source and has_rows else range(len(own.class_index)))]


def describe_evaluation(
    found: "Evaluation", name: Namer | None = None, most: int = PRINTED_ROWS
) -> Iterator[Block]:
    yield headline(found)
    yield score_table(found)
    yield from remarks(found)
    yield from listings(found, name, most)


def headline(found: "Evaluation") -> str:
    main, against = found.main, ""
    if found.task != "retrieval":
        against = (
            f", against a gallery of {found.gallery:,}"
            if found.gallery
            else ", each against the others"
        )
    name = "share explained" if main == "explained" else main
    return f"The {name} is {number(found.scores[main])} on {size_of(found)}{against}."


def size_of(found: "Evaluation", count: int | None = None) -> str:
    nouns = ("query", "queries") if found.task == "retrieval" else ("sample", "samples")
    return counted(found.samples - found.left_out if count is None else count, *nouns)


def meaning_of(name: str) -> str:
    if name.startswith("columns/"):
        return "the same, with the towers' roles swapped"
    return _MEANINGS.get(name) or _MEANINGS.get(name.partition("@")[0], "")


def interval_text(ends: tuple[float, float] | None) -> str:
    return "" if ends is None else f"{number(ends[0])} to {number(ends[1])}"


def score_table(found: "Evaluation") -> Table:
    rows = [
        (
            name,
            number(value),
            interval_text(found.details[name].interval()),
            meaning_of(name) or at_temperature(found),
        )
        for name, value in found.scores.items()
    ]
    return Table(rows, {1}, ("score", "value", "95% interval", ""))


def at_temperature(found: "Evaluation") -> str:
    bias = "" if found.bias is None else f" and a bias of {found.bias:.3g}"
    best = found.best_temperature
    ends = {0.0: "as τ falls to 0", math.inf: "as τ grows", None: "at any τ"}
    if found.temperature is not None:
        return f"at τ = {found.temperature:g}{bias}" + (
            f"; the best is {best:.3g}" if best not in ends else ""
        )
    return ends.get(best) or f"at the best τ, which is {best:.3g}{bias}"


def remarks(found: "Evaluation") -> Iterator[str]:
    if found.left_out:
        why = {
            "retrieval": "with no relevant document",
            "classes": "of a class with no other sample",
        }
        reason = (
            "of a class that the gallery lacks"
            if found.gallery and found.task == "classes"
            else why.get(found.task, "with no positive")
        )
        yield f"The scores leave out {size_of(found, found.left_out)} {reason}."
    if found.estimated:
        drawn = size_of(found, int(np.sum(~np.isnan(found.by_sample.score))))
        yield f"The scores are estimated from {drawn}, drawn at random."
    if found.task == "views":
        yield "These scores depend on the augmentation, so compare models only on the same views."
    if (found.group_leakage or 0) >= tolerances.LEAKED:
        yield leakage_text(found)


def leakage_text(found: "Evaluation") -> str:
    return (
        f"The embedding gives the groups away: a linear probe avoids {found.group_leakage:.0%} of "
        "the errors that the labels alone make. Test on a group that training has not seen, and "
        "keep the group out of the weights."
    )


def listings(found: "Evaluation", name: Namer | None, most: int) -> Iterator[Table]:
    """The groups, classes and queries that do worst."""
    sign, main = -1 if found.main in LOWER_IS_BETTER else 1, found.main

    def worst(rows: Any, count: int) -> Any:
        return sorted(rows, key=lambda row: (math.isnan(row.score), sign * row.score))[:count]

    if found.by_group:
        has_bias = found.by_group[0].bias is not None
        rows = [
            (
                *_cells(row),
                *[", ".join(map(signed, np.ravel(row.bias or 0.0)))] * has_bias,
            )
            for row in worst(found.by_group, 4 * most)
        ]
        header = "group", "samples", main, "loss", *["bias"] * has_bias
        title = (
            "Each group"
            if len(rows) == len(found.by_group)
            else f"The worst of {len(found.by_group):,} groups"
        )
        yield Table(rows, range(1, 5), header, title)
    if classes := [row for row in worst(found.by_class or (), most) if row.score < 1]:
        header = "class", "samples", "accuracy", "loss"
        yield Table(
            [*map(_cells, classes)], range(1, 4), header, "The classes with the lowest accuracy"
        )
    if found.worst_queries:
        yield worst_query_table(found, name or (lambda _, row: str(row)), most)


def worst_query_table(found: "Evaluation", name: Namer, most: int) -> Table:
    rows = [
        (
            name(0, one.row),
            number(one.score),
            *("-" if row is None else name(1, row) for row in one[2:]),
        )
        for one in (found.worst_queries or ())[:most]
    ]
    header = "query", found.main, "first wrong document", "missed document"
    return Table(rows, {1}, header, "The queries that are ranked worst")


def _cells(row: Any) -> tuple[str, ...]:
    return short_label(row[0]), f"{row.samples:,}", number(row.score), number(row.loss)
