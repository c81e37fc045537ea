"""Measures of an embedding that need no weights."""

from cl_geometry.core.metrics.spread import alignment, effective_rank, uniformity
from cl_geometry.core.solvers.uniform import most_uniform

__all__ = ["alignment", "effective_rank", "most_uniform", "uniformity"]
