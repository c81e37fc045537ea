"""What every solver is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import WeightAnalysis
from cl_geometry.core.problem.block_embedding import BlockEmbedding, Groups
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.scoring.pairs import Pairs

NO_MINIMISER = (
    "No minimiser exists, as moving some samples further apart always lowers the loss; "
    "this configuration is close to the infimum."
)
STOPPED_EARLY = (
    "The solver stopped early, before the shape converged; a larger max_iterations= goes further."
)
GOOD_ENOUGH = (
    "At this size the solver stops before the shape has converged, once further steps gain "
    "little or cost much; max_iterations= sets their number."
)
NO_GAIN = "The solver stopped before the shape converged, as further steps barely lower the loss."
UNRESOLVED = "The gap is too small for float64 to settle the shape; shapes this good are many."


@dataclass(frozen=True, eq=False)
class Job:
    problem: Problem
    analysis: WeightAnalysis
    seed: int
    budget: Budget
    starts: tuple[BlockEmbedding, ...] = ()  # the optima of similar problems, of any width
    wider: "Solution | None" = None  # the optimum of this problem in more dimensions

    def gap_of(self, solution: "Solution") -> float:
        weights = self.problem.weights
        groups = Groups.of(solution.embedding, weights.class_index)
        return Pairs.of_groups(weights, groups, self.problem.similarity).mean(False)

    @property
    def wider_gap(self) -> float:
        """A search that comes this low has nothing more to gain."""
        return self.gap_of(self.wider) if self.wider else 0.0


@dataclass(frozen=True, eq=False)
class Solution:
    embedding: BlockEmbedding
    method: str
    gap_bound: float = 0.0  # no embedding, of any dimension, has a smaller gap
    converged: bool = True
    unique: bool | None = None
    loose: bool = False  # whether other optima appear from n - 1 dimensions on
    caveat: str = ""  # a sentence for the user
    limited: bool = False  # whether the dimension constrained the search
    uses_free_pairs: bool = False  # whether its gap is 0 through pairs that no anchor sees
    attained_in: int | None = None  # a width where two towers attain it, unknown to the analysis

    def __post_init__(self) -> None:
        # A comparison of NumPy numbers gives NumPy's own bool, which JSON and `is True` refuse.
        for name in "converged", "unique", "loose":
            if (flag := getattr(self, name)) is not None:
                object.__setattr__(self, name, bool(flag))


Solver: TypeAlias = Callable[[Job], Solution | None]
"""A solver returns None if it finds that the problem is not of its kind."""
