"""``Problem``: everything that decides what the optimum is."""

from dataclasses import dataclass
from typing import Any

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.zeros import as_objective


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the loss of these weights, under this similarity, in at most ``dim`` dimensions."""

    weights: Weights
    similarity: Similarity
    dim: int | None = None  # None sets no limit

    @classmethod
    def checked(cls, W: Any, metric: Any, temperature: Any, dim: Any) -> "Problem":
        """Build a problem from a user's arguments, and find the classes of a plain matrix."""
        similarity, dim = Similarity.checked(metric, temperature), as_dim(dim)
        return cls(with_blocks(as_objective(W)), similarity, dim)

    def width(self) -> int:
        """``dim``, for a solver that needs one. A solution too large to hold is refused here."""
        assert self.dim is not None
        alternative = "pass a smaller dim=, or a subset of the samples as W[index]"
        limits.require_fits("the solution", self.weights.class_count, self.dim, alternative)
        return self.dim


def as_dim(dim: Any) -> int | None:
    return None if dim is None else as_integer(dim, "dim")
