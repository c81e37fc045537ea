import numpy as np
import pytest
import torch
from hypothesis import given
from scipy.spatial.distance import cdist

import cl_geometry as clg
from cl_geometry import weights
from tests import oracle
from tests.strategies import generators, metrics, temperatures

RNG = np.random.default_rng(0)


def assert_weights(W, expected):
    assert np.asarray(W) == pytest.approx(expected * (1 - np.eye(len(expected))), rel=1e-10)


def test_class_schemes():
    labels = np.array([3, 1, 3, 2, 1])
    assert_weights(weights.supcon(labels), labels[:, None] == labels)
    assert_weights(weights.soft_supcon(labels, 0.2), np.where(labels[:, None] == labels, 1, 0.2))
    assert_weights(weights.ntxent(4, views=3), np.tile(np.eye(4), (3, 3)))


@pytest.mark.parametrize("columns", [1, 3, 20])
@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("gaussian", lambda u: np.exp(-(u**2) / 2)),
        ("exponential", lambda u: np.exp(-u)),
        ("cauchy", lambda u: 1 / (1 + u**2)),
        ("epanechnikov", lambda u: np.maximum(1 - u**2, 0)),
        (lambda u: u < 1, lambda u: u < 1),
    ],
)
def test_y_aware_kernels(kernel, formula, columns):
    y = RNG.normal(size=(9, columns))[[*range(9), 2]]
    sigma = np.sqrt(columns) * RNG.uniform(1, 2, columns)
    assert_weights(weights.y_aware(y, sigma, kernel), formula(cdist(y / sigma, y / sigma)))


def test_timestamps_keep_their_digits():
    seconds = np.array([0, 1, 3, 4.5])
    assert_weights(weights.y_aware(1.7e9 + seconds, 3), np.asarray(weights.y_aware(seconds, 3)))


def test_xclr_from_samples_or_from_a_table():
    table, labels = RNG.normal(size=(5, 3)), [4, 0, 0, 2, 4, 1]
    expected = np.exp(oracle.unit(table[labels]) @ oracle.unit(table[labels]).T / 0.3)
    assert_weights(weights.xclr(table[labels], 0.3), expected)
    assert_weights(weights.xclr(torch.tensor(table), 0.3, labels), expected)
    assert weights.xclr(table, labels=labels).classes.tolist() == [0, 1, 2, 4]


def test_jaccard():
    sets = RNG.random((12, 4)) < 0.3
    sets[:2] = False
    assert_weights(weights.jaccard(sets), 1 - cdist(sets, sets, "jaccard"))


def test_from_log_holds_what_a_dense_matrix_cannot():
    log_w = RNG.normal(size=(5, 5))
    log_w[0, 1] = -np.inf
    assert_weights(weights.from_log(log_w), np.exp(log_w))
    assert clg.entropic_bound(weights.from_log(log_w - 5000)) == pytest.approx(
        oracle.bound(np.exp(log_w))
    )


@given(metrics, temperatures, generators)
def test_from_target_has_the_target_as_its_optimum(metric, tau, rng):
    points = (
        oracle.unit(rng.normal(size=(12, 3))) if metric == "cosine" else rng.normal(size=(12, 3))
    )
    geometry = clg.realize(weights.from_target(points, metric, tau), metric, tau)
    assert (geometry.verdict, geometry.dim) == ("realizable", 3)
    assert clg.procrustes_r2(geometry.embedding, points) == pytest.approx(1)


def test_from_target_pins_a_class_hierarchy_once_it_has_the_sample_labels():
    tree = np.hstack([np.repeat(np.eye(2), 3, axis=0), 0.7 * np.eye(6)])
    with pytest.warns(UserWarning, match="labels="):
        weights.from_target(tree)
    geometry = clg.realize(weights.from_target(tree, labels=oracle.labels_of([9, 1, 4, 2, 30, 3])))
    assert geometry.verdict == "realizable"
    assert oracle.cosines(geometry.prototypes) == pytest.approx(oracle.cosines(tree))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        *[
            (lambda e=e: weights.soft_supcon([0, 0, 1], e), "epsilon")
            for e in (0, 1, -1, 2, np.nan, "a")
        ],
        *[
            (lambda s=s: weights.y_aware([0, 1, 2], s), "sigma")
            for s in (0, -1, np.inf, [1, 2], None, 1e-9)
        ],
        (lambda: weights.y_aware([0, np.nan, 2, None]), r"y has missing .* rows 1, 3"),
        (lambda: weights.y_aware([0, np.inf, 2]), "infinite values in row 1"),
        (lambda: weights.y_aware(["young", "old"]), "y must hold real numbers"),
        (lambda: weights.y_aware([]), "non-empty"),
        (lambda: weights.y_aware([0, 1], kernel="box"), "unknown kernel 'box'"),
        (lambda: clg.realize(weights.y_aware([0, 1, 2], kernel=lambda u: 1 - u)), "negative"),
        (lambda: clg.realize(weights.y_aware([0, 1, 2], kernel=lambda u: 1.0)), "one weight per"),
        (lambda: weights.xclr([[1, 0], [0, 0], [0, 1]]), "zero in row 1"),
        (lambda: weights.xclr(np.eye(3), 0), "label_temperature"),
        (lambda: weights.xclr(np.eye(3), labels=[0, 3]), "index the 3 rows"),
        (lambda: weights.xclr(np.eye(3), labels=[0, -1]), "index the 3 rows"),
        (lambda: weights.xclr(np.eye(3), labels=["a", "b"]), "must be integers"),
        (lambda: weights.jaccard([[0, 1], [2, 0]]), "only 0 and 1.*row 1"),
        (lambda: weights.ntxent(0), "n must be at least 1"),
        (lambda: weights.ntxent(4, views=1), "views must be at least 2"),
        (lambda: weights.from_log(np.full((3, 3), np.inf)), "infinite entry"),
        (lambda: weights.from_log(np.full((3, 3), np.nan)), "NaN entry"),
        (lambda: weights.from_log(np.full((3, 3), -1e30)), "-inf for a zero"),
        (lambda: weights.from_target(np.eye(3), "manhattan"), "unknown metric"),
    ],
)
def test_bad_arguments_name_the_cause(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
