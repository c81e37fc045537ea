"""``Sweep``: one pass over the similarities of single samples, which several readers share.

``Pairs`` sums one loss to its last digit, and merges samples that the loss cannot tell apart. A
sweep keeps every sample apart, as a ranking must, and takes float32 wherever that is enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Indices, cut
from cl_geometry.base.budget import Budget
from cl_geometry.base.threads import side_by_side
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.logits import PlacedTower, place
from cl_geometry.core.scoring.targets import Targets, TargetsOf, targets_of
from cl_geometry.core.weights.sides import Side

LEFT_OUT = -1e30  # This logit stands for minus infinity, but can be multiplied by zero.
_TILE_ENTRIES = 2**22
_FEWEST_ROWS, _MOST_ROWS = 64, 1_024  # A matrix product needs many rows to be fast.
_WHOLE_ROW = 2**15  # A longer row of two towers is cut, so that the documents are read seldom.
_FLOAT32_LOGITS = 2e3  # Larger logits would lose more than 1e-4 nats to rounding in float32.
_ROUNDINGS = 4  # Equal vectors can give logits that differ by this many roundings.


class Strip(NamedTuple):
    """The logits of some anchors for some candidates. A reader may change them for later ones."""

    places: slice  # of these anchors, among those that were asked for
    anchors: Indices
    columns: slice
    logits: Array
    targets: Targets | None
    tolerance: float  # Logits that are closer than this are tied.
    is_last: bool  # whether these anchors have no further candidates
    candidates: Indices | None  # each anchor's number in these columns, if any pair is left out

    @property
    def is_whole(self) -> bool:
        return self.is_last and self.columns.start == 0


class Reader(Protocol):
    """Strips of different anchors may reach it at the same time, from different threads."""

    def read(self, strip: Strip) -> None: ...


@dataclass(frozen=True, eq=False)
class Sweep:
    """Anchors and their candidates. If those are one tower, each anchor leaves out itself."""

    anchors: PlacedTower
    candidates: PlacedTower
    targets: TargetsOf | None
    cuts_rows: bool = False  # whether the readers can take a row in pieces
    side: Side | None = None  # which says what pairs are left out

    @classmethod
    def of_sides(cls, embedding: Embedding) -> list["Sweep"]:
        towers, weights = place(embedding.towers, embedding.similarity.metric), embedding.weights
        return [
            cls(
                towers[side.anchors.number],
                towers[side.candidates.number],
                targets_of(weights, side),
                not side.leaves_out_itself,
                side,
            )
            for side in weights.sides
        ]

    @property
    def width(self) -> int:
        return len(self.candidates.points)

    def run(self, anchors: Indices, scale: float, readers: list[Reader], budget: Budget) -> None:
        """Show the readers ``scale`` times the similarities of these anchors, strip by strip."""
        height, pieces = self._layout(len(anchors))

        def read(places: slice) -> None:
            for strip in self._strips(places, anchors[places], pieces, scale):
                for reader in readers:
                    reader.read(strip)

        # One small product makes the copies that all the threads then share.
        self.candidates.similarities(
            self.anchors.rows(slice(1)), scale, self.dtype(scale), slice(1)
        )
        is_large = len(anchors) * self.width > limits.FLOAT64_PAIRS
        for _ in side_by_side(read, cut(0, len(anchors), height), is_large):
            budget.step("scoring samples")

    def reach(self, scale: float) -> float:
        """Return a bound on the size of the logits."""
        own, other = self.anchors.longest, self.candidates.longest
        return scale * ((own + other) ** 2 if self.anchors.metric == "euclidean" else own * other)

    def dtype(self, scale: float) -> np.dtype[Any]:
        is_large = len(self.anchors.points) * self.width > limits.FLOAT64_PAIRS
        is_moderate = 1e-20 < self.reach(scale) < _FLOAT32_LOGITS and self.reach(1) < 1e20
        return np.dtype(np.float32 if is_large and is_moderate else np.float64)

    def tolerance(self, scale: float) -> float:
        return _ROUNDINGS * float(np.finfo(self.dtype(scale)).eps) * self.reach(scale)

    def _layout(self, anchors: int) -> tuple[int, list[slice]]:
        """Return the number of anchors in a strip, and the pieces that their rows are cut into."""
        if self.cuts_rows and self.width > _WHOLE_ROW:
            height = min(anchors, _MOST_ROWS)
            return height, cut(0, self.width, _TILE_ENTRIES // height)
        height = int(np.clip(_TILE_ENTRIES // self.width, _FEWEST_ROWS, _MOST_ROWS))
        return height, [slice(0, self.width)]

    def _strips(
        self, places: slice, anchors: Indices, pieces: list[slice], scale: float
    ) -> Iterator[Strip]:
        dtype, tolerance = self.dtype(scale), max(self.tolerance(scale), 1e-300)
        rows = self.anchors.rows(anchors)
        targets = self.targets(anchors, dtype) if self.targets else None
        for columns in pieces:
            logits = self.candidates.similarities(rows, scale, dtype, columns)
            if self.anchors is self.candidates:
                logits[np.arange(len(anchors)), anchors] = LEFT_OUT
            candidates, side = None, self.side
            if side is not None and side.left_out is not None:
                classes = side.anchors.class_index[anchors], side.candidates.class_index[columns]
                np.copyto(logits, LEFT_OUT, where=(mask := side.left_out(*classes)))
                candidates = mask.shape[1] - np.count_nonzero(mask, axis=1) - side.leaves_out_itself
            is_last = columns is pieces[-1]
            yield Strip(places, anchors, columns, logits, targets, tolerance, is_last, candidates)
