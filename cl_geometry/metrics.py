"""Measures of an embedding that need no weights."""

from cl_geometry.core.compare.most_uniform import MostUniform, most_uniform
from cl_geometry.core.compare.unsquared import kruskal_similarity, unsquared_procrustes_r2
from cl_geometry.core.scoring.recovery import affine_r2, mcc
from cl_geometry.core.scoring.spread import alignment, effective_rank, uniformity

__all__ = [
    "MostUniform",
    "affine_r2",
    "alignment",
    "effective_rank",
    "kruskal_similarity",
    "mcc",
    "most_uniform",
    "uniformity",
    "unsquared_procrustes_r2",
]
