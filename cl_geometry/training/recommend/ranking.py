"""Rank all items for a block of users at a time, and score the top of each ranking."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, Indices

Scores: TypeAlias = Callable[[Indices], Tensor]
"""A function from users to a new table of their scores for every item."""

NO_ITEM = -1
_BLOCK_SCORES = 2**23


def products(users: Tensor, items: Tensor) -> Scores:
    return lambda rows: users[torch.from_numpy(rows)] @ items.T


def top_items(scores: Scores, users: Indices, seen: csr_array, k: int) -> Indices:
    """Return each user's k best unseen items, padded with NO_ITEM if there are fewer."""
    top = np.empty((len(users), min(k, seen.shape[1])), np.intp)
    step = max(_BLOCK_SCORES // seen.shape[1], 1)
    for start in range(0, len(users), step):
        block = users[start : start + step]
        table = scores(block)
        table[tuple(torch.from_numpy(index) for index in seen[block].nonzero())] = -torch.inf
        values, items = table.topk(top.shape[1])
        top[start : start + step] = items.masked_fill_(values == -torch.inf, NO_ITEM).cpu().numpy()
    return top


def metrics_by_user(
    scores: Scores, seen: csr_array, held_out: Indices, cutoffs: Sequence[int]
) -> tuple[Indices, dict[str, Floats]]:
    """Return the users who have held-out pairs, and Recall@k and NDCG@k for each of them."""
    users, counts = np.unique(held_out[:, 0], return_counts=True)
    top, width = top_items(scores, users, seen, max(cutoffs)), seen.shape[1]
    hits = np.isin(users[:, None] * width + top, held_out @ [width, 1]) & (top != NO_ITEM)
    gains = 1 / np.log2(2 + np.arange(top.shape[1]))
    found = {}
    for k in cutoffs:
        found[f"recall@{k}"] = hits[:, :k].sum(axis=1) / counts
        found[f"ndcg@{k}"] = hits[:, :k] @ gains[:k] / gains.cumsum()[np.minimum(counts, k) - 1]
    return users, found


def means(by_user: dict[str, Floats]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in by_user.items()}


def as_cutoffs(k: Any) -> list[int]:
    if not (cutoffs := [as_integer(one, "k") for one in (k if np.ndim(k) else [k])]):
        raise ValueError("k is empty: give a length of list to score, such as 20")
    return cutoffs
