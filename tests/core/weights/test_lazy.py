import numpy as np
import pytest
import scipy.sparse
import torch

import cl_geometry as clg
from cl_geometry import weights

SITE, AGE = ["b", "a", "b", "a", "a", "b"], [30, 31, 30, 33, 31, 32.5]
MATRIX = np.random.default_rng(0).random((6, 6)) * (1 - np.eye(6))


def test_a_product_multiplies_entries_and_pairs_labels():
    site, age = weights.soft_supcon(SITE, 0.3), weights.y_aware(AGE, 2)
    assert np.asarray(site * age) == pytest.approx(np.asarray(site) * np.asarray(age))
    assert (site * age).classes.tolist() == [("a", 31), ("a", 33), ("b", 30), ("b", 32.5)]
    assert repr(site * age) == "Weights(soft_supcon * y_aware, 6 samples, 4 distinct labels)"


@pytest.mark.parametrize("other", [MATRIX, scipy.sparse.csr_array(MATRIX), torch.tensor(MATRIX), 5])
def test_a_product_takes_a_matrix_or_a_number(other):
    age = weights.y_aware(AGE, 2)
    expected = np.asarray(age) * (5 if isinstance(other, int) else MATRIX)
    assert np.asarray(age * other) == pytest.approx(expected)


def test_a_matrix_on_the_left_gives_weights_too():
    assert isinstance(MATRIX * weights.y_aware(AGE), clg.Weights)


def test_a_product_of_supcons_is_supcon_on_the_joint_labels():
    joint = weights.supcon(list(zip(SITE, AGE, strict=True)))
    product = weights.supcon(SITE) * weights.supcon(AGE)
    assert np.array_equal(clg.realize(product).embedding, clg.realize(joint).embedding)


@pytest.mark.parametrize(
    "index",
    [[4, 0, 2], slice(1, None, 2), np.array([1, 1, 0, 1, 0, 1], bool), torch.tensor([-1, 0, 3])],
)
def test_a_subset_takes_rows_and_columns(index):
    W = weights.soft_supcon(SITE) * weights.y_aware(AGE) * MATRIX
    chosen = np.arange(6)[index if isinstance(index, slice) else np.asarray(index)]
    assert np.asarray(W[index]) == pytest.approx(np.asarray(W)[np.ix_(chosen, chosen)])


def test_a_sample_taken_twice_is_its_own_closest_neighbour():
    assert np.asarray(weights.y_aware(AGE)[[3, 3, 0]])[0, 1] == 1
    assert np.asarray(weights.from_log(np.log(MATRIX + 1e-9))[[3, 3, 0]])[0, 1] == pytest.approx(
        MATRIX[3].max()
    )


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda W: W * weights.supcon([0, 1]), ValueError, "same samples, got 6 and 2"),
        (lambda W: W * -1, ValueError, "positive"),
        (lambda W: W[0, 1], TypeError, "np.asarray"),
        (lambda W: W[0], TypeError, "vector of integers"),
        (lambda W: W[[True, False]], ValueError, "mask of 2"),
        (lambda W: W[[]], ValueError, "no samples"),
        (lambda W: W[[6]], IndexError, "out of bounds"),
    ],
)
def test_misuse_names_the_cause(use, error, message):
    with pytest.raises(error, match=message):
        use(weights.supcon(SITE))


def test_a_dense_matrix_past_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"100,000 × 100,000.*W\[index\]"):
        np.asarray(weights.ntxent(50_000))


def test_weights_that_would_overflow_are_scaled():
    W = weights.xclr([[1, 0.01], [1, 0], [1, 0.02], [1, 0.04]], label_temperature=1e-3)
    with pytest.warns(UserWarning, match="overflow"):
        dense = np.asarray(W)
    assert clg.entropic_bound(dense) == pytest.approx(clg.entropic_bound(W))
