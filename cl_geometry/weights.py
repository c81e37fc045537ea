"""Weighting schemes. Each returns a lazy ``Weights``, which every other function accepts."""

from cl_geometry.core.weights.constructors import (
    from_target,
    jaccard,
    ntxent,
    soft_supcon,
    supcon,
    xclr,
    y_aware,
)
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.matrix import from_log

__all__ = [
    "Weights",
    "from_log",
    "from_target",
    "jaccard",
    "ntxent",
    "soft_supcon",
    "supcon",
    "xclr",
    "y_aware",
]
