"""The weights of CLIP and SigLIP, from a table of pairs with their negatives."""

import shlex
from typing import Any

import numpy as np

from cl_geometry import weights
from cl_geometry.base.arrays import Indices, Labels, ranks_within
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.wording import counted
from cl_geometry.cli.inputs.retrieval.entries import Entries
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.tables.column import Mask
from cl_geometry.io.tables.table import plain


def of_pairs(
    entries: Entries, scheme: str, settings: dict[str, Any], notes: list[str]
) -> tuple[Weights, list[str]]:
    """Return the weights, and the ids of their rows and then of their columns."""
    is_positive = ~entries.is_negative if entries.scores is None else _labelled(entries, notes)
    pairs = _one_for_each_row(entries, is_positive, notes)
    queries, documents = entries.queries[pairs], entries.documents[pairs]
    if scheme == "siglip":
        if not is_positive.all() or len({*queries}) < len({*zip(queries, documents, strict=True)}):
            notes.append(
                "siglip takes no negatives from the file, and gives each row a query of its own; "
                "--scheme two-tower with --bias takes the file as it is"
            )
        return weights.siglip(documents, **settings), [*queries, *documents]
    settings = dict(settings)
    negatives, owners = _negatives(entries, pairs, ~is_positive, notes)
    places, wanted = ranks_within(owners), settings.pop("hard_negatives", None)
    if wanted is not None and not 0 <= wanted <= places.max(initial=-1) + 1:
        if len(owners):
            notes.append(f"no pair has {wanted} negatives, so the file's own are not used")
        built = weights.clip(documents, hard_negatives=wanted, query_ids=queries, **settings)
        return built, []
    if wanted is not None and not (kept := places < wanted).all():
        notes.append(f"kept the first {counted(wanted, 'negative')} of each pair")
        negatives, owners, places = negatives[kept], owners[kept], places[kept]
    ends = np.searchsorted(owners, np.arange(1, len(pairs)))
    lists = [own.tolist() for own in np.split(negatives, ends)] if len(owners) else None
    built = weights.clip(documents, query_ids=queries, negative_ids=lists, **settings)
    return built, [*queries, *documents, *negatives[np.argsort(places, kind="stable")]]


def require_use_of_negatives(entries: Entries, scheme: str, settings: dict[str, Any]) -> None:
    """Refuse options under which the negatives that --label names would all go unused."""
    most = int(np.bincount(entries.rows, entries.is_negative).max())
    wanted = 0 if scheme == "siglip" else settings.get("hard_negatives", most)
    if most and not 0 < wanted <= most:
        raise ValueError(
            f"--label names up to {counted(most, 'hard negative')} for each pair, but this "
            f"{scheme} takes {wanted}"
        )


def _labelled(entries: Entries, notes: list[str]) -> Mask:
    """A label of 2 may be a class or an id, and a score of 0.3 may or may not make a pair."""
    scores, (query, document, name) = entries.scores, entries.names
    assert scores is not None
    is_label = plain(name).startswith("label")
    if (scores != scores.round()).any() or (is_label and np.abs(scores).max() > 1):
        columns = f"{query},{document}".replace("column ", "")
        raise ValueError(
            f"{name} is not only 0 and 1, so it does not say which rows are pairs; pass --label "
            f"{shlex.quote(columns)} to take every row for one, or --scheme two-tower to weigh them"
        )
    if not (is_positive := scores > 0).any():
        raise ValueError(f"no row has a {name} above 0, so there is no pair")
    if count := int(np.count_nonzero(~is_positive)):
        notes.append(f"took {counted(count, 'document')} whose {name} is 0 or less as negatives")
    return is_positive


def _one_for_each_row(entries: Entries, is_positive: Mask, notes: list[str]) -> Indices:
    """Draw one of a row's positives, as the trainers that read such lists do in each step."""
    positives = np.flatnonzero(is_positive)
    _, starts, counts = np.unique(entries.rows[positives], return_index=True, return_counts=True)
    if several := int(np.count_nonzero(counts > 1)):
        notes.append(
            f"drew one positive for each of {counted(several, 'row')} with several; --scheme "
            "two-tower takes them all"
        )
    return np.asarray(positives[starts + np.random.default_rng(0).integers(counts)])


def _negatives(
    entries: Entries, pairs: Indices, is_negative: Mask, notes: list[str]
) -> tuple[Labels, Indices]:
    """Return the negatives, and the pair that each comes with, in the order of the pairs.

    A negative goes with the pair of its row. Those of other rows are dealt to their query's pairs.
    """
    negatives = np.flatnonzero(is_negative)
    pair_of_row = np.full(entries.rows[-1] + 1, -1)
    pair_of_row[entries.rows[pairs]] = np.arange(len(pairs))
    owners = pair_of_row[entries.rows[negatives]]
    if (apart := owners < 0).any():
        names, queries = encode_labels(entries.queries)
        by_query = np.argsort(queries[pairs], kind="stable")
        counts = np.bincount(queries[pairs], minlength=len(names))
        apart &= counts[queries[negatives]] > 0
        own = queries[negatives[apart]]
        owners[apart] = by_query[(counts.cumsum() - counts)[own] + ranks_within(own) % counts[own]]
    if lost := int(np.count_nonzero(owners < 0)):
        notes.append(f"left out {counted(lost, 'negative')} of queries that have no positive")
    order = np.argsort(owners, kind="stable")[lost:]
    return entries.documents[negatives[order]], owners[order]
