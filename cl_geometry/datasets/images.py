"""One split of a data set of labelled images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices
from cl_geometry.base.spelling import printable

SPLITS = ("train", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """One split of a data set of labelled images. ``len`` gives their number n."""

    images: NDArray[np.uint8]
    """The pixels, as bytes of shape (n, channels, height, width)."""
    labels: Indices
    """The class of each image, as an index into ``class_names``, of shape (n,)."""
    class_names: tuple[str, ...]
    """The name of each class."""
    description: str
    """The data set's name, which says so if this is a subset."""

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return printable(f"Images({len(self):,} of {self.description})")
