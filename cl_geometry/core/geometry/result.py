"""``Geometry``: the answer that ``realize`` gives."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Labels, Selection, members, squared_norms
from cl_geometry.base.display import Block, Result
from cl_geometry.base.labels import object_array
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.assessment import Assessment
from cl_geometry.core.distance.suggestion import as_call
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry import file
from cl_geometry.core.geometry.description import describe_geometry
from cl_geometry.core.problem.block_embedding import Groups
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.estimate import Estimate, standard_error_of, total
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.solvers.width_bound import gap_bounds
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.atomic import writable


def _frozen(array: Floats) -> Floats:
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Geometry(Result):
    """The optimum of a weighted InfoNCE loss, and whether it attains the entropic bound.

    Print it to read what was found, why, and what would change it. Arrays and losses are
    computed on first use, and the arrays are read-only.
    """

    problem: Problem
    assessment: Assessment
    solution: Solution
    options: SolveOptions

    @property
    def verdict(self) -> Verdict:
        """Whether the entropic bound can be attained. It equals its string."""
        return self.assessment.verdict

    @property
    def reason(self) -> str:
        """The numbers behind the verdict, and any caveat about the optimum, in sentences."""
        return self.assessment.reason

    @property
    def advice(self) -> tuple[Remedy, ...]:
        """Changes that would each make the verdict ``realizable``."""
        return self.assessment.advice

    @property
    def suggestion(self) -> str | None:
        """The first ``advice`` as a call to paste, in terms of your ``W`` or ``labels``."""
        return as_call(self.advice[0], self.problem) if self.advice else None

    @property
    def min_dim(self) -> int | None:
        """The least width that is known to attain the entropic bound at this temperature."""
        return self.assessment.min_dim

    @property
    def max_temperature(self) -> float | None:
        """The highest τ at which the tight shape fits: inf under euclidean, None if none does."""
        return self.assessment.max_temperature

    @property
    def weights(self) -> Weights:
        """The weights that were solved. The rows of a plain matrix may have been rescaled."""
        return self.problem.weights

    @property
    def metric(self) -> str:
        """The metric of the problem, which is ``"cosine"`` or ``"euclidean"``."""
        return self.problem.similarity.metric

    @property
    def temperature(self) -> float:
        """The temperature τ of the problem."""
        return self.problem.similarity.temperature

    @property
    def dim(self) -> int:
        """The number of columns of ``embedding``."""
        assert self.problem.dim is not None
        return self.problem.dim

    @property
    def seed(self) -> int:
        """The seed of the random starting points."""
        return self.options.seed

    @property
    def method(self) -> str:
        """How the optimum was found. An approximation says so here."""
        return self.solution.method

    @property
    def converged(self) -> bool:
        """Whether the shape meets the optimality conditions. False when no minimiser exists."""
        return self.solution.converged

    @property
    def unique(self) -> bool | None:
        """Whether every optimum in ``dim`` dimensions has this shape, or None when unknown."""
        return self.solution.unique

    @property
    def classes(self) -> Labels:
        """The distinct labels, sorted where they can be.

        In a plain matrix, the samples that can be swapped without changing it, up to the scale of
        its rows, form a class. Those classes are numbered in order of first appearance.
        """
        return self.weights.classes

    @property
    def ids(self) -> list[str] | None:
        """Each sample's id, if its labels came from a file or a pandas index that had them."""
        return self.weights.source.sample_ids if self.weights.source else None

    @cached_property
    def class_names(self) -> Labels:
        """``classes``, in which a class of two towers goes by its first id if there are ids."""
        if self.weights.tower_count == 1 or (ids := self.ids) is None:
            return self.classes
        firsts = zip(self.classes, members(self.weights.class_index), strict=True)
        return object_array([(tower, ids[first]) for (tower, _), first in firsts])

    @cached_property
    def embedding(self) -> Floats:
        """The optimum as float64, of shape (n, dim), in the order of the samples.

        For two towers it has the m rows, and then the n columns.
        """
        limits.require_fits(
            "the embedding",
            self.weights.sample_count,
            self.dim,
            "use prototypes, or pass a smaller dim=",
        )
        return _frozen(self.rows.read(slice(None)))

    @property
    def towers(self) -> tuple[Floats, Floats]:
        """The optimum of two towers as unit vectors (U, V), of shapes (m, dim) and (n, dim)."""
        if self.weights.tower_count == 1:
            raise AttributeError("this geometry has one tower, so read its embedding, not towers")
        return self.embedding[: len(self.weights)], self.embedding[len(self.weights) :]

    @property
    def modality_gap(self) -> float | None:
        """The distance between the means of two towers at this optimum; None for one tower."""
        if self.weights.tower_count == 1:
            return None
        embedding, rows = self.solution.embedding, len(self.weights)
        blocks, count = embedding.block_of_point[embedding.point_of_sample], len(embedding.centres)
        shares = [np.bincount(own, None, count) / len(own) for own in np.split(blocks, [rows])]
        return float(np.linalg.norm((shares[0] - shares[1]) @ embedding.centres))

    @cached_property
    def prototypes(self) -> Floats:
        """The mean point of each of ``classes``."""
        groups = self.groups
        limits.require_fits("the prototypes", len(groups.points), self.dim, "pass a smaller dim=")
        rows = groups.embedding.coordinates(groups.points, self.dim, np.flatnonzero(groups.spread))
        return _frozen(groups.class_means(rows))

    @cached_property
    def within_cosine(self) -> Floats:
        """The mean cosine between two samples of each class: 1 when it collapses.

        Under euclidean it is 1 - d²/2, for the mean squared distance d² within the class after
        the embedding is scaled to a mean squared norm of 1.
        """
        sizes, embedding = self.weights.class_sizes, self.solution.embedding
        norms = squared_norms(embedding.centres) + embedding.radii**2
        scale = np.average(norms, weights=embedding.masses) or 1.0
        return _frozen(1 - self.groups.class_variances() * sizes / np.maximum(sizes - 1, 1) / scale)

    @cached_property
    def entropic_bound(self) -> float:
        """The loss if every weight were met: the mean entropy of the normalised weights."""
        return Pairs.of_weights(self.weights).mean(self.options.progress)

    @cached_property
    def gap(self) -> float:
        """The optimum's loss less the entropic bound, in nats. No training can remove it."""
        return self.pairs.mean(self.options.progress)

    @property
    def loss(self) -> float:
        """The loss of ``embedding``."""
        return total(self.entropic_bound, self.gap)

    @property
    def relative_gap(self) -> float:
        """The gap as a share of a collapsed embedding's entropic gap. Under 5% seldom matters."""
        return float(self.gap / self.collapsed_gap) if self.gap > tolerances.INFIMUM else 0.0

    @property
    def collapsed_gap(self) -> float:
        """The gap of an embedding that is one point, which is all that there is to learn."""
        return max(self.problem.collapsed_loss - self.entropic_bound, float(self.gap))

    @property
    def lower_bound(self) -> float:
        """It is proved that no embedding, of any width, has a lower loss than this."""
        return total(self.entropic_bound, min(self.solution.gap_bound, float(self.gap)))

    @property
    def certified(self) -> bool:
        """Whether ``loss`` is proved to be within 1e-6 of ``lower_bound``."""
        if isinstance(self.gap, Estimate) and (self.min_dim is None or self.min_dim > self.dim):
            return False
        return bool(self.gap - self.solution.gap_bound <= tolerances.CERTIFIED)

    @property
    def lower_bound_in_dim(self) -> float:
        """A proved lower bound on the loss of every embedding of at most ``dim`` columns.

        It is never below ``lower_bound``, and above it only for SupCon and NT-Xent under cosine.
        """
        return max(total(self.entropic_bound, self._gap_interval[0]), self.lower_bound)

    @property
    def upper_bound_in_dim(self) -> float:
        """A loss that some embedding of ``dim`` columns is proved not to exceed.

        It is ``loss`` unless that is an estimate, in which case it comes from a closed form.
        """
        if self.certified or not isinstance(self.loss, Estimate):
            return self.loss
        return min(total(self.entropic_bound, self._gap_interval[1]), self.problem.collapsed_loss)

    @property
    def certified_in_dim(self) -> bool:
        """Whether ``loss`` is proved to be within 1e-6 of ``lower_bound_in_dim``."""
        if self.certified or isinstance(self.gap, Estimate):
            return self.certified
        return self.gap - self._gap_interval[0] <= tolerances.CERTIFIED

    @cached_property
    def _gap_interval(self) -> tuple[float, float]:
        """It follows from the problem alone, so a file need not hold it."""
        if self.certified:
            return 0.0, math.inf
        lowest, highest = gap_bounds(self.problem)
        return min(lowest, float(self.gap)), highest

    @property
    def standard_error(self) -> float:
        """The standard error of ``loss``, which is 0 unless it had too many pairs to sum."""
        return standard_error_of(self.loss)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the geometry to a file, which ``cl_geometry.load`` reads.

        Args:
            path: Where to write the .npz archive. It holds no pickle, and is written atomically.
            overwrite: Whether to replace a file of that name even if it is no saved geometry.
        """
        writable(path, None if overwrite else file.KIND)
        parts = self.problem, self.assessment, self.solution, self.options
        file.write(path, file.Contents(*parts, self.entropic_bound, self.gap))

    def _blocks(self) -> Iterable[Block]:
        return describe_geometry(self, self.suggestion)

    @cached_property
    def other_widths(self) -> dict[int | None, "Geometry"]:
        """The optimum at each other width that ``compare`` has had to solve."""
        return {}

    @cached_property
    def groups(self) -> Groups:
        """The samples in groups that the loss cannot tell apart."""
        return Groups.of(self.solution.embedding, self.weights.class_index)

    @property
    def pairs(self) -> Pairs:
        """The pairs of samples at the optimum, ready to be summed."""
        return Pairs.of_groups(self.weights, self.groups, self.problem.similarity)

    @cached_property
    def class_means(self) -> ClassMeans:
        """The mean and the spread of each class at the optimum."""
        moments, index = (self.prototypes, self.groups.class_variances()), self.weights.class_index
        return ClassMeans.of_moments(*moments, self.rows, index, self.metric == "cosine")

    @property
    def rows(self) -> Rows:
        """The embedding, of which any rows can be built without the others."""
        return Rows((self.weights.sample_count, self.dim), self._read)

    def _read(self, samples: Selection) -> Floats:
        embedding = self.solution.embedding
        points = embedding.point_of_sample[samples]
        if len(embedding.block_of_point) >= len(points):
            return embedding.coordinates(points, self.dim)
        return embedding.coordinates(np.arange(len(embedding.block_of_point)), self.dim)[points]


def load(path: str | os.PathLike[str]) -> Geometry:
    """Read a geometry that ``Geometry.save`` wrote, in this release or any earlier one.

    Args:
        path: The .npz file. Nothing in it is unpickled.

    Returns:
        The geometry, with the numbers that were saved.

    Examples:
        >>> import tempfile
        >>> geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     geometry.save(f"{folder}/geometry.npz")
        ...     clg.load(f"{folder}/geometry.npz").loss == geometry.loss
        True
    """
    saved = file.read(path)
    geometry = Geometry(saved.problem, saved.assessment, saved.solution, saved.options)
    # These fill the caches, so that the losses are not summed again.
    vars(geometry).update(entropic_bound=saved.entropic_bound, gap=saved.gap)
    return geometry


def as_geometry(geometry: object) -> Geometry:
    if not isinstance(geometry, Geometry):
        raise TypeError(f"geometry must come from realize or load, got {type(geometry).__name__}")
    return geometry
