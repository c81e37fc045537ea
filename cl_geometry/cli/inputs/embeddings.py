"""Read a file of embeddings, in the order of a geometry's samples."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.alignment import (
    USUAL_LABELS,
    contradiction,
    ids_to_match,
    note_shuffled_index,
)
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.geometry.source import Source
from cl_geometry.io.notes import carrying
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import find_ids, id_texts, rows_of
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions, Vectors, open_vectors

GEOMETRY = "the geometry"
_OTHER_SAMPLES = "; if they are other samples, such as a validation set, pass --labels FILE"
_LINE_UP = "give both files a column of ids, or pass --no-id if the order is right"


def read_embeddings(
    path: Path,
    geometry: Geometry,
    options: ReadOptions,
    chosen: ColumnOptions,
    ids: Path | None,
    owner: str = GEOMETRY,
) -> tuple[NDArray[Any], str, list[str]]:
    """Return the rows, what they were matched by ("id" or "order"), and the notes.

    ``ids`` is a separate file that holds the id of each row. ``owner`` is what messages call the
    source of the samples.
    """
    source = geometry.source or Source(len(geometry.weights))
    if source.ids is None and (chosen.id or ids):
        remedy = "; write it with cl-geometry realize --id COLUMN" * (owner == GEOMETRY)
        raise ValueError(f"{owner} has no ids to match{remedy}")
    chosen = replace(
        chosen, id_like=source.id_column, labels=(*source.columns, *USUAL_LABELS), some_rows=True
    )
    own_ids, notes = (None, []) if ids is None else read_ids(ids, chosen, options.encoding)
    uses_ids, chosen = chosen.id is not False, chosen if ids is None else replace(chosen, id=False)
    expected = source.rows, len(geometry.weights)
    with carrying(notes), open_vectors(path, options, chosen, expected) as vectors:
        if own_ids is not None and len(own_ids) != len(vectors.rows):
            raise ValueError(
                f"it has {len(vectors.rows):,} rows, but {ids} has {len(own_ids):,} ids; if the "
                "first is a header, name it with --id"
            )
        column = vectors.ids if own_ids is None else own_ids
        if chosen.id is None:
            column = ids_to_match(vectors, source)
        if column is not None and source.ids is not None:
            rows, by = _by_id(column, source.ids, source.kept, vectors.notes, owner), "id"
        else:
            rows, by = _by_order(vectors, source, not uses_ids, owner), "order"
        if conflict := contradiction(vectors, rows, geometry.weights, source):
            conflict += f" in {owner}"
            if by == "order" and uses_ids:
                raise ValueError(f"{conflict}, so its rows are in another order; {_LINE_UP}")
            vectors.notes.append(conflict)
        elif by == "order" and uses_ids:
            note_shuffled_index(vectors)
        vectors.require_finite(rows)
        if geometry.metric == "cosine":
            vectors.require_nonzero(rows)
    as_it_is = np.array_equal(rows, np.arange(len(vectors.rows)))
    return vectors.rows if as_it_is else vectors.rows[rows], by, notes + vectors.notes


def read_ids(path: Path, chosen: ColumnOptions, encoding: str | None) -> tuple[Column, list[str]]:
    options = chosen.applied_to(ReadOptions(guess_header=False, encoding=encoding))
    with open_table(path, options) as table:
        place = 0 if table.width == 1 else find_ids(table, chosen.id, chosen.id_like)
        if place is None:
            raise ValueError(f"name its column of ids with --id: {table.contents}")
        column = table.read(place)
        return column if table.names else replace(column, name=path.name), table.notes


def _by_id(column: Column, ids: list[str], kept: Indices, notes: list[str], owner: str) -> Indices:
    found, wanted = all_composed(id_texts(column)), [ids[row] for row in kept.tolist()]
    if found == (ids := all_composed(ids)):
        return kept
    if found == all_composed(wanted):
        return np.arange(len(found))
    if len(set(wanted)) < len(wanted):
        raise ValueError(
            f"{owner}'s ids repeat, and these are not the same in the same order; realize "
            "with an --id that tells the rows apart, or pass --no-id to match them by order"
        )
    known = set(ids)
    try:
        rows = rows_of(wanted, column, f"{owner}'s ids")
    except ValueError as error:
        if owner != GEOMETRY or known.issuperset(found):
            raise
        raise ValueError(f"{error}{_OTHER_SAMPLES}") from error
    if extra := [one for one in found if one not in known]:
        notes.append(f"left out {counted(len(extra), 'row')} with no label: {listed(extra)}")
    return rows


def _by_order(vectors: Vectors, source: Source, quietly: bool, owner: str) -> Indices:
    count, kept = len(vectors.rows), source.kept
    if count not in (source.rows, len(kept)):
        turned = "; it may be transposed" if vectors.rows.shape[1] == len(kept) else ""
        hint = turned or _OTHER_SAMPLES * (owner == GEOMETRY)
        raise ValueError(
            f"it has {counted(count, 'row')}, but {owner} has {len(kept):,} samples{hint}"
        )
    if not quietly and (source.ids is None) != (vectors.ids is None):
        side = f"{owner} has" if source.ids is None else "the embeddings have"
        vectors.notes.append(f"rows are matched by their order, as {side} no ids")
    return kept if count == source.rows else np.arange(count)
