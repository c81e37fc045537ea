"""``Entries``: what a table says of queries and documents, with one entry for each mention."""

from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.labels import object_array
from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.objective import with_values
from cl_geometry.cli.inputs.retrieval.layouts import ONLY_CANDIDATES, Roles
from cl_geometry.io.tables.column import NO_ID, Column, Mask, truth_as_numbers
from cl_geometry.io.tables.ids import id_texts
from cl_geometry.io.tables.lists import as_lists
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.spellings import composed, note_alike_ids
from cl_geometry.io.tables.table import Table


class Entries(NamedTuple):
    """They are in the order of the rows, and a row's documents come before its negatives."""

    queries: Labels
    documents: Labels
    rows: Indices
    is_negative: Mask
    """Whether an entry came in a column of negatives."""
    scores: Floats | None
    names: tuple[str, str, str]
    """The names of the columns of the queries, of the documents and of any scores."""
    layout: str | None

    def taken(self, kept: Mask) -> "Entries":
        pairs = self.queries[kept], self.documents[kept], self.rows[kept], self.is_negative[kept]
        return Entries(
            *pairs, None if self.scores is None else self.scores[kept], self.names, self.layout
        )

    def require_relevance(self) -> None:
        if self.layout in ONLY_CANDIDATES:
            raise ValueError(
                f"it has the layout {self.layout}, which does not say what is relevant; give the "
                "judgements in its place, and this file as --candidates"
                + ", or pass --layout scores if its last column is no rank"
                * (self.layout == "ms-marco-run")
            )


def read_entries(table: Table, roles: Roles, labels: LabelOptions) -> Entries:
    query, document, *negatives = (table.read(k) for k in roles.places[: 2 + len(roles.negatives)])
    lists = [as_lists(require_rows(own, len(query))) for own in (document, *negatives)]
    single = [own for own, found in zip([document, *negatives], lists, strict=True) if not found]
    # A list of negatives may be empty, but a row with no document says nothing.
    needed = [query, *single, *[document] * (lists[0] is not None and document.is_text)]
    gaps = [(own, NO_ID | {"[]"}, "") for own in needed]
    kept = with_values(gaps, np.ones(len(query), bool), "id", labels, table.notes)

    items = [
        _kept(found or (own, np.arange(len(own))), kept)
        for own, found in zip([document, *negatives], lists, strict=True)
    ]
    for (own, _), found in zip(items, lists, strict=True):
        if found and len(own):  # The cells of the other columns were checked above.
            own.refuse_missing(own.missing(frozenset({""})))
    rows = np.concatenate([own_rows for _, own_rows in items])
    order = np.argsort(rows, kind="stable")
    documents = np.concatenate([ids_in(own, table.notes) for own, _ in items])
    queries = ids_in(query[kept], table.notes)[(np.cumsum(kept) - 1)[rows]]
    scores = [require_rows(table.read(place), len(kept)) for place in roles.scores]
    return Entries(
        queries[order],
        documents[order],
        rows[order],
        order >= len(items[0][1]),
        _scores(scores, kept, rows) if scores else None,
        (query.name, document.name, " and ".join(own.name for own in scores)),
        roles.layout,
    )


def _kept(items: tuple[Column, Indices], kept: Mask) -> tuple[Column, Indices]:
    column, rows = items
    return (column, rows) if kept.all() else (column[kept[rows]], rows[kept[rows]])


def ids_in(column: Column, notes: list[str]) -> Labels:
    """Return a column's ids as text, and note any two that are spelled nearly alike."""
    if not len(column):
        return object_array([])
    note_alike_ids(column := column.respelled(composed), notes)
    return object_array(id_texts(column))


def _scores(columns: list[Column], kept: Mask, entry_rows: Indices) -> Floats:
    """Read a score for each entry. A row's scores are taken from its columns in turn."""
    items = [_kept(as_lists(own) or (own, np.arange(len(own))), kept) for own in columns]
    rows = np.concatenate([own_rows for _, own_rows in items])
    given, needed = (np.bincount(own, minlength=len(kept)) for own in (rows, entry_rows))
    if (wrong := given != needed).any():
        first, names = int(wrong.argmax()), listed([own.name for own in columns])
        raise ValueError(
            f"{columns[0].places[[first]]} has {counted(needed[first], 'document')}, but "
            f"{counted(given[first], 'score')} in {names}; --label must name a query, a document, "
            "any negatives, and perhaps a score for each of those"
        )
    values = np.concatenate([truth_as_numbers(own).numbers() for own, _ in items if len(own)])
    return values.astype(np.float64)[np.argsort(rows, kind="stable")]
