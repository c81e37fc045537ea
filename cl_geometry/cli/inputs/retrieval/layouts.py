"""The layouts in which retrieval data comes, and how each is recognised."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, ranks_within
from cl_geometry.base.labels import encode_labels
from cl_geometry.io.tables.column import truth_as_numbers
from cl_geometry.io.tables.grid import HEAD_ROWS
from cl_geometry.io.tables.ids import guess_ids, id_texts
from cl_geometry.io.tables.lists import as_lists
from cl_geometry.io.tables.numerals import as_number, is_number
from cl_geometry.io.tables.table import ReadOptions, Table, name_matcher, plain

QUERY, DOCUMENT, NEGATIVE, SCORE, UNUSED = "query", "document", "negative", "score", "unused"

BY_PLACE = {
    "scores": (QUERY, DOCUMENT, SCORE),
    "trec-qrels": (QUERY, UNUSED, DOCUMENT, SCORE),
    "trec-run": (QUERY, UNUSED, DOCUMENT, UNUSED, SCORE, UNUSED),
    "ms-marco-triples": (QUERY, DOCUMENT, NEGATIVE),  # Any further columns are negatives too.
    "ms-marco-run": (QUERY, DOCUMENT, UNUSED),
    "ms-marco-top1000": (QUERY, DOCUMENT, UNUSED, UNUSED),
}
"""The role of each column in the layouts that have no header."""

BY_NAME = {
    "beir": {QUERY: "queryid", DOCUMENT: "corpusid", SCORE: "score"},
    "sentence-transformers": {
        QUERY: "anchor",
        DOCUMENT: "positive",
        NEGATIVE: r"negative\d*",
        SCORE: "labels?|scores?",
    },
    "bge": {QUERY: "query", DOCUMENT: "pos", NEGATIVE: "neg"},
    "tevatron": {
        QUERY: "queryid",
        DOCUMENT: "positive(passages|documentids)",
        NEGATIVE: "negative(passages|documentids)",
    },
}
"""The names of the columns in the layouts that have a header, in lower case and unpunctuated."""

LAYOUTS = (*BY_NAME, *BY_PLACE)
ONLY_CANDIDATES = ("ms-marco-run", "ms-marco-top1000")
"""These list what a retriever found, and do not say how relevant it is."""

_DOCUMENTS = "p|doc|document|corpus|passage|pos|positive|answer|item|caption|text"
_USUAL = {
    QUERY: "(q|query|question|topic|anchor|user|image)(id)?",
    DOCUMENT: f"({_DOCUMENTS})s?(ids?|no)?|positive(passage|doc|document)s?(ids?)?",
    NEGATIVE: rf"(hard)?neg(ative)?s?({_DOCUMENTS})?s?(ids?)?\d*",
    SCORE: "scores?|rel|relevance|grade|labels?|rating|weight",
}
_HIGHEST_GRADE = 10  # A whole number above this may well be an id.
_TREC_LINE = re.compile(r"\S+\s+(Q0|[0-9.]+)\s+\S+\s+-?[0-9]+(\s+\S+\s+\S+)?")


class Roles(NamedTuple):
    """The places of a table's columns, by what they hold."""

    query: int
    document: int
    negatives: list[int]
    scores: list[int]
    layout: str | None = None

    @classmethod
    def of(cls, roles: dict[int, str], layout: str | None = None) -> "Roles":
        query, document, negatives, scores = (
            [place for place, own in roles.items() if own == role] for role in _USUAL
        )
        return cls(query[0], document[0], negatives, scores, layout)

    @property
    def places(self) -> list[int]:
        return [self.query, self.document, *self.negatives, *self.scores]


def for_layouts(reading: ReadOptions, names: Sequence[str], layout: str | None) -> ReadOptions:
    """Return the options with which a table of any layout is opened. ``names`` were asked for."""
    is_asked = name_matcher(names)

    def is_name(cell: str) -> bool:  # A cell such as neg1 may be an id, so it marks no header.
        return is_asked(cell) or role_of(cell) in (QUERY, DOCUMENT, SCORE)

    header = False if layout in BY_PLACE and reading.header is None else reading.header
    return replace(reading, is_name=is_name, header=header, is_trec=_is_trec, free_text=True)


def _is_trec(start: str) -> bool:
    """With tabs, a query such as "flight 93" must not pass for a query and an iteration."""
    lines = [line.strip() for line in start.splitlines()[:-1] or [start]]
    lines = [line for line in lines if line and not line.startswith("#")][:HEAD_ROWS]
    found = [_TREC_LINE.fullmatch(line) for line in lines]
    return bool(lines) and all(
        own and (own[1] in ("0", "Q0") or "\t" not in own[0]) for own in found
    )


def role_of(name: str) -> str | None:
    return next((role for role, usual in _USUAL.items() if re.fullmatch(usual, plain(name))), None)


def ids_of_corpus(table: Table) -> int | None:
    """MS MARCO's collection has no header, and its ids count from 0 as a mere index would."""
    if table.names is None and any(" " in cell for cell in table.first_texts(1)):
        table.notes.append("took column 0 as the ids of the documents; --id chooses others")
        return 0
    return guess_ids(table)


def holds_numbers(table: Table, place: int) -> bool:
    """Most cells decide, so that a damaged score is refused and not taken for an id."""
    if (column := table.readable(place)) is None:
        return False
    first = column[:HEAD_ROWS]
    items = truth_as_numbers((as_lists(first) or (first,))[0])
    return not items.is_text or 2 * sum(map(is_number, items.values.tolist())) >= len(items)


def roles_by_name(table: Table, layout: str | None, or_else: str) -> Roles:
    names = [*map(plain, table.names or ())]
    # Beside a plain column of documents, pos is likely a position, and answers something else.
    doubtful = {own for own in names if re.fullmatch(f"pos|({_DOCUMENTS})s", own)}
    if any(role_of(own) == DOCUMENT for own in {*names} - doubtful):
        names = ["" if own in doubtful else own for own in names]
    known = [name for name in BY_NAME if layout in (None, name)]
    for name in [*known, *[None] * (layout not in BY_NAME)]:
        patterns = BY_NAME[name] if name else _USUAL
        found = {
            role: [k for k, own in enumerate(names) if re.fullmatch(patterns.get(role, "$^"), own)]
            for role in _USUAL
        }
        if len(found[QUERY]) == len(found[DOCUMENT]) == 1:
            # A known layout with a further column of negatives or of scores still has those read.
            usual = {k: role_of(own) for k, own in enumerate(names)}
            negatives = found[NEGATIVE] or [k for k, own in usual.items() if own == NEGATIVE]
            scores = found[SCORE] or [k for k, own in usual.items() if own == SCORE]
            scores = [] if negatives else scores  # A positive needs no score to be one.
            if len(scores) < 2:
                return Roles(found[QUERY][0], found[DOCUMENT][0], negatives, scores, name)
    lacking = f"it lacks the columns of {layout}; " * (layout in BY_NAME)
    raise ValueError(
        f"{lacking}name its query and its document with --label{or_else}: {table.contents}"
    )


def roles_by_place(table: Table, layout: str | None) -> Roles:
    if layout is None and table.width == 2:
        return Roles(0, 1, [], [])
    layout = layout or layout_by_looks(table)
    if layout not in BY_PLACE:
        raise ValueError(f"name its query and its document with --label: {table.contents}")
    roles = BY_PLACE[layout]
    roles += (NEGATIVE,) * (table.width - len(roles)) * (roles[-1] == NEGATIVE)
    if len(roles) != table.width:
        raise ValueError(f"the layout {layout} has {len(roles)} columns, but {table.contents}")
    return Roles.of(dict(enumerate(roles)), layout)


def layout_by_looks(table: Table) -> str | None:
    """Recognise a table that has no header by its cells. Ask where they allow several layouts."""
    numeric = [holds_numbers(table, place) for place in range(min(table.width, 6))]
    if table.width == 6 and numeric[3] and numeric[4]:
        second = {*map(str.upper, table.first_texts(1))}
        if second == {"Q0"} or (len(second) == 1 and not numeric[5]):
            return "trec-run"
    if table.width > 2 and not any(numeric[1:]):
        return "ms-marco-triples"
    if table.width == 4:
        if numeric[3] and numeric[1] and _may_be_ids(_first_numbers(table, 1)):
            raise ValueError(_could_be("its second column has large numbers", "trec-qrels"))
        return "trec-qrels" if numeric[3] else "ms-marco-top1000"
    if table.width != 3 or not numeric[2]:
        return "ms-marco-triples" if table.width == 3 else None
    last = _first_numbers(table, 2)
    places = ranks_within(encode_labels(id_texts(table.read(0)[: len(last)]))[1])
    if last.max() > 2 and any(np.array_equal(last, places + first) for first in (0, 1)):
        return "ms-marco-run"
    refuse_ids_as_scores(table, 1, 2)
    return "scores"


def refuse_ids_as_scores(table: Table, document: int, score: int) -> None:
    """The ids of negatives are numbers only if those of the documents are."""
    if holds_numbers(table, document) and _may_be_ids(_first_numbers(table, score)):
        raise ValueError(_could_be(f"its column {score} could hold scores or ids", "scores"))


def _first_numbers(table: Table, place: int) -> Floats:
    return np.array([*map(as_number, id_texts(table.read(place)[:HEAD_ROWS]))])


def _may_be_ids(numbers: Floats) -> bool:
    return bool((numbers == numbers.round()).all() and numbers.max() > _HIGHEST_GRADE)


def _could_be(doubt: str, layout: str) -> str:
    return (
        f"{doubt}; pass --layout {layout} if it ends in scores, or --layout ms-marco-triples if "
        "it ends in the ids of negatives"
    )


def refuse_ids_as_weights(matrix: Floats) -> None:
    """Nothing but the size of its entries tells a matrix from a table of ids."""
    first = matrix[:HEAD_ROWS]
    if 3 * np.count_nonzero((first == first.round()) & (first > _HIGHEST_GRADE)) >= first.size:
        raise ValueError(
            "its large whole numbers could be weights or ids; pass --scheme two-tower,matrix if "
            "they are weights, or --layout ms-marco-triples if each row has a query, its positive "
            "and its negatives, or name the columns with --label"
        )
