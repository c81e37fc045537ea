"""CLIP, SigLIP, and any matrix between two towers."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_array, as_choice, as_integer, as_real, is_pandas
from cl_geometry.base.arrays import Indices, Labels, ranks_within
from cl_geometry.base.labels import as_label_vector, encode_labels, object_array
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source, ids_of
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.placeholders import refuse_missing_id, unlabelled_class
from cl_geometry.core.weights.towers.from_matrix import of_matrix
from cl_geometry.core.weights.towers.pair_ids import DUPLICATES, PairIds, are_lists
from cl_geometry.core.weights.towers.two_towers import (
    DIRECTIONS,
    NO_PARTNER,
    TwoTowerWeights,
    of_matched_ids,
)

_LARGEST_BIAS = 1e6  # past this, adding the bias would round away the last digits of a logit


def clip(
    pairs: Any,
    direction: str = "both",
    hard_negatives: int = 0,
    *,
    query_ids: Any = None,
    negative_ids: Any = None,
    duplicates: str = "positive",
) -> Weights:
    """Build the weights of CLIP, or of a retriever that is trained with in-batch negatives.

        w_ij = 1 if some pair has the query of row i and the document of column j, and 0 otherwise

    The arguments mean what they do in ``CLIPLoss``. ``W[index]`` gives the weights of a batch, in
    which only its own pairs say what is relevant.

    Args:
        pairs: The number m of pairs, or the id of each pair's document, of shape (m,).
        direction: ``"rows"`` gives each row a softmax over the columns, ``"columns"`` does the
            reverse, and ``"both"`` is the mean of the two losses.
        hard_negatives: The number h of further columns for each pair. They are never anchors.
        query_ids: The id of each pair's query, of shape (m,). With None, no two are the same.
        negative_ids: The ids of the hard negatives, in the terms of ``pairs``. Give a list for
            each pair, of any lengths, or one list in the order of the columns. With None, no
            negative is relevant to any query.
        duplicates: What becomes of a row's relevant columns other than its own. With
            ``"positive"`` they are positives too, and with ``"mask"`` they are left out.

    Returns:
        Weights of shape (m, m × (1 + h)). The columns are the pairs' own, then the first hard
        negative of every pair, then the second of every pair that has one, and so on.

    Examples:
        >>> np.asarray(clg.weights.clip(["a", "a", "b"], "rows", hard_negatives=1))
        array([[1., 1., 0., 0., 0., 0.],
               [1., 1., 0., 0., 0., 0.],
               [0., 0., 1., 0., 0., 0.]])
        >>> np.asarray(clg.weights.clip(["a", "b"], "rows", negative_ids=["b", "c"]))
        array([[1., 0., 0., 0.],
               [0., 1., 1., 0.]])
    """
    direction = as_choice(direction, "direction", DIRECTIONS)
    masked = as_choice(duplicates, "duplicates", DUPLICATES) == "mask"
    hard_negatives = as_integer(hard_negatives, "hard_negatives", least=0)
    plain = replace(_of_pairs("clip", pairs, hard_negatives), direction=direction)
    if query_ids is None and negative_ids is None and not masked:
        return plain
    source, count = Source.of(pairs), len(plain)
    query_ids = in_order_of(query_ids, source, "query_ids", "pairs")
    negative_ids = in_order_of(negative_ids, source, "negative_ids", "pairs")
    queries = np.arange(count) if query_ids is None else _as_ids(query_ids, "query_ids")[1]
    if len(queries) != count:
        raise ValueError(f"there are {count:,} pairs, but query_ids has {len(queries):,}")
    ids = PairIds(queries, *_columns(plain, negative_ids, hard_negatives), masked)

    # Where one id for each pair says it all, the formulas for plain pairs serve.
    each, rest = divmod(len(ids.owners), count)
    is_even = not rest and np.array_equal(ids.owners, np.arange(len(ids.owners)) % count)
    if is_even and not masked and (ids.documents[count:] >= plain.pair_count).all():
        repeats_queries = queries.max() + 1 < count
        if not repeats_queries or plain.pair_count == count:
            found = _of_pairs("clip", query_ids if repeats_queries else pairs, each)
            return replace(found, direction=direction, source=_of_each_pair(source, ids.owners))
    return replace(ids.weights(direction), source=_of_each_pair(source, ids.owners))


def _as_ids(values: Any, name: str) -> tuple[Labels, Indices]:
    labels, ids = encode_labels(values, name)
    refuse_missing_id(unlabelled_class(labels), name)
    return labels, ids


def _columns(plain: TwoTowerWeights, negative_ids: Any, each: int) -> tuple[Indices, Indices]:
    """Return the document of every column, and the pair that each negative comes with."""
    count, own, labels = len(plain), plain.towers[0].class_index, plain.factors[0].labels
    if negative_ids is None:
        negatives = np.arange(count * each)
        return np.append(own, plain.pair_count + negatives), negatives % count
    values, owners = _in_column_order(negative_ids, count)
    if each and len(owners) != count * each:
        raise ValueError(
            f"hard_negatives={each} makes {count * each:,} negatives, but negative_ids has "
            f"{len(owners):,}"
        )
    if not len(owners):
        return own, owners
    names, index = _as_ids(values, "negative_ids")
    known = range(count) if labels is None else labels[: plain.pair_count].tolist()
    numbers = {label: number for number, label in enumerate(known)}
    renumbered = np.array([numbers.setdefault(name, len(numbers)) for name in names.tolist()])
    return np.append(own, renumbered[index]), owners


def _in_column_order(negative_ids: Any, count: int) -> tuple[Any, Indices]:
    """Return the ids of the negatives as one list, and the pair that each comes with."""
    if not are_lists(negative_ids):
        is_empty = hasattr(negative_ids, "__len__") and not len(negative_ids)
        values: Any = [] if is_empty else as_label_vector(negative_ids, "negative_ids")
        return values, np.arange(len(values)) % count
    rows = (
        as_array(negative_ids, "negative_ids") if hasattr(negative_ids, "shape") else negative_ids
    )
    if len(rows) != count:
        raise ValueError(f"there are {count:,} pairs, but negative_ids has {len(rows):,} lists")
    lists = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    if (odd := np.array([not isinstance(row, list) for row in lists])).any():
        raise TypeError(f"negative_ids has a list for some pairs, but not in {name_rows(odd)}")
    owners = np.repeat(np.arange(count), [*map(len, lists)])
    order = np.argsort(ranks_within(owners), kind="stable")
    return object_array([one for row in lists for one in row])[order], owners[order]


def _of_each_pair(source: Source | None, owners: Indices) -> Source | None:
    """Every row and column goes by the index of its pair."""
    if source is None:
        return None
    ids = source.ids and source.ids * 2 + [source.ids[pair] for pair in owners.tolist()]
    return Source(2 * source.rows + len(owners), ids=ids, id_column=source.id_column)


def siglip(pairs: Any, bias: float = -10.0) -> Weights:
    """Build the targets of SigLIP, which asks of every row and column whether they match.

        L = Σ_ij binary cross-entropy of sigmoid(s_ij + bias) against w_ij, divided by m

    Args:
        pairs: The number m of pairs, or an id for each pair, of shape (m,). The target w_ij is 1
            if pairs i and j have the same id, and 0 otherwise.
        bias: The number that is added to every logit.

    Returns:
        Weights of shape (m, m).

    Examples:
        >>> clg.weights.siglip(1_000)
        Weights(siglip, 1,000 rows × 1,000 columns, bias=-10)
    """
    return replace(_of_pairs("siglip", pairs, 0), direction="rows", bias=_as_bias(bias))


def two_tower(
    matrix: Any,
    direction: str = "both",
    bias: float | None = None,
    *,
    exclude: Any = None,
    candidates: Any = None,
) -> Weights:
    """Build the weights between two towers from a matrix, such as relevance judgements.

        L = mean over rows i of -Σ_j p_ij log softmax_j(s_ij),   where p_ij = w_ij / Σ_k w_ik

    That is the loss for ``"rows"``. Every entry counts, including those on the diagonal. A row or
    column of zeros is no anchor, but is still a negative for the other tower.

    Args:
        matrix: The weights, of shape (m, n), dense or sparse.
        direction: ``"rows"`` gives each row a softmax over the columns, ``"columns"`` does the
            reverse, and ``"both"`` is the mean of the two losses.
        bias: A number selects the sigmoid loss of ``siglip`` with that bias. That loss has no
            direction, and its targets must lie between 0 and 1.
        exclude: A mask of shape (m, n), dense or sparse, of the pairs that are left out in either
            direction. They are neither positives nor negatives, whatever ``matrix`` has there.
        candidates: The reverse: such a mask of the only pairs that count, as when each query has
            a list of its own.

    Returns:
        Weights of shape (m, n). ``W[rows, columns]`` takes a part of them.

    Examples:
        >>> clg.weights.two_tower([[2, 1, 0], [0, 0, 1]], direction="rows")
        Weights(two_tower, 2 rows × 3 columns, direction='rows')
        >>> clg.entropic_bound(clg.weights.two_tower([[1, 1, 0]], "rows", exclude=[[0, 1, 0]]))
        0.0
    """
    direction = as_choice(direction, "direction", DIRECTIONS)
    if bias is not None:
        direction, bias = "rows", _as_bias(bias)
    masks = (_lined_up(*own, matrix) for own in ((exclude, "exclude"), (candidates, "candidates")))
    weights = of_matrix(matrix, bias is not None, *masks)
    return replace(weights, direction=direction, bias=bias, source=_source_of(matrix))


def _lined_up(mask: Any, name: str, matrix: Any) -> Any:
    """Put the rows and the columns of one DataFrame in the order of another's."""
    if not (is_pandas(mask) and is_pandas(matrix) and mask.ndim == matrix.ndim == 2):
        return mask
    mask = in_order_of(mask, Source.of(matrix), name, "matrix")
    return in_order_of(mask.T, Source.of(matrix.T), f"the columns of {name}", "those of matrix").T


def _source_of(matrix: Any) -> Source | None:
    """A DataFrame's index names the rows, and its header names the columns."""
    if not is_pandas(matrix):
        return None
    ids = [str(one) for axis in matrix.axes for one in axis.tolist()]
    return Source(len(ids), ids=ids if any(map(ids_of, matrix.axes)) else None)


def _of_pairs(name: str, pairs: Any, hard_negatives: int) -> TwoTowerWeights:
    is_count = isinstance(pairs, numbers.Number) or getattr(pairs, "shape", None) == ()
    labels, ids = (None, None) if is_count else _as_ids(pairs, "pairs")
    count = as_integer(pairs, "pairs") if ids is None else len(ids)
    limits.require_samples(count * (2 + hard_negatives), "use fewer pairs or hard negatives")
    ids = np.arange(count) if ids is None else ids
    columns = np.append(ids, np.full(count * hard_negatives, NO_PARTNER))
    weights, source = of_matched_ids(name, ids, columns, labels=labels), Source.of(pairs)
    owners = np.tile(np.arange(count), hard_negatives if source else 0)
    return replace(weights, source=_of_each_pair(source, owners))


def _as_bias(bias: Any) -> float:
    if not abs(number := as_real(bias, "bias")) <= _LARGEST_BIAS:
        raise ValueError(f"bias must be a finite number within ±{_LARGEST_BIAS:g}, got {number}")
    return number
