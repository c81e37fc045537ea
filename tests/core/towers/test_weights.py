import numpy as np
import pytest
import scipy.sparse
import torch

import cl_geometry as clg
from cl_geometry.weights import clip, siglip, two_tower

GRADED = np.array([[2, 1, 0, 1, 0], [0, 0, 0, 0, 0], [2, 1, 0, 1, 0], [0, 3, 0, 3, 0.5]])
BLOCKS = 0.5 * np.array([[0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]])
FORMS = [np.array, scipy.sparse.coo_array, scipy.sparse.csc_matrix, torch.tensor]
FORMS += [lambda matrix: torch.tensor(matrix).to_sparse()]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("matrix", "distinct", "pairs"), [(GRADED, (3, 4), 0), (BLOCKS, (3, 3), 2)]
)
def test_a_matrix_keeps_its_entries_and_merges_equal_rows_and_columns(
    form, matrix, distinct, pairs
):
    W = two_tower(form(matrix))
    assert isinstance(W, clg.Weights)
    assert (W.shape, len(W), W.table_shape) == (matrix.shape, len(matrix), distinct)
    assert W.pair_count == pairs
    np.testing.assert_allclose(W, matrix)
    np.testing.assert_allclose(W[[3, 0, -1], 1:], matrix[[3, 0, -1], 1:])


def test_pairs_with_one_id_are_positives_and_a_subset_keeps_its_hard_negatives():
    W = clip(["b", "a", "b"], "rows", hard_negatives=2)
    same = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]])
    np.testing.assert_array_equal(W, np.hstack([same, np.zeros((3, 6))]))
    np.testing.assert_array_equal(siglip(["b", "a", "b"]), same)
    np.testing.assert_array_equal(W[:2], np.eye(2, 6))
    assert W[:2].direction == "rows"
    assert W[::2].classes.tolist() == [("row", "b"), ("column", "b"), ("column", None)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clip(4, "forwards"), "unknown direction 'forwards': choose from 'rows'"),
        (lambda: clip(0), "pairs must be at least 1"),
        (lambda: clip(4.5), "pairs must be an integer"),
        (lambda: clip(["a", None]), "pairs has missing values"),
        (lambda: clip(10**10), "past the limit"),
        (lambda: clip(4, hard_negatives=-1), "hard_negatives must be at least 0"),
        (lambda: siglip(4, np.nan), "bias must be a finite number"),
        (lambda: two_tower(GRADED, bias=0), r"2 at \[0, 0\].*sigmoid.*\[0, 1\]"),
        (lambda: two_tower(scipy.sparse.csr_array(-BLOCKS)), r"-0.5 at \[0, 1\].*non-negative"),
        (lambda: two_tower([[1, 0], [0, np.nan]]), r"nan at \[1, 1\]"),
        (lambda: two_tower([1, 2, 3]), "use weights.clip"),
        (lambda: two_tower(GRADED)[:2], r"W\[rows, columns\]"),
        (lambda: clip(3) * clip(3), "no products"),
        (lambda: clg.weights.ntxent(2) * clip(4), "no products"),
        (lambda: clg.realize(GRADED), r"square matrix.*weights.two_tower\(matrix\)"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
