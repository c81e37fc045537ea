"""Read the weights of two towers: a table of pairs, relevance judgements, or a matrix."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry import weights
from cl_geometry.base.arrays import EVERY, Floats, Indices
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.source import Source
from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.embeddings import read_ids
from cl_geometry.cli.inputs.label_options import TOWER_SCHEMES, LabelOptions
from cl_geometry.cli.inputs.objective import LoadedWeights, with_values
from cl_geometry.io.tables.column import NO_ID, Column, Mask, truth_as_numbers
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import find_ids, id_texts, require_distinct, rows_of
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.spellings import composed, note_alike_ids
from cl_geometry.io.tables.table import ReadOptions, Table, name_matcher, plain, title
from cl_geometry.io.tables.vectors import ColumnOptions, coordinates, spare_columns, stacked

_QUERY = re.compile(r"(q|query|question|topic|anchor|user|image)(id)?")
_DOCUMENT = re.compile(r"(p|doc|document|corpus|passage|positive|answer|item|caption|text)(id|no)?")
_SCORE = re.compile(r"score|rel|relevance|grade|label|rating|weight")


@dataclass(frozen=True)
class TowerOptions:
    direction: str | None = None
    hard_negatives: int | None = None
    bias: float | None = None
    documents: Path | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


_TAKEN = {
    "clip": {"direction", "hard_negatives"},
    "siglip": {"bias"},
    "two-tower": {"direction", "bias", "documents"},
}


def tower_scheme(labels: LabelOptions, options: TowerOptions) -> str | None:
    """Return the name of the chosen scheme if it has two towers. Refuse options that it lacks."""
    names = labels.schemes()
    scheme = next((name for name in names if name in TOWER_SCHEMES), None)
    if scheme and labels.ignore_label:
        raise ValueError(f"--scheme {scheme} has no labels to ignore; select its rows with --where")
    if scheme and len(names) > 1 and sorted(names) != ["matrix", "two-tower"]:
        raise ValueError(f"--scheme {scheme} does not combine with other schemes")
    if name := min(options.given().keys() - _TAKEN.get(scheme or "", set()), default=None):
        takers = " or ".join(own for own, taken in _TAKEN.items() if name in taken)
        raise ValueError(f"--{name.replace('_', '-')} needs --scheme {takers}")
    return scheme


def read_towers(
    path: Path,
    scheme: str,
    labels: LabelOptions,
    options: TowerOptions,
    reading: ReadOptions,
    embedded: Callable[[], Column | None] = lambda: None,
) -> LoadedWeights:
    """With no --documents, judgements are of the documents that ``embedded`` gives, if any."""
    is_asked = name_matcher([*labels.label, labels.id or ""])
    usual = _QUERY, _DOCUMENT, _SCORE
    reading = replace(
        reading, is_name=lambda cell: is_asked(cell) or any(n.fullmatch(plain(cell)) for n in usual)
    )
    notes, settings = list[str](), replace(options, documents=None).given()
    corpus = (
        read_ids(named, ColumnOptions(), reading, notes) if (named := options.documents) else None
    )
    with open_table(path, reading) as table:
        table.notes.extend(notes)
        if scheme != "two-tower":
            return _of_pairs(table.unstacked(), scheme, labels, settings)
        is_matrix = "matrix" in labels.schemes()
        if is_matrix or (not labels.label and _holds_a_matrix(table)):
            matrix, ids = _matrix(table, labels)
            return _loaded(weights.two_tower(matrix, **settings), "its own matrix", table, (), ids)
        return _of_judgements(table.unstacked(), labels, settings, corpus or embedded())


def _loaded(built: Any, about: str, table: Table, names: Any, ids: Any) -> LoadedWeights:
    loss = f"direction {built.direction}" if built.bias is None else f"sigmoid, bias {built.bias:g}"
    source = Source(built.sample_count, columns=names, ids=ids)
    return LoadedWeights(replace(built, source=source), f"{about} ({loss})", table.notes)


def _holds_a_matrix(table: Table) -> bool:
    """Say whether the file is one array, or has no header and too many columns for judgements."""
    is_wide = table.names is None and table.width > 4
    return table.sparse is not None or (table.of_arrays and table.width == 1) or is_wide


def _matrix(table: Table, labels: LabelOptions) -> tuple[Any, list[str] | None]:
    """Read the matrix, with the ids of its rows and then of its columns if it names both."""
    if table.sparse is not None:
        return table.sparse(), None
    places = table.select(labels.label) or coordinates(
        table, find_ids(table, labels.id), ColumnOptions(named_by="label")
    )
    matrix = stacked(map(table.read, places))[0]
    spare = [*spare_columns(table, places, len(matrix)).values()]
    if labels.id is False or len(spare) != 1 or len(places) != matrix.shape[1] or not table.names:
        return matrix, None
    return matrix, id_texts(spare[0]) + [table.names[place] for place in places]


def _of_pairs(
    table: Table, scheme: str, labels: LabelOptions, settings: dict[str, Any]
) -> LoadedWeights:
    """Read a row for each pair: its document alone, or its query, document and hard negatives."""
    places = table.select(labels.label) or ([0] if table.width == 1 else _usual_columns(table)[:2])
    columns, kept = _id_columns(table, places, labels)
    texts, names = [*map(id_texts, columns)], tuple(column.name for column in columns[:2])
    documents, about = texts[len(names) - 1], f"{scheme} on {names[-1]}"
    if negatives := len(texts[2:]):
        wanted = settings.get("hard_negatives", 0 if scheme == "siglip" else negatives)
        if wanted != negatives:
            raise ValueError(
                f"--label names {counted(negatives, 'column')} of hard negatives after the "
                f"query and the document, but this {scheme} takes {wanted}"
            )
        settings = settings | {"hard_negatives": negatives}
    built = getattr(weights, scheme)(np.array(documents, object), **settings)
    if len(columns) == 1:  # both files of embeddings then have a row for each pair
        own = find_ids(table, labels.id, skip=places)
        pair_ids = [] if own is None else [require_rows(table.read(own), len(kept))[kept]] * 2
        texts, names = [*map(id_texts, pair_ids)], tuple(column.name for column in pair_ids)
    elif len(set(texts[0])) < len(set(zip(texts[0], documents, strict=True))):
        table.notes.append(
            "some queries have several documents, which this scheme takes for one another's "
            "negatives, with a free point for each row; --scheme two-tower gives a query one point"
        )
    ids = [one for part in texts for one in part]
    return _loaded(built, about, table, names, ids if len(ids) == built.sample_count else None)


def _of_judgements(
    table: Table, labels: LabelOptions, settings: dict[str, Any], corpus: Column | None
) -> LoadedWeights:
    from scipy.sparse import coo_array

    as_matrix = ", or read it as an m × n matrix with --scheme two-tower,matrix"
    places = table.select(labels.label) or _usual_columns(table, as_matrix)
    if len(places) not in (2, 3):
        named = counted(len(places), "column")
        raise ValueError(f"--label must name a query, a document and perhaps a score, not {named}")
    (queries, documents), kept = _id_columns(table, places[:2], labels)
    scores = _scores(table, places[2], kept) if places[2:] else np.ones(len(queries))
    (query_ids, rows), (document_ids, columns) = _numbered(queries), _numbered(documents)
    if corpus is not None:
        require_distinct(corpus, id_texts(corpus))
        columns = rows_of(document_ids, corpus, f"{documents.name}")[columns]
        document_ids = id_texts(corpus)
    # A pair that is judged twice counts once, with its highest score.
    order = np.argsort(-scores, kind="stable")
    first = order[np.unique((rows * len(document_ids) + columns)[order], return_index=True)[1]]
    if repeats := len(scores) - len(first):
        table.notes.append(
            f"left out {counted(repeats, 'repeat')} of a pair, and kept its highest score"
        )
    pairs, shape = (rows[first], columns[first]), (len(query_ids), len(document_ids))
    built = weights.two_tower(coo_array((scores[first], pairs), shape), **settings)
    relevant = counted(int(np.count_nonzero(scores[first])), "relevant pair")
    about = f"{relevant} of {queries.name} and {documents.name}"
    return _loaded(built, about, table, (queries.name, documents.name), query_ids + document_ids)


def _usual_columns(table: Table, or_else: str = "") -> list[int]:
    """Find the query, the document and any score by their names, or else by their places."""
    if table.names is None and 2 <= table.width <= 4:
        places = [0, 2, 3] if table.width == 4 else list(range(table.width))  # TREC skips a column
    else:
        found = [
            [place for place, name in enumerate(table.names or ()) if usual.fullmatch(plain(name))]
            for usual in (_QUERY, _DOCUMENT, _SCORE)
        ]
        if [*map(len, found)] not in ([1, 1, 0], [1, 1, 1]):
            raise ValueError(
                f"name its query and its document with --label{or_else}: {table.contents}"
            )
        places = [place for own in found for place in own]
    roles = ", ".join(("query", "document", "score")[: len(places)])
    table.notes.append(
        f"took {listed([title(table.names, k) for k in places])} as {roles}; --label chooses others"
    )
    return places


def _id_columns(table: Table, places: list[int], labels: LabelOptions) -> tuple[list[Column], Mask]:
    """Return these columns without the rows that lack an id, and the mask of the rows kept."""
    columns = [table.read(place) for place in places]
    kept = np.ones(len(columns[0]), bool)
    kept = with_values([(c, NO_ID, "") for c in columns], kept, "id", labels, table.notes)
    columns = [own[kept].respelled(composed) for own in columns]
    for column in columns:
        note_alike_ids(column, table.notes)
    return columns, kept


def _scores(table: Table, place: int, kept: Mask) -> Floats:
    column = truth_as_numbers(require_rows(table.read(place), len(kept))[kept])
    column.single_values()
    scores = column.numbers().astype(np.float64)
    if count := int(np.count_nonzero(scores <= 0)):
        table.notes.append(
            f"took {counted(count, 'row')} whose {column.name} is 0 or less as not relevant"
        )
    return np.maximum(scores, 0)


def _numbered(column: Column) -> tuple[list[str], Indices]:
    """Return the distinct ids in the order of their first appearance, and each row's number."""
    coded = CodedLabels.joined([(id_texts(column), EVERY)])
    return coded.distinct.tolist(), coded.codes.astype(np.intp)
