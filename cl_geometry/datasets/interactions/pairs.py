"""Distinct user-item pairs, with the ids that they came with."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.wording import counted

_SIDES = ("user", "item")


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    pairs: Indices
    """(m, 2) rows of ``user_ids`` and ``item_ids``: distinct, and sorted."""
    user_ids: Labels
    item_ids: Labels
    ratings: Floats | None
    times: Floats | None
    in_test: NDArray[np.bool_] | None
    """The pairs that came as a test set, if any did."""
    duplicates: int
    """The rows that repeated a pair."""
    description: str

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        merged = f" (repeats merged: {self.duplicates:,})" if self.duplicates else ""
        return (
            f"{self.description}: {counted(len(self.user_ids), 'user')}, "
            f"{counted(len(self.item_ids), 'item')}, {counted(len(self), 'pair')}{merged}"
        )

    def filtered(
        self, min_rating: float | None = None, min_per_user: int = 1, min_per_item: int = 1
    ) -> "Interactions":
        """The pairs rated ``min_rating`` or more, less the users and items that have too few.

        Each removal can leave others with too few, so it repeats: equal limits give the k-core.
        """
        limits = as_integer(min_per_user, "min_per_user"), as_integer(min_per_item, "min_per_item")
        kept, rules = np.arange(len(self)), []
        if min_rating is not None:
            if self.ratings is None:
                raise ValueError(f"min_rating needs ratings, and {self.description} has none")
            kept = kept[self.ratings >= as_real(min_rating, "min_rating")]
            rules.append(f"ratings ≥ {min_rating:g}")
        rules += [f"≥ {n} per {side}" for n, side in zip(limits, _SIDES, strict=True) if n > 1]
        while len(kept):
            users, items = (np.bincount(side)[side] for side in self.pairs[kept].T)
            if (enough := (users >= limits[0]) & (items >= limits[1])).all():
                return self._subset(kept, ", ".join([self.description, *rules]))
            kept = kept[enough]
        raise ValueError(f"no pair of {self.description} is left with {' and '.join(rules)}")

    def _subset(self, rows: Indices, description: str) -> "Interactions":
        (users, user_of), (items, item_of) = map(encode_labels, self.pairs[rows].T)
        return replace(
            self,
            pairs=np.column_stack([user_of, item_of]),
            user_ids=self.user_ids[users],
            item_ids=self.item_ids[items],
            description=description,
            ratings=None if self.ratings is None else self.ratings[rows],
            times=None if self.times is None else self.times[rows],
            in_test=None if self.in_test is None else self.in_test[rows],
        )


@dataclass(frozen=True, eq=False)
class Events:
    """The columns of a source, in which a pair may repeat."""

    users: Labels
    items: Labels
    ratings: Floats | None = None
    times: Floats | None = None

    def merged(self, description: str, test: "Events | None" = None) -> Interactions:
        """A repeated pair keeps its first time and last rating. If it is in training, it stays."""
        events = self if test is None else self._followed_by(test)
        user_ids, user_of = _encode_ids(events.users, "the user column")
        item_ids, item_of = _encode_ids(events.items, "the item column")
        keys = user_of * len(item_ids) + item_of
        tested = np.arange(len(keys)) >= len(self.users)
        order = np.lexsort((keys,) if events.times is None else (events.times, keys))
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        first, last = order[starts], order[np.append(starts[1:], len(keys)) - 1]
        return Interactions(
            np.column_stack([user_of[first], item_of[first]]),
            user_ids,
            item_ids,
            None if events.ratings is None else events.ratings[last],
            None if events.times is None else events.times[first],
            None if test is None else np.logical_and.reduceat(tested[order], starts),
            len(keys) - len(first),
            description,
        )

    def _followed_by(self, other: "Events") -> "Events":
        def joined(first: Any, second: Any) -> Any:
            if first is None or second is None:
                return None
            if (first.dtype.kind in "iuf") != (second.dtype.kind in "iuf"):
                first, second = first.astype(str), second.astype(str)  # as one file would be read
            return np.concatenate([first, second])

        return Events(*map(joined, vars(self).values(), vars(other).values()))


def _encode_ids(values: Labels, name: str) -> tuple[Labels, Indices]:
    ids, index = encode_labels(values, name)
    if ids.dtype.kind not in "iufU":  # a file could hold no others without pickling
        kinds = " and ".join(sorted({type(one).__name__ for one in ids.tolist()}))
        raise ValueError(f"{name} must be all 64-bit numbers or all text, but has {kinds}")
    return ids, index
