"""Which documents of a batch are relevant to which queries, from their ids and with no table."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from cl_geometry.training.losses.layout import Layout
from cl_geometry.training.losses.targets import Groups, same_id
from cl_geometry.training.losses.tiles import Tile

NO_ID = torch.iinfo(torch.int64).min
"""It stands for an id that equals no other."""


class Relevance(ABC):
    counts: Tensor
    """For each anchor, the rows of the other tower that are relevant. It is NaN for a NaN id."""

    @abstractmethod
    def table(self, tile: Tile) -> Tensor:
        """Return a new table with ones at the relevant pairs."""


def relevance_of(ids: Tensor, layout: Layout, like: Tensor) -> Relevance:
    """``ids`` has a row for each pair, or else for each row of the second tower.

    With two columns, they are its document's id and the id of the query that it came with.
    """
    if ids.shape[1] == 2:
        return _ThroughPairs(_codes(ids[:, 0], like), _codes(ids[:, 1], like), layout, like)
    return _SameId(ids[:, 0].contiguous(), layout, like)


def _codes(ids: Tensor, like: Tensor) -> Tensor:
    """Number n ids below 2n."""
    alone = torch.arange(len(ids), 2 * len(ids), device=ids.device)
    return torch.where(ids == NO_ID, alone, Groups(ids.contiguous(), like).codes)


def _by_row(of_queries: Tensor, of_documents: Tensor, layout: Layout) -> Tensor:
    """Lay out two values for each row of the second tower as one value for each row of all."""
    queued = of_queries[len(of_queries) - layout.third :]
    return torch.cat([of_queries[: layout.first], of_documents, queued])


def _tally(codes: Tensor, amounts: Tensor, size: int) -> Tensor:
    return amounts.new_zeros(size).index_add_(0, codes, amounts)


def _sizes(codes: Tensor, layout: Layout, like: Tensor) -> tuple[Tensor, Tensor]:
    """Count each code among the rows of the first tower, and among those of the second."""
    second = slice(layout.first, layout.first + layout.second)
    ones, size = like.new_ones(layout.size), 2 * layout.second
    documents = _tally(codes[second], ones[second], size)
    return _tally(codes, ones, size) - documents, documents


class _SameId(Relevance):
    """If only the documents have ids, or only the queries, then relevant means equal."""

    def __init__(self, ids: Tensor, layout: Layout, like: Tensor) -> None:
        if len(ids) == layout.first:
            groups, negatives = Groups(ids, like), layout.second - layout.first
            rest = [like.new_full((negatives,), -1)] if negatives else []
            self._ids = torch.cat([groups.ids, groups.ids, *rest])
            sizes = groups.marked(groups.sizes)
            self.counts = torch.cat([sizes, sizes, *map(torch.neg, rest)])
            return
        codes = _by_row(own := _codes(ids, like), own, layout)
        queries, documents = _sizes(codes, layout, like)
        self._ids = codes.to(like.dtype)
        self.counts = _by_row(documents[own], queries[own].clamp_(min=1), layout)

    def table(self, tile: Tile) -> Tensor:
        return same_id(self._ids, tile)


class _ThroughPairs(Relevance):
    """A document is relevant to a query if any pair has both of their ids."""

    def __init__(self, documents: Tensor, queries: Tensor, layout: Layout, like: Tensor) -> None:
        self._pairs, self._codes = (queries, documents), _by_row(queries, documents, layout)
        self._first, self._like, self._size = layout.first, like, 2 * layout.second
        with_query, with_document = _sizes(self._codes, layout, like)
        keys, order = (queries * self._size + documents).sort()
        is_new = torch.diff(keys, prepend=keys[:1] - 1) != 0  # A repeated pair says nothing more.
        sorted_queries, sorted_documents = queries[order], documents[order]
        of_query = _tally(sorted_queries, is_new * with_document[sorted_documents], self._size)
        of_document = _tally(sorted_documents, is_new * with_query[sorted_queries], self._size)
        self.counts = _by_row(of_query[queries], of_document[documents].clamp_(min=1), layout)

    def table(self, tile: Tile) -> Tensor:
        """Mark each pair at one row and one column that have its ids, and copy those to the rest.

        The pairs with an id that the tile lacks all fall into a spare last row or column.
        """
        ends = self._pairs if tile.rows.start < self._first else self._pairs[::-1]
        rows, columns = self._codes[tile.rows], self._codes[tile.columns]
        row_of, column_of = self._places(rows), self._places(columns)
        marks = self._like.new_zeros(len(rows) + 1, len(columns) + 1)
        marks.index_put_((row_of[ends[0]], column_of[ends[1]]), marks.new_ones(()))
        return marks.index_select(0, row_of[rows]).index_select(1, column_of[columns])

    def _places(self, codes: Tensor) -> Tensor:
        places = codes.new_full((self._size,), len(codes))
        return places.index_put_((codes,), torch.arange(len(codes), device=codes.device))
