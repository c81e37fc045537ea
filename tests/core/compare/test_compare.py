import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.core.solvers.limited import Search
from tests import oracle
from tests.strategies import any_weights, generators, metrics, temperatures

LABELS = oracle.labels_of([10, 5, 3, 2, 6, 4])
GEOMETRY = clg.realize(clg.weights.supcon(LABELS), temperature=0.5)


@settings(max_examples=20)
@given(any_weights(largest=7), metrics, temperatures, st.integers(2, 8), generators)
def test_the_gap_is_split_between_objective_dimension_and_training(W, metric, tau, width, rng):
    geometry, Z = clg.realize(W, metric, tau), rng.normal(size=(len(W), width))
    result = clg.compare(Z, geometry)
    assert result.loss == pytest.approx(oracle.loss(Z, W, metric, tau))
    assert result.entropic_gap == pytest.approx(result.loss - oracle.bound(W))
    assert result.entropic_gap == pytest.approx(
        geometry.gap + result.dimension_cost + result.excess
    )
    assert result.excess == pytest.approx(
        result.loss - oracle.loss(result.optimum.embedding, W, metric, tau)
    )
    assert result.dimension_cost >= -1e-6
    assert (result.optimum is geometry) == (width >= geometry.dim)
    assert "nan" not in str(result)


def test_the_optimum_itself_scores_perfectly_in_any_frame_and_at_any_length():
    rng = np.random.default_rng(0)
    frame = np.linalg.qr(rng.normal(size=(16, 5)))[0].T
    result = clg.compare(GEOMETRY.embedding @ frame * rng.uniform(1, 9, (30, 1)), GEOMETRY)
    assert (result.excess, result.dimension_cost) == pytest.approx((0, 0), abs=1e-12)
    assert (result.similarity_r2, result.procrustes_r2) == pytest.approx((1, 1))
    assert result.effective_rank == pytest.approx(result.predicted_effective_rank)
    assert (result.nearest_procrustes_r2, result.collapsed) == (None, False)


def test_a_loss_that_is_not_zero_can_be_the_optimum():
    geometry = clg.realize(clg.weights.supcon([0, 0, 0, 1, 1, 1]), temperature=1)
    result = clg.compare([[1, 0]] * 3 + [[-1, 0]] * 3, geometry)
    assert (result.loss, result.entropic_bound) == pytest.approx((0.877968, np.log(2)), abs=1e-6)
    assert result.excess == pytest.approx(0, abs=1e-12)
    assert "loss 0.8780 entropic bound 0.6931" in " ".join(str(result).split())


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_collapsed_embedding_is_named(noise):
    geometry = clg.realize(clg.weights.supcon([0, 0, 0, 1, 1, 1]), temperature=1)
    result = clg.compare([1, 0, 0] + noise * np.random.default_rng(0).normal(size=(6, 3)), geometry)
    assert result.collapsed
    assert "collapsed" in str(result)
    assert result.loss == pytest.approx(np.log(5), abs=1e-5)
    assert result.procrustes_r2 == pytest.approx(0, abs=0.01)


def test_a_narrow_embedding_is_not_blamed_for_its_width():
    narrow = clg.realize(GEOMETRY.weights, temperature=0.5, dim=2)
    result = clg.compare(narrow.embedding, GEOMETRY)
    assert result.dimension_cost == pytest.approx(narrow.loss - GEOMETRY.loss)
    assert result.dimension_cost > 0.1
    assert result.excess == pytest.approx(0, abs=1e-9)


def test_another_equally_good_optimum_scores_one_against_the_nearest():
    labels = oracle.labels_of([5] * 7)
    geometry = clg.realize(clg.weights.supcon(labels), dim=2)
    result = clg.compare(geometry.prototypes[[0, 1, 2, 3, 4, 6, 5]][labels], geometry)
    assert result.excess == pytest.approx(0, abs=1e-9)
    assert result.procrustes_r2 is None
    assert (result.nearest_procrustes_r2, result.nearest_similarity_r2) == pytest.approx(
        (1, 1), abs=1e-4
    )


def test_the_descent_from_z_waits_until_it_is_read_and_does_not_read_z_again(monkeypatch):
    labels = np.repeat(np.arange(12), 90)
    geometry = clg.realize(clg.weights.supcon(labels), temperature=0.3, dim=2)
    Z = geometry.prototypes[5 * labels % 12] + np.random.default_rng(0).normal(0, 0.1, (1080, 2))
    descents, descend = [], Search.nearest
    monkeypatch.setattr(Search, "nearest", lambda *a: descents.append(descend(*a)) or descents[-1])
    found, unit = clg.compare(Z, geometry), Z / np.linalg.norm(Z, axis=1, keepdims=True)
    assert "not pinned" in str(found)
    assert not descents
    Z[:] = 1
    r2 = found.nearest_procrustes_r2, found.nearest_similarity_r2
    (nearest,) = (one.centres[labels] for one in descents)
    expected = clg.procrustes_r2(unit, nearest), clg.similarity_r2(unit, nearest)
    assert r2 == pytest.approx(expected, abs=1e-12)


def test_a_narrower_width_is_solved_once_for_all_checkpoints():
    geometry = clg.realize(GEOMETRY.weights, temperature=0.5)
    checkpoints = np.random.default_rng(0).normal(size=(3, len(geometry.weights), 2))
    assert len({id(clg.compare(Z, geometry).optimum) for Z in checkpoints}) == 1


def test_spread_and_effective_rank_follow_their_definitions():
    Z = oracle.unit(GEOMETRY.embedding + 0.2 * np.random.default_rng(0).normal(size=(30, 5)))
    result = clg.compare(Z, GEOMETRY)
    within = sum(np.sum((Z[k == LABELS] - Z[k == LABELS].mean(axis=0)) ** 2) for k in range(6))
    singular = np.linalg.svd(Z - Z.mean(axis=0), compute_uv=False)
    shares = singular / singular.sum()
    assert result.within_class_spread == pytest.approx(within / np.sum(singular**2))
    assert result.predicted_within_class_spread == 0
    assert result.effective_rank == pytest.approx(np.exp(-shares @ np.log(shares)))


def test_a_constant_optimum_has_no_r2_and_says_so():
    result = clg.compare(np.eye(4), clg.realize(np.ones((4, 4))))
    assert result.procrustes_r2 is result.similarity_r2 is None
    assert "undefined" in str(result)


def test_arguments_are_checked():
    with pytest.raises(ValueError, match="Z has 29 rows, but W has 30"):
        clg.compare(GEOMETRY.embedding[1:], GEOMETRY)
    with pytest.raises(TypeError, match="geometry must come from realize"):
        clg.compare(GEOMETRY.embedding, GEOMETRY.weights)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_streamed_embedding_scores_as_a_copied_one(metric, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=1_200)
    Z = (rng.normal(size=(1_200, 6)) + np.eye(6)[labels] + 3).astype(dtype)
    geometry = clg.realize(clg.weights.soft_supcon(labels), metric)
    monkeypatch.setattr("cl_geometry.core.scoring.temperature._MOST_ANCHORS", 20)
    copied = clg.compare(Z, geometry)
    points = oracle.unit(Z) if metric == "cosine" else Z.astype(float)
    within = sum(points[labels == k].var(axis=0).sum() * np.mean(labels == k) for k in range(5))
    assert copied.within_class_spread == pytest.approx(within / points.var(axis=0).sum())
    monkeypatch.setattr("cl_geometry.core.scoring.logits._COPIED_ENTRIES", 0)
    assert clg.compare(Z, geometry).loss == pytest.approx(copied.loss, abs=1e-10)
    monkeypatch.setattr("cl_geometry.base.limits.EXACT_PAIRS", 1_000**2)
    monkeypatch.setattr("cl_geometry.base.limits.FLOAT64_PAIRS", 0)
    assert clg.compare(Z, geometry).loss == pytest.approx(copied.loss, rel=1e-6)
    monkeypatch.setattr("cl_geometry.base.limits.SCORED_PAIRS", 1_000**2)
    monkeypatch.setattr("cl_geometry.core.scoring.pairs._SAMPLED_PAIRS", 4 * 10**5)
    estimated = clg.compare(Z, geometry)
    assert estimated.loss == pytest.approx(copied.loss, abs=4 * estimated.standard_error)


@pytest.mark.slow
def test_many_classes_are_compared_without_a_copy_of_the_embedding():
    labels = np.arange(600_000) % 12_000
    geometry = clg.realize(clg.weights.supcon(labels), progress=False)
    Z = np.random.default_rng(0).standard_normal((12_000, 384), np.float32)[labels]
    tracemalloc.start()
    found = clg.compare(Z, geometry)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Z.nbytes / 2
    assert 0 < found.excess < 0.02 < found.dimension_cost
    assert "In 384 dimensions the optimum lies between" in str(found)


def test_an_optimum_with_its_classes_renamed_gets_no_r2():
    labels = np.repeat(np.arange(12), 3)
    geometry = clg.realize(clg.weights.supcon(labels), temperature=0.3, dim=2)
    found = clg.compare(geometry.prototypes[5 * labels % 12], geometry)
    assert (found.excess, found.shape_is_pinned) == (pytest.approx(0, abs=1e-9), False)
    assert (found.similarity_r2, found.procrustes_r2, found.class_mean_r2) == (None,) * 3
    assert found.nearest_procrustes_r2 == pytest.approx(1)
