"""The landmark approximation against the full solve, for 2,000 ages in 8 dimensions."""

from collections.abc import Iterator
from unittest import mock

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row
from cl_geometry.base import limits


def run() -> Iterator[Row]:
    ages = np.random.default_rng(0).uniform(18, 90, 2000)
    for sigma in (5, 2, 1):
        W = clg.weights.y_aware(ages, sigma)
        approximate = clg.realize(W, dim=8, method="landmarks", progress=False)
        with mock.patch.object(limits, "PRECISE_WORK", np.inf):
            full = clg.realize(W, dim=8, progress=False)
        yield (
            f"landmarks against the full solve, 2,000 ages, σ = {sigma}, τ = 0.1, 8 dimensions",
            f"Procrustes r² {clg.procrustes_r2(approximate.embedding, full):.4f} "
            f"(gaps {approximate.gap:.5f} and {full.gap:.5f})",
        )

    # The narrowest kernel has many local optima, so see how much of the difference is that.
    with mock.patch.object(limits, "PRECISE_WORK", np.inf):
        reseeded = clg.realize(W, dim=8, seed=1, progress=False)
    yield (
        f"at σ = {sigma}: two full solves with different seeds",
        f"Procrustes r² {clg.procrustes_r2(reseeded.embedding, full):.4f}",
    )
