"""Proved bounds on the least loss of SupCon and NT-Xent on the sphere in d dimensions.

Some optimum collapses every class, so the loss is Σ_k α_k log Z_k, with
Z_k = n_k - 1 + Σ_{l≠k} n_l exp((cos_kl - 1)/τ). docs/theory.md has the proofs.
"""

import math
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.problem.lifted_pairs import LiftedPairs
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.minorant import Minorant, best_minorant, uniform_mean
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_ROOT_STEPS = 25  # the bound holds wherever these end, and loses only the square of their error


class Census(NamedTuple):
    """The classes that have anchors, by kind. Leading axes, if any, are separate problems."""

    sizes: Floats  # n_k, the samples in a class of each kind
    shares: Floats  # α_k, the share of the anchors that one such class has; 0 pads a row
    classes: Floats  # the classes of each kind
    samples: Floats  # all the samples, with those that are no anchors, in an axis of length 1

    @classmethod
    def of_sizes(cls, class_sizes: Indices) -> "Census":
        classes = np.bincount(class_sizes)
        sizes = 2 + np.flatnonzero(classes[2:])
        shares, samples = sizes / (sizes @ classes[sizes]), np.array([class_sizes.sum()], float)
        return cls(sizes.astype(np.float64), shares, classes[sizes].astype(np.float64), samples)

    @property
    def roots(self) -> Floats:
        """√(n_k / α_k), so that S is the mean over the anchors of this times v_k."""
        return np.sqrt(self.sizes / np.where(self.shares > 0, self.shares, 1))

    def mean(self, values: Floats) -> Floats:
        """Average a value for each kind over the anchors."""
        means: Floats = (self.classes * self.shares * values).sum(axis=-1, keepdims=True)
        return means

    def normalisers(self, exponential: float) -> Floats:
        """Return what Z_k would be if every pair of classes had this exp((cos - 1)/τ)."""
        return self.sizes - 1 + (self.samples - self.sizes) * exponential

    def gap_at(self, exponential: float) -> Floats:
        return self.mean(np.log1p((self.samples - self.sizes) * exponential / (self.sizes - 1)))


def gap_bounds(problem: Problem) -> tuple[float, float]:
    """Return an interval that holds the least gap in ``dim`` dimensions, or else (0, inf).

    Its upper end is what uniformly random directions do not exceed on average.
    """
    weights, temperature, dim = problem.weights, problem.similarity.temperature, problem.dim
    if dim is not None and isinstance(weights, TwoTowerWeights) and weights.pair_count:
        return 0.0, LiftedPairs.of(weights, temperature).best_at_random(dim)[0]
    if dim is None or weights.log_epsilon != -math.inf or not problem.similarity.spherical:
        return 0.0, math.inf
    census = Census.of_sizes(weights.class_sizes)
    lowest = least_gap(census, minorant_for(census, dim, temperature), temperature)
    return lowest.item(), census.gap_at(uniform_mean(dim, temperature)).item()


def minorant_for(census: Census, dim: int, temperature: float) -> Minorant:
    """Choose the polynomial for this census. Any other would give a bound too, but a looser one."""
    # The price of f(1) in units of f_0 is the ratio of their terms in the constraint below.
    typical = census.normalisers(uniform_mean(dim, temperature))
    by_mean = (census.mean(census.roots / np.sqrt(typical)) ** 2).mean()
    return best_minorant(
        dim, temperature, float(census.mean(census.sizes / typical).mean() / by_mean)
    )


def least_gap(census: Census, minorant: Minorant, temperature: float) -> Floats:
    """Return the bound that one polynomial proves.

    With v_k = Z_k^(-1/2) and c_k = n_k - 1 - n_k f(1), every embedding has
    Σ α_k c_k v_k² + f_0 S² ≤ 1, where S = Σ √(α_k n_k) v_k. This is the Lagrangian dual of the
    least loss under that constraint, so it is a bound whatever value is taken for S.
    """
    sizes, roots, mean = census.sizes, census.roots, np.maximum(minorant.mean, 1e-300)
    own = sizes - 1 - sizes * minorant.peak
    # Up to this v_k, each term of the dual is convex even where c_k < 0, since c_k ≥ -1 ≥ -Z_k.
    largest = census.normalisers(math.exp(-2 / temperature)) ** -0.5
    total = census.mean(roots / np.sqrt(sizes - 1 + mean * census.samples))
    for _ in range(_ROOT_STEPS):
        assumed, slope = total, mean * total * roots
        v = np.minimum(2 / (slope + np.sqrt(np.maximum(slope**2 + 4 * own, 0))), largest)
        total = np.cbrt(total**2 * census.mean(roots * v))
    terms = own * v**2 + 2 * slope * v - 1 - np.log(v**2 * (sizes - 1))
    gaps: Floats = np.maximum(census.mean(terms) - mean * assumed**2, 0)
    return gaps
