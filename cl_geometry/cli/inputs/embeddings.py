"""Read files of embeddings, in the order of a geometry's samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices
from cl_geometry.base.source import Source, are_integers
from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.alignment import (
    USUAL_LABELS,
    check_labels,
    doubt_of_order,
    ids_to_match,
)
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.column import Column, RowNumbers
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.ids import find_ids, guess_ids, id_texts, rows_of
from cl_geometry.io.tables.spellings import all_composed
from cl_geometry.io.tables.table import ReadOptions, Table
from cl_geometry.io.tables.vectors import ColumnOptions, Vectors, open_vectors

GEOMETRY = "the geometry"
_OTHER_SAMPLES = "; if they are other samples, such as a validation set, pass --labels FILE"
_UNJUDGED = "; realize with --documents to count them as negatives"


class Wanted(NamedTuple):
    """The samples that a file must have a row for, and what messages call them and their owner."""

    weights: Weights
    source: Source
    owner: str = GEOMETRY
    noun: str = "samples"

    @classmethod
    def of(cls, weights: Weights, owner: str) -> "Wanted":
        return cls(weights, weights.source or Source(weights.sample_count), owner)

    @property
    def other_samples(self) -> str:
        return _OTHER_SAMPLES * (self.owner == GEOMETRY and self.weights.tower_count == 1)


@dataclass
class EmbeddingReader:
    """It reads the files of one command, and gives them all the first one's order of columns."""

    reading: ReadOptions
    columns: ColumnOptions
    bytes: str | None
    """What --bytes says that the files' bytes stand for, or None if it was not given."""
    spherical: bool
    notes: list[str]
    matched_by: list[str] = field(default_factory=list)
    """For each file so far, whether its rows were matched by "id" or by "order"."""

    def read(self, path: Path, ids: Path | None, wanted: Wanted) -> NDArray[Any]:
        """Read a row for each wanted sample. ``ids`` is a separate file with the id of each row."""
        source, asked = wanted.source, self.columns.id
        if source.ids is None and (asked or ids):
            remedy = "; write it with cl-geometry realize --id COLUMN" * bool(wanted.other_samples)
            raise ValueError(f"{wanted.owner} has no ids to match{remedy}")
        labels = *source.columns, *USUAL_LABELS
        chosen = replace(
            self.columns,
            id_like=source.id_column,
            label_names=labels,
            takes_views=wanted.weights.tower_count == 1,
        )
        expected, given = [source.rows, len(source.kept), len(set(source.ids or ()))], None
        if ids is not None:
            given = read_ids(ids, chosen, self.reading, self.notes)
            chosen, expected = replace(chosen, id=False), [len(given)]
        with open_vectors(path, self.reading, chosen, expected) as vectors:
            views = vectors.views
            if is_by_view := views > 1 and views * len(vectors.rows) == source.rows:
                vectors = _one_row_for_each_view(vectors)
            if given is not None and len(given) != len(vectors.rows):
                counts = f"it has {len(vectors.rows):,} rows, but {ids} has {len(given):,} ids"
                raise ValueError(f"{counts}; if the first is a header, name it with --id")
            column = given or (ids_to_match(vectors, source) if asked is None else vectors.ids)
            if column is None:
                rows = _by_order(vectors, wanted, is_told=asked is False)
            else:
                rows = _by_id(column, vectors, wanted)
            points = vectors.taken(rows, nonzero=self.spherical and not self.bytes)
        tower = f"{wanted.noun}: " * (wanted.weights.tower_count > 1)
        self.notes += [Message(tower, note) for note in vectors.notes]
        self.matched_by.append("order" if column is None else "id")
        self.columns = replace(self.columns, like=self.columns.like or vectors.names)
        points = _decoded(points, self.bytes, path.name) if self.bytes else points
        if not is_by_view:
            return points if views == 1 else points.reshape(len(points), views, -1)
        is_whole = len(points) == source.rows
        return points.reshape(views, -1, points.shape[1]).swapaxes(0, 1) if is_whole else points

    def read_views(self, path: Path) -> NDArray[Any]:
        """Read views that have no labels, and so nothing to be matched with."""
        if (points := self.read_whole(path)[0]).ndim != 3:
            raise ValueError(
                f"with no labels {path.name} must have the shape (samples, views, columns), but "
                f"has {points.shape}; for labels, give their file after it"
            )
        return points

    def read_whole(self, path: Path) -> tuple[NDArray[Any], Sequence[str]]:
        """Read every row in its order, with any views. Also return the coordinates' names."""
        chosen = replace(self.columns, takes_views=True, label_names=USUAL_LABELS)
        with open_vectors(path, self.reading, chosen, ()) as vectors:
            points = vectors.taken(np.arange(len(vectors.rows)), nonzero=False)
        self.notes += vectors.notes
        points = _decoded(points, self.bytes, path.name) if self.bytes else points
        shape = (len(points), *[vectors.views] * (vectors.views > 1), -1)
        return points.reshape(shape), vectors.names

    def document_ids(self, path: Path, ids: Sequence[Path]) -> Column | None:
        """Return the id of every document that was embedded, if its file has them."""
        keys = self.columns.columns
        chosen = replace(self.columns, columns=keys[1:] if len(keys) == 2 else keys)
        if ids or chosen.id is False:
            return read_ids(ids[-1], chosen, self.reading, []) if ids else None
        with open_vectors(path, self.reading.of_other_files(), chosen, ()) as vectors:
            return vectors.ids

    def read_all(self, paths: Sequence[Path], ids: Sequence[Path], wanted: Wanted) -> Any:
        """Read Z, or the pair (U, V). Two files of ``ids``, or two arrays, are theirs in turn."""
        if (weights := wanted.weights).tower_count == 1:
            if len(paths) > 1:
                raise ValueError(
                    f"{wanted.owner} has one tower, so give one file of embeddings, not "
                    f"{len(paths)}; for two encoders, realize with --scheme clip, siglip or "
                    "two-tower"
                )
            return self.read(paths[0], ids[-1] if ids else None, wanted)
        if len(paths) != 2 or len(ids) not in (0, 2):
            what = "--ids twice" if len(paths) == 2 else "two files of embeddings"
            order = "for its queries, and then for its documents"
            raise ValueError(f"{wanted.owner} has two towers, so give {what}: {order}")
        both, keys, towers = wanted.source, self.columns.columns, []
        for k, noun in enumerate(("queries", "documents")):
            own_ids = both.ids and both.ids[weights.towers[k].samples]
            source = Source(weights.shape[k], ids=own_ids, id_column=(*both.columns, "", "")[k])
            self.columns = replace(self.columns, columns=[keys[k]] if len(keys) == 2 else keys)
            own = Wanted(weights, source, wanted.owner, noun)
            towers.append(self.read(paths[k], ids[k] if ids else None, own))
        self.columns = replace(self.columns, columns=keys)
        return towers


def _one_row_for_each_view(vectors: Vectors) -> Vectors:
    """View 1 of all the samples comes first, and then view 2, as in the losses."""
    whole = vectors.taken(np.arange(len(vectors.rows)), nonzero=False)
    rows = np.concatenate(np.split(whole, vectors.views, axis=1))
    return Vectors(rows, RowNumbers.of_array(len(rows)), None, vectors.notes)


def _decoded(points: NDArray[Any], meaning: str, name: str) -> NDArray[Any]:
    """Return the coordinates that bytes stand for, under the meaning that --bytes gave."""
    if points.dtype.kind not in "iu" or not -128 <= points.min() <= points.max() <= 255:
        raise ValueError(f"{name} holds {points.dtype} values, which are not bytes")
    if meaning != "bits":
        return points.astype(np.float32) - 128 * (meaning == "centred" and points.dtype != np.int8)
    # sentence-transformers stores signed bytes as the unsigned ones less 128.
    is_signed = points.dtype == np.int8 or points.min() < 0
    packed = (points.astype(np.int16) + 128 * is_signed).astype(np.uint8)
    return 2 * np.unpackbits(packed, axis=1).view(np.int8) - 1


def read_ids(
    path: Path,
    chosen: ColumnOptions,
    reading: ReadOptions,
    notes: list[str],
    guess: Callable[[Table], int | None] = guess_ids,
) -> Column:
    options = chosen.applied_to(
        replace(reading.of_other_files(), guess_header=False, free_text=True)
    )
    with open_table(path, options) as table:
        place = 0 if table.width == 1 else find_ids(table, chosen.id, chosen.id_like)
        if place is None and (place := guess(table)) is None:
            raise ValueError(f"name its column of ids with --id: {table.contents}")
        notes += table.notes
        return table.read(place) if table.names else replace(table.read(place), name=path.name)


def _by_id(column: Column, vectors: Vectors, wanted: Wanted) -> Indices:
    weights, source, owner, noun = wanted
    sample_ids = source.sample_ids or []
    found, ids, own = map(all_composed, (id_texts(column), source.ids or [], sample_ids))
    if found in (ids, own):  # a repeated id then has a row for each of its samples
        rows = source.kept if found == ids else np.arange(len(found))
    elif len(set(own)) < len(own) and weights.tower_count == 1:
        raise ValueError(
            f"{owner}'s ids repeat, and these are not the same in the same order; realize "
            "with an --id that tells the rows apart, or pass --no-id to match them by order"
        )
    else:
        known = set(ids)
        hint = wanted.other_samples * (not known.issuperset(found))
        hint += "; to match the rows by their order, pass --no-id" * known.isdisjoint(found)
        whose = f"{owner}'s {'ids' if weights.tower_count == 1 else noun}"
        rows = rows_of(sample_ids, column, whose, hint)
        if extra := [one for one in found if one not in known]:
            left = f"left out {counted(len(extra), 'row')} with no label: {listed(extra)}"
            vectors.notes.append(left + _UNJUDGED * (noun == "documents"))
    if conflicts := check_labels(vectors, rows, weights, owner).conflicts:
        if are_integers(ids):  # Each split may number its own rows, but a name is one sample's.
            remedy = "; if only their labels have changed, rename that column"
            raise ValueError(conflicts[0] + wanted.other_samples + remedy)
        vectors.notes.append(conflicts[0])
    return rows


def _by_order(vectors: Vectors, wanted: Wanted, is_told: bool) -> Indices:
    (weights, source, owner, noun), count, kept = wanted, len(vectors.rows), wanted.source.kept
    if source.id_column and weights.factors[0].name == "two_tower" and not is_told:
        # The order in which judgements first mention a document is seldom that of a corpus.
        raise ValueError(
            f"it has no ids, which the {noun} of judgements need; give --ids twice, or --no-id "
            "if the rows are in the order in which the judgements name them"
        )
    if count not in (source.rows, len(kept)):
        hint = (
            "; it may be transposed" * (vectors.rows.shape[1] == len(kept)) or wanted.other_samples
        )
        raise ValueError(
            f"it has {counted(count, 'row')}, but {owner} has {len(kept):,} {noun}{hint}"
        )
    rows = kept if count == source.rows else np.arange(count)
    labels = check_labels(vectors, rows, weights, owner)
    if is_told:
        vectors.notes.extend(labels.conflicts)
    elif doubt := doubt_of_order(vectors, source, labels):
        ways = "sort it as the labels are, give both files a column of ids, or pass --no-id"
        raise ValueError(f"{doubt}; {ways} if the order is right")
    elif source.ids and vectors.ids:
        why = f"{vectors.ids.name} has no value of {source.id_column}"
        vectors.notes.append(f"rows are matched by their order, as {why}")
    elif source.ids or vectors.ids:
        side = "the embeddings have" if source.ids else f"{owner} has"
        vectors.notes.append(f"rows are matched by their order, as {side} no ids")
    return rows
