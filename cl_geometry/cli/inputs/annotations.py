"""Read what is known of the samples beside their labels: their groups, and their texts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.cli.inputs.retrieval.layouts import for_layouts
from cl_geometry.cli.inputs.schemes import class_labels
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import find_ids, id_texts, is_id_name
from cl_geometry.io.tables.spellings import all_composed, composed
from cl_geometry.io.tables.table import ReadOptions, name_matcher, plain

_TEXT = re.compile(r"title|text|query|question|passage|contents?|body|sentence|caption")


def read_groups(
    path: Path, name: str, weights: Weights, reading: ReadOptions, verbatim: bool
) -> Any:
    """Return a column of the file of labels, with an entry for each sample or for each query."""
    source, is_judged = weights.source, weights.factors[0].name == "two_tower"
    assert source is not None
    names = [name, *source.columns]
    if weights.tower_count == 1:  # It knows its rows already.
        reading = replace(reading, is_name=name_matcher(names), where=())
    else:
        reading = for_layouts(reading, names, None)
    with open_table(path, reading) as table:
        column = (table := table.unstacked()).read(table.find(name))
        is_by_query = is_judged or (weights.tower_count > 1 and len(column) != len(weights))
        if is_by_query and source.ids and source.columns:
            place = table.find(source.columns[0].removeprefix("column "))
            queries = all_composed(id_texts(table.read(place)))
            first = {query: row for row, query in reversed([*enumerate(queries)])}
            column = column[np.array([first[one] for one in source.ids[: len(weights)]])]
        elif weights.tower_count == 1:
            column = column[source.kept]
        column.refuse_missing(column.missing(frozenset({""})), "give every row a group")
        return class_labels(column, verbatim)


def read_texts(
    paths: Sequence[Path], documents: Path | None, reading: ReadOptions
) -> list[dict[str, str]]:
    """Return the texts of the queries and of the documents by their ids. Either may be empty."""
    if len(paths) > 2:
        raise ValueError("give --texts at most twice: for the queries, and then for the documents")
    found = [_texts_in(path, reading, is_needed=True) for path in paths] or [{}]
    if len(found) == 1:
        found.append(_texts_in(documents, reading, is_needed=False) if documents else {})
    return found


def _texts_in(path: Path, reading: ReadOptions, is_needed: bool) -> dict[str, str]:
    def is_name(cell: str) -> bool:
        return is_id_name(cell) or bool(_TEXT.fullmatch(plain(cell)))

    with open_table(
        path, replace(reading.of_other_files(), is_name=is_name, guess_header=False, free_text=True)
    ) as table:
        places = [k for k, name in enumerate(table.names or ()) if _TEXT.fullmatch(plain(name))]
        places = [1] if not places and table.width == 2 else places
        if not places:
            if is_needed:
                raise ValueError(f"it needs a column of ids, and one named text: {table.contents}")
            return {}
        ids = id_texts(table.read(find_ids(table, None) or 0))
        texts = zip(*(id_texts(table.read(place)) for place in places), strict=True)
        return {composed(one): _joined(own) for one, own in zip(ids, texts, strict=True)}


def _joined(parts: Sequence[str]) -> str:
    """Many corpora repeat a document's title at the start of its text."""
    return " ".join(
        part
        for part, after in zip(parts, [*parts[1:], ""], strict=True)
        if not after.startswith(part)
    )
