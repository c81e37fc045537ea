"""An ``Audit`` by the ids of its samples: as a table for a spreadsheet, and as JSON."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cl_geometry.cli.results import spreadsheet
from cl_geometry.core.audit.result import Audit
from cl_geometry.core.scoring.evaluation.description import row_ids
from cl_geometry.io.atomic import FileKind

KIND = FileKind.starting(
    "table of an audit", rb"\W*(id\W+label|finding\W+query\W+document)\W+probability"
)
Texts = Sequence[Mapping[str, str]]


def as_csv(found: Audit, texts: Texts) -> bytes:
    return spreadsheet((_of_pairs if found.task == "pairs" else _of_samples)(found, texts))


def _of_samples(found: Audit, texts: Texts) -> Iterator[list[Any]]:
    ids, copies = row_ids(found.weights, 0), dict[int, int]()
    for first, second in () if found.duplicates is None else found.duplicates.tolist():
        copies.setdefault(first, second)  # The pairs that conflict come first.
        copies.setdefault(second, first)
    hubs = set() if found.hubs is None else set(found.hubs.tolist())
    more = ["group"] * (found.groups is not None) + ["text"] * bool(texts[0])
    yield ["id", "label", "probability", "suggested", "duplicate_of", "conflict", "hub", *more]
    for row in np.argsort(-found.probability, kind="stable").tolist():
        label, suggested = (_cell(found, row, own) for own in (False, True))
        copy = (ids[copies[row]], found.conflict(row, copies[row])) if row in copies else ("", "")
        cells = [ids[row], label, _chance(found, row), suggested, *copy, "yes" * (row in hubs)]
        cells += [] if found.groups is None else [found.groups[row]]
        yield cells + [texts[0].get(ids[row], "")] * bool(texts[0])


def _cell(found: Audit, row: int, suggested: bool) -> Any:
    """A measure stays a number, with all its digits."""
    if found.task == "numbers" and found.suggested is not None and found.suggested.ndim == 1:
        return (
            found.suggested[row]
            if suggested
            else found.weights.classes[found.weights.class_index[row]]
        )
    return found.label_of(row, suggested)


def _chance(found: Audit, place: int) -> float | str:
    return "" if math.isnan(chance := float(found.probability[place])) else float(f"{chance:.4g}")


def _of_pairs(found: Audit, texts: Texts) -> Iterator[list[Any]]:
    queries, documents = (row_ids(found.weights, tower) for tower in (0, 1))
    has_texts = any(texts)

    def line(
        finding: str, query: str, column: int, chance: float | str = "", copy: str = ""
    ) -> list[Any]:
        own = [texts[0].get(query, ""), texts[1].get(documents[column], "")] * has_texts
        return [finding, query, documents[column], chance, copy, *own]

    yield [
        "finding",
        "query",
        "document",
        "probability",
        "duplicate_of",
        *["query_text", "document_text"] * has_texts,
    ]
    for place, (row, column) in enumerate(_rows(found.pairs)):
        yield line("positive", queries[row], column, _chance(found, place))
    yield from (line("to judge", queries[row], column) for row, column in _rows(found.outranking))
    yield from (line("duplicate", "", a, copy=documents[b]) for a, b in _rows(found.duplicates))
    yield from (line("hub", "", column) for column in _rows(found.hubs))


def _rows(array: np.ndarray | None) -> list[Any]:
    return [] if array is None else list(array.tolist())


def json_fields(found: Audit) -> dict[str, Any]:
    names = "task", "noise_rate", "left_out", "probability", "suggested", "pairs", "confusions"
    more = "duplicates", "conflicts", "hubs", "outranking"
    ids = [row_ids(found.weights, tower) for tower in range(found.weights.tower_count)]
    return {name: getattr(found, name) for name in names + more} | dict(
        zip(("ids", "column_ids"), ids, strict=False)
    )
