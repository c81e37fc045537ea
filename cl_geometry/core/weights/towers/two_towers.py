"""``TwoTowerWeights``: the weights between two sets of samples, such as queries and documents."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, Labels, Selection, members
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.source import Source
from cl_geometry.base.spelling import printable
from cl_geometry.core.weights.lazy import Factor, Weights, as_index
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.sides import Side, Tower
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.towers.left_out import LeftOut

if TYPE_CHECKING:
    from cl_geometry.core.weights.towers.pair_ids import PairIds

DIRECTIONS = ("rows", "columns", "both")
ROWS, COLUMNS = 0, 1
NO_PARTNER = -1


@dataclass(frozen=True, eq=False, repr=False)
class TwoTowerWeights(Weights):
    """An m × n weighting matrix. Its samples are the m rows, followed by the n columns.

    The classes of the rows come before those of the columns. A pair within one tower is left out
    of the loss, and a row is paired with every column, including the one of the same number.
    """

    row_count: int = 0
    direction: str = "both"  # the sigmoid loss has none, and is summed along the rows
    left_out: LeftOut | None = field(default=None, kw_only=True)
    non_anchors: np.ndarray | None = field(default=None, kw_only=True)
    """A mask of the column classes that have weights but rank nothing, as mined negatives do."""
    pair_ids: "PairIds | None" = field(default=None, kw_only=True)
    """The ids of CLIP's pairs, if a batch's weights follow from those and not from a part of W."""

    def __repr__(self) -> str:
        rows, columns = self.shape
        loss = f"direction={self.direction!r}" if self.bias is None else f"bias={self.bias:g}"
        loss += ", with pairs left out" * self.leaves_pairs_out
        size = printable(f"{rows:,} rows × {columns:,} columns")
        return f"Weights({self.factors[0].name}, {size}, {loss})"

    @cached_property
    def towers(self) -> tuple[Tower, Tower]:
        """The rows and the columns."""
        rows, columns = slice(0, self.row_count), slice(self.row_count, len(self.class_index))
        split, sizes = int(self.class_index[rows].max()) + 1, self.class_sizes
        column_index, column_classes = self.class_index[columns] - split, slice(split, len(sizes))
        return (
            Tower(ROWS, self.class_index[rows], sizes[:split], rows, slice(0, split)),
            Tower(COLUMNS, column_index, sizes[split:], columns, column_classes),
        )

    @property
    def sides(self) -> tuple[Side, ...]:
        towers, share = self.towers, 1 / len(self.anchor_towers)
        return tuple(
            Side(
                towers[own],
                towers[1 - own],
                share,
                partial(self.cross_table, tower=own),
                partial(self.left_out_table, tower=own) if self.left_out else None,
            )
            for own in self.anchor_towers
        )

    def left_out_table(self, anchors: Selection, others: Selection, tower: int) -> np.ndarray:
        """Mask the pairs that are left out, from classes of ``tower`` to those of the other."""
        assert self.left_out is not None
        return (
            self.left_out.table(others, anchors).T
            if tower
            else self.left_out.table(anchors, others)
        )

    def candidate_totals(self, side: Side) -> tuple[Floats, Floats]:
        sizes = side.candidates.class_sizes.astype(np.float64)
        if self.left_out is None:
            return sizes.sum(keepdims=True), np.ones(1)
        anchors = side.anchors.class_sizes * self.known_anchors[side.anchors.classes]
        return self.left_out.kept(side.anchors.number, sizes), anchors.astype(np.float64)

    @property
    def anchor_towers(self) -> tuple[int, ...]:
        """The towers whose samples each have a term in the loss."""
        return {"rows": (ROWS,), "columns": (COLUMNS,), "both": (ROWS, COLUMNS)}[self.direction]

    @cached_property
    def pair_count(self) -> int:
        """The number K of matched classes if W is made of blocks, as CLIP's is, and otherwise 0.

        Row class k then has a weight for column class k alone, for each k below K. A tower may
        have one further class, which has no weight at all, as hard negatives have none.
        """
        factor = self.factors[0]
        return int(factor.features.max()) + 1 if isinstance(factor.scheme, SameClass) else 0

    @cached_property
    def classes(self) -> Labels:
        """Each class as its tower's name with its id, or else with its first row or column."""
        names: list[Any] = []
        for name, tower in zip(("row", "column"), self.towers, strict=True):
            labels = self.factors[0].labels
            own = (members(tower.class_index) if labels is None else labels[tower.classes]).tolist()
            if labels is not None and len(own) > self.pair_count:
                own[-1] = None
            names += [(name, label) for label in own]
        return object_array(names)

    @cached_property
    def kinds(self) -> Indices | None:
        """Matched classes can be swapped with others whose sizes are the same in both towers."""
        if not (count := self.pair_count):
            return None
        rows, columns = self.towers
        sizes = rows.class_sizes[:count] * (self.shape[1] + 1) + columns.class_sizes[:count]
        kinds = encode_labels(sizes)[1]
        own = [np.append(kinds, kinds.max() + 1)[:size] for size in self.table_shape]
        return np.append(own[ROWS], own[ROWS].max() + 1 + own[COLUMNS])

    @cached_property
    def degrees(self) -> tuple[Indices, ...]:
        """For each tower, how many classes of the other tower each class has a weight for."""
        scheme = self.factors[0].scheme
        if isinstance(scheme, DenseTable):
            present = scheme.entries > -np.inf
            rows, columns = present.sum(axis=1), present.sum(axis=0)
        elif isinstance(scheme, SparseTable):
            rows = np.diff(scheme.entries.indptr)
            columns = np.bincount(scheme.entries.indices, None, self.table_shape[COLUMNS])
        else:
            rows, columns = (
                (np.arange(n) < self.pair_count).astype(np.intp) for n in self.table_shape
            )
        return rows, columns if self.non_anchors is None else columns * ~self.non_anchors

    @cached_property
    def has_weight(self) -> tuple[np.ndarray, ...]:
        """For each tower, which classes have a positive weight."""
        return tuple(degrees > 0 for degrees in self.degrees)

    @property
    def support(self) -> Any:
        """A CSR matrix that is 1 where a row class has a weight for a column class."""
        from scipy.sparse import csr_array, eye_array

        scheme, count = self.factors[0].scheme, self.pair_count
        if isinstance(scheme, DenseTable):
            return csr_array(scheme.entries > -np.inf, dtype=np.intp)
        if isinstance(scheme, SparseTable):
            present = scheme.entries.astype(np.intp)
            present.data[:] = 1
            return present
        present = eye_array(count, dtype=np.intp, format="csr")
        present.resize(self.table_shape)
        return present

    @property
    def positive_count(self) -> int:
        """The number of pairs of a row and a column that have a weight."""
        rows, columns = (tower.class_sizes for tower in self.towers)
        return int(rows @ (self.support @ columns))

    def sparse_table(self, tower: int = ROWS) -> Any:
        """Return ``cross_table`` as a CSR matrix, which stores the pairs that have a weight."""
        from scipy.sparse import csr_array

        scheme, table = self.factors[0].scheme, self.support.astype(np.float64)
        if isinstance(scheme, SparseTable):
            table = scheme.entries.copy()
        else:
            table.data[:] = scheme.entries[table.nonzero()] if isinstance(scheme, DenseTable) else 0
        table.data += self.log_scale
        if tower and self.non_anchors is not None:
            entries = table.tocoo()
            kept = ~self.non_anchors[entries.col]
            table = csr_array(
                (entries.data[kept], (entries.row[kept], entries.col[kept])), table.shape
            )
        return csr_array(table.T) if tower else table

    @property
    def seen_samples(self) -> np.ndarray:
        """Which samples the loss depends on: the anchors, and every sample that they rank."""
        ranked = []
        for tower, other in (self.towers, self.towers[::-1]):
            anchors = self.known_anchors[other.classes].astype(np.float64)
            if self.left_out is None:
                ranked.append(np.full(len(tower.class_sizes), other.number in self.anchor_towers))
            else:
                ranked.append(self.left_out.kept(tower.number, anchors) > 0)
        seen: np.ndarray = (self.known_anchors | np.concatenate(ranked))[self.class_index]
        return seen

    @property
    def total(self) -> float:
        """The sum of all the weights."""
        rows, columns = (tower.class_sizes for tower in self.towers)
        if count := self.pair_count:
            return float(np.exp(self.log_scale) * (rows[:count] @ columns[:count]))
        return float(sum(rows[own] @ np.exp(logs) @ columns for own, logs in self.scan()))

    @cached_property
    def known_anchors(self) -> np.ndarray:
        """Which classes have a term in the loss. Under the sigmoid loss an empty row has one."""
        return np.concatenate(
            [
                (weighted | (self.bias is not None)) & (tower in self.anchor_towers)
                for tower, weighted in enumerate(self.has_weight)
            ]
        )

    def cross_table(
        self, anchors: Selection = EVERY, others: Selection = EVERY, tower: int = ROWS
    ) -> Floats:
        """Return the log-weights from classes of ``tower`` to classes of the other tower."""
        rows, columns = (others, anchors) if tower else (anchors, others)
        if self.pair_count:  # NumPy alone is asked here, which spares the array API's slow import
            row_ids, column_ids = (self.factors[0].features[own.classes] for own in self.towers)
            table = np.where(row_ids[rows] == column_ids[columns].T, 0.0, -np.inf)
        else:
            table = self.log_table(rows, columns)
        table += self.log_scale
        if tower and self.non_anchors is not None:
            table[:, self.non_anchors[columns]] = -np.inf
        return np.ascontiguousarray(table.T) if tower else table

    def log_tile(self, rows: Selection = EVERY, columns: Selection = EVERY) -> Floats:
        """Return the log-weights of these rows and columns of W. A zero weight is -inf."""
        return self.cross_table(
            self.towers[ROWS].class_index[rows], self.towers[COLUMNS].class_index[columns]
        )

    def __getitem__(self, index: Any) -> "TwoTowerWeights":
        """``W[rows, columns]`` takes a block. ``W[pairs]`` takes rows with their own columns."""
        height, width = self.shape
        if isinstance(index, tuple) and len(index) == 2:
            rows, columns = as_index(index[0], height), as_index(index[1], width)
        elif self.pair_ids is not None:
            taken_ids, columns = self.pair_ids.taken(rows := as_index(index, height))
            return replace(
                taken_ids.weights(self.direction), source=self._source_of_block(rows, columns)
            )
        elif width == height or (self.pair_count and width % height == 0):
            rows = as_index(index, height)
            columns = (np.arange(0, width, height)[:, None] + rows).ravel()
        else:
            raise TypeError(f"W is {height:,} × {width:,}, so take a part as W[rows, columns]")
        row_ids = self.towers[ROWS].class_index[rows]
        column_ids = self.towers[COLUMNS].class_index[columns]
        factor, direction, bias = self.factors[0], self.direction, self.bias
        source = self._source_of_block(rows, columns)
        if self.pair_count:
            ids = (
                np.where(own < self.pair_count, own, NO_PARTNER) for own in (row_ids, column_ids)
            )
            taken = of_matched_ids(factor.name, *ids, labels=factor.labels)
            taken = replace(taken, log_scale=self.log_scale, source=source)
            return replace(taken, direction=direction, bias=bias)
        kept = np.append(row_ids, self.table_shape[0] + column_ids)
        classes, class_index = encode_labels(kept)
        split = np.searchsorted(classes, self.table_shape[0])
        scheme: Any = factor.scheme
        own = classes[:split], classes[split:] - self.table_shape[0]
        table = table_factor(type(scheme)(scheme.entries[own[0]][:, own[1]]), factor.precision)
        return TwoTowerWeights(
            (table,),
            class_index,
            0.0,
            len(rows),
            direction,
            bias=bias,
            source=source,
            left_out=self.left_out and self.left_out.taken(*own),
            non_anchors=None if self.non_anchors is None else self.non_anchors[own[1]],
        )

    def _source_of_block(self, rows: Indices, columns: Indices) -> Source | None:
        has_ids = self.source is not None and self.source.ids is not None
        return self._source_of(np.append(rows, len(self) + columns)) if has_ids else None

    def columns_of(self, pairs: Indices) -> Indices:
        """Return the column of the first of these pairs and its negatives, then the second's."""
        if self.pair_ids is not None:
            return self.pair_ids.columns_of(pairs)[0]
        return (pairs[:, None] + np.arange(0, self.shape[1], len(self))).ravel()

    def __mul__(self, other: Any) -> "Weights":
        raise TypeError(
            "the weights of two towers form no products; multiply the matrices, and pass the "
            "result to weights.two_tower"
        )


def table_factor(table: DenseTable | SparseTable, precision: float) -> Factor:
    """Wrap a table that has a row for each row class and a column for each column class."""
    features = np.concatenate([np.arange(size) for size in table.entries.shape])
    return Factor("two_tower", table, features, None, precision)


def of_matched_ids(name: str, *ids: Indices, labels: Labels | None = None) -> TwoTowerWeights:
    """Build the weights that are 1 where a row and a column have the same id, and 0 elsewhere.

    ``ids`` are those of the rows and those of the columns. Each is ``NO_PARTNER`` or a small
    number, which is its place in ``labels`` if there are labels.
    """
    size = max(own.max() for own in ids) + 2  # the last place is that of NO_PARTNER
    present = [np.bincount(own[own >= 0], minlength=size) > 0 for own in ids]
    shared = np.flatnonzero(present[ROWS] & present[COLUMNS])
    class_of_id = np.full(size, len(shared))
    class_of_id[shared] = np.arange(len(shared))
    rows, columns = (class_of_id[own] for own in ids)
    counts = rows.max() + 1, columns.max() + 1
    # The two classes without a partner get features that equal no other.
    features = [np.append(np.arange(len(shared)), -1.0 - side)[:n] for side, n in enumerate(counts)]
    if labels is not None:
        labels = np.concatenate([labels[np.append(shared, 0)[:count]] for count in counts])
    factor = Factor(name, SameClass(0.0), np.concatenate(features)[:, None], labels)
    return TwoTowerWeights((factor,), np.append(rows, counts[ROWS] + columns), 0.0, len(rows))
