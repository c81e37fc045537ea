"""One objective over a range of temperatures or dimensions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arguments import is_tensor
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.r2 import r2_of
from cl_geometry.core.distance.analysis import WeightAnalysis, analyse
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem, as_dim
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.choice import choose_solvers
from cl_geometry.core.solvers.optimum import unlimited_optimum
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.zeros import as_objective

_DISTORTION_SAMPLES = 1_500


class SweepRow(NamedTuple):
    """One setting of a sweep. All but ``distortion`` are the fields of its ``Geometry``."""

    temperature: float
    dim: int
    verdict: Verdict
    loss: float
    gap: float
    distortion: float | None
    """1 - the similarity r² against the Euclidean optimum, which is what the weights ask for.

    It is over the pairs of at most 1,500 samples, and None where that optimum is constant or too
    large to find.
    """
    certified: bool


@dataclass(frozen=True, repr=False)
class Sweep:
    """A table with a row, and a geometry, for each setting. ``pandas.DataFrame(rows)`` reads it."""

    rows: tuple[SweepRow, ...]
    """A named tuple for each setting."""
    geometries: tuple[Geometry, ...]
    """The geometry of each row."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[SweepRow]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> SweepRow:
        return self.rows[index]

    def __repr__(self) -> str:
        layout = "{:>11}  {:>6}  {:<12}  {:>8}  {:>8}  {:>10}  {}".format
        lines = [layout(*SweepRow._fields)]
        for row in self.rows:
            distortion = "-" if row.distortion is None else f"{row.distortion:.4f}"
            numbers = f"{row.loss:.4f}", f"{row.gap:.4f}", distortion
            certified = "yes" if row.certified else "no"
            lines.append(layout(f"{row.temperature:g}", row.dim, row.verdict, *numbers, certified))
        return "\n".join(lines)


def sweep(
    W: Any, metric: str = "cosine", temperature: Any = 0.1, dim: Any = None, seed: int = 0
) -> Sweep:
    """Run ``realize`` at each of several temperatures, dimensions or both.

    The weights are analysed once, and each solve starts from the one before.

    Args:
        W: ``Weights``, or a matrix of shape (n, n).
        metric: ``"cosine"`` or ``"euclidean"``.
        temperature: One temperature, or a sequence of them. It is the outer loop.
        dim: One width, or a sequence of them. None sets no limit.
        seed: The seed of the random starting points.

    Returns:
        A table with a row and a geometry for each setting, in the order given.

    Examples:
        >>> W = clg.weights.soft_supcon([0] * 10 + [1] * 5 + [2] * 3 + [3] * 2)
        >>> clg.sweep(W, temperature=[0.2, 0.5])
        temperature     dim  verdict           loss       gap  distortion  certified
                0.2       4  realizable      1.7840    0.0000      0.0000  yes
                0.5       3  inconsistent    1.8985    0.1145      0.0153  yes
    """
    similarities = [Similarity.checked(metric, tau) for tau in _listed(temperature, "temperature")]
    dims, options = [*map(as_dim, _listed(dim, "dim"))], SolveOptions.checked(seed)
    weights = with_blocks(as_objective(W))
    analysis = analyse(weights)
    asked = _unlimited(Problem(weights, Similarity("euclidean", 1.0)), analysis, options, None)

    geometries: list[Geometry] = []
    unlimited = None
    for similarity in similarities:
        unlimited = _unlimited(Problem(weights, similarity), analysis, options, unlimited)
        for width in dims:
            # A solve starts from the same dimension at the last temperature, or the last dimension.
            back = len(dims) if len(geometries) >= len(dims) else 1
            starts = (geometries[-back].solution.embedding,) if geometries else ()
            problem = Problem(weights, similarity, width)
            geometries.append(solve(problem, analysis, options, unlimited, starts))
    rows = (
        SweepRow(g.temperature, g.dim, g.verdict, g.loss, g.gap, _distortion(g, asked), g.certified)
        for g in geometries
    )
    return Sweep(tuple(rows), tuple(geometries))


def _listed(values: Any, name: str) -> list[Any]:
    values = values.tolist() if is_tensor(values) or isinstance(values, np.ndarray) else values
    listed = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not listed:
        raise ValueError(f"{name} is empty")
    return listed


def _unlimited(
    problem: Problem, analysis: WeightAnalysis, options: SolveOptions, previous: Solution | None
) -> Solution | None:
    with Budget(progress=options.progress) as budget:
        job = Job(
            problem, analysis, options.seed, budget, (previous.embedding,) if previous else ()
        )
        return unlimited_optimum(choose_solvers(problem, analysis), job)


def _distortion(geometry: Geometry, asked: Solution | None) -> float | None:
    """Flat space takes any similarities, so the Euclidean optimum is what the weights ask for."""
    if asked is None:
        return None
    samples = np.random.default_rng(0).permutation(len(geometry.weights))[:_DISTORTION_SAMPLES]

    def distances(embedding: BlockEmbedding) -> Floats:
        points = embedding.point_of_sample[samples]
        return embedding.squared_distances(points, points)[np.triu_indices(len(points), 1)]

    pairs = np.stack([distances(geometry.solution.embedding), distances(asked.embedding)])
    r2 = r2_of(np.cov(pairs), (pairs**2).mean(axis=1))
    return None if r2 is None else 1 - r2
