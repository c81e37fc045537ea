"""Imbalanced subsets of balanced data, as sorted indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.labels import encode_labels


def long_tail(labels: Any, ratio: float, seed: int = 0) -> Indices:
    """A subset whose class sizes fall geometrically, in label order, by ``ratio`` in all.

    The first class gets as many samples as the smallest has.

    >>> labels = np.repeat([0, 1, 2], 100)
    >>> np.bincount(labels[long_tail(labels, 100)]).tolist()
    [100, 10, 1]
    """
    return _subset(labels, ratio, seed, lambda classes: np.linspace(0, 1, classes))


def step_imbalance(labels: Any, ratio: float, seed: int = 0, minority: float = 0.5) -> Indices:
    """A subset in which the last ``minority`` of the classes are ``ratio`` times smaller."""
    share = as_real(minority, "minority")
    if not 0 < share < 1:
        raise ValueError(f"minority must lie strictly between 0 and 1, got {share}")

    def depths(classes: int) -> Floats:
        small = np.clip(round(share * classes), 1, classes - 1)
        return np.where(np.arange(classes) >= classes - small, 1.0, 0.0)

    return _subset(labels, ratio, seed, depths)


def _subset(labels: Any, ratio: float, seed: int, depths: Callable[[int], Floats]) -> Indices:
    """A class at depth u, from 0 to 1, is ratioᵘ times smaller than the first."""
    _, class_index = encode_labels(labels)
    counts, ratio = np.bincount(class_index), as_real(ratio, "the imbalance ratio")
    if not 1 <= ratio <= counts.min():
        raise ValueError(
            f"the imbalance ratio must lie between 1 and {counts.min()} for these labels, "
            f"got {ratio:g}"
        )
    sizes = np.round(counts.min() / ratio ** depths(len(counts))).astype(int)
    rng = np.random.default_rng(as_integer(seed, "seed", least=0))
    chosen = [
        rng.choice(np.flatnonzero(class_index == label), size, replace=False)
        for label, size in enumerate(sizes)
    ]
    return np.sort(np.concatenate(chosen))
