"""The statements of docs/two-towers.md, against plain loops and a cone solver."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import cl_geometry as clg
from cl_geometry.base.arrays import unit_rows
from cl_geometry.weights import clip, siglip, two_tower
from tests.core.towers.oracle import Case, cases
from tests.strategies import generators, log_uniform, temperatures

CHECKED = json.loads((Path(__file__).parent / "checked_optima.json").read_text())
directions = st.sampled_from(["rows", "columns", "both"])
fewer = settings(max_examples=settings().max_examples // 2)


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


@given(st.integers(2, 10**4), st.integers(1, 3), directions, log_uniform(0.02, 2))
def test_clip_is_a_simplex_with_no_modality_gap(classes, copies, direction, temperature):
    geometry = clg.realize(
        clip(np.arange(classes).repeat(copies), direction), temperature=temperature
    )
    others = (classes - 1) * np.exp(-classes / ((classes - 1) * temperature))
    assert geometry.entropic_bound == pytest.approx(np.log(copies))
    assert geometry.gap == pytest.approx(np.log1p(others), rel=1e-9, abs=0)
    assert (geometry.dim, geometry.modality_gap, geometry.certified) == (classes - 1, 0, True)


@given(st.integers(3, 10**4), log_uniform(0.1, 4), st.floats(-10, 2))
def test_siglip_parts_its_towers_by_the_minimum_of_one_convex_function(n, temperature, bias):
    def loss(x):
        t = 1 / temperature
        negative = t * (x * (n - 2) / (n - 1) - 1) + bias
        return np.logaddexp(0, -t * (2 * x - 1) - bias) + (n - 1) * np.logaddexp(0, negative)

    geometry = clg.realize(siglip(n, bias), temperature=temperature)
    best = minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-12})
    assert geometry.certified
    assert geometry.loss == pytest.approx(min(best.fun, loss(0), loss(1)), rel=1e-9)
    assert geometry.loss == pytest.approx(loss(1 - geometry.modality_gap**2 / 4), rel=1e-9)
    assert (geometry.modality_gap == 2) == (1 / temperature - bias <= np.log((n - 2) / 2))


def test_siglips_towers_coincide_up_to_about_22_000_pairs():
    assert clg.realize(siglip(22_000)).modality_gap == 0 < clg.realize(siglip(22_100)).modality_gap


def test_hard_negatives_merge_opposite_the_mean_query():
    U, V = clg.realize(clip(5, "rows", hard_negatives=2), temperature=0.5).towers
    mean = U.mean(axis=0)
    np.testing.assert_allclose(V[5:], np.tile(-mean / np.linalg.norm(mean), (10, 1)), atol=1e-5)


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


@given(st.integers(1, 3), st.integers(7, 12), generators)
def test_two_dimensions_for_each_relevant_document_rank_any_corpus(most, count, rng):
    angles, relevant = 2 * np.pi * np.arange(count) / count, rng.choice(count, most, replace=False)
    waves = np.outer(angles, np.arange(1, most + 1))
    documents = np.hstack([np.cos(waves), np.sin(waves)])
    query = -np.prod(1 - np.cos(angles[:, None] - angles[relevant]), axis=1) @ documents
    assert set(np.argsort(-documents @ query)[:most]) == set(relevant)
