import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import cl_geometry as clg
from cl_geometry.base import limits
from tests import oracle
from tests.oracle import labels_of

LABELS = labels_of([10, 5, 3, 2])
SOFT = clg.weights.soft_supcon(LABELS)


def planted(n, rank, seed=0, temperature=0.2):
    points = oracle.unit(np.random.default_rng(seed).normal(size=(n, rank)))
    return points, np.exp(points @ points.T / temperature)


def test_fields_follow_the_order_of_the_samples_and_the_sorted_labels():
    labels = ["owl", "cat", "owl", "dog", "cat", "owl", "dog", "owl"]
    geometry = clg.realize(clg.weights.supcon(labels), temperature=0.5, dim=5)
    assert geometry.classes.tolist() == ["cat", "dog", "owl"]
    assert (geometry.embedding.shape, geometry.embedding.dtype) == ((8, 5), np.float64)
    assert np.array_equal(geometry.embedding, geometry.prototypes[[2, 0, 2, 1, 0, 2, 1, 2]])
    assert geometry.gap == pytest.approx(geometry.loss - geometry.entropic_bound)
    assert (geometry.min_dim, geometry.max_temperature, geometry.standard_error) == (None, None, 0)
    assert (geometry.unique, geometry.certified, geometry.converged) == (True, True, True)


@pytest.mark.parametrize("dim", [None, 3])
def test_prototypes_and_within_cosines_describe_classes_that_spread(dim):
    y = np.repeat(np.linspace(0, 4, 6), [2, 3, 1, 4, 2, 3])
    geometry = clg.realize(clg.weights.y_aware(y), temperature=0.15, dim=dim)
    classes = [geometry.embedding[y == label] for label in geometry.classes]
    assert geometry.prototypes == pytest.approx(np.array([rows.mean(axis=0) for rows in classes]))
    within = [oracle.cosines(rows).mean() if len(rows) > 1 else 1 for rows in classes]
    assert geometry.within_cosine == pytest.approx(within)
    assert dim or min(within) < 0.99


def test_a_geometry_is_frozen():
    geometry = clg.realize(SOFT)
    for name in ("verdict", "loss", "embedding"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(geometry, name, 0)
    for array in (geometry.embedding, geometry.prototypes, geometry.classes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("dim", [None, 2])
def test_the_same_seed_gives_the_same_result(dim):
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(15, 2)))
    first, second = (clg.realize(W, temperature=0.5, dim=dim, seed=3) for _ in range(2))
    assert np.array_equal(first.embedding, second.embedding)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize(
    "W",
    [
        np.ones((6, 6)),
        clg.weights.supcon([7] * 6),
        clg.weights.soft_supcon(range(6)),
        clg.weights.y_aware([2.0] * 6),
    ],
    ids=["matrix", "one class", "no repeats", "one value"],
)
def test_constant_weights_are_degenerate_and_collapse(W, metric):
    geometry = clg.realize(W, metric)
    assert (geometry.verdict, geometry.dim, geometry.min_dim) == ("degenerate", 1, 1)
    assert geometry.loss == pytest.approx(np.log(5))
    assert np.ptp(geometry.embedding) == 0
    assert clg.realize(W, metric, dim=5).unique is False


def test_the_shift_is_free():
    # A hub nearer to three leaves than any points allow: -log W is no distance matrix.
    D = np.array([[0, 1, 1, 1], [1, 0, 4, 4], [1, 4, 0, 4], [1, 4, 4, 0]])
    geometry = clg.realize(np.exp(-D), "euclidean", 1.0)
    assert (geometry.verdict, geometry.dim) == ("realizable", 2)
    assert oracle.upper(oracle.squared_distances(geometry.embedding)) == pytest.approx(
        oracle.upper(D) + 0.5
    )


def test_too_few_dimensions_are_inconsistent():
    geometry = clg.realize(SOFT, temperature=0.2, dim=3)
    assert (geometry.verdict, geometry.min_dim, geometry.certified) == ("inconsistent", 4, False)
    assert "need 4 dimensions" in geometry.reason
    assert geometry.lower_bound == geometry.entropic_bound < geometry.loss


def test_a_short_arc_can_be_degenerate_above_its_max_temperature():
    angles = np.linspace(0, 0.5, 8)
    W = clg.weights.y_aware(3 * np.column_stack([np.cos(angles), np.sin(angles)]))
    geometry = clg.realize(W, temperature=0.2)
    assert geometry.max_temperature == pytest.approx(1 / 9)
    assert (geometry.verdict, geometry.dim) == ("degenerate", 7)
    assert oracle.loss(geometry.embedding, W, "cosine", 0.2) == pytest.approx(oracle.bound(W))


def test_an_underflow_is_not_a_zero():
    W = clg.weights.y_aware(np.arange(18.0, 90.0, 2))
    assert clg.realize(W, "euclidean").verdict == "realizable"
    with pytest.warns(UserWarning, match="underflow"):
        dense = np.asarray(W)
    assert clg.realize(dense, "euclidean").verdict == "saturated"


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_rows_with_no_weight_are_only_negatives(metric):
    points, W = planted(20, 3)
    W[12:] = 0
    geometry = clg.realize(W, metric, 0.1)
    assert (geometry.verdict, geometry.dim) == ("realizable", 4 if metric == "cosine" else 3)
    assert clg.procrustes_r2(points, geometry, scale=True) == pytest.approx(1)


@pytest.mark.parametrize("dim", [None, 1, 2])
@pytest.mark.parametrize("other", [None, np.arange(20.0) / 10], ids=["supcon", "times a kernel"])
def test_euclidean_with_zeros_has_no_minimiser(other, dim):
    W = clg.weights.supcon(LABELS)
    W = W if other is None else W * clg.weights.y_aware(other)
    geometry = clg.realize(W, "euclidean", dim=dim)
    assert (geometry.verdict, geometry.converged) == ("saturated", False)
    assert "No minimiser exists" in geometry.reason
    assert oracle.loss(geometry.embedding, W, "euclidean") == pytest.approx(
        oracle.bound(W), abs=1e-6
    )


CONVERSIONS = {
    "list": lambda W: W.tolist(),
    "float32": lambda W: W.astype(np.float32),
    "float32, rows normalised": lambda W: (W32 := W.astype(np.float32)) / W32.sum(1, keepdims=True),
    "float16": lambda W: W.astype(np.float16),
    "fortran": np.asfortranarray,
    "frame": lambda W: pd.DataFrame(W.astype(np.float32)),
    "sparse": scipy.sparse.csr_matrix,
    "sparse float32": lambda W: scipy.sparse.coo_array(W.astype(np.float32)),
    "torch": lambda W: torch.tensor(W, dtype=torch.float32, requires_grad=True),
    "bfloat16": lambda W: torch.tensor(W).bfloat16(),
    "torch sparse": lambda W: torch.tensor(W).to_sparse(),
}


@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_tolerances_follow_the_precision_of_the_input(convert, n):
    points, W = planted(n, 4)
    for tau, dim in ((0.1, 5), (0.2, 4)):
        geometry = clg.realize(convert(W), temperature=tau)
        assert (geometry.verdict, geometry.dim) == ("realizable", dim)
        assert clg.procrustes_r2(points, geometry, scale=True) > 0.9999


def test_float32_labels_on_a_circle_are_still_on_it():
    angles = np.random.default_rng(0).uniform(0, 7, 200)
    y = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32) + 10
    assert clg.realize(clg.weights.y_aware(y, 0.5)).verdict == "realizable"


def test_inputs_are_not_modified():
    W, y = planted(12, 3)[1], np.arange(12.0)
    copies = W.copy(), y.copy()
    geometry = clg.realize(clg.weights.y_aware(y, 3) * W)
    assert np.array_equal(W, copies[0])
    assert np.array_equal(y, copies[1])
    y[:] = 0  # nor are they held on to
    assert np.array_equal(geometry.weights.factors[0].features[:, 0], copies[1])


def with_entry(value):
    W = np.ones((4, 4))
    W[1, 2] = value
    return W


@pytest.mark.parametrize(
    ("W", "message"),
    [
        (np.ones((3, 4)), r"W must be a square matrix, got shape \(3, 4\)"),
        (scipy.sparse.eye(3, 4), "square"),
        ([0, 0, 1, 1], "for labels, use a scheme"),
        ([[0, 1], [1]], "equal length"),
        (with_entry(-1), r"negative entry at \[1, 2\]"),
        (with_entry(np.nan), r"NaN entry at \[1, 2\]"),
        (with_entry(np.inf), r"infinite entry at \[1, 2\]"),
        (scipy.sparse.csr_array(with_entry(-1)), r"negative entry at \[1, 2\]"),
        (scipy.sparse.csr_array(with_entry(np.nan)), "NaN entry"),
        (np.ones((2, 2)), "at least three samples"),
        (np.eye(4), "no positive pair"),
        (scipy.sparse.eye(4), "no positive pair"),
        (clg.weights.supcon([5, 6, 7]), "no positive pair"),
        (clg.weights.y_aware([0, 5, 10], kernel="epanechnikov"), "no positive pair"),
    ],
)
def test_bad_weights_name_the_cause(W, message):
    for function in (clg.realize, clg.entropic_bound):
        with pytest.raises(ValueError, match=message):
            function(W)


@pytest.mark.parametrize("W", [None, "supcon", [["a"] * 3] * 3, np.ones((3, 3), complex)])
def test_weights_of_a_wrong_type_are_refused(W):
    with pytest.raises(TypeError, match=r"^W "):
        clg.realize(W)


@pytest.mark.parametrize(
    ("name", "value"),
    [("metric", value) for value in ("cos", None)]
    + [("temperature", value) for value in (0, -1, np.nan, np.inf, 1e-320, "0.1", True)]
    + [("dim", value) for value in (0, -2, 2.5, True)]
    + [("seed", -1), ("method", "fast"), ("max_iterations", 0)],
)
def test_bad_settings_name_the_argument(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        clg.realize(SOFT, **{name: value})


def test_settings_may_be_numpy_or_torch_scalars():
    geometry = clg.realize(
        SOFT, temperature=torch.tensor(0.25, requires_grad=True), dim=np.int32(6)
    )
    assert (geometry.temperature, geometry.dim) == (0.25, 6)


def peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("scheme", ["supcon", "soft_supcon", "xclr", "y_aware", "product"])
def test_structured_weights_never_become_n_by_n(scheme):
    rng, n = np.random.default_rng(0), 200_000
    labels, y = rng.integers(10, size=n), rng.normal(size=(n, 3))
    W, metric = {
        "supcon": (clg.weights.supcon(labels), "cosine"),
        "soft_supcon": (clg.weights.soft_supcon(labels), "cosine"),
        "xclr": (clg.weights.xclr(y), "cosine"),
        "y_aware": (clg.weights.y_aware(y), "euclidean"),
        "product": (clg.weights.soft_supcon(labels % 3) * clg.weights.y_aware(y), "euclidean"),
    }[scheme]
    Z, peak = peak_bytes(lambda: clg.realize(W, metric).embedding)
    assert peak < 100 * 2**20
    batch = rng.choice(n, 300)
    assert scheme == "supcon" or clg.entropic_gap(Z[batch], W[batch], metric) < 1e-12


def test_an_embedding_too_large_to_hold_is_refused_but_its_loss_is_known():
    geometry, peak = peak_bytes(lambda: clg.realize(clg.weights.ntxent(50_000)))
    assert peak < 50 * 2**20
    assert geometry.loss == pytest.approx(np.log(1 + 2 * 49_999 * np.exp(-10 * 50_000 / 49_999)))
    with pytest.raises(ValueError, match=r"prototypes.*dim="):
        geometry.embedding  # noqa: B018


@pytest.mark.parametrize(
    ("W", "options", "message"),
    [
        (clg.weights.ntxent(200_000), {"dim": 4_096}, "past the limit.*smaller dim="),
        (clg.weights.y_aware(range(200)), {"method": "cvxpy"}, "past the limit.*method='auto'"),
        (SOFT, {"method": "cvxpy", "dim": 3}, "no limit on dimension"),
        (SOFT, {"method": "landmarks"}, "continuous labels"),
    ],
)
def test_a_problem_past_a_limit_is_refused_with_the_alternative(W, options, message):
    with pytest.raises(ValueError, match=message):
        clg.realize(W, **options)


def test_past_the_limit_the_default_is_128_dimensions(monkeypatch):
    monkeypatch.setattr(limits, "CONVEX_CLASSES", 20)
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(40, 2)))
    geometry = clg.realize(W, temperature=0.5)
    assert geometry.embedding.shape == (40, 128)
    assert "128 dimensions" in geometry.reason
    assert oracle.slack(geometry.embedding, W, 0.5) < 1e-4


def test_real_class_embeddings_are_realizable_under_xclr(data_file):
    table, labels = np.load(data_file("cifar100_minilm.npy")), labels_of([500] * 100)
    geometry = clg.realize(clg.weights.xclr(table, labels=labels))
    assert (geometry.verdict, geometry.dim) == ("realizable", 100)
    assert geometry.max_temperature > 0.1  # they lie on a smaller sphere
    assert oracle.cosines(geometry.prototypes) == pytest.approx(oracle.cosines(table), abs=1e-9)


@pytest.mark.parametrize("name", ["metric", "temperature", "dim", "seed", "method"])
@pytest.mark.parametrize("value", [list(range(9_999)), "x" * 9_999, np.ones((30, 30))])
def test_an_error_quotes_only_the_start_of_a_long_value(name, value):
    with pytest.raises((TypeError, ValueError), match=name) as caught:
        clg.realize(np.ones((3, 3)), **{name: value})
    assert len(str(caught.value)) < 200
