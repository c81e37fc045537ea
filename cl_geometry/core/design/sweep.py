"""One objective over a range of temperatures, dimensions, metrics or settings of its weights."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arguments import is_tensor
from cl_geometry.base.arrays import Floats
from cl_geometry.base.budget import Budget
from cl_geometry.base.display import Block, Result, Table, number
from cl_geometry.core.design.positives import positives_counter
from cl_geometry.core.distance.analysis import WeightAnalysis, analyse
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem, as_dim, as_objective, as_solvable
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.realize import solve
from cl_geometry.core.scoring.moments import r2_of
from cl_geometry.core.scoring.pairs import log_positives
from cl_geometry.core.solvers.choice import choose_solvers
from cl_geometry.core.solvers.optimum import unlimited_optimum
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.weights.settings import SETTINGS, setting_of, with_settings

_DISTORTION_SAMPLES = 1_500
_PRINTED = ("temperature", "dim", "verdict", "loss", "gap", "distortion", "certified")


class SweepRow(NamedTuple):
    """One setting of a sweep. It has the fields of its ``Geometry``, and those described here."""

    temperature: float
    dim: int
    verdict: Verdict
    loss: float
    gap: float
    distortion: float | None
    """1 - the similarity r² against the Euclidean optimum, which is what the weights ask for.

    It is over the pairs of at most 1,500 samples, and None where that optimum is constant or too
    large to find, and for two towers.
    """
    certified: bool
    metric: str
    sigma: Any
    """The σ of the weights, or None if they have none. The next two fields are alike."""
    label_temperature: float | None
    epsilon: float | None
    positives: float
    """How many positives an anchor effectively has in a batch, or else in the whole set."""


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """A table with a row, and a geometry, for each setting. ``pandas.DataFrame(rows)`` reads it."""

    rows: tuple[SweepRow, ...]
    """A named tuple for each setting."""
    geometries: tuple[Geometry, ...]
    """The geometry of each row."""
    varied: tuple[str, ...] = ()
    """The names of the arguments that had several values."""
    _prints_positives: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[SweepRow]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> SweepRow:
        return self.rows[index]

    def _blocks(self) -> Iterator[Block]:
        more = [*(name for name in self.varied if name not in _PRINTED), "positives"]
        names = [*more * self._prints_positives, *_PRINTED]
        rows = [[_cell(name, getattr(row, name)) for name in names] for row in self.rows]
        words = "metric", "verdict", "certified"
        yield Table(rows, {k for k, name in enumerate(names) if name not in words}, names)


def _cell(name: str, value: Any) -> str:
    if name == "certified":
        return "yes" if value else "no"
    return (
        number(value and float(value))
        if name in ("loss", "gap", "distortion")
        else setting_text(value)
    )


def setting_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(setting_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def sweep(
    W: Any,
    metric: Any = "cosine",
    temperature: Any = 0.1,
    dim: Any = None,
    seed: int = 0,
    *,
    sigma: Any = None,
    label_temperature: Any = None,
    epsilon: Any = None,
    batch_size: int | None = None,
) -> Sweep:
    """Run ``realize`` at every combination of several settings.

    Each weighting is analysed once, and each solve starts from the one before. The loops are, from
    the outermost: σ, label temperature, ε, metric, temperature and dimension.

    Args:
        W: ``Weights``, or a matrix of shape (n, n).
        metric: ``"cosine"``, ``"euclidean"``, or a sequence of them.
        temperature: One temperature, or a sequence of them.
        dim: One width, or a sequence of them. None sets no limit.
        seed: The seed of the random starting points.
        sigma: One σ or a sequence of them, in place of that of y-Aware weights. An item may have a
            value for each column of the labels.
        label_temperature: The same for X-CLR's τ′.
        epsilon: The same for the ε of SupCon, Soft SupCon or Jaccard weights. 0 is SupCon.
        batch_size: The size of the uniform batches in which positives are counted. None counts
            them in the whole set.

    Returns:
        A table with a ``SweepRow`` and a geometry for each setting, in the order given.

    Examples:
        >>> W = clg.weights.soft_supcon([0] * 10 + [1] * 5 + [2] * 3 + [3] * 2)
        >>> clg.sweep(W, temperature=[0.2, 0.5])
          temperature  dim  verdict         loss     gap  distortion  certified
                  0.2    4  realizable    1.7840  0.0000      0.0000  yes
                  0.5    3  inconsistent  1.8985  0.1145      0.0153  yes
    """
    changes = {"sigma": sigma, "label_temperature": label_temperature, "epsilon": epsilon}
    changes = {name: _listed(one, name) for name, one in changes.items() if one is not None}
    metrics, taus = _listed(metric, "metric"), _listed(temperature, "temperature")
    similarities = [[Similarity.checked(name, tau) for tau in taus] for name in metrics]
    dims, options = [*map(as_dim, _listed(dim, "dim"))], SolveOptions.checked(seed)
    flattest = min(itertools.chain(*similarities), key=lambda similarity: similarity.spherical)
    weights = as_solvable(W, flattest)
    if not (is_one_tower := weights.tower_count == 1) and (changes or batch_size is not None):
        raise ValueError("two towers are swept over temperature and dim only")
    settings = [
        dict(zip(changes, one, strict=True)) for one in itertools.product(*changes.values())
    ]
    weightings = [as_objective(with_settings(weights, one)) if one else weights for one in settings]
    count = None if batch_size is None else positives_counter(weights, batch_size, seed=seed)

    geometries: list[Geometry] = []
    rows: list[SweepRow] = []
    for weighting, changed in zip(weightings, settings, strict=True):
        analysis = analyse(weighting)
        positives = count(changed) if count else math.exp(log_positives(weighting))
        own = [setting_of(weighting, name) if is_one_tower else None for name in SETTINGS]
        flat = Problem(weighting, Similarity("euclidean", 1.0))
        asked = _unlimited(flat, analysis, options, None) if is_one_tower else None
        for g in (g for same in similarities for g in _grid(analysis, same, dims, options)):
            found = g.temperature, g.dim, g.verdict, g.loss, g.gap, _distortion(g, asked)
            rows.append(SweepRow._make((*found, g.certified, g.metric, *own, positives)))
            geometries.append(g)
    lists = changes | {"metric": metrics, "temperature": taus, "dim": dims}
    varied = tuple(name for name, values in lists.items() if len(values) > 1)
    asks_of_positives = bool(changes) or count is not None or "metric" in varied
    return Sweep(tuple(rows), tuple(geometries), varied, asks_of_positives)


def _grid(
    analysis: WeightAnalysis,
    similarities: list[Similarity],
    dims: list[int | None],
    options: SolveOptions,
) -> list[Geometry]:
    """Solve one weighting under one metric, at each temperature and dimension."""
    geometries: list[Geometry] = []
    unlimited = None
    for similarity in similarities:
        unlimited = _unlimited(Problem(analysis.weights, similarity), analysis, options, unlimited)
        for width in dims:
            # A solve starts from the same dimension at the last temperature, or the last dimension.
            back = len(dims) if len(geometries) >= len(dims) else 1
            starts = (geometries[-back].solution.embedding,) if geometries else ()
            problem = Problem(analysis.weights, similarity, width)
            geometries.append(solve(problem, analysis, options, unlimited, starts))
    return geometries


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
