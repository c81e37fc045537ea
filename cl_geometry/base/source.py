"""Where a set of samples came from, so that their embeddings can be matched to them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base.arguments import is_pandas
from cl_geometry.base.arrays import Indices

PANDAS_INDEX = "index"
"""The ``id_column`` of ids that came from an index with no name."""


@dataclass(frozen=True, eq=False)
class Source:
    """The rows of a user's file, Series or DataFrame."""

    rows: int
    dropped: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The rows that are no samples, as they had no label."""
    columns: tuple[str, ...] = ()
    """The names of its label columns."""
    ids: list[str] | None = None
    """An id for each row, dropped or not. Ids may repeat. It is None if rows are only counted."""
    id_column: str = ""

    @classmethod
    def of(cls, value: Any) -> "Source | None":
        """Describe a pandas object by its index and its names. Other arrays have no source."""
        if not is_pandas(value):
            return None
        names = value.columns.tolist() if value.ndim == 2 else [value.name]
        columns = tuple(names) if all(isinstance(name, str) for name in names) else ()
        name = PANDAS_INDEX if value.index.name is None else str(value.index.name)
        ids = ids_of(value.index)
        return cls(len(value), columns=columns, ids=ids, id_column="" if ids is None else name)

    @cached_property
    def kept(self) -> Indices:
        """The row of each sample."""
        return np.delete(np.arange(self.rows), self.dropped)

    @property
    def sample_ids(self) -> list[str] | None:
        """The id of each sample, in a new list."""
        return self.ids and [self.ids[row] for row in self.kept.tolist()]

    def taken(self, samples: Indices) -> "Source":
        """Return the source of these samples, which keep their ids or else their row numbers."""
        rows = self.kept[samples].tolist()
        ids = [self.ids[row] for row in rows] if self.ids else [*map(str, rows)]
        name = self.id_column or PANDAS_INDEX
        return Source(len(rows), columns=self.columns, ids=ids, id_column=name)


def ids_of(index: Any) -> list[str] | None:
    """Spell a pandas index, unless it is the 0, 1, 2 that pandas gives to rows with no ids."""
    is_count = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    return None if is_count and index.name is None else [*map(str, index.tolist())]


def are_integers(ids: list[str]) -> bool:
    return all(one.removeprefix("-").isdecimal() for one in ids)


def is_count(ids: list[str]) -> bool:
    """Say whether these ids only count the rows, from 0 or from 1."""
    return ids[0] in ("0", "1") and all(one == str(k) for k, one in enumerate(ids, int(ids[0])))


def is_shuffled_count(ids: list[str]) -> bool:
    """Say whether these ids count the rows in another order, as pandas leaves a shuffled index."""
    return are_integers(ids) and not is_count(ids) and is_count(sorted(ids, key=int))
