"""Which classes, ranges and samples carry the excess."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import any_weights, generators, metrics

SIZES = oracle.long_tail(100, 60, 5)
LABELS = oracle.labels_of(SIZES)


def excess_by_loops(Z, points, W, metric="cosine", tau=0.1):
    own, best = (oracle.cross_entropies(oracle.logits(z, metric, tau), W) for z in (Z, points))
    return np.array([own[i] - best[i] if i in own else np.nan for i in range(len(Z))])


def noisy(points, rng, size=0.3):
    return points + size / np.sqrt(points.shape[1]) * rng.normal(size=points.shape)


@settings(max_examples=15)
@given(any_weights(largest=7), metrics, generators)
def test_each_samples_excess_follows_its_definition(W, metric, rng):
    Z = rng.normal(size=(len(W), 8))
    found = clg.compare(Z, clg.realize(W, metric, 0.5, max_iterations=5))
    expected = excess_by_loops(Z, found.optimum.embedding, W, metric, 0.5)
    np.testing.assert_allclose(found.by_sample, expected, atol=1e-7)
    assert found.worst_samples[0].excess == pytest.approx(np.nanmax(expected), abs=1e-7)
    assert np.nanmean(found.by_sample) == pytest.approx(found.excess)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_rows_of_classes_follow_their_definitions(metric):
    names = np.repeat(["ant", "bee", "cat", "dog"], [9, 6, 3, 1])
    W, rng = clg.weights.soft_supcon(names), np.random.default_rng(0)
    geometry = clg.realize(W, metric, 0.5)
    Z = rng.normal(size=(4, 4))[W.class_index] + 0.8 * rng.normal(size=(19, 4))
    found, z = clg.compare(Z, geometry), oracle.unit(Z) if metric == "cosine" else Z
    means = np.array([z[names == name].mean(axis=0) for name in W.classes])
    points = oracle.unit(means) if metric == "cosine" else means
    distances = oracle.squared_distances(points) + 1e9 * np.eye(4)
    learned, predicted = (
        unit @ unit.T
        for m in (means, geometry.prototypes)
        for unit in [oracle.unit(m - (metric == "euclidean") * m.mean(axis=0))]
    )
    excess = excess_by_loops(Z, geometry.embedding, W, metric, 0.5)
    for row in found.by_class:
        k = W.classes.tolist().index(row.label)
        own, rival = names == row.label, distances[k].argmin()
        assert (row.samples, row.rival) == (own.sum(), W.classes[rival])
        assert (row.excess, row.spread) == pytest.approx((excess[own].mean(), z[own].var(0).sum()))
        assert row[-3:-1] == pytest.approx((learned[k, rival], predicted[k, rival]))
    assert (np.diff([row.excess for row in found.by_class]) <= 0).all()
    on_means = oracle.loss(means[W.class_index], W, metric, 0.5)
    assert found.excess_from_spread == pytest.approx(found.loss - on_means)
    assert found.excess_from_placement == pytest.approx(on_means - geometry.loss)
    assert found.class_mean_r2 == pytest.approx(clg.procrustes_r2(means, geometry.prototypes))
    nearest = ((z[:, None] - points) ** 2).sum(axis=2).argmin(axis=1)
    assert found.accuracy == np.mean(nearest == W.class_index) < 1
    assert found.by_range is None


def test_a_class_with_no_anchor_comes_last_and_one_class_has_no_rival():
    Z = np.random.default_rng(0).normal(size=(5, 3))
    rows = clg.compare(Z, clg.realize(clg.weights.supcon(list("abbcc")))).by_class
    assert (rows[-1].label, rows[-1].excess) == ("a", None)
    found = clg.compare(Z, clg.realize(clg.weights.supcon(list("aaaaa"))))
    assert found.by_class[0].rival is None
    assert "nan" not in str(found)


@pytest.fixture(scope="module")
def long_tail():
    return clg.realize(clg.weights.supcon(LABELS), dim=128)


def test_merged_classes_come_first_each_with_the_other_as_its_rival(long_tail):
    rng, points = np.random.default_rng(0), long_tail.prototypes.copy()
    pairs = rng.permutation(100)[:6].reshape(3, 2)
    points[pairs[:, 0]] = points[pairs[:, 1]] = oracle.unit(points[pairs].sum(axis=1))
    found = clg.compare(noisy(points[LABELS], rng), long_tail)
    assert {(row.label, row.rival) for row in found.by_class[:6]} == {
        *map(tuple, pairs),
        *map(tuple, pairs[:, ::-1]),
    }
    assert found.limited_by == "classes"
    assert f"with '{found.by_class[0].rival}'" in found.diagnosis


def test_the_worst_samples_are_the_mislabelled_ones(long_tail):
    rng, truth = np.random.default_rng(0), LABELS.copy()
    swapped = rng.permutation(len(truth))[: len(truth) // 100]
    truth[swapped] = (truth[swapped] + rng.integers(1, 100, len(swapped))) % 100
    worst = clg.compare(noisy(long_tail.prototypes[truth], rng), long_tail).worst_samples
    assert np.isin([sample.row for sample in worst], swapped).mean() >= 0.9
    assert all((s.label, s.nearest) == (LABELS[s.row], truth[s.row]) for s in worst)


def test_the_excess_is_found_where_the_label_is_not_learned():
    ages = np.random.default_rng(0).uniform(18, 88, 200).round()
    W = clg.weights.y_aware(ages, sigma=3)
    geometry = clg.realize(W, "euclidean")
    Z = np.minimum(ages, 70)[:, None] * np.sqrt(0.05) / 3
    found, excess = clg.compare(Z, geometry), excess_by_loops(Z, geometry.embedding, W, "euclidean")
    assert sum(part.samples for part in found.by_range) == 200
    for part in found.by_range:
        assert part.excess == pytest.approx(excess[(ages >= part.low) & (ages <= part.high)].mean())
    assert all((part.excess > 0.05) == (part.high >= 70) for part in found.by_range)
    assert found.by_class is found.accuracy is found.excess_from_spread is None
    assert "within-class" not in str(found)  # It would depend on how the ages were rounded.
    assert "excess along the label" in str(found)


@settings(max_examples=10)
@given(any_weights(largest=16), metrics, st.sampled_from([0.001, 0.5]), generators)
def test_tiles_score_samples_as_the_exact_sum_does(W, metric, tau, rng):
    Z = (5 + rng.normal(size=(len(W), 16))).astype(np.float32)
    geometry = clg.realize(W, "euclidean", max_iterations=1)
    if metric == "cosine":
        geometry = clg.realize(W, metric, tau, dim=3, max_iterations=1)
    exact = clg.compare(Z, geometry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cl_geometry.base.limits.FLOAT64_PAIRS", 0)
        patch.setattr("cl_geometry.core.scoring.class_sums._TILE", 3)
        patch.setattr("cl_geometry.core.scoring.class_sums._BAND", 2)
        tiled = clg.compare(Z, geometry)
    np.testing.assert_allclose(tiled.by_sample, exact.by_sample, atol=1e-7)


@pytest.mark.slow
def test_past_the_limit_classes_are_estimated_and_outliers_still_found(monkeypatch):
    labels, rng = np.arange(2_000) % 5, np.random.default_rng(0)
    geometry = clg.realize(clg.weights.supcon(labels))
    Z = geometry.embedding + 0.1 * (1 + labels[:, None]) * rng.normal(size=(2_000, 4))
    Z[[0, 500]] *= -1
    exact = clg.compare(Z, geometry)
    monkeypatch.setattr("cl_geometry.base.limits.FLOAT64_PAIRS", 0)
    monkeypatch.setattr("cl_geometry.base.limits.SCORED_PAIRS", 10**6)
    found = clg.compare(Z, geometry)
    assert [row.label for row in found.by_class] == [4, 3, 2, 1, 0]
    for row, expected in zip(found.by_class[:3], exact.by_class, strict=False):
        assert row.excess == pytest.approx(expected.excess, rel=0.1)
    assert [s.row for s in found.worst_samples[:5]] == [s.row for s in exact.worst_samples[:5]]
    assert found.by_sample is None
    assert "estimated" in str(found)
    monkeypatch.setattr("cl_geometry.base.limits.SCORED_CLASSES", 4)
    monkeypatch.setattr("cl_geometry.base.limits.EXACT_PAIRS", 10**6)
    monkeypatch.setattr("cl_geometry.core.scoring.pairs._SAMPLED_PAIRS", 0)
    found = clg.compare(Z, geometry)
    assert found.by_class is found.worst_samples is None
    assert found.within_class_spread == pytest.approx(exact.within_class_spread)
    assert "too many pairs to score each sample" in str(found)


def test_dates_as_classes_stay_dates():
    days = np.array(["2020-01-01", "2021-01-01"] * 2, "M8[ns]")
    found = clg.compare(np.eye(4), clg.realize(clg.weights.supcon(days)), labels=days)
    assert {str(row.label)[:10] for row in found.by_class} == {"2020-01-01", "2021-01-01"}
