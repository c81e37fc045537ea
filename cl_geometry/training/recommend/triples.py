"""Batches of a user, an item that they have seen, and one that they have not."""

import numpy as np

from cl_geometry.base.arrays import Indices, ranks_within
from cl_geometry.training.batches import batch_rows

_NEGATIVES = 1  # This key keeps the negatives' random stream apart from the shuffle's.


class Triples:
    """A sampler of triples from sorted training pairs. It skips users who have seen every item."""

    def __init__(self, pairs: Indices, shape: tuple[int, int], batch_size: int, seed: int) -> None:
        self.shape, self.batch_size, self.seed = shape, batch_size, seed
        self.pairs = pairs[np.bincount(pairs[:, 0])[pairs[:, 0]] < shape[1]]
        if not len(self.pairs):
            raise ValueError("every user has seen every item, so there is nothing to rank")
        users, items = self.pairs.T
        self.seen = np.bincount(users)
        self.starts = np.cumsum(self.seen) - self.seen
        self.unseen_below = users * shape[1] + items - ranks_within(users)

    @property
    def steps_per_epoch(self) -> int:
        return max(len(self.pairs) // self.batch_size, 1)

    def at(self, step: int) -> Indices:
        """Return a step's nodes as (3, batch), sorted by user so that memory is read in order."""
        rows = np.sort(batch_rows(len(self.pairs), self.batch_size, self.seed, step))
        users, seen = self.pairs[rows].T
        unseen = self.unseen(users, np.random.default_rng([self.seed, step, _NEGATIVES]))
        return np.stack([users, seen + self.shape[0], unseen + self.shape[0]])

    def unseen(self, users: Indices, rng: np.random.Generator) -> Indices:
        """Draw unseen items uniformly: the r-th of them is r plus the seen items before it."""
        ranks = rng.integers(self.shape[1] - self.seen[users])
        ends = np.searchsorted(self.unseen_below, users * self.shape[1] + ranks, side="right")
        items: Indices = ranks + ends - self.starts[users]
        return items
