"""Each anchor's nearest candidates from a sweep, with the weights that they have."""

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.ranking import NO_CANDIDATE, top_columns
from cl_geometry.core.scoring.sweep import LEFT_OUT, Strip


class Neighbours:
    """A reader that keeps ``depth`` candidates for each anchor, the nearest first."""

    def __init__(self, anchors: int, depth: int) -> None:
        self.nearest: Indices = np.full((anchors, depth), NO_CANDIDATE)
        self._logits = np.full((anchors, depth), -np.inf)

    def read(self, strip: Strip) -> None:
        nearest, known, table = self.nearest[strip.places], self._logits[strip.places], strip.logits
        depth, rows = nearest.shape[1], np.arange(len(table))
        if strip.columns.start:  # Few rows have a new candidate in a later piece.
            rows = np.flatnonzero(table.max(axis=1) > known[:, -1])
            table = table[rows]
        if not len(rows):
            return
        top = top_columns(table, min(depth, table.shape[1]))
        logits = np.where(top == NO_CANDIDATE, -np.inf, np.take_along_axis(table, top, axis=1))
        logits[logits < LEFT_OUT / 2] = -np.inf
        logits = np.hstack([known[rows], logits])
        order = np.argsort(-logits, axis=1, kind="stable")[:, :depth]
        candidates = np.hstack([nearest[rows], top + strip.columns.start])
        nearest[rows], known[rows] = (np.take_along_axis(a, order, 1) for a in (candidates, logits))


class JudgedNeighbours(Neighbours):
    """It also keeps the targets of those candidates, and the candidates with the largest ones.

    Among tied candidates the one with the least weight comes first, so no tie flatters a model.
    """

    def __init__(self, anchors: int, depth: int, views: int = 1) -> None:
        super().__init__(anchors, depth)
        self._views = views
        self.best: Indices = self.nearest.copy()
        self.gains: Floats = np.zeros((anchors, depth))
        self.best_gains: Floats = np.zeros((anchors, depth))
        self.positives: Indices = np.zeros(anchors, np.intp)

    def read(self, strip: Strip) -> None:
        places, targets = strip.places, strip.targets
        assert targets is not None
        targets.demote(strip.logits, strip.columns, strip.tolerance)
        super().read(strip)
        if strip.is_last:
            depth = min(self.nearest.shape[1], strip.columns.stop)
            best = targets.best(min(depth + self._views - 1, strip.columns.stop))
            if self._views > 1:  # A candidate that was left out of the ranking is not missed.
                is_out = np.take_along_axis(strip.logits, best, axis=1) == -np.inf
                order = np.argsort(is_out, axis=1, kind="stable")
                best = np.take_along_axis(np.where(is_out, NO_CANDIDATE, best), order, axis=1)
            self.best[places, :depth], self.positives[places] = best[:, :depth], targets.positives
            self.gains[places] = targets.at(self.nearest[places])
            self.best_gains[places] = targets.at(self.best[places])
