"""Read one file of embeddings for each tower, in the order of a geometry's rows and columns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import counted
from cl_geometry.cli.inputs.embeddings import read_ids
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.io.notes import carrying
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, rows_of
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions, open_vectors

_NAMES = "queries", "documents"


def read_tower_embeddings(
    paths: Sequence[Path],
    geometry: Geometry,
    options: ReadOptions,
    chosen: ColumnOptions,
    ids: Sequence[Path],
) -> tuple[list[Any], str, list[str]]:
    """Return U and V, what their rows were matched by, and the notes.

    Two files of ``ids``, or two names of arrays, belong to the two towers in turn.
    """
    if len(paths) != 2:
        raise ValueError(
            "the geometry has two towers, so give two files of embeddings: those of its queries, "
            "and then those of its documents"
        )
    if len(ids) not in (0, 2):
        raise ValueError("give --ids twice: for the queries, and then for the documents")
    if geometry.ids is None and (chosen.id or ids):
        raise ValueError("the geometry has no ids to match; write it from a table that has them")
    towers, matches, notes = [], [], []
    for tower, path in enumerate(paths):
        own = (
            replace(chosen, columns=chosen.columns[tower : tower + 1])
            if len(chosen.columns) == 2
            else chosen
        )
        rows, by, more = _read_tower(
            path, geometry, tower, options, own, ids[tower] if ids else None
        )
        towers.append(rows)
        matches.append(by)
        notes += [f"{_NAMES[tower]}: {note}" if type(note) is str else note for note in more]
    return towers, " and ".join(dict.fromkeys(matches)), notes


def _read_tower(
    path: Path,
    geometry: Geometry,
    tower: int,
    options: ReadOptions,
    chosen: ColumnOptions,
    ids: Path | None,
) -> tuple[Any, str, list[str]]:
    weights, source = geometry.problem.tower_weights, geometry.source
    count, wanted = (
        weights.shape[tower],
        geometry.ids and geometry.ids[weights.towers[tower].samples],
    )
    uses_ids = wanted and chosen.id is not False
    name = source.columns[tower] if source and source.columns else ""
    chosen = replace(
        chosen, id_like=name, first_names_rows=bool(uses_ids and not ids), some_rows=True
    )
    column, notes = (None, []) if ids is None else read_ids(ids, chosen, options.encoding)
    chosen = chosen if ids is None else replace(chosen, id=False)
    expected = (count, len(set(wanted or ()))) if column is None else (len(column),)
    with carrying(notes), open_vectors(path, options, chosen, expected) as vectors:
        if column is not None and len(column) != len(vectors.rows):
            raise ValueError(
                f"it has {len(vectors.rows):,} rows, but {ids} has {len(column):,} ids"
            )
        column = vectors.ids if column is None else column
        if wanted and uses_ids and column is not None:
            rows, by = _by_id(column, wanted, _NAMES[tower], vectors.notes), "id"
        elif uses_ids and weights.factors[0].name == "two_tower":
            # The order in which judgements first mention a document is seldom that of a corpus.
            raise ValueError(
                f"it has no ids, which the {_NAMES[tower]} of judgements need; give --ids twice, "
                "or --no-id if the rows are in the order in which the geometry's table names them"
            )
        elif len(vectors.rows) != count:
            has = counted(len(vectors.rows), "row")
            raise ValueError(f"it has {has}, but the geometry has {count:,} {_NAMES[tower]}")
        else:
            rows, by = np.arange(count), "order"
        vectors.require_finite(rows)
        vectors.require_nonzero(rows)
    return vectors.rows[rows], by, notes + vectors.notes


def _by_id(column: Column, wanted: list[str], name: str, notes: list[str]) -> Indices:
    found = all_composed(id_texts(column))
    if found == all_composed(wanted):  # a repeated id then has a row for each pair
        return np.arange(len(found))
    rows = rows_of(wanted, column, f"the geometry's {name}")
    if extra := len(found) - len(np.unique(rows)):
        as_negatives = "; realize with --documents to count them as negatives" * (name == _NAMES[1])
        notes.append(f"left out {counted(extra, 'row')} that the geometry lacks{as_negatives}")
    return rows
