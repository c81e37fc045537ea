"""Hold a long vector of labels as its distinct ones, with a byte or two for each row."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices, Labels


@dataclass(frozen=True, eq=False)
class CodedLabels:
    """Row i has the label ``distinct[codes[i]]``, and every distinct label is in some row."""

    distinct: Labels
    codes: Indices
    """They have the smallest type that fits, so they are for indexing and not for arithmetic."""

    @classmethod
    def joined(cls, parts: Iterable[tuple[Collection[Any], Any]]) -> "CodedLabels":
        """Join parts of a vector, each given as some labels and an index that picks its rows."""
        code_of, codes = defaultdict[Any, int](itertools.count().__next__), []
        for labels, index in parts:
            own = np.fromiter(map(code_of.__getitem__, labels), np.int32, len(labels))
            codes.append(own.astype(np.min_scalar_type(len(code_of)))[index])
        return cls(np.fromiter(code_of, object, len(code_of)), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "CodedLabels":
        codes, is_used = self.codes[rows], np.zeros(len(self.distinct), bool)
        is_used[codes] = True
        if is_used.all():
            return CodedLabels(self.distinct, codes)
        renumbered = (np.cumsum(is_used) - 1).astype(codes.dtype)
        return CodedLabels(self.distinct[is_used], renumbered[codes])

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def tolist(self) -> list[Any]:
        return [*np.asarray(self).tolist()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Labels:
        return np.asarray(self.distinct[self.codes], dtype)
