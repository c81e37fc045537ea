"""Each anchor's nearest candidates, and how well they match its positives: Recall@k and NDCG@k."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cl_geometry.base.arguments import as_integer, is_tensor
from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks

NO_CANDIDATE = -1
_BLOCK_SCORES = 2**23

Scores: TypeAlias = Callable[[Indices], Array]
"""A function from anchors to a new table of their scores for all candidates. It may be a tensor."""


def nearest(scores: Scores, anchors: Indices, left_out: Any, k: int) -> Indices:
    """Return each anchor's k best candidates, padded with NO_CANDIDATE if it has fewer.

    ``left_out`` is a sparse matrix of all anchors × all candidates. Its entries are not ranked.
    """
    width = left_out.shape[1]
    top = np.empty((len(anchors), min(k, width)), np.intp)
    for rows in row_blocks(len(anchors), width, least=_BLOCK_SCORES // width):
        table = scores(anchors[rows])
        table[left_out[anchors[rows]].nonzero()] = -math.inf
        top[rows] = top_columns(table, top.shape[1])
    return top


def top_columns(table: Array, k: int) -> Indices:
    """Return the columns of each row's k largest entries, best first. An entry of -inf is none."""
    if is_tensor(table):  # It is sorted where it lies, as a copy from a GPU would take longer.
        values, columns = table.topk(k)
        return np.asarray(columns.masked_fill_(values == -math.inf, NO_CANDIDATE).cpu())
    # The k-th largest of the maxima of any sets of columns is at most the k-th largest entry.
    # Finding it takes one quick pass, and leaves few entries to sort.
    height, width = table.shape
    sets = math.isqrt(width * k)
    maxima = table[:, : width // sets * sets].reshape(height, -1, sets).max(axis=1)
    least = np.maximum(np.partition(maxima, -k)[:, -k, None], np.finfo(table.dtype).min)
    kept = table >= least
    if np.count_nonzero(kept) > height * sets:  # Of many ties, only the first k can be needed.
        ties = table == least
        kept &= ~ties | (ties.cumsum(axis=1, dtype=np.int32) <= k)
    rows, columns = np.divmod(np.flatnonzero(kept), width)
    columns = columns[np.lexsort((-table[rows, columns], rows))]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, np.arange(height))[rows]
    top = np.full((height, k), NO_CANDIDATE)
    top[rows[ranks < k], ranks[ranks < k]] = columns[ranks < k]
    return top


def ranking_scores(
    scores: Scores, left_out: Any, positives: Indices, cutoffs: Sequence[int]
) -> tuple[Indices, dict[str, Floats]]:
    """Return the anchors that have positives, and Recall@k and NDCG@k for each of them.

    ``positives`` has a row (anchor, candidate) for each positive pair.
    """
    anchors, counts = np.unique(positives[:, 0], return_counts=True)
    top, width = nearest(scores, anchors, left_out, max(cutoffs)), left_out.shape[1]
    hits = np.isin(anchors[:, None] * width + top, positives @ [width, 1]) & (top != NO_CANDIDATE)
    ideal, found = np.arange(top.shape[1]) < counts[:, None], {}
    for k in cutoffs:
        found[f"recall@{k}"] = hits[:, :k].sum(axis=1) / counts
        found[f"ndcg@{k}"] = ndcg(hits[:, :k], ideal[:, :k])
    return anchors, found


def ndcg(gains: Array, best_gains: Array) -> Floats:
    """Divide each row's discounted gains by the best ones. A row with no gain gives NaN."""
    discounts = 1 / np.log2(2 + np.arange(gains.shape[1]))
    ideal = best_gains @ discounts
    scores: Floats = gains @ discounts / np.where(ideal > 0, ideal, np.nan)
    return scores


def means(by_anchor: dict[str, Floats]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in by_anchor.items()}


def as_cutoffs(k: Any) -> list[int]:
    if not (cutoffs := [as_integer(one, "k") for one in (k if np.ndim(k) else [k])]):
        raise ValueError("k is empty: give a length of list to score, such as 20")
    return cutoffs
