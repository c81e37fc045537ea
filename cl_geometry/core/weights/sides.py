"""How weights divide their samples: into towers, and into the sides of their loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, Selection


class Tower(NamedTuple):
    """The samples of one encoder. Samples with equal weights form a class, numbered from zero."""

    number: int
    class_index: Indices
    class_sizes: Indices
    samples: slice  # its place among the samples of all towers
    classes: slice  # its place among the classes of all towers


class Side(NamedTuple):
    """Some anchors, the candidates that each of them ranks, and the pairs that are left out.

    The loss is the sum over the sides of each one's ``share`` times the mean loss of its anchors.
    One tower is one side, and CLIP in both directions is two. A pair that is left out is neither
    a positive nor a negative. Both functions take classes of anchors and classes of candidates.
    """

    anchors: Tower
    candidates: Tower
    share: float
    log_weights: Callable[[Selection, Selection], Floats]
    left_out: Callable[[Selection, Selection], np.ndarray] | None = None
    """A mask of the pairs that are left out, if any are. Their weights are always zero."""

    @property
    def leaves_out_itself(self) -> bool:
        """Whether each anchor is one of the candidates, and is then left out of its own loss."""
        return self.anchors.number == self.candidates.number

    def candidate_counts(self) -> Floats:
        """Entry (k, l) counts the samples of class l in the loss of an anchor of class k."""
        sizes, anchor_classes = self.candidates.class_sizes, len(self.anchors.class_sizes)
        counts: Floats = sizes - self.leaves_out_itself * np.eye(anchor_classes, len(sizes))
        return counts if self.left_out is None else counts * ~self.left_out(EVERY, EVERY)

    def unpaired(self, anchors: Indices) -> tuple[Indices, Indices]:
        """Find the entries in these rows of the table that pair a lone sample with itself."""
        lone = np.flatnonzero((self.anchors.class_sizes[anchors] == 1) & self.leaves_out_itself)
        return lone, anchors[lone]
