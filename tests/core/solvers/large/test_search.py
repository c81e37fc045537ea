"""The large solver, with its limits lowered so that small problems take each of its paths."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial import KDTree

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large import search, targets
from cl_geometry.core.solvers.large.sampled_blocks import linear_gradient
from cl_geometry.core.solvers.large.tiled_loss import tiled_loss
from cl_geometry.core.weights.one_tower import as_one_tower
from tests import oracle


def graph(points):
    cloud = np.random.default_rng(0).normal(size=(points, 3))
    places = np.repeat(np.arange(points), 5), KDTree(cloud).query(cloud, 6)[1][:, 1:].ravel()
    return scipy.sparse.csr_array((np.ones(5 * points), places))


def labels(columns):
    return np.random.default_rng(0).normal(size=(150, columns))


TAIL = oracle.labels_of(oracle.long_tail(150, 8, 1))
PROBLEMS = {
    "supcon": (clg.weights.supcon(TAIL), "cosine"),
    "soft supcon": (clg.weights.soft_supcon(TAIL), "cosine"),
    "flat soft supcon": (clg.weights.soft_supcon(TAIL), "euclidean"),
    "xclr": (clg.weights.xclr(labels(20), 0.3), "cosine"),
    "jaccard": (clg.weights.jaccard(labels(30) > 0.7), "cosine"),
    "flat y-aware": (clg.weights.y_aware(labels(20), 2), "euclidean"),
    "asymmetric": (
        np.asarray(clg.weights.y_aware(labels(4))) * np.random.default_rng(0).random((150, 150)),
        "cosine",
    ),
    "graph": (graph(150), "cosine"),
    "flat graph": (graph(150), "euclidean"),
}


def solve(name, **options):
    W, metric = PROBLEMS[name]
    return clg.realize(W, metric, 0.2, progress=False, **{"dim": 10} | options)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(limits, "PRECISE_WORK", 0)
    monkeypatch.setattr(limits, "CONVEX_CLASSES", 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_each_path_comes_close_to_the_precise_solver(name, monkeypatch):
    monkeypatch.setattr(limits, "CONVEX_CLASSES", 0)
    monkeypatch.setattr(limits, "SPLIT_POINTS", 0)
    precise = solve(name, max_iterations=100)
    collapsed_gap = np.log(len(precise.weights) - 1) - precise.entropic_bound
    monkeypatch.setattr(limits, "PRECISE_WORK", 0)
    tiled, further = solve(name), solve(name, max_iterations=300)
    assert tiled.method == "float32 descent on all pairs"
    assert further.gap < tiled.gap + 1e-4  # float32 resolves no more where points drift apart
    assert tiled.gap <= 1.03 * precise.gap + 1e-3
    assert not tiled.converged
    assert "max_iterations=" in tiled.reason

    monkeypatch.setattr(limits, "SAMPLED_BLOCK", 49)
    both = solve(name)
    assert both.method.endswith("sampled blocks, then on all pairs")
    assert both.gap <= 1.03 * precise.gap + 1e-3

    monkeypatch.setattr(search, "_WORK_ON_ALL_PAIRS", 0)
    sampled = solve(name)
    assert sampled.method.endswith("sampled blocks")
    assert sampled.gap - precise.gap < 0.15 * (collapsed_gap - precise.gap)


@pytest.mark.parametrize("name", ["soft supcon", "graph", "flat graph"])
def test_one_block_of_everything_gives_the_exact_gradient(name):
    weights, similarity = as_one_tower(PROBLEMS[name][0]), Similarity(PROBLEMS[name][1], 0.5)
    sizes, rng = weights.class_sizes, np.random.default_rng(0)
    target = targets.cheap_target(weights, targets.Crowd.of_counts(np.arange(150), sizes, sizes))
    points = oracle.unit(rng.normal(size=(150, 4))).astype(np.float32)
    sampled = linear_gradient(points, [rng.permutation(150)], target, similarity)
    assert sampled == pytest.approx(tiled_loss(points, target, similarity).gradient, abs=1e-4)


def test_the_reported_loss_is_that_of_the_embedding(large):
    geometry = solve("jaccard")
    assert geometry.loss == pytest.approx(
        oracle.loss(geometry.embedding, PROBLEMS["jaccard"][0], temperature=0.2), abs=1e-12
    )
    assert np.array_equal(geometry.embedding, solve("jaccard").embedding)


@pytest.mark.parametrize("temperature", [1e-4, 0.01, 100])
@pytest.mark.parametrize("dim", [1, 2, 200])
@pytest.mark.parametrize("name", ["supcon", "xclr", "graph", "flat graph"])
def test_no_width_or_temperature_does_worse_than_collapse(name, dim, temperature, large):
    W, metric = PROBLEMS[name]
    geometry = clg.realize(W, metric, temperature, dim, max_iterations=30, progress=False)
    assert geometry.loss <= np.log(W.shape[0] - 1) + 1e-6


def test_a_size_on_either_side_of_the_precise_limit_gives_the_same_gap(monkeypatch):
    monkeypatch.setattr(limits, "CONVEX_CLASSES", 0)
    monkeypatch.setattr(limits, "PRECISE_WORK", 149**2 * 50)
    below, above = (
        clg.realize(PROBLEMS["xclr"][0][:n], dim=10, max_iterations=100) for n in (149, 150)
    )
    assert ("float32" in below.method, "float32" in above.method) == (False, True)
    assert above.gap == pytest.approx(below.gap, rel=0.05)


def test_fifty_thousand_samples_have_a_narrow_proved_interval():
    geometry = clg.realize(clg.weights.ntxent(50_000), dim=128, progress=False)
    assert geometry.lower_bound_in_dim < geometry.loss < geometry.upper_bound_in_dim
    assert geometry.upper_bound_in_dim - geometry.lower_bound_in_dim < 0.025
    assert geometry.loss == pytest.approx(2.040, abs=1e-3)
    assert "between 2.0221 and 2.0415 (proved)" in str(geometry)
    points = geometry.prototypes
    direct = np.log(2 * np.exp((points[:200] @ points.T - 1) / 0.1).sum(axis=1) - 1).mean()
    assert geometry.loss == pytest.approx(direct, abs=5 * geometry.standard_error)


@pytest.mark.slow
def test_a_sparse_graph_is_never_made_dense(monkeypatch):
    monkeypatch.setattr(search, "_WORK_ON_ALL_PAIRS", 0)
    W = graph(70_000)
    tracemalloc.start()
    geometry = clg.realize(W, "euclidean", dim=4, max_iterations=60, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 2**20
    assert geometry.loss < np.log(70_000) / 2
    assert "(estimated)" in str(geometry)
