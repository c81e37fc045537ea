"""A plain matrix of low rank, against classical multidimensional scaling."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.manifold import ClassicalMDS

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed


def run() -> Iterator[Row]:
    points = np.random.default_rng(0).normal(size=(4000, 10))
    distances = cdist(points, points)
    W = np.exp(-(distances**2) / 4)
    ours, found = timed(lambda: clg.realize(W, "euclidean", 4.0).embedding, repeats=5)
    scaling = ClassicalMDS(n_components=10, metric="precomputed")
    theirs, expected = timed(lambda: scaling.fit_transform(distances))
    assert found.shape == expected.shape
    assert clg.procrustes_r2(found, expected) > 1 - 1e-9
    yield (
        "realizable dense W, n = 4,000, rank 10",
        f"{theirs / ours:.0f}× faster than scikit-learn's ClassicalMDS "
        f"({duration(ours)} against {duration(theirs)})",
    )
