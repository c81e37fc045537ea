"""What every route to an optimum returns."""

from dataclasses import dataclass

from cl_geometry.core.problem.block_embedding import BlockEmbedding

NO_MINIMISER = (
    "No minimiser exists, as moving some samples further apart always lowers the loss; "
    "this configuration is close to the infimum."
)
STOPPED_EARLY = (
    "The solver stopped early, before the shape converged; a larger max_iterations= goes further."
)
UNRESOLVED = "The gap is too small for float64 to settle the shape; shapes this good are many."


@dataclass(frozen=True, eq=False)
class Solution:
    arrangement: BlockEmbedding
    method: str
    gap_bound: float = 0.0  # no embedding, of any dimension, has a smaller gap
    converged: bool = True
    unique: bool | None = None
    loose: bool = False  # whether other optima appear from n - 1 dimensions on
    caveat: str = ""  # a sentence for the user
