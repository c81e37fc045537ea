import itertools

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist

import cl_geometry as clg
from cl_geometry.metrics import kruskal_similarity, unsquared_procrustes_r2

Z = [(0, 0, 1), (2, 0, 0), (0, 1, 0.5), (3, 3, 0), (1, -1, 2)]
TARGET = [(0.5, 0), (2, 1), (0, 2), (2, 4), (1, -2)]
BOTH = pytest.mark.parametrize("score", [unsquared_procrustes_r2, kruskal_similarity])


def test_the_values_are_those_of_nidl():
    assert unsquared_procrustes_r2(Z, TARGET) == pytest.approx(0.715488, abs=1e-6)
    assert kruskal_similarity(Z, TARGET) == pytest.approx(0.395023, abs=1e-6)
    assert kruskal_similarity(Z, TARGET, "cosine") == pytest.approx(0.070953, abs=1e-6)


@pytest.mark.parametrize(("rows", "width"), list(itertools.product([3, 2_500], [2, 3])))
def test_both_are_their_formulas_over_several_blocks(rows, width):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(rows, 3)) + 5
    z = y[:, :width] + 0.2 * rng.normal(size=(rows, width))
    for metric in "euclidean", "cosine":
        own, wanted = pdist(z, metric), pdist(y, metric)
        expected = 1 - np.linalg.norm(own - wanted) / np.linalg.norm(wanted - wanted.mean())
        assert kruskal_similarity(z, y, metric) == pytest.approx(expected)
    x, centred = np.pad(z - z.mean(0), ((0, 0), (0, 3 - width))), y - y.mean(0)
    errors = centred - x @ orthogonal_procrustes(x, centred)[0]
    expected = 1 - np.linalg.norm(errors, axis=1).sum() / np.linalg.norm(centred, axis=1).sum()
    assert unsquared_procrustes_r2(z, y) == pytest.approx(expected)


def test_only_the_unsquared_score_forgives_spare_dimensions():
    line, wide = [[-1], [-1], [1], [1]], [[-1, 1], [-1, -1], [1, 1], [1, -1]]
    assert unsquared_procrustes_r2(wide, line) == pytest.approx(1)
    assert clg.procrustes_r2(wide, line) == pytest.approx(0)


@BOTH
def test_a_geometry_serves_as_the_target(score):
    geometry = clg.realize(clg.weights.y_aware([0.0, 1, 3, 7]), "euclidean")
    assert score(-geometry.embedding + 2, geometry) == pytest.approx(1)


@BOTH
@pytest.mark.parametrize(
    ("z", "target", "cause"),
    [
        (Z, TARGET[:4], "5 rows, but target has 4"),
        (Z, np.ones((5, 2)), "no variance"),
        (Z[:1], TARGET[:1], "no variance"),
        (np.full((5, 2), np.nan), TARGET, "Z"),
    ],
)
def test_bad_input_is_named(score, z, target, cause):
    with pytest.raises(ValueError, match=cause):
        score(z, target)


def test_too_many_pairs_are_refused_at_once():
    with pytest.raises(ValueError, match="up to 100,000 rows"):
        kruskal_similarity(*np.zeros((2, 100_001, 1)))
