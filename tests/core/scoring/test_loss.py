import numpy as np
import pytest
import scipy.sparse
import torch

import cl_geometry as clg
from tests import oracle

E1, E2, E3 = np.eye(3)
PAIRS = np.array([E1, E1, E2, E2])


@pytest.mark.parametrize(
    ("Z", "labels", "tau", "loss", "bound"),
    [
        (PAIRS, [0, 0, 1, 1], 1, 0.551445, 0),
        ([E1, E1, E2], [0, 0, 1], 1, 0.313262, 0),
        ([E1] * 6, [0, 0, 0, 1, 1, 1], 1, np.log(5), np.log(2)),
        ([E1] * 3 + [-E1] * 3, [0, 0, 0, 1, 1, 1], 1, 0.877968, np.log(2)),
        (PAIRS, [0, 0, 1, 1], 0.5, 0.239545, 0),
        ([E1, E1, E1, E2, E2], [0, 0, 0, 1, 1], 1, 0.901313, 0.6 * np.log(2)),
        (PAIRS.astype(np.float32), [0, 1, 0, 1], 0.01, 100.0, 0),
        (PAIRS, [0, 1, 0, 1], 1e-4, 1e4, 0),
        (torch.tensor(PAIRS).half(), [0, 0, 1, 1], 1, 0.551445, 0),
        (torch.tensor(PAIRS, requires_grad=True).bfloat16(), [0, 0, 1, 1], 1, 0.551445, 0),
        ([E1] * 1024, [0, 1] * 512, 1, np.log(1023), np.log(511)),
        (np.repeat(PAIRS, 2, axis=0), [0] * 4 + [1] * 4, 1, 1.497728, np.log(3)),
        (PAIRS * [[1e-200], [1e200], [3], [1]], [0, 0, 1, 1], 1, 0.551445, 0),
    ],
    ids=[
        "pairs", "a lone sample", "collapsed", "antipodal", "no hidden factor", "several positives",
        "low temperature", "lower still", "float16", "bfloat16", "large batch", "rows doubled",
        "any magnitude",
    ],
)  # fmt: skip
def test_worked_examples(Z, labels, tau, loss, bound):
    W = clg.weights.supcon(labels)
    assert clg.weighted_infonce(Z, W, temperature=tau) == pytest.approx(loss, abs=1e-6)
    assert clg.entropic_bound(W) == pytest.approx(bound)
    assert clg.entropic_gap(Z, W, temperature=tau) == pytest.approx(loss - bound, abs=1e-6)


def test_one_class_has_the_loss_of_its_definition():
    Z = np.random.default_rng(0).normal(size=(6, 3))
    loss = clg.weighted_infonce(Z, clg.weights.supcon([4] * 6))
    assert loss == pytest.approx(oracle.loss(Z, np.ones((6, 6))))
    assert loss > np.log(5)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csc_array, torch.tensor])
def test_an_asymmetric_matrix_agrees_with_plain_loops(metric, convert):
    rng = np.random.default_rng(0)
    W = rng.random((400, 400)) * (rng.random((400, 400)) < 0.01) * rng.uniform(1, 50, (400, 1))
    Z = rng.normal(size=(400, 3))
    assert clg.weighted_infonce(Z, convert(W), metric) == pytest.approx(oracle.loss(Z, W, metric))


def test_a_far_origin_costs_no_digits():
    Z, W = np.random.default_rng(0).normal(size=(8, 2)), clg.weights.supcon([0, 1] * 4)
    expected = oracle.loss(Z, W, "euclidean")
    assert clg.weighted_infonce(Z + 1e7, W, "euclidean") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("Z", "message"),
    [
        ([0 * E1, E2, E1, E2], "Z is zero in row 0"),
        (PAIRS[:3], "Z has 3 rows, but W has 4"),
        (PAIRS * [[1], [1], [np.nan], [1]], "NaN.* row 2"),
        (PAIRS[None, None], r"shape \(n, d\)"),
    ],
)
def test_a_bad_embedding_names_the_cause(Z, message):
    with pytest.raises(ValueError, match=message):
        clg.weighted_infonce(Z, clg.weights.supcon([0, 0, 1, 1]))
