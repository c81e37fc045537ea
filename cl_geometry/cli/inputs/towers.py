"""Read the weights of two towers: a table of pairs, relevance judgements, or a matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry import weights
from cl_geometry.base.source import Source
from cl_geometry.base.wording import counted
from cl_geometry.cli.inputs.embeddings import read_ids
from cl_geometry.cli.inputs.label_options import TOWER_SCHEMES, LabelOptions
from cl_geometry.cli.inputs.objective import LoadedWeights, with_values
from cl_geometry.cli.inputs.retrieval.entries import Entries, ids_in, read_entries
from cl_geometry.cli.inputs.retrieval.judgements import of_judgements
from cl_geometry.cli.inputs.retrieval.layouts import (
    NEGATIVE,
    SCORE,
    for_layouts,
    ids_of_corpus,
    layout_by_looks,
    refuse_ids_as_weights,
)
from cl_geometry.cli.inputs.retrieval.pairs import of_pairs, require_use_of_negatives
from cl_geometry.cli.inputs.retrieval.roles import note_unread, roles_in, roles_of_list
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.column import NO_ID, Column
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import IdColumn, find_ids, id_texts
from cl_geometry.io.tables.selection import require_rows
from cl_geometry.io.tables.table import ReadOptions, Table
from cl_geometry.io.tables.vectors import ColumnOptions, coordinates, spare_columns, stacked


@dataclass(frozen=True)
class TowerOptions:
    direction: str | None = None
    hard_negatives: int | None = None
    bias: float | None = None
    duplicates: str | None = None
    documents: Path | None = None
    exclude: Path | None = None
    candidates: Path | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


_TAKEN = {
    "clip": {"direction", "hard_negatives", "duplicates", "layout"},
    "siglip": {"bias", "layout"},
    "two-tower": {"direction", "bias", "documents", "exclude", "candidates", "layout", "scores"},
}
_MASKS = "exclude", "candidates"


def tower_scheme(labels: LabelOptions, options: TowerOptions) -> str | None:
    """Return the name of the chosen scheme if it has two towers. Refuse options that it lacks."""
    names = labels.schemes()
    scheme = next((name for name in names if name in TOWER_SCHEMES), None)
    if scheme and labels.ignore_label:
        raise ValueError(f"--scheme {scheme} has no labels to ignore; select its rows with --where")
    if scheme and len(names) > 1 and sorted(names) != ["matrix", "two-tower"]:
        raise ValueError(f"--scheme {scheme} does not combine with other schemes")
    if scheme and labels.within:
        raise ValueError("--within groups one tower; for two, list the pairs with --candidates")
    given = {*options.given(), *(name for name in ("layout", "scores") if getattr(labels, name))}
    if name := min(given - _TAKEN.get(scheme or "", set()), default=None):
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
    notes, settings = list[str](), options.given()
    files = {name: settings.pop(name) for name in _MASKS if name in settings}
    named = settings.pop("documents", None)
    corpus = named and read_ids(named, _corpus_ids(labels.id), reading, notes, ids_of_corpus)
    reading = for_layouts(reading, [*labels.label, labels.id or ""], labels.layout)
    with open_table(path, reading) as table:
        table.notes.extend(notes)
        if scheme == "two-tower" and (found := _as_matrix(table, labels)):
            masks = {name: _mask_matrix(own, reading, table.notes) for name, own in files.items()}
            built = weights.two_tower(found[0], **settings, **masks)
            return _loaded(built, "its own matrix", table, (), found[1])
        table = table.unstacked()
        asked = table.select(labels.label) or [0] * (table.width == 1)
        if len(asked) == 1:
            return _of_one_column(table, asked[0], scheme, labels, settings)
        as_matrix = ", or read it as an m × n matrix with --scheme two-tower,matrix"
        further, or_else = (SCORE, as_matrix) if scheme == "two-tower" else (NEGATIVE, "")
        roles = roles_in(table, asked, labels.layout, further, or_else)
        entries = read_entries(table, roles, labels)
        entries.require_relevance()
        query, document, _ = entries.names
        if scheme == "two-tower":
            lists = {
                name: entries if own == path else _mask_entries(own, labels, reading, table.notes)
                for name, own in files.items()
            }
            built, ids, count = of_judgements(
                entries, lists, corpus or embedded(), labels, settings, table.notes
            )
            about = f"{counted(count, 'relevant pair')} of {query} and {document}"
        else:
            if labels.label:
                require_use_of_negatives(entries, scheme, settings)
            built, ids = of_pairs(entries, scheme, settings, table.notes)
            about = f"{scheme} on {document}"
        return _loaded(built, about, table, (query, document), ids or None)


def _corpus_ids(asked: IdColumn) -> ColumnOptions:
    """A name may be meant for the embeddings alone, so the corpus need not have that column."""
    is_place = bool(asked and asked.isdecimal())
    return ColumnOptions(id=asked) if is_place else ColumnOptions(id_like=asked or "")


def _loaded(built: Any, about: str, table: Table, names: Any, ids: Any) -> LoadedWeights:
    loss = f"direction {built.direction}" if built.bias is None else f"sigmoid, bias {built.bias:g}"
    loss += ", with pairs left out" * built.leaves_pairs_out
    source = Source(built.sample_count, columns=names, ids=ids)
    return LoadedWeights(replace(built, source=source), f"{about} ({loss})", table.notes)


def _as_matrix(table: Table, labels: LabelOptions) -> tuple[Any, list[str] | None] | None:
    """Read a file that is one array, or has no header and too many columns for judgements."""
    if "matrix" in labels.schemes() or table.sparse is not None:
        return _matrix(table, labels)
    is_array = table.of_arrays and table.width == 1
    is_wide = table.names is None and table.width > 4
    if labels.label or labels.layout or not (is_array or (is_wide and not layout_by_looks(table))):
        return None
    refuse_ids_as_weights((found := _matrix(table, labels))[0])
    return found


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


def _mask_matrix(path: Path, reading: ReadOptions, notes: list[str]) -> Any:
    with open_table(path, reading.of_other_files()) as table:
        mask = _matrix(table, LabelOptions({}))[0]
    notes += [Message(path.name, ": ", note) for note in table.notes]
    return mask


def _mask_entries(
    path: Path, labels: LabelOptions, reading: ReadOptions, notes: list[str]
) -> Entries:
    """Every pair that the file mentions counts, whatever its score."""
    with open_table(path, for_layouts(reading.of_other_files(), (), None)) as table:
        columns = table.unstacked()
        entries = read_entries(columns, roles_of_list(columns), labels)
    notes += [Message(path.name, ": ", note) for note in table.notes]
    return entries


def _of_one_column(
    table: Table, place: int, scheme: str, labels: LabelOptions, settings: dict[str, Any]
) -> LoadedWeights:
    """Read the id of each pair's document. Both files of embeddings then have a row for each."""
    if scheme == "two-tower":
        raise ValueError("--label must name a query, a document and perhaps a score, not 1 column")
    column = table.read(place)
    kept = with_values([(column, NO_ID, "")], np.ones(len(column), bool), "id", labels, table.notes)
    built = getattr(weights, scheme)(ids_in(column[kept], table.notes), **settings)
    note_unread(table, [place])
    own = find_ids(table, labels.id, skip=[place])
    pair_ids = [] if own is None else [require_rows(table.read(own), len(kept))[kept]] * 2
    ids, names = [one for c in pair_ids for one in id_texts(c)], tuple(c.name for c in pair_ids)
    about = f"{scheme} on {column.name}"
    return _loaded(built, about, table, names, ids if len(ids) == built.sample_count else None)
