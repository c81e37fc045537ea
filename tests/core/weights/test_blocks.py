import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.one_tower import as_one_tower
from tests import oracle
from tests.strategies import any_weights, class_sizes, generators


def blocks_of(W):
    return with_blocks(as_one_tower(W))


@given(class_sizes(fewest=3), st.sampled_from([np.float32, np.float64]), generators)
def test_classes_are_found_in_any_order_and_under_any_scaling_of_the_rows(sizes, dtype, rng):
    labels = rng.permutation(oracle.labels_of(sizes))
    table = rng.uniform(0.1, 1, (len(sizes),) * 2) * (rng.random((len(sizes),) * 2) < 0.8)
    np.fill_diagonal(table, rng.uniform(0.1, 1, len(sizes)))
    table[:, 0] = rng.uniform(0.1, 1, len(sizes))  # so that no two rows are alike by accident
    table[0] = rng.uniform(0.1, 1, len(sizes))
    W = (table[np.ix_(labels, labels)] * rng.uniform(0.1, 9, (len(labels), 1))).astype(dtype)
    found = blocks_of(W)
    assert np.array_equal(
        found.class_index[:, None] == found.class_index, labels[:, None] == labels
    )
    assert oracle.normalised(found) == pytest.approx(oracle.normalised(W), abs=1e-6)


@pytest.mark.parametrize("entry", [(3, 40), (40, 3), (3, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_changed_entry_is_not_lost(entry, dtype):
    W = np.asarray(clg.weights.soft_supcon(oracle.labels_of([30, 200, 70]), 0.1)).astype(dtype)
    W[entry] *= 1 - 300 * np.finfo(dtype).eps - 1e-10
    assert oracle.normalised(blocks_of(W)) == pytest.approx(
        oracle.normalised(W), rel=50 * float(np.finfo(dtype).eps), abs=0
    )


def test_the_diagonal_is_ignored():
    W = np.asarray(clg.weights.soft_supcon([0, 0, 0, 1, 1, 2]))
    np.fill_diagonal(W, [np.nan, -1, np.inf, 0, 7, 1e9])
    assert blocks_of(W).class_index.tolist() == [0, 0, 0, 1, 1, 2]
    assert blocks_of(W).log_epsilon == pytest.approx(np.log(0.01))


def test_a_large_sparse_supcon_matrix_gets_newtons_method():
    sizes = oracle.long_tail(300, 40, 1)
    W = scipy.sparse.block_diag([np.ones((size, size)) for size in sizes], format="csr")
    geometry = clg.realize(W)
    assert geometry.method == "Newton's method"
    expected = clg.realize(clg.weights.supcon(oracle.labels_of(sizes)))
    assert np.array_equal(geometry.prototypes, expected.prototypes)


@given(any_weights())
def test_weights_whose_blocks_were_found_already_stay_as_they_are(W):
    again = blocks_of(blocks_of(np.asarray(W)))
    assert oracle.normalised(again) == pytest.approx(oracle.normalised(W))


@pytest.mark.parametrize("smallest", [5, 1])
def test_a_large_float32_soft_supcon_matrix_gives_back_its_classes(smallest):
    labels = oracle.labels_of(oracle.long_tail(100, 150, smallest))
    found = blocks_of(np.asarray(clg.weights.soft_supcon(labels), dtype=np.float32))
    assert np.array_equal(found.class_index, labels)
    assert found.log_epsilon == pytest.approx(np.log(0.01))
