"""Weighting schemes. Each returns a lazy ``Weights``, which every other function accepts."""

from cl_geometry.core.problem.from_target import from_target
from cl_geometry.core.weights.groups import within
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import from_log
from cl_geometry.core.weights.schemes.classes import ntxent, soft_supcon, supcon
from cl_geometry.core.weights.schemes.jaccard import jaccard
from cl_geometry.core.weights.schemes.xclr import xclr
from cl_geometry.core.weights.schemes.y_aware import y_aware
from cl_geometry.core.weights.soften import soften
from cl_geometry.core.weights.towers.constructors import clip, siglip, two_tower

__all__ = [
    "Weights",
    "clip",
    "from_log",
    "from_target",
    "jaccard",
    "ntxent",
    "siglip",
    "soft_supcon",
    "soften",
    "supcon",
    "two_tower",
    "within",
    "xclr",
    "y_aware",
]
