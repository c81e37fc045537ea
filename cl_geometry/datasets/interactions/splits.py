"""Divide each user's pairs 80/10/10 among training, validation and the test."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.base.arrays import Indices, Labels, ranks_within
from cl_geometry.base.spelling import printable
from cl_geometry.datasets.interactions.pairs import Interactions, required

SPLITS = ("train", "validation", "test")
_FEWEST_TO_SPLIT = 3  # one pair for each split


@dataclass(frozen=True, eq=False, repr=False)
class InteractionSplit:
    """Pairs for training, validation and the test, with no pair in two of them.

    ``split_interactions`` returns one. Build one yourself to train on a split of your own.

    Examples:
        >>> from cl_geometry.datasets import InteractionSplit
        >>> InteractionSplit([[0, 0], [1, 1]], [[0, 1]], [[1, 0]], ["ann", "bo"], [7, 9])
        a split of your own: 2 users, 2 items; 2 train, 1 validation, 1 test
    """

    train: Indices
    """The training pairs, of shape (m, 2). Each is a row of ``user_ids`` and of ``item_ids``."""
    validation: Indices
    """The validation pairs, in the same form as ``train``."""
    test: Indices
    """The test pairs, in the same form as ``train``."""
    user_ids: Labels
    """The original id of each user, as distinct numbers or text of shape (users,)."""
    item_ids: Labels
    """The original id of each item, as distinct numbers or text of shape (items,)."""
    description: str = "a split of your own"
    """The name by which results call the data."""

    def __post_init__(self) -> None:
        for name in ("user_ids", "item_ids"):
            ids = np.asarray(getattr(self, name))
            if ids.ndim != 1 or ids.dtype.kind not in "iufU" or len(np.unique(ids)) < len(ids):
                raise ValueError(f"{name} must be a vector of distinct numbers or text")
            object.__setattr__(self, name, ids)
        for name in SPLITS:
            object.__setattr__(self, name, self._checked(name))
        keys = np.concatenate([getattr(self, name) for name in SPLITS]) @ [self.shape[1], 1]
        keys.sort()
        if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
            pair = divmod(int(repeated[0]), self.shape[1])
            raise ValueError(f"the pair {pair} is in two splits, or twice in one")

    @property
    def shape(self) -> tuple[int, int]:
        """The number of users and the number of items."""
        return len(self.user_ids), len(self.item_ids)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(getattr(self, name)):,} {name}" for name in SPLITS)
        users, items = self.shape
        return printable(f"{self.description}: {users:,} users, {items:,} items; {sizes}")

    def fingerprints(self) -> dict[str, str]:
        """Return digests of the pairs and the ids, so that a run resumes only on its own data."""
        pairs = {name: getattr(self, name) for name in SPLITS}
        found = {name: f"{len(own)} pairs, {_digest(own)}" for name, own in pairs.items()}
        return found | {"ids": _digest(self.user_ids.astype(str), self.item_ids.astype(str))}

    def _checked(self, name: str) -> Indices:
        pairs = np.asarray(getattr(self, name))
        if not pairs.size:
            raise ValueError(
                f"the {name} split of {self.description} is empty: a user needs at least "
                f"{_FEWEST_TO_SPLIT} pairs for any to be held out"
            )
        if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
            raise ValueError(f"{name} must be (m, 2) integers, got {pairs.shape} {pairs.dtype}")
        if pairs.min() < 0 or (pairs >= self.shape).any():
            raise ValueError(f"{name} must hold rows of user_ids and item_ids, from 0")
        pairs = pairs.astype(np.int64)
        return pairs[np.argsort(pairs @ [self.shape[1], 1], kind="stable")]


def split_interactions(data: Interactions, by: str = "random", seed: int = 0) -> InteractionSplit:
    """Hold out a tenth of each user's pairs for validation, and a tenth for the test.

    Each tenth is rounded, and is at least one pair. A user with under three pairs keeps them all
    for training. Data that came with a test set keeps it.

    Args:
        data: The interactions, as ``load_interactions`` returns them.
        by: ``"random"``, or ``"time"`` to hold out each user's latest pairs, with ties broken at
            random.
        seed: The seed of the random order.

    Returns:
        An ``InteractionSplit``, whose ``train``, ``validation`` and ``test`` are (m, 2) rows of
            its ``user_ids`` and ``item_ids``.

    Examples:
        >>> from cl_geometry.datasets import load_interactions, split_interactions
        >>> data = load_interactions([(user, item) for user in range(3) for item in range(10)])
        >>> split_interactions(data)
        a table: 3 users, 10 items; 24 train, 3 validation, 3 test
    """
    if not isinstance(data, Interactions):
        raise TypeError(f"data must be what load_interactions returns, got {type(data).__name__}")
    by, seed = as_choice(by, "split", ("random", "time")), as_integer(seed, "seed", least=0)
    rows = np.arange(len(data)) if data.in_test is None else np.flatnonzero(~data.in_test)
    rows = np.random.default_rng(seed).permutation(rows)
    if by == "time":
        rows = rows[np.argsort(-required(data, "time", "a split by time")[rows], kind="stable")]
    pairs = data.pairs[rows]
    sizes = np.bincount(pairs[:, 0])[pairs[:, 0]]
    tenth = np.where(sizes < _FEWEST_TO_SPLIT, 0, np.maximum((sizes + 5) // 10, 1))
    place = ranks_within(pairs[:, 0])
    if data.in_test is None:
        test, place = pairs[place < tenth], place - tenth
    else:
        test = data.pairs[data.in_test]
    train, validation = pairs[place >= tenth], pairs[(place >= 0) & (place < tenth)]
    return InteractionSplit(train, validation, test, data.user_ids, data.item_ids, data.description)


def _digest(*arrays: Any) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]
