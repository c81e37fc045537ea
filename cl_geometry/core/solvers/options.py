"""The settings that change how a problem is solved, but not what its optimum is."""

from dataclasses import dataclass
from typing import Any

from cl_geometry.base.arguments import as_choice, as_integer

METHODS = ("auto", "cvxpy", "landmarks")


@dataclass(frozen=True)
class SolveOptions:
    seed: int = 0
    method: str = "auto"
    max_iterations: int | None = None
    progress: bool = True

    @classmethod
    def checked(
        cls, seed: Any, method: Any = "auto", max_iterations: Any = None, progress: Any = True
    ) -> "SolveOptions":
        return cls(
            as_integer(seed, "seed", least=0),
            as_choice(method, "method", METHODS),
            None if max_iterations is None else as_integer(max_iterations, "max_iterations"),
            bool(progress),
        )
