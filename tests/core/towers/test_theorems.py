"""The theorems of docs/theory-two-towers.md, against plain loops and a cone solver."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

import cl_geometry as clg
from cl_geometry.base.arrays import unit_rows
from cl_geometry.weights import clip, siglip, two_tower
from tests.core.towers.oracle import Case, cases, directions, fewer
from tests.strategies import generators, log_uniform, temperatures

CHECKED = json.loads((Path(__file__).parent / "checked_optima.json").read_text())


@pytest.mark.parametrize("case", CHECKED, ids=lambda case: case["name"])
def test_the_checked_optima(case):
    W = two_tower(case["W"], case.get("direction", "both"), case.get("bias"))
    geometry = clg.realize(W, temperature=case["temperature"])
    U, V = geometry.towers
    assert (geometry.verdict, geometry.certified) == (case["verdict"], True)
    assert geometry.loss == pytest.approx(case["loss"], abs=1e-8)
    assert clg.entropic_bound(W) == pytest.approx(case["entropic_bound"], abs=1e-8)
    if "max_temperature" in case:
        limit = case["max_temperature"][case["direction"]]
        assert geometry.max_temperature == pytest.approx(limit, abs=1e-5)
    assert geometry.unique == ("cross_cosines" in case)
    if geometry.unique:
        assert geometry.dim == case["rank"]
        assert geometry.modality_gap == pytest.approx(case["modality_gap"], abs=1e-5)
        np.testing.assert_allclose(U @ V.T, case["cross_cosines"], atol=1e-5)
    else:
        centred = U @ (V - V.mean(axis=0)).T
        np.testing.assert_allclose(centred, case["row_centred_cross_cosines"], atol=1e-5)


@given(cases(), temperatures, generators)
def test_the_loss_is_its_definition_and_never_below_the_bound(case, temperature, rng):
    U, V = (rng.normal(size=(size, 3)) for size in case.W.shape)
    loss = clg.weighted_infonce((U, V), case.weights, temperature=temperature)
    assert loss == pytest.approx(case.loss(U, V, temperature), abs=1e-10)
    assert loss >= clg.entropic_bound(case.weights)


@pytest.mark.slow
@given(cases(), log_uniform(0.25, 2))
def test_classes_collapse_and_the_certified_optimum_is_that_of_a_cone_solver(case, temperature):
    geometry = clg.realize(case.weights, temperature=temperature)
    assert geometry.certified
    assert geometry.loss == pytest.approx(case.loss(*geometry.towers, temperature), abs=1e-9)
    assert geometry.loss == pytest.approx(case.optimum(temperature), abs=2e-6)
    assert (geometry.verdict in ("realizable", "degenerate")) <= (geometry.gap < 1e-10)


@pytest.mark.slow
@fewer
@given(cases("sparse", "matched", "repeated"), st.integers(1, 3), st.integers(1, 20))
def test_the_certificate_holds_wherever_descent_stops(case, dim, steps):
    early = clg.realize(case.weights, temperature=0.5, dim=dim, max_iterations=steps)
    assert early.lower_bound_in_dim <= clg.realize(case.weights, temperature=0.5).loss + 1e-12
    assert early.loss == pytest.approx(case.loss(*early.towers, 0.5), abs=1e-9)
    assert early.upper_bound_in_dim == early.loss


@pytest.mark.slow
@fewer
@given(cases("positive"))
def test_the_highest_temperature_is_one_over_the_max_norm(case):
    limit = 1 / case.max_norm()
    below, above = (clg.realize(case.weights, temperature=f * limit) for f in (0.999, 1.01))
    assert below.max_temperature == pytest.approx(limit, rel=1e-5)
    assert (below.verdict, above.verdict) == ("realizable", "inconsistent")
    assert below.gap < 1e-12 < above.gap
    logits = np.log(case.W) if case.bias is None else np.log(case.W / (1 - case.W)) - case.bias
    by_row, by_column = logits - logits.mean(1, keepdims=True), logits - logits.mean(0)
    ranks = [np.linalg.matrix_rank(A, 1e-9) for A in (by_row, by_column, by_row - by_row.mean(0))]
    rank = {"rows": ranks[0], "columns": ranks[1], "both": ranks[0] + ranks[1] - ranks[2]}
    least = rank[case.direction] if case.bias is None else min(case.W.shape)
    assert least <= below.min_dim <= least + 2 + (case.direction == "both")


@pytest.mark.slow
@fewer
@given(directions, st.integers(2, 4), st.sampled_from([1.0, 0.5]), generators)
def test_a_cosine_teacher_needs_its_width_plus_one_at_most(direction, width, cooler, rng):
    U, V = (unit_rows(rng.normal(size=(size, width))) for size in (20, 25))
    geometry = clg.realize(two_tower(np.exp(U @ V.T / 0.2), direction), temperature=0.2 * cooler)
    assert geometry.verdict == "realizable"
    assert geometry.gap < 1e-12
    assert width <= geometry.min_dim <= width + (cooler < 1)


def test_rescaling_a_row_changes_the_answer_for_both_directions_only():
    W, scales = np.array([[3.0, 1, 0], [0, 1, 2]]), np.array([[1], [10]])
    for direction in ("rows", "both"):
        losses = [clg.realize(two_tower(A, direction), temperature=1).loss for A in (W, scales * W)]
        assert (np.ptp(losses) < 1e-8) == (direction == "rows")


@pytest.mark.slow
@fewer
@given(cases("sparse", "matched"), log_uniform(0.3, 2))
def test_the_optimum_never_rises_as_the_temperature_falls(case, temperature):
    warm, cold = (clg.realize(case.weights, temperature=f * temperature) for f in (1, 0.8))
    assert cold.loss <= warm.loss + 1e-6


def test_queries_and_documents_are_not_taken_for_one_tower():
    axes = np.eye(3)
    assert clg.weighted_infonce((axes, axes), clip(3), temperature=1) == pytest.approx(0.551445)
    sigmoid = clg.weighted_infonce((axes[:2], axes[:2]), siglip(2, 0), temperature=1)
    assert sigmoid == pytest.approx(1.006409)
    assert Case(axes).loss(axes, axes, 1) == pytest.approx(0.551445)


@fewer
@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.integers(1, 100))
def test_the_whole_gram_matrix_of_class_blocks_is_unique_and_both_directions_align_them(
    sizes, seed
):
    W = clip(np.arange(len(sizes)).repeat(sizes))
    first, second = (clg.realize(W, temperature=0.7, seed=own) for own in (0, seed))
    grams = [geometry.embedding @ geometry.embedding.T for geometry in (first, second)]
    np.testing.assert_allclose(*grams, atol=1e-4)
    np.testing.assert_allclose(*first.towers, atol=1e-4)


@given(cases("positive", "sparse", "repeated"), temperatures, generators)
def test_the_softmax_loss_is_that_of_one_tower_with_the_pairs_within_each_removed(
    case, temperature, rng
):
    rows, Z = len(case.W), unit_rows(rng.normal(size=(sum(case.W.shape), 3)))
    W, is_row = np.zeros((len(Z), len(Z))), np.arange(len(Z)) < rows
    W[:rows, rows:] = case.W
    logs = log_softmax(np.where(is_row[:, None] == is_row, -1e300, Z @ Z.T / temperature), axis=1)
    halves = [
        np.mean([-w @ logs[i] / w.sum() for i, w in enumerate(A) if w.any()]) for A in (W, W.T)
    ]
    loss = clg.weighted_infonce((Z[:rows], Z[rows:]), two_tower(case.W), temperature=temperature)
    assert loss == pytest.approx(np.mean(halves))


@settings(max_examples=settings().max_examples // 4)
@given(cases("positive", "sparse"), generators)
def test_the_certificate_of_any_embedding_is_below_the_optimum_and_meets_it_there(case, rng):
    def certificate(U, V):
        D = case.slopes(U @ V.T, 0.5)
        alpha, beta = (np.linalg.norm(pull, axis=1) + 1e-12 for pull in (D @ V, D.T @ U))
        sigma = np.linalg.norm(D / np.sqrt(np.outer(alpha, beta)), 2)
        return (
            case.loss(U, V, 0.5) - np.vdot(D, U @ V.T) - sigma * np.sqrt(alpha.sum() * beta.sum())
        )

    optimum = case.optimum(0.5)
    assert (
        certificate(*(unit_rows(rng.normal(size=(n, 3))) for n in case.W.shape)) <= optimum + 1e-6
    )
    towers = clg.realize(case.weights, temperature=0.5).towers
    assert certificate(*towers) == pytest.approx(optimum, abs=1e-4)


@given(cases(), st.booleans(), st.integers(1, 4), temperatures, generators)
def test_moving_equal_samples_to_the_best_of_their_points_never_raises_the_loss(
    case, of_rows, dim, temperature, rng
):
    axis = 0 if of_rows else 1
    copied = case._replace(W=case.W.take([0, 0, *range(case.W.shape[axis])], axis))
    towers = [rng.normal(size=(size, dim)) for size in copied.W.shape]
    apart, points, merged = copied.loss(*towers, temperature), towers[axis][:3].copy(), []
    for point in points:
        towers[axis][:3] = point
        merged.append(clg.weighted_infonce(towers, copied.weights, temperature=temperature))
    assert min(merged) <= apart + 1e-12


@fewer
@given(cases("sparse", "matched"))
def test_the_cosines_between_the_towers_fix_those_within_them(case):
    geometry = clg.realize(case.weights, temperature=0.7)
    assume(geometry.unique)
    U, V = geometry.towers
    D = case.slopes(U @ V.T, 0.7)
    alpha = np.linalg.norm(D @ V, axis=1)
    np.testing.assert_allclose(alpha[:, None] * U @ U.T, -D @ V @ U.T, atol=1e-5)
