import numpy as np
import pytest
from hypothesis import given, settings
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import minimize_scalar
from scipy.stats import ortho_group

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.base.arrays import padded, unit_rows
from cl_geometry.weights import clip, siglip, two_tower
from tests.core.towers.oracle import cases
from tests.strategies import generators

GRADED = np.array([[1, 1, 0, 0, 0], [0, 2, 1, 0, 0], [0, 0, 1, 3, 0], [1, 0, 0, 1, 1]])


@settings(max_examples=settings().max_examples // 2)
@given(cases("sparse", "matched", "repeated"), generators)
def test_the_measures_are_their_definitions(case, rng):
    geometry = clg.realize(case.weights, temperature=0.5)
    U, V = (unit_rows(rng.normal(size=(size, 7)) + 0.5) for size in case.W.shape)
    found = clg.compare((3 * U, V), geometry)
    assert found.loss == pytest.approx(case.loss(U, V, 0.5))
    assert found.excess == pytest.approx(found.loss - geometry.loss)
    rows, columns = np.split(case.weights.seen_samples, [len(U)])
    assert found.modality_gap == pytest.approx(np.linalg.norm(U[rows].mean(0) - V[columns].mean(0)))
    axis = {"rows": 1, "columns": 0, "both": None}[
        "both" if case.bias is not None else case.direction
    ]
    tables = [A[rows] @ B[columns].T for A, B in ((U, V), geometry.towers)]
    tables = [(table - table.mean(axis, keepdims=True)).ravel() for table in tables]
    if found.similarity_r2 is not None:
        assert found.similarity_r2 == pytest.approx(
            max(np.corrcoef(tables)[0, 1], 0) ** 2, abs=1e-9
        )
    assert (found.procrustes_r2 is not None) == bool(geometry.unique)
    if geometry.unique:
        Z, target = np.vstack([U, V]), padded(geometry.embedding, 7)
        error = Z @ orthogonal_procrustes(Z, target)[0] - target
        assert found.procrustes_r2 == pytest.approx(1 - (error**2).sum() / len(Z))
    assert repr(found).startswith(found.diagnosis[:30])


def test_the_optimum_turned_and_widened_scores_perfectly():
    geometry = clg.realize(two_tower(GRADED), temperature=0.3)
    turn = ortho_group.rvs(6, random_state=0)[: geometry.dim]
    found = clg.compare([tower @ turn for tower in geometry.towers], geometry)
    assert (found.excess, found.similarity_r2, found.procrustes_r2) == pytest.approx((0, 1, 1))
    assert found.modality_gap == pytest.approx(found.predicted_modality_gap)
    assert found.limited_by == "nothing"
    assert "held_out=((U2, V2), W2)" in found.diagnosis


def test_a_good_retriever_is_not_blamed_and_a_swapped_pair_is_named():
    points = unit_rows(np.random.default_rng(0).normal(size=(40, 64)))
    geometry = clg.realize(clip(40, "rows"), temperature=0.05)
    assert 0 < clg.compare((points, points), geometry).excess < 1e-4
    found = clg.compare((points[[9, *range(1, 9), 0, *range(10, 40)]], points), geometry)
    assert {(one.row, one.rival) for one in found.worst_queries[:2]} == {(0, 9), (9, 0)}
    assert np.nanmean(found.by_sample) == pytest.approx(found.excess)
    assert "queries with the largest excess" in repr(found)


def test_a_teacher_at_another_temperature_is_found_and_has_no_target_for_its_modality_gap():
    U, V = (unit_rows(np.random.default_rng(size).normal(size=(size, 3))) for size in (9, 12))
    geometry = clg.realize(two_tower(np.exp(U @ V.T / 0.4), "rows"), temperature=0.1)
    found = clg.compare((padded(U, 4), padded(V, 4)), geometry)
    assert found.best_temperature == pytest.approx(0.4, rel=0.01)
    assert (found.limited_by, found.similarity_r2) == ("temperature", pytest.approx(1))
    assert (found.procrustes_r2, found.predicted_modality_gap) == (None, None)
    assert "have no target" in repr(found)


def test_narrow_towers_and_collapsed_towers_are_diagnosed(monkeypatch):
    geometry = clg.realize(siglip(8, -5), temperature=0.2)
    narrow = clg.realize(siglip(8, -5), temperature=0.2, dim=2)
    found = clg.compare(narrow.towers, geometry)
    assert found.dimension_cost == pytest.approx(narrow.loss - geometry.loss, abs=1e-6)
    points = np.tile(np.eye(8)[:2, None], (1, 8, 1))
    assert clg.compare(tuple(points), geometry).limited_by == "collapse"
    monkeypatch.setattr(limits, "EXACT_PAIRS", 10)
    assert "too many pairs" in repr(clg.compare(geometry.towers, geometry))


def test_a_sweep_gives_what_each_solve_gives():
    W = two_tower(GRADED, "rows")
    for row in clg.sweep(W, temperature=[0.5, 0.3], dim=[2, 5]):
        alone = clg.realize(W, temperature=row.temperature, dim=row.dim)
        assert (row.loss, row.distortion) == (pytest.approx(alone.loss, abs=1e-6), None)


def test_bad_input_names_its_cause():
    geometry, axes = clg.realize(clip(3)), np.eye(3)
    for call, message in (
        (lambda: clg.compare(axes, geometry), "not one array"),
        (lambda: clg.compare((axes, axes), geometry, labels=[0, 1, 2]), "no place for other pairs"),
        (lambda: clg.compare((axes, axes), clg.realize(np.ones((3, 3)))), "W has one tower"),
        (lambda: clg.sweep(clip(3), ["cosine", "euclidean"]), "metric must be 'cosine'"),
        (lambda: clg.sweep(clip(3), epsilon=[0.1]), "temperature and dim only"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.parametrize("temperature", [0.1, 0.01])
def test_an_optimum_with_its_pairs_renamed_gets_no_r2(temperature, tmp_path):
    clg.realize(clg.weights.clip(40), temperature=temperature, dim=4).save(tmp_path / "g.npz")
    geometry, order = clg.load(tmp_path / "g.npz"), np.random.default_rng(0).permutation(40)
    found = clg.compare([tower[order] for tower in geometry.towers], geometry)
    assert found.excess == pytest.approx(0, abs=1e-9)
    assert (found.similarity_r2, found.procrustes_r2, found.chance_similarity_r2) == (None,) * 3
    assert "similarity r²" not in str(found)


@pytest.mark.parametrize(
    "W", [clg.weights.clip(40), clg.weights.clip(40, "columns"), clg.weights.siglip(40, -4.0)]
)
def test_the_best_temperature_is_that_of_a_plain_search(W):
    rng = np.random.default_rng(0)
    U = rng.normal(size=(40, 5))
    Z = U, U + 0.7 * rng.normal(size=U.shape)
    plain = minimize_scalar(
        lambda tau: clg.weighted_infonce(Z, W, temperature=tau), bounds=(0.01, 2)
    )
    found = clg.compare(Z, clg.realize(W, temperature=0.5))
    assert found.best_temperature == pytest.approx(plain.x, rel=1e-3)
