"""What carries over when pairs are left out, against plain loops and cvxpy."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cl_geometry as clg
from cl_geometry import weights
from cl_geometry.base import limits
from tests.core.left_out import oracle
from tests.strategies import generators, log_uniform

temperatures = log_uniform(0.25, 2)
more = settings(max_examples=2 * settings().max_examples)


@more
@given(oracle.cases, generators)
def test_the_loss_and_its_entropic_bound_are_those_of_plain_loops(case, rng):
    Z = case.points(rng)
    expected, bound = case.loss(Z, 0.5), case.entropic_bound()
    assert clg.weighted_infonce(Z, case.weights, temperature=0.5) == pytest.approx(expected)
    assert clg.entropic_bound(case.weights) == pytest.approx(bound, abs=1e-12)
    found = clg.evaluate(Z, case.weights, temperature=0.5)
    assert (found.loss, found.entropic_bound) == pytest.approx((expected, bound), abs=1e-9)
    if case.bias is None:
        assert found.collapsed == pytest.approx(case.loss_of_logits(0 * case.W), abs=1e-12)


@given(oracle.cases, temperatures)
def test_the_certified_optimum_is_that_of_a_cone_solver(case, temperature):
    geometry, expected = (
        clg.realize(case.weights, temperature=temperature),
        case.optimum(temperature),
    )
    assert geometry.certified
    assert geometry.loss == pytest.approx(expected, abs=2e-5)
    points = geometry.towers if case.direction else geometry.embedding
    assert case.loss(points, temperature) == pytest.approx(geometry.loss, abs=1e-9)
    if geometry.verdict in ("realizable", "degenerate"):
        assert geometry.gap < 1e-9
    if geometry.verdict == "saturated" and case.bias is None:
        assert any((w == 0).any() for side in case.lists() for w, _ in side)
    assert not (geometry.unique and geometry.weights.leaves_pairs_out)


@settings(max_examples=settings().max_examples // 4)
@given(oracle.cases)
def test_the_reference_solver_agrees(case):
    found = [clg.realize(case.weights, temperature=0.7, method=one) for one in ("auto", "cvxpy")]
    assert found[0].loss == pytest.approx(found[1].loss, abs=2e-5)


@given(oracle.groups, st.sampled_from(["cosine", "euclidean"]), st.sampled_from([1, 2]))
def test_groups_are_separate_problems_at_any_width(case, metric, dim):
    geometry = clg.realize(case.weights, metric, 0.5, dim)
    total, anchors = 0.0, case.W.any(axis=1)
    for rows in {
        tuple(np.flatnonzero(kept | own))
        for kept, own in zip(case.kept, np.eye(len(anchors), dtype=bool), strict=True)
    }:
        if len(rows) > 2 and (part := case.W[np.ix_(rows, rows)]).any():
            loss = clg.weighted_infonce(geometry.embedding[list(rows)], part, metric, 0.5)
            total += loss * anchors[list(rows)].sum() / anchors.sum()
    assert geometry.embedding.shape[1] == dim
    assert geometry.loss == pytest.approx(total, abs=1e-9)


@given(oracle.cases, generators)
def test_a_saved_geometry_keeps_the_pairs_that_are_left_out(tmp_path_factory, case, rng):
    geometry, path = (
        clg.realize(case.weights, temperature=1),
        tmp_path_factory.mktemp("g") / "g.npz",
    )
    geometry.save(path)
    loaded, Z = clg.load(path), case.points(rng, geometry.dim + 1)
    assert str(loaded) == str(geometry)
    assert clg.compare(Z, loaded).loss == pytest.approx(case.loss(Z, 1))


@pytest.mark.parametrize("name", ["within", "candidates", "masked", "mined"])
def test_files_of_format_3_open_whole(name):
    loaded = clg.load(Path(__file__).with_name("format_3") / f"{name}.npz")
    points = loaded.embedding if name == "within" else loaded.towers
    assert clg.weighted_infonce(points, STORED[name], temperature=1) == pytest.approx(loaded.loss)
    if name in ("masked", "mined"):  # A batch's weights come from the stored ids.
        np.testing.assert_array_equal(loaded.weights[[0, 2]], STORED[name][[0, 2]])


IDS = {"query_ids": list("ppqr"), "negative_ids": [["b"], [], ["a", "x"], ["c"]]}
STORED = {
    "within": weights.within(weights.soft_supcon(list("aabbaabc"), 0.1), list("xxxxyyyy")),
    "candidates": weights.two_tower(
        [[3, 1, 2], [0, 1, 2]], "rows", candidates=[[1, 1, 0], [1, 1, 1]]
    ),
    "masked": weights.clip(list("abbc"), **IDS, duplicates="mask"),
    "mined": weights.clip(list("abbc"), **IDS),
}


def test_groups_can_fit_where_the_whole_set_cannot():
    labels = np.arange(40) % 10
    W = weights.soft_supcon(labels, 0.05)
    assert clg.realize(W, temperature=0.5).verdict == "inconsistent"
    geometry = clg.realize(weights.within(W, labels // 2), temperature=0.5)
    assert (geometry.verdict, geometry.min_dim, geometry.dim) == ("realizable", 2, 2)
    assert geometry.max_temperature == pytest.approx(2 / np.log(20))
    too_warm = clg.realize(W := weights.within(W, labels // 5), temperature=0.5)
    assert too_warm.reason.startswith("in the group 0, these weights need τ ≤ 0.417")
    assert eval(too_warm.suggestion, {"clg": clg, "W": W}).verdict == "realizable"


def test_a_reason_names_samples_by_their_places_in_all_of_the_weights():
    W = weights.within(weights.supcon(list("aaabbcc")), list("xxxyyyy"))
    assert clg.realize(W).reason.startswith("in the group y, sample 3 gives sample 5 no weight")


def teacher_lists(temperature):
    rng = np.random.default_rng(0)
    U, V = (
        z / np.linalg.norm(z, axis=1)[:, None] for z in map(rng.standard_normal, [(12, 4), (30, 4)])
    )
    lists = rng.random((12, 30)) < 0.25
    return weights.two_tower(np.exp(U @ V.T / temperature), "rows", candidates=lists)


def test_the_verdict_on_lists_is_only_what_the_solve_showed():
    W = teacher_lists(0.5)
    assert clg.realize(W, temperature=0.3).verdict == "realizable"
    too_warm = clg.realize(W, temperature=3)
    assert too_warm.verdict == "inconsistent"
    assert too_warm.lower_bound > too_warm.entropic_bound + 0.01
    assert clg.realize(W, temperature=0.3, dim=2).verdict == "undecided"


def test_softening_keeps_pairs_left_out():
    W = weights.soften(
        weights.two_tower([[1, 0, 0], [0, 1, 0]], exclude=[[0, 0, 1], [0, 0, 0]]), 0.2
    )
    np.testing.assert_allclose(W, [[1, 0.2, 0], [0.2, 1, 0.2]])
    assert clg.realize(W).verdict == "realizable"
    W = weights.within(weights.supcon(list("aabbaabb")), list("xxxxyyyy"))
    expected = weights.within(weights.soft_supcon(list("aabbaabb"), 0.2), list("xxxxyyyy"))
    np.testing.assert_allclose(weights.soften(W, 0.2), expected)
    assert clg.sweep(W, epsilon=[0.2])[0].verdict == "realizable"


@pytest.mark.parametrize("how", ["exclude", "candidates"])
@pytest.mark.parametrize("loss", [("rows",), ("both",), ("rows", -1.0)])
def test_the_large_solver_comes_near_the_precise_one(how, loss, monkeypatch):
    rng = np.random.default_rng(0)
    matrix, kept = sparse.coo_array(rng.random((30, 40)) < 0.1), rng.random((30, 40)) < 0.4
    W = weights.two_tower(matrix, *loss, **{how: kept if how == "candidates" else ~kept})
    precise = clg.realize(W, temperature=0.5)
    monkeypatch.setattr(limits, "TOWER_PAIRS", 10)
    monkeypatch.setattr(limits, "TOWER_CONVEX_PAIRS", 10)
    large = clg.realize(W, temperature=0.5, dim=32)
    assert "float32" in large.method
    assert large.gap == pytest.approx(precise.gap, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: weights.two_tower(np.eye(2, 3), exclude=np.eye(3, 2)), r"\(2, 3\), got \(3, 2\)"),
        (
            lambda: weights.two_tower(np.eye(2), candidates=[[0, 7], [1, 0]]),
            "mask of True and False",
        ),
        (lambda: clg.realize(weights.two_tower(np.eye(2), exclude=np.eye(2))), "or left out"),
        (lambda: weights.within(weights.supcon([0, 0, 1]), [0, 1]), "2 entries, but W has 3"),
        (lambda: weights.within(weights.supcon([0, 0, 1]), [0, None, 1]), "groups has missing"),
        (lambda: weights.within(weights.clip(3), [0, 0, 1]), "candidates="),
        (
            lambda: clg.realize(weights.within(weights.supcon([0, 0, 1]), [0, 1, 1])),
            "within a group",
        ),
        (lambda: weights.clip(3, query_ids="ab"), "one label per sample"),
        (lambda: weights.clip(3, query_ids=[0, 1]), "3 pairs, but query_ids has 2"),
        (lambda: weights.clip(2, negative_ids=[[0], [1], [0]]), "2 pairs, but negative_ids has 3"),
        (lambda: weights.clip(2, "rows", 2, negative_ids=[0, 1]), "makes 4 negatives"),
        (lambda: weights.clip(2, negative_ids=[-1, 5]), "often means no id"),
        (lambda: weights.clip(2, duplicates="drop"), "duplicates"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
