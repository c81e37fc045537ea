"""``PairIds``: the queries and documents of CLIP's pairs, from which their weights follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base.arguments import FLOAT64_PRECISION
from cl_geometry.base.arrays import Indices, members, ranks_within
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.tables import SparseTable
from cl_geometry.core.weights.towers.from_matrix import of_entries
from cl_geometry.core.weights.towers.left_out import NO_PAIR, LeftOut
from cl_geometry.core.weights.towers.two_towers import (
    NO_PARTNER,
    TwoTowerWeights,
    of_matched_ids,
    table_factor,
)

DUPLICATES = ("positive", "mask")


@dataclass(frozen=True, eq=False)
class PairIds:
    """A document is relevant to a query if any pair has both. Ids use all of 0, 1, 2, ..."""

    queries: Indices  # of each pair
    documents: Indices  # of each column: first those of the pairs, and then the negatives
    owners: Indices  # the pair that each negative comes with
    masked: bool  # whether a row leaves out its relevant columns, other than its own

    @cached_property
    def relevance(self) -> Any:
        """A CSR matrix of queries × documents, which is 1 where one is relevant to the other."""
        from scipy.sparse import csr_array

        pairs = self.queries, self.documents[: len(self.queries)]
        shape = self.queries.max() + 1, self.documents.max() + 1
        return csr_array((np.ones(len(self.queries), bool), pairs), shape).astype(np.float64)

    def relevant_counts(self) -> tuple[Any, Any]:
        """Count the relevant columns of each row, and the relevant rows of each column."""
        of_query = self.relevance @ np.bincount(self.documents)
        of_document = self.relevance.T @ np.bincount(self.queries)
        return of_query[self.queries], of_document[self.documents]

    @cached_property
    def _columns_by_pair(self) -> tuple[Indices, Indices]:
        owners = np.append(np.arange(len(self.queries)), self.owners)
        return np.argsort(owners, kind="stable"), np.append(0, np.cumsum(np.bincount(owners)))

    def columns_of(self, pairs: Indices) -> tuple[Indices, Indices]:
        """Return each pair's column followed by its negatives, and their places in ``pairs``."""
        columns, starts = self._columns_by_pair
        places = np.repeat(np.arange(len(pairs)), starts[pairs + 1] - starts[pairs])
        return columns[starts[pairs][places] + ranks_within(places)], places

    def taken(self, pairs: Indices, with_negatives: int | None = None) -> tuple[Self, Indices]:
        """Return the ids of a batch, and its columns. Only so many pairs may bring negatives."""
        columns, places = self.columns_of(pairs[:with_negatives])
        negatives = np.argsort(ranks_within(places), kind="stable")[len(pairs[:with_negatives]) :]
        columns = np.append(pairs, columns[negatives])
        queries, documents = (
            encode_labels(own)[1] for own in (self.queries[pairs], self.documents[columns])
        )
        return type(self)(queries, documents, places[negatives], self.masked), columns

    def weights(self, direction: str) -> TwoTowerWeights:
        of_rows, of_columns = self.relevant_counts()
        count, is_relevant = len(self.queries), of_columns > 0
        if of_rows.max() == 1:
            own = np.arange(len(self.documents))
            found = of_matched_ids("clip", own[:count], np.where(own < count, own, NO_PARTNER))
        elif self.masked:
            found = self._masked(is_relevant)
        else:  # A negative that is relevant to some query still ranks no queries.
            is_idle = is_relevant & (np.arange(len(is_relevant)) >= count) & (direction != "rows")
            kinds = encode_labels(2 * self.documents + is_idle)[1]
            entries = self.relevance[:, self.documents[firsts := members(kinds)]]
            non_anchors = is_idle[firsts] if is_idle.any() else None
            found = of_entries(entries, FLOAT64_PRECISION, None, non_anchors)[self.queries, kinds]
        factors = (replace(found.factors[0], name="clip"),)
        return replace(found, factors=factors, direction=direction, pair_ids=self)

    def _masked(self, is_relevant: np.ndarray) -> TwoTowerWeights:
        """Each pair is a class. Negatives differ only by the queries that leave them out."""
        from scipy.sparse import eye_array

        count, pairs = len(self.queries), np.arange(len(self.queries))
        kinds = np.where(is_relevant, self.documents + 1, 0)[count:]
        columns = encode_labels(np.append(pairs, count + kinds))[1]
        firsts = members(columns)
        logs = eye_array(count, len(firsts), format="csr")
        logs.data[:] = 0
        keys, partners = (
            (self.queries, self.documents[firsts]),
            np.where(firsts < count, firsts, NO_PAIR),
        )
        return TwoTowerWeights(
            (table_factor(SparseTable(logs), FLOAT64_PRECISION),),
            np.append(pairs, count + columns),
            row_count=count,
            left_out=LeftOut(self.relevance.astype(bool), keys, (pairs, partners)),
        )


def are_lists(ids: Any) -> bool:
    """Say whether there is a list of ids for each pair. A tuple is one id."""
    if getattr(ids, "ndim", 1) > 1:
        return True
    first = next(iter(ids), None) if hasattr(ids, "__len__") else None
    return isinstance(first, list) or getattr(first, "ndim", 0) > 0
