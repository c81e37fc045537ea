"""``Geometry``: the answer that ``realize`` gives."""

import os
import textwrap
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, Labels, squared_norms
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.verdict import Verdict, dimensions
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.problem.block_embedding import Groups
from cl_geometry.core.problem.pairwise import Estimate, Pairs, standard_error_of, total
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.weights.lazy import Weights


def _frozen(array: Floats) -> Floats:
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """The optimum of a weighted InfoNCE loss, with a verdict on whether it attains the bound.

    Print it to read what was found, why, and what would change it. Arrays and losses are
    computed on first use, and the arrays are read-only.
    """

    verdict: Verdict
    reason: str
    advice: tuple[Remedy, ...]
    """Changes that would each make the verdict ``realizable``."""
    dim: int
    min_dim: int | None
    """The least dimension that attains the bound at this temperature, if one is known to."""
    max_temperature: float | None
    """The highest τ at which the tight shape fits: inf under euclidean, None if it never does."""
    metric: str
    temperature: float
    seed: int
    weights: Weights
    _solution: Solution
    _progress: bool = True
    _source: Source | None = None

    @property
    def method(self) -> str:
        return self._solution.method

    @property
    def converged(self) -> bool:
        """Whether the shape meets the optimality conditions. False when no minimiser exists."""
        return self._solution.converged

    @property
    def unique(self) -> bool | None:
        """Whether every optimum in ``dim`` dimensions has this shape, or None when unknown."""
        return self._solution.unique

    @property
    def classes(self) -> Labels:
        """The distinct labels, sorted where they can be."""
        return self.weights.classes

    @property
    def ids(self) -> list[str] | None:
        """Each sample's id, if the command line read its labels from a file that had them."""
        if self._source is None or self._source.ids is None:
            return None
        return [self._source.ids[row] for row in self._source.kept.tolist()]

    @cached_property
    def embedding(self) -> Floats:
        """The (n, dim) optimum, in the order of the samples."""
        limits.require_fits(
            "the embedding", len(self.weights), self.dim, "use prototypes, or pass a smaller dim="
        )
        return _frozen(self._rows(slice(None)))

    @cached_property
    def prototypes(self) -> Floats:
        """The mean point of each of ``classes``."""
        groups = self._groups
        limits.require_fits("the prototypes", len(groups.points), self.dim, "pass a smaller dim=")
        rows = groups.arrangement.coordinates(
            groups.points, self.dim, np.flatnonzero(groups.spread)
        )
        return _frozen(groups.class_means(rows))

    @cached_property
    def within_cosine(self) -> Floats:
        """The mean cosine between two samples of each class: 1 when it collapses.

        Under euclidean it is 1 - d²/2, for the mean squared distance d² within the class after
        the embedding is scaled to a mean squared norm of 1.
        """
        sizes, arrangement = self.weights.class_sizes, self._solution.arrangement
        norms = squared_norms(arrangement.centres) + arrangement.radii**2
        scale = np.average(norms, weights=arrangement.masses) or 1.0
        return _frozen(
            1 - self._groups.class_variances() * sizes / np.maximum(sizes - 1, 1) / scale
        )

    @cached_property
    def entropic_bound(self) -> float:
        """H, the mean entropy of the anchors' normalised weights."""
        return Pairs.of_weights(self.weights).mean(self._progress)

    @cached_property
    def gap(self) -> float:
        """``loss - entropic_bound``."""
        return self._pairs.mean(self._progress)

    @property
    def loss(self) -> float:
        """The loss of ``embedding``."""
        return total(self.entropic_bound, self.gap)

    @property
    def lower_bound(self) -> float:
        """No embedding, of any dimension, has a lower loss."""
        return total(self.entropic_bound, min(self._solution.gap_bound, float(self.gap)))

    @property
    def certified(self) -> bool:
        """Whether ``loss`` is proved to be within 1e-6 of ``lower_bound``."""
        if isinstance(self.gap, Estimate) and (self.min_dim is None or self.min_dim > self.dim):
            return False
        return self.gap - self._solution.gap_bound <= tolerances.CERTIFIED

    @property
    def standard_error(self) -> float:
        """Of ``loss``: 0 unless it had too many pairs to sum, and was estimated."""
        return standard_error_of(self.loss)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file, without pickles, that ``cl_geometry.load`` reads."""
        from cl_geometry.core.geometry.file import save  # which builds on this module

        save(self, path)

    def __repr__(self) -> str:
        proof = "certified" if self.certified else "not certified"
        lines = [
            textwrap.fill(f"{self.verdict}: {self.reason}", 100, subsequent_indent="  "),
            f"  optimum   {nats(self.loss)} ({proof}, {dimensions(self.dim)})"
            f"      entropic bound   {nats(self.entropic_bound)}",
        ]
        if not self.certified and self._solution.gap_bound > tolerances.CERTIFIED:
            lines.append(f"  no embedding of any dimension is below {nats(self.lower_bound)}")
        lines.append(f"  method    {self.method}")
        if self.advice:
            *others, last = map(str, self.advice)
            options = f"{', '.join(others)}, or {last}" if others else last
            lines.append(f"  to make it realizable: {options}")
        return "\n".join(lines)

    @property
    def _similarity(self) -> Similarity:
        return Similarity(self.metric, self.temperature)

    @cached_property
    def _groups(self) -> Groups:
        return Groups.of(self._solution.arrangement, self.weights.class_index)

    @property
    def _pairs(self) -> Pairs:
        return Pairs.of_groups(self.weights, self._groups, self._similarity)

    def _rows(self, samples: slice | Indices) -> Floats:
        """Rows of the embedding, without building the others."""
        arrangement = self._solution.arrangement
        points = arrangement.point_of_sample[samples]
        if len(arrangement.block_of_point) >= len(points):
            return arrangement.coordinates(points, self.dim)
        return arrangement.coordinates(np.arange(len(arrangement.block_of_point)), self.dim)[points]


def as_geometry(geometry: object) -> Geometry:
    if not isinstance(geometry, Geometry):
        raise TypeError(f"geometry must come from realize or load, got {type(geometry).__name__}")
    return geometry


def nats(value: float) -> str:
    error = f" ± {value.standard_error:.4f}" if isinstance(value, Estimate) else ""
    return f"{round(value, 4) + 0.0:.4f}{error}"
