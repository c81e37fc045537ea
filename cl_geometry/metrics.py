"""Measures of an embedding that need no weights."""

from cl_geometry.core.metrics.recovery import affine_r2, mcc
from cl_geometry.core.metrics.spread import alignment, effective_rank, uniformity
from cl_geometry.core.solvers.uniform import most_uniform

__all__ = ["affine_r2", "alignment", "effective_rank", "mcc", "most_uniform", "uniformity"]
