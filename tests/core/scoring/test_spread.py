import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import entropy

from cl_geometry.metrics import alignment, effective_rank, uniformity

X, Y = np.random.default_rng(0).normal(1, [1, 2, 5], size=(2, 700, 3))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_each_measure_is_its_definition():
    assert alignment(X, Y) == pytest.approx(((unit(X) - unit(Y)) ** 2).sum(axis=1).mean())
    assert uniformity(X) == pytest.approx(np.log(np.exp(-2 * pdist(unit(X)) ** 2).mean()))
    singular_values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert effective_rank(X) == pytest.approx(np.exp(entropy(singular_values)))


def test_a_collapsed_embedding_has_defined_measures():
    same = np.ones((5, 3))
    assert (alignment(same, same), uniformity(same), effective_rank(same)) == pytest.approx([0] * 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: alignment(X, Y[1:]), "one shape"),
        (lambda: uniformity([[1, 0]]), "two rows"),
        (lambda: uniformity([[1, 0], [0, 0]]), "row 1"),
        (lambda: effective_rank([[1, np.nan], [0, 0]]), "row 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
