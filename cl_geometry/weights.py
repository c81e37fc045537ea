"""Weighting schemes. Each returns a lazy ``Weights``, which every other function accepts."""

from cl_geometry.core.problem.from_target import from_target
from cl_geometry.core.weights.lazy import Weights, from_log
from cl_geometry.core.weights.schemes.classes import ntxent, soft_supcon, supcon
from cl_geometry.core.weights.schemes.jaccard import jaccard
from cl_geometry.core.weights.schemes.xclr import xclr
from cl_geometry.core.weights.schemes.y_aware import y_aware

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
