"""Distinct user-item pairs, with the ids that they came with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from logging import WARNING
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.spelling import printable
from cl_geometry.base.wording import counted
from cl_geometry.io.notes import Keyword, Message, log

Ids: TypeAlias = Labels | CodedLabels
_SIDES = ("user", "item")


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Distinct user-item pairs with their original ids, as ``load_interactions`` returns them.

    ``len(data)`` is the number m of pairs.

    Examples:
        >>> from cl_geometry.datasets import load_interactions
        >>> data = load_interactions([("bo", 7), ("ann", 9), ("ann", 7)])
        >>> data.user_ids.tolist(), data.item_ids.tolist(), data.pairs.tolist()
        (['ann', 'bo'], [7, 9], [[0, 0], [0, 1], [1, 0]])
    """

    pairs: Indices
    """The distinct pairs in sorted order, of shape (m, 2): rows of ``user_ids``, ``item_ids``."""
    user_ids: Labels
    """The original id of each user, as numbers or text of shape (users,)."""
    item_ids: Labels
    """The original id of each item, as numbers or text of shape (items,)."""
    ratings: Floats | None
    """The rating of each pair, of shape (m,) and NaN where it has none; or None if none has."""
    times: Floats | None
    """The time of each pair, of shape (m,), or None if there are none. Dates become seconds."""
    in_test: NDArray[np.bool_] | None
    """A mask of shape (m,) for the pairs that came as a test set, or None if no such set came."""
    duplicates: int
    """The number of rows that repeated a pair, and were merged into it."""
    description: str
    """The name of the data, followed by any filters that were applied."""
    _faults: Mapping[str, str] = field(default_factory=dict)
    _with_declined: "Interactions | None" = None  # It also has the pairs rated 0 or less.

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        merged = f" (repeats merged: {self.duplicates:,})" if self.duplicates else ""
        return printable(
            f"{self.description}: {counted(len(self.user_ids), 'user')}, "
            f"{counted(len(self.item_ids), 'item')}, {counted(len(self), 'pair')}{merged}"
        )

    def filtered(
        self, min_rating: float | None = None, min_per_user: int = 1, min_per_item: int = 1
    ) -> "Interactions":
        """Keep the pairs that are rated well, and drop the users and items with too few pairs.

        Each removal can leave others with too few, so it repeats: equal limits give the k-core.

        Args:
            min_rating: The least rating that a pair may have. None keeps every pair. At 0 or
                less it brings back the pairs that ``load_interactions`` left out for such ratings.
            min_per_user: The fewest pairs that a user may have.
            min_per_item: The fewest pairs that an item may have.

        Returns:
            New ``Interactions``, with only the users and items that still have a pair.

        Examples:
            >>> from cl_geometry.datasets import load_interactions
            >>> data = load_interactions([("ann", 7, 5), ("ann", 9, 4), ("bo", 7, 1)])
            >>> data.filtered(min_rating=4)
            a table, ratings ≥ 4: 1 user, 2 items, 2 pairs
        """
        if min_rating is not None and self._with_declined is not None:
            return self._with_declined.filtered(min_rating, min_per_user, min_per_item)
        limits = as_integer(min_per_user, "min_per_user"), as_integer(min_per_item, "min_per_item")
        kept, rules = np.arange(len(self)), []
        if min_rating is not None:
            ratings = required(self, "rating", "min_rating")
            kept = kept[ratings >= as_real(min_rating, "min_rating")]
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
        columns = {"ratings": self.ratings, "times": self.times, "in_test": self.in_test}
        kept: Any = {name: None if own is None else own[rows] for name, own in columns.items()}
        kept |= {"user_ids": self.user_ids[users], "item_ids": self.item_ids[items]}
        pairs = np.column_stack([user_of, item_of])
        return replace(self, pairs=pairs, description=description, _with_declined=None, **kept)


def without_declined(data: Interactions) -> Interactions:
    """Leave out the pairs whose rating is 0 or less, which says no and not yes."""
    if data.ratings is None or not (is_declined := data.ratings <= 0).any():
        return data
    if is_declined.all():
        raise ValueError(f"no pair of {data.description} is left, as none has a rating above 0")
    least = f"{np.nanmin(data.ratings):g}"
    left = (
        f"left out {counted(int(is_declined.sum()), 'pair')} rated 0 or less; to keep them, give "
    )
    log([Message(left, Keyword("min_rating", least, f"min_rating={least}"), level=WARNING)])
    return replace(
        data._subset(np.flatnonzero(~is_declined), data.description), _with_declined=data
    )


def required(data: Interactions, role: str, use: str) -> Floats:
    """Return the ratings or the times that ``use`` needs, or say why the data has none."""
    if (values := data.ratings if role == "rating" else data.times) is None:
        why = Message("but ", data._faults[role]) if role in data._faults else None
        raise ValueError(
            Message(f"{use} needs {role}s, ", why or f"and {data.description} has none")
        )
    return values


@dataclass(frozen=True, eq=False)
class Events:
    """Events are the rows of a log as they were read, so a pair may repeat among them."""

    users: Ids
    items: Ids
    ratings: Floats | None = None
    times: Floats | None = None
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why the column of the "rating" or the "time" could not be read, if it could not."""

    def merged(self, description: str, test: "Events | None" = None) -> Interactions:
        """Merge each pair's repeats, keeping its first time and its last rating.

        A pair that is both among these events and in ``test`` counts as a training pair.
        """
        events = self if test is None else self._followed_by(test)
        user_ids, keys = _encode_ids(events.users, "the user column")
        item_ids, item_of = _encode_ids(events.items, "the item column")
        keys = keys * len(item_ids) + item_of
        del item_of
        order = np.lexsort((keys,) if events.times is None else (events.times, keys))
        keys.sort()
        is_first = np.append(True, keys[1:] != keys[:-1])
        is_last, keys = np.roll(is_first, -1), keys[is_first]
        pairs = np.empty((len(keys), 2), keys.dtype)
        np.divmod(keys, len(item_ids), pairs[:, 0], pairs[:, 1])
        tested = order >= len(self.users)
        return Interactions(
            pairs,
            user_ids,
            item_ids,
            None if events.ratings is None else events.ratings[order[is_last]],
            None if events.times is None else events.times[order[is_first]],
            None if test is None else np.logical_and.reduceat(tested, np.flatnonzero(is_first)),
            len(order) - len(pairs),
            description,
            events.faults,
        )

    def _followed_by(self, other: "Events") -> "Events":
        def joined(first: Any, second: Any) -> Any:
            if first is None or second is None:
                return None
            first, second = np.asarray(first), np.asarray(second)
            if (first.dtype.kind in "iuf") != (second.dtype.kind in "iuf"):
                first, second = first.astype(str), second.astype(str)  # as one file would be read
            return np.concatenate([first, second])

        names = "users", "items", "ratings", "times"
        columns = {name: joined(getattr(self, name), getattr(other, name)) for name in names}
        return Events(**columns, faults={**other.faults, **self.faults})


def _encode_ids(values: Ids, name: str) -> tuple[Labels, Indices]:
    ids, index = encode_labels(values, name)
    if ids.dtype.kind not in "iufU":  # a file could hold no others without pickling
        kinds = " and ".join(sorted({type(one).__name__ for one in ids.tolist()}))
        raise ValueError(f"{name} must be all 64-bit numbers or all text, but has {kinds}")
    return ids, index
