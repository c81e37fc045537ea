"""One split of a data set of labelled images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Indices

SPLITS = ("train", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    images: NDArray[np.uint8]
    """(n, channels, height, width)."""
    labels: Indices
    class_names: tuple[str, ...]
    description: str
    """The data set's name, which says so if this is a subset."""

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Images({len(self):,} of {self.description})"
