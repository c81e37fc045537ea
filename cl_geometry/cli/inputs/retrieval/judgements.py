"""The weights of two towers from relevance judgements, with any lists of pairs that count."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from cl_geometry import weights
from cl_geometry.base.arrays import EVERY, Floats, Indices, Labels
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.wording import counted, listed
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.retrieval.entries import Entries
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.ids import id_texts, require_distinct, rows_of
from cl_geometry.io.tables.spellings import all_composed


def of_judgements(
    entries: Entries,
    masks: Mapping[str, Entries],
    corpus: Column | None,
    labels: LabelOptions,
    settings: dict[str, Any],
    notes: list[str],
) -> tuple[Weights, list[str], int]:
    """Return the weights, the ids of their rows and columns, and the number of relevant pairs.

    ``masks`` has the entries of the files that --exclude and --candidates name.
    """
    from scipy.sparse import coo_array

    query_ids, rows = _numbered(entries.queries)
    values = _as_weights(entries, rows, labels.scores, settings, notes)
    masks = {name: _of_known(own, name, "queries", query_ids, notes) for name, own in masks.items()}
    listed_too = [masks["candidates"].documents] if "candidates" in masks else []
    document_ids, columns = _numbered(np.concatenate([entries.documents, *listed_too]))
    if corpus is not None:
        found = _rows_in(corpus, document_ids, entries.names[1], labels.drop_missing, notes)
        document_ids, columns = id_texts(corpus), found[columns]
    kept = (columns := columns[: len(rows)]) >= 0
    rows, columns, values = rows[kept], columns[kept], values[kept]

    # A pair that is judged twice counts once, with its highest score.
    order = np.argsort(-values, kind="stable")
    first = order[np.unique((rows * len(document_ids) + columns)[order], return_index=True)[1]]
    if repeats := len(values) - len(first):
        notes.append(f"left out {counted(repeats, 'repeat')} of a pair, and kept its highest score")
    shape, given = (len(query_ids), len(document_ids)), {}
    matrix = coo_array((values[first], (rows[first], columns[first])), shape)
    for name, own in masks.items():
        own = _of_known(own, name, "documents", document_ids, notes)
        places = _places(own.queries, query_ids), _places(own.documents, document_ids)
        given[name] = coo_array((np.ones(len(own.rows), bool), places), shape).tocsr()
    built = weights.two_tower(matrix, **settings, **given)
    assert isinstance(built, TwoTowerWeights)
    if lost := int(np.count_nonzero(matrix.data)) - (relevant := built.positive_count):
        flags = " and ".join(f"--{name}" for name in masks)
        notes.append(f"left out {counted(lost, 'relevant pair')} because of {flags}")
    return built, query_ids + document_ids, relevant


def _as_weights(
    entries: Entries,
    queries: Indices,
    meaning: str | None,
    settings: dict[str, Any],
    notes: list[str],
) -> Floats:
    scores, name = entries.scores, entries.names[2]
    if scores is None:
        if meaning:
            raise ValueError("--scores needs a column of scores, which --label names last")
        return (~entries.is_negative).astype(np.float64)
    if meaning == "logits":
        if "bias" in settings:
            from scipy.special import expit

            return np.asarray(expit(scores))
        # A shift of one query's logits changes nothing only if the queries alone are anchors.
        shifted = queries * (settings.get("direction") == "rows")
        np.maximum.at(peaks := np.full(shifted.max() + 1, -np.inf), shifted, scores)
        return np.exp(scores - peaks[shifted])
    count = int(np.count_nonzero(scores <= 0))
    if meaning is None and entries.layout == "trec-run":
        if count:
            raise ValueError(
                "it is a run with scores of 0 or less, which may be logits; pass --scores logits "
                "to take their softmax, or --scores weights to take those rows as not relevant"
            )
        notes.append("took the run's scores as weights; --scores logits takes their softmax")
    if count:
        notes.append(f"took {counted(count, 'row')} whose {name} is 0 or less as not relevant")
    return np.maximum(scores, 0)


def _numbered(ids: Labels) -> tuple[list[str], Indices]:
    """Return the distinct ids in the order of their first appearance, and each one's number."""
    coded = CodedLabels.joined([(ids.tolist(), EVERY)])
    return coded.distinct.tolist(), coded.codes.astype(np.intp)


def _places(ids: Labels, among: list[str]) -> Indices:
    """Find each id in a list. One that the list lacks gets -1."""
    place_of = {one: place for place, one in enumerate(all_composed(among))}
    return np.fromiter((place_of.get(one, -1) for one in ids.tolist()), np.intp, len(ids))


def _of_known(mask: Entries, flag: str, tower: str, ids: list[str], notes: list[str]) -> Entries:
    known = _places(getattr(mask, tower), ids) >= 0
    if not known.any():
        raise ValueError(
            f"--{flag} has none of its {tower}: it has {listed(getattr(mask, tower)[:3].tolist())}"
            f", and they are such as {listed(ids[:3])}"
        )
    if count := int(np.count_nonzero(~known)):
        notes.append(f"ignored {counted(count, 'pair')} of --{flag}, which are of other {tower}")
    return mask.taken(known)


def _rows_in(corpus: Column, ids: list[str], name: str, drop: bool, notes: list[str]) -> Indices:
    """Find each document in the corpus. With ``drop``, one that it lacks gets -1."""
    require_distinct(corpus, known := id_texts(corpus))
    if not drop or not (present := _places(np.array(ids, object), known) >= 0).any():
        return rows_of(ids, corpus, name, "; pass --drop-missing to leave those out" * (not drop))
    if absent := [*itertools.compress(ids, ~present)]:
        notes.append(
            f"dropped {counted(len(absent), 'document')} that {corpus.name} lacks, so no score "
            f"counts their judgements: {listed(absent)}"
        )
    rows = np.full(len(ids), -1)
    rows[present] = rows_of([*itertools.compress(ids, present)], corpus, name)
    return rows
