"""The settings of one solve."""

from dataclasses import dataclass
from typing import Any

from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.core.problem.similarity import Similarity

METHODS = ("auto", "cvxpy", "landmarks")


@dataclass(frozen=True)
class Request:
    similarity: Similarity
    dim: int | None
    seed: int
    method: str = "auto"
    max_iterations: int | None = None
    progress: bool = True

    @classmethod
    def checked(
        cls,
        metric: Any,
        temperature: Any,
        dim: Any,
        seed: Any,
        method: Any = "auto",
        max_iterations: Any = None,
        progress: Any = True,
    ) -> "Request":
        return cls(
            Similarity.checked(metric, temperature),
            None if dim is None else as_integer(dim, "dim"),
            as_integer(seed, "seed", least=0),
            as_choice(method, "method", METHODS),
            None if max_iterations is None else as_integer(max_iterations, "max_iterations"),
            bool(progress),
        )
