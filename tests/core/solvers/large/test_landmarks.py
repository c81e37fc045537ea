import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import limits
from tests import oracle


def check_against_the_full_solve(W, tau, monkeypatch):
    approximate = clg.realize(W, temperature=tau, dim=8, method="landmarks", progress=False)
    monkeypatch.setattr(limits, "PRECISE_WORK", np.inf)
    full = clg.realize(W, temperature=tau, dim=8, progress=False)
    assert "landmarks" not in full.method
    assert approximate.method.startswith("approximate")
    assert "approximate" in approximate.reason
    assert not approximate.certified
    assert clg.procrustes_r2(approximate.embedding, full.embedding) >= 0.99
    assert approximate.loss == pytest.approx(full.loss, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("tau", [0.1, 0.5])
def test_landmarks_agree_with_the_full_solve_on_ages(tau, monkeypatch):
    ages = np.random.default_rng(0).uniform(18, 90, 2000)
    check_against_the_full_solve(clg.weights.y_aware(ages, 5), tau, monkeypatch)


@pytest.mark.slow
def test_landmarks_agree_with_the_full_solve_on_thickness_and_slant(data_file, monkeypatch):
    table = np.genfromtxt(data_file("morpho-mnist/t10k-morpho.csv"), delimiter=",", names=True)
    y = np.column_stack([table["thickness"], table["slant"]])[:2000]
    check_against_the_full_solve(clg.weights.y_aware(y, 0.5 * y.std(axis=0)), 0.1, monkeypatch)


@pytest.mark.parametrize(("metric", "kernel"), [("cosine", "gaussian"), ("euclidean", "cauchy")])
def test_large_sets_of_labels_go_through_landmarks_by_themselves(metric, kernel, monkeypatch):
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(400, 2)), kernel=kernel)
    full = clg.realize(W, metric, 0.5, dim=3, progress=False)
    monkeypatch.setattr(limits, "PRECISE_WORK", 0)
    monkeypatch.setattr(limits, "LANDMARKS", 100)
    monkeypatch.setattr(limits, "DIRECT_LABELS", 200)
    geometry = clg.realize(W, metric, 0.5, dim=3, progress=False)
    assert "100 weighted landmarks" in geometry.method
    assert len(np.unique(geometry.embedding, axis=0)) == 400
    assert clg.procrustes_r2(geometry.embedding, full) > 0.99
    assert oracle.loss(geometry.embedding, W, metric, 0.5) == pytest.approx(geometry.loss)


@pytest.mark.parametrize(
    "W",
    [
        clg.weights.y_aware(np.random.default_rng(0).normal(size=(300, 2)), 0.3),
        clg.weights.y_aware(np.linspace(0, 3, 300), kernel="epanechnikov"),
    ],
    ids=["far apart", "a kernel that is cut off"],
)
def test_landmarks_give_way_to_descent_where_they_lose(W, monkeypatch):
    for name, value in {
        "PRECISE_WORK": 0,
        "LANDMARKS": 20,
        "DIRECT_LABELS": 200,
        "CONVEX_CLASSES": 0,
    }.items():
        monkeypatch.setattr(limits, name, value)
    chosen, forced = (clg.realize(W, dim=16, method=method) for method in ("auto", "landmarks"))
    assert "landmarks" not in chosen.method
    assert forced.method.endswith("20 weighted landmarks, then float32 descent on all pairs")
    assert forced.gap == pytest.approx(chosen.gap, rel=0.05)


def test_weights_that_landmarks_cannot_cover_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "LANDMARKS", 10)
    W = clg.weights.y_aware(np.arange(200.0), 1.5, "epanechnikov")
    with pytest.raises(ValueError, match="too sparse for landmarks"):
        clg.realize(W, dim=2, method="landmarks")
