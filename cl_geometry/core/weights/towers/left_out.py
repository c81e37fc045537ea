"""``LeftOut``: the pairs of two towers that are neither positives nor negatives."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, Selection

NO_PAIR = -1


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A table of marked pairs, in which many classes may share a row or a column.

    ``keys`` and ``pairs`` have an array for each tower, with an entry for each of its classes.
    """

    marks: Any  # a boolean CSR matrix
    keys: tuple[Indices, Indices]  # the row, or the column, of the marks
    pairs: tuple[Indices, Indices]  # A row and a column of one pair count as unmarked.
    lists_candidates: bool = False  # whether it is the unmarked pairs that are left out

    @classmethod
    def of(cls, marks: Any, lists_candidates: bool) -> Self:
        """Take a matrix that has a row for each row class and a column for each column class."""
        rows, columns = (np.arange(size) for size in marks.shape)
        pairs = np.full_like(rows, NO_PAIR), np.full_like(columns, NO_PAIR)
        return cls(marks, (rows, columns), pairs, lists_candidates)

    def taken(self, rows: Selection, columns: Selection) -> Self:
        keys, pairs = ((own[0][rows], own[1][columns]) for own in (self.keys, self.pairs))
        return replace(self, keys=keys, pairs=pairs)

    def marked(self, rows: Selection = EVERY, columns: Selection = EVERY) -> Any:
        """Return the marks between these classes as a CSR matrix."""
        (row_keys, column_keys), (row_pairs, column_pairs) = (
            (own := self.taken(rows, columns)).keys,
            own.pairs,
        )
        marks = self.marks[row_keys][:, column_keys]
        if (row_pairs != NO_PAIR).any():
            own_pairs = np.repeat(row_pairs, np.diff(marks.indptr))
            marks.data = own_pairs != column_pairs[marks.indices]
            marks.eliminate_zeros()
        return marks

    def table(self, rows: Selection, columns: Selection) -> np.ndarray:
        """Return a mask of the pairs between these classes that are left out."""
        marked: np.ndarray = self.marked(rows, columns).toarray()
        return ~marked if self.lists_candidates else marked

    def kept(self, tower: int, amounts: Floats) -> Floats:
        """Sum an amount for each class of the other tower over the candidates of this one's."""
        marks, other = self.marks.T if tower else self.marks, 1 - tower
        marked = (marks @ np.bincount(self.keys[other], amounts, marks.shape[1]))[self.keys[tower]]
        own, partners = self.pairs[tower] + 1, self.pairs[other] + 1
        marked = marked - np.bincount(partners, amounts * (partners > 0), own.max() + 1)[own]
        return np.asarray(marked if self.lists_candidates else amounts.sum() - marked, np.float64)
