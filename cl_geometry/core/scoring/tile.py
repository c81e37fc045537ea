"""The loss of a few anchors against all their candidates, under a softmax or a sigmoid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, Selection
from cl_geometry.base.sigmoid import binary_cross_entropies, binary_entropies
from cl_geometry.base.softmax import NEVER, log_softmax
from cl_geometry.core.weights.sides import Side


class Tile(NamedTuple):
    """A table with a row for each of some anchors, and a column for each group of candidates."""

    places: Indices  # of these anchors, among those that were asked for
    log_weights: Floats
    logits: Floats | None
    log_counts: Floats  # of the candidates that an entry stands for; NEVER if it is left out
    bias: float | None  # a number selects the sigmoid loss

    def terms(self) -> tuple[Floats, np.ndarray]:
        """Return each row's entropic gap, or with no logits its entropy, and which are anchors."""
        if self.bias is not None:
            target = np.exp(self.log_weights)
            table = binary_entropies(target)
            if self.logits is not None:
                table = binary_cross_entropies(self.logits + self.bias, target)[0] - table
            return np.einsum("...j,...j", table, np.exp(self.log_counts)), np.ones(len(table), bool)
        target, log_p = log_softmax(self.log_weights + self.log_counts)
        if self.logits is None:
            np.subtract(self.log_counts, log_p, out=log_p)
        else:
            log_p -= log_softmax(self.logits + self.log_counts)[1]
        return np.einsum("ij,ij->i", target, log_p), np.asarray(target.any(axis=1))

    def rivals(self) -> Indices:
        """Find each anchor's candidate whose probability is furthest above its target."""
        assert self.logits is not None
        if self.bias is None:
            chances = log_softmax(self.logits + self.log_counts)[0]
        else:
            chances = np.exp(self.log_counts) * (1 + np.tanh((self.logits + self.bias) / 2)) / 2
        rivals: Indices = (chances - self.targets()).argmax(axis=1)
        return rivals

    def targets(self) -> Floats:
        """Return the normalised weights, or under the sigmoid loss the weights themselves."""
        logs = self.log_weights + self.log_counts
        return log_softmax(logs)[0] if self.bias is None else np.exp(logs)


class Candidates:
    """The groups of samples that are the columns of a side's tiles."""

    def __init__(self, side: Side, classes: Indices, sizes: Indices) -> None:
        self.side, self.sizes = side, sizes
        self.log_sizes: Floats = np.log(sizes)
        self.classes = classes - side.candidates.classes.start
        count = len(side.candidates.class_sizes)
        self.repeat = len(sizes) >= 2 * count
        are_all = len(sizes) == count and np.array_equal(self.classes, np.arange(count))
        self.asked: Selection = EVERY if self.repeat or are_all else self.classes

    def log_weights(self, classes: Indices) -> Callable[[slice], Floats]:
        """Return a function from some of these anchors to their rows. No weight is found twice."""
        table = self.side.log_weights(classes, self.asked)
        return lambda rows: table[rows].take(self.classes, axis=1) if self.repeat else table[rows]

    def log_counts(self, anchors: Indices, classes: Indices) -> Floats:
        """Count each group as these anchors see it, without the pairs that they leave out."""
        if not self.side.leaves_out_itself and self.side.left_out is None:
            return self.log_sizes
        table: Floats = self.log_sizes[None].repeat(len(anchors), axis=0)
        if self.side.leaves_out_itself:
            others, own = self.sizes[anchors] - 1, np.full(len(anchors), NEVER)
            table[np.arange(len(anchors)), anchors] = np.log(others, out=own, where=others > 0)
        if self.side.left_out is not None:
            table[self.side.left_out(classes, self.classes)] = NEVER
        return table
