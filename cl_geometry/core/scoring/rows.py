"""An embedding that is read a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats, Indices, Selection, row_blocks


@dataclass(frozen=True)
class Rows:
    """An embedding read in float64 blocks, so that a large one is never copied whole."""

    shape: tuple[int, ...]
    read: Callable[[Selection], Floats]

    @classmethod
    def of(cls, array: Array, unit: bool) -> "Rows":
        if unit:
            return cls(array.shape, lambda block: directions(array[block]))
        return cls(array.shape, lambda block: array[block].astype(np.float64, copy=False))

    def taken(self, samples: Indices) -> "Rows":
        """These rows, in this order."""
        return Rows((len(samples), self.shape[1]), lambda block: self.read(samples[block]))

    def class_means(self, class_index: Indices) -> Iterator[tuple[slice, Floats]]:
        """Yield the mean row of each class, for a block of classes at a time."""
        order, sizes = np.argsort(class_index, kind="stable"), np.bincount(class_index)
        ends = np.cumsum(sizes)
        for classes in row_blocks(len(sizes), self.shape[1]):
            samples = order[ends[classes.start] - sizes[classes.start] : ends[classes.stop - 1]]
            sums = np.zeros((classes.stop - classes.start, self.shape[1]))
            for block in row_blocks(len(samples), self.shape[1]):
                codes, starts = np.unique(class_index[samples[block]], return_index=True)
                sums[codes - classes.start] += np.add.reduceat(self.read(samples[block]), starts)
            yield classes, sums / sizes[classes, None]
