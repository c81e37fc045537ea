import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.weights import clip, siglip, two_tower
from tests.core.towers.oracle import Case, cases
from tests.strategies import log_uniform

SOFT = np.array([[8, 2, 1, 1], [2, 6, 3, 1], [1, 1, 2, 9]])


def judgements(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return np.eye(rows, columns) + (rng.random((rows, columns)) < 2 / columns)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(cases(), log_uniform(0.2, 3), st.sampled_from([None, 1, 2]))
def test_advice_runs_as_printed_and_makes_the_weights_realizable(case, temperature, dim):
    geometry = clg.realize(case.weights, temperature=temperature, dim=dim, max_iterations=5)
    if geometry.advice:
        assert eval(geometry.suggestion, {"clg": clg, "W": case.weights}).verdict == "realizable"
    else:
        assert geometry.verdict in ("realizable", "degenerate") or np.ptp(case.W) == 0


@pytest.mark.parametrize(
    ("W", "dim", "verdict"),
    [
        (two_tower(np.ones((2, 3))), None, "degenerate"),
        (two_tower([[1, 1], [5, 5]], "rows"), None, "degenerate"),
        (two_tower([[1, 1], [5, 5]], "both"), None, "realizable"),
        (two_tower(np.full((2, 3), 0.5), bias=0), None, "degenerate"),
        (two_tower([[1, 2], [0, 0]], "rows"), None, "realizable"),
        (two_tower([[1, 2], [0, 0]], "both"), None, "saturated"),
        (two_tower([[0.5, 1], [0.2, 0.3]], bias=0), None, "saturated"),
        (two_tower(SOFT, "rows"), 2, "inconsistent"),
        (two_tower(SOFT, "rows"), 9, "realizable"),
        (clip(1), None, "degenerate"),
        (siglip(1), None, "saturated"),
    ],
)
def test_verdicts(W, dim, verdict):
    geometry = clg.realize(W, temperature=0.3, dim=dim)
    assert geometry.verdict == verdict
    assert (geometry.gap < 1e-12) == (verdict in ("realizable", "degenerate"))
    assert [tower.shape for tower in geometry.towers] == [(size, geometry.dim) for size in W.shape]


@pytest.mark.parametrize("direction", ["rows", "both"])
def test_sparse_judgements_converge_in_few_steps(direction):
    geometry = clg.realize(two_tower(judgements(30, 40), direction), max_iterations=400)
    assert (geometry.certified, geometry.converged, geometry.unique) == (True, True, True)


@pytest.mark.parametrize("case", [Case(judgements(4, 6)), Case(judgements(4, 6) / 2, "rows", -1.0)])
def test_the_reference_solver_agrees(case):
    found, reference = (
        clg.realize(case.weights, temperature=0.5, method=m) for m in ("auto", "cvxpy")
    )
    assert reference.loss == pytest.approx(found.loss, abs=1e-6)


def test_a_very_cold_solve_overflows_nothing():
    W = two_tower([[1, 0, 0], [0, 0, 0], [0, 1, 1]])
    assert clg.realize(W, temperature=1e-3, dim=2).gap < 1e-9


def test_in_the_plane_clip_is_a_regular_polygon_and_states_its_interval():
    geometry = clg.realize(clip(6), temperature=0.5, dim=2)
    polygon = np.log(np.exp((np.cos(np.arange(6) * np.pi / 3) - 1) / 0.5).sum())
    assert geometry.loss == pytest.approx(polygon)
    assert geometry.lower_bound_in_dim == pytest.approx(np.log1p(5 * np.exp(-2.4)))
    assert f"between 0.3740 and {np.ceil(1e4 * polygon) / 1e4:.4f} (proved)" in repr(geometry)


def test_many_repeated_documents_and_hard_negatives_are_solved_with_no_table():
    ids = np.random.default_rng(0).integers(30_000, size=60_000)
    geometry = clg.realize(clip(ids, "rows", hard_negatives=1), temperature=0.07)
    assert geometry.certified
    assert geometry.entropic_bound == pytest.approx(np.log(np.bincount(ids)[ids]).mean())


@pytest.mark.slow
@pytest.mark.parametrize("W", [clip(60), clip(60, "rows", 1), siglip(60, -2)])
def test_many_pairs_at_a_width_share_their_directions_and_lose_little(W, monkeypatch):
    searched = clg.realize(W, temperature=0.5, dim=5, max_iterations=100)
    monkeypatch.setattr(limits, "TOWER_MATCHED_CLASSES", 10)
    shared = clg.realize(W, temperature=0.5, dim=5)
    assert "one direction" in shared.reason
    assert shared.loss == pytest.approx(searched.loss, rel=0.01)
    monkeypatch.setattr(limits, "EXACT_PAIRS", 100)
    estimated = clg.realize(W, temperature=0.5, dim=5)
    assert abs(estimated.loss - shared.loss) <= 4 * estimated.standard_error + 1e-9
    assert shared.loss < estimated.upper_bound_in_dim < 1.05 * shared.loss


@pytest.mark.parametrize(
    "W",
    [
        clip(["b", "a", "b", "c", "d"], "rows", hard_negatives=1),
        siglip(6, -0.6),
        two_tower(scipy.sparse.csr_array(judgements(4, 9)), "columns"),
        two_tower(SOFT / 10, bias=0.5),
    ],
)
def test_a_saved_geometry_opens_whole_and_takes_a_new_version(W, tmp_path):
    geometry = clg.realize(W, temperature=1.6)
    geometry.save(path := tmp_path / "towers.npz")
    loaded = clg.load(path)
    assert (repr(loaded), repr(loaded.weights)) == (repr(geometry), repr(W))
    assert loaded.classes.tolist() == W.classes.tolist()
    np.testing.assert_array_equal(loaded.weights, W)
    np.testing.assert_array_equal(loaded.embedding, geometry.embedding)
    assert clg.gap_breakdown(loaded).gap == pytest.approx(geometry.gap)
    with np.load(path) as archive:
        arrays = dict(archive)
    assert arrays["format_version"] == 3
    np.savez(path, **arrays | {"factor0_features": arrays["factor0_features"][::-1]})
    with pytest.raises(ValueError, match="towers do not match"):
        clg.load(path)


AXES = np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clg.entropic_gap(AXES, clip(3)), r"a pair \(U, V\).*not one array"),
        (lambda: clg.entropic_gap([[1, 0], [0, 1]], clip(2)), "not one array"),
        (lambda: clg.entropic_gap((AXES, AXES[:2]), clip(3)), "V has 2, but W is 3 × 3"),
        (lambda: clg.entropic_gap((AXES, AXES), clip(3, "rows", 1)), "stack the hard negatives"),
        (lambda: clg.entropic_gap((AXES, np.eye(3, 4)), clip(3)), "width 3 and V has width 4"),
        (lambda: clg.entropic_gap((AXES, AXES), np.ones((3, 3))), "W has one tower"),
        (lambda: clg.realize(clip(3), "euclidean"), "metric must be 'cosine'"),
        (lambda: clg.realize(clip(3), method="landmarks"), "one tower"),
        (lambda: clg.realize(two_tower(np.zeros((2, 3)))), "no positive pair"),
        (lambda: clg.realize(np.ones((3, 3))).towers, "has one tower"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call()
