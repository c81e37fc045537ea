"""One objective over a range of temperatures or dimensions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.realize import answer
from cl_geometry.core.solvers.options import Request
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.solvers.unlimited import is_affordable, solve_unlimited
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.zeros import as_objective

_DISTORTION_SAMPLES = 1_500


class SweepRow(NamedTuple):
    temperature: float
    dim: int
    verdict: Verdict
    loss: float
    gap: float
    distortion: float | None
    """1 - the similarity r² of the optimum against what the weights ask for, if that is known."""
    certified: bool


@dataclass(frozen=True, repr=False)
class Sweep:
    """A table with a row, and a geometry, for each setting. ``pandas.DataFrame(rows)`` reads it."""

    rows: tuple[SweepRow, ...]
    geometries: tuple[Geometry, ...]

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
    """``realize`` at each of several temperatures, dimensions or both, in the order given.

    The weights are analysed once, and each solve starts from the one before.

    >>> from cl_geometry.weights import soft_supcon
    >>> sweep(soft_supcon([0] * 10 + [1] * 5 + [2] * 3 + [3] * 2), temperature=[0.2, 0.5])
    temperature     dim  verdict           loss       gap  distortion  certified
            0.2       4  realizable      1.7840    0.0000      0.0000  yes
            0.5       3  inconsistent    1.8985    0.1145      0.0153  yes
    """
    grid = [
        [Request.checked(metric, tau, width, seed) for width in _listed(dim, "dim")]
        for tau in _listed(temperature, "temperature")
    ]
    demand = analyse(with_blocks(as_objective(W)))
    asked = _unlimited(demand, replace(grid[0][0], similarity=Similarity("euclidean", 1.0)), None)

    geometries: list[Geometry] = []
    unlimited = None
    for requests in grid:
        unlimited = _unlimited(demand, requests[0], unlimited)
        for request in requests:
            # The same dimension at the last temperature, or else the last dimension.
            back = len(requests) if len(geometries) >= len(requests) else 1
            start = geometries[-back]._solution.arrangement if geometries else None
            geometries.append(answer(demand, request, unlimited, start))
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
    demand: WeightAnalysis, request: Request, previous: Solution | None
) -> Solution | None:
    if not is_affordable(demand, request.similarity):
        return None
    with Budget(progress=request.progress) as budget:
        start = None if previous is None else previous.arrangement
        return solve_unlimited(demand, request.similarity, request.seed, budget, start)


def _distortion(geometry: Geometry, asked: Solution | None) -> float | None:
    """Flat space takes any similarities, so the Euclidean optimum is what the weights ask for."""
    if asked is None:
        return None
    samples = np.random.default_rng(0).permutation(len(geometry.weights))[:_DISTORTION_SAMPLES]

    def distances(arrangement: BlockEmbedding) -> Floats:
        points = arrangement.point_of_sample[samples]
        return arrangement.squared_distances(points, points)[np.triu_indices(len(points), 1)]

    pairs = np.stack([distances(geometry._solution.arrangement), distances(asked.arrangement)])
    r2 = r2_of(np.cov(pairs), (pairs**2).mean(axis=1))
    return None if r2 is None else 1 - r2
