"""Imbalanced subsets of balanced data, as sorted indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.labels import encode_labels


def long_tail(labels: Any, ratio: float, seed: int = 0) -> Indices:
    """Choose a subset whose class sizes fall geometrically.

        size of class k = m / ratio^(k / (K - 1)),   rounded, for k = 0, ..., K - 1

    Here m is the size of the smallest of the K classes in ``labels``.

    Args:
        labels: The class of each sample, of shape (n,). The classes are taken in sorted order.
        ratio: The size of the largest class over that of the smallest, from 1 to m.
        seed: The seed that chooses the samples within each class.

    Returns:
        The sorted indices of the chosen samples.

    Examples:
        >>> from cl_geometry.datasets import long_tail
        >>> labels = np.repeat([0, 1, 2], 100)
        >>> np.bincount(labels[long_tail(labels, 100)]).tolist()
        [100, 10, 1]
    """
    return _subset(labels, ratio, seed, lambda classes: np.linspace(0, 1, classes))


def step_imbalance(labels: Any, ratio: float, seed: int = 0, minority: float = 0.5) -> Indices:
    """Choose a subset in which the last classes are all equally small.

        size of a class = m / ratio, rounded, for the last classes, and m for the others

    Here m is the size of the smallest class in ``labels``.

    Args:
        labels: The class of each sample, of shape (n,). The classes are taken in sorted order.
        ratio: The size of the largest class over that of the smallest, from 1 to m.
        seed: The seed that chooses the samples within each class.
        minority: The share of the classes that are small, strictly between 0 and 1.

    Returns:
        The sorted indices of the chosen samples.

    Examples:
        >>> from cl_geometry.datasets import step_imbalance
        >>> labels = np.repeat([0, 1, 2, 3], 100)
        >>> np.bincount(labels[step_imbalance(labels, 10)]).tolist()
        [100, 100, 10, 10]
    """
    share = as_real(minority, "minority")
    if not 0 < share < 1:
        raise ValueError(f"minority must lie strictly between 0 and 1, got {share}")

    def exponents(classes: int) -> Floats:
        small = np.clip(round(share * classes), 1, classes - 1)
        return np.where(np.arange(classes) >= classes - small, 1.0, 0.0)

    return _subset(labels, ratio, seed, exponents)


def _subset(labels: Any, ratio: float, seed: int, exponents: Callable[[int], Floats]) -> Indices:
    """Choose samples so that a class whose exponent is u is ratioᵘ times smaller than the first."""
    _, class_index = encode_labels(labels)
    counts, ratio = np.bincount(class_index), as_real(ratio, "the imbalance ratio")
    if not 1 <= ratio <= counts.min():
        raise ValueError(
            f"the imbalance ratio must lie between 1 and {counts.min()} for these labels, "
            f"got {ratio:g}"
        )
    sizes = np.round(counts.min() / ratio ** exponents(len(counts))).astype(int)
    rng = np.random.default_rng(as_integer(seed, "seed", least=0))
    chosen = [
        rng.choice(np.flatnonzero(class_index == label), size, replace=False)
        for label, size in enumerate(sizes)
    ]
    return np.sort(np.concatenate(chosen))
