"""Imbalanced subsets of balanced data."""

import numpy as np

from cl_geometry.core.arrays import Indices


def long_tail(labels: Indices, ratio: float, seed: int) -> Indices:
    """A subset whose class sizes fall geometrically, in label order, by ``ratio`` in all."""
    classes, counts = np.unique(labels, return_counts=True)
    if not 1 <= ratio <= counts.min():
        raise ValueError(
            f"ratio must lie between 1 and {counts.min()} for these labels, got {ratio}"
        )
    sizes = np.round(np.geomspace(counts.min(), counts.min() / ratio, len(classes))).astype(int)
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(np.flatnonzero(labels == label), size, replace=False)
        for label, size in zip(classes, sizes, strict=True)
    ]
    return np.sort(np.concatenate(chosen))
