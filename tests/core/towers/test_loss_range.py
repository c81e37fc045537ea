import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import hyp0f1

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.base.arrays import unit_rows
from cl_geometry.weights import clip, siglip, two_tower
from tests.core.towers.oracle import Case, solved
from tests.strategies import log_uniform


def test_a_million_pairs_need_no_table():
    tracemalloc.start()
    found = clg.loss_range(clip(10**6), 4_096, temperature=0.05, dim=384)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 2**20
    assert (found.floor, found.collapsed) == (0, pytest.approx(np.log(4_096)))
    assert found.lower_bound == pytest.approx(np.log1p(4_095 * np.exp(-20 / (1 - 1e-6))), rel=1e-8)
    jensen = np.log1p(4_095 * np.exp(-20) * hyp0f1(192, 100))
    assert jensen * (1 - 1e-6) < found.optimum <= jensen
    assert "optimum      1.42e-05" in repr(found)
    assert found.certainty == "estimated"
    assert "an estimate, so training may go lower" in repr(found)


@pytest.mark.parametrize("W", [clip(150), siglip(150), clip(np.arange(300) % 150, "rows")])
def test_the_estimate_meets_the_search_where_one_takes_over_from_the_other(W, monkeypatch):
    searched = clg.loss_range(W, 64, temperature=0.1, dim=6)
    monkeypatch.setattr(limits, "SEARCHED_PAIRS_WORK", 0)
    estimated = clg.loss_range(W, 64, temperature=0.1, dim=6)
    assert (searched.certainty, estimated.certainty) == ("found", "estimated")
    assert estimated.optimum == pytest.approx(searched.optimum, rel=0.03)


def test_the_gain_of_an_arrangement_fades_as_the_pairs_grow_in_number(monkeypatch):
    monkeypatch.setattr(limits, "SEARCHED_PAIRS_WORK", 0)
    monkeypatch.setattr(limits, "ARRANGED_PAIRS_WORK", 300**2 * 48)
    sizes = 300, 301, 600, 3_000, 29_000, 31_000, 10**6
    found = [clg.loss_range(clip(n), 128, temperature=0.05, dim=8).optimum for n in sizes]
    assert found == sorted(found)
    assert found[:2] == pytest.approx([0.0031, 0.0031], abs=3e-4)
    assert found[-3:] == pytest.approx([0.0508] * 3, abs=6e-4)


def test_a_simplex_that_meets_the_lower_bound_is_proved():
    assert clg.loss_range(clip(1_000), 64, temperature=0.2).certainty == "proved"


def test_repeated_documents_raise_the_floor_and_hard_negatives_the_collapsed_loss():
    found = clg.loss_range(
        clip(np.arange(10**6) // 10, "rows", 1), 4_096, temperature=0.05, dim=384
    )
    assert found.floor == pytest.approx(0.025, abs=5e-4)
    assert found.collapsed == pytest.approx(np.log(8_192))
    assert "hard negatives are taken for random documents" in found.assumed
    assert clg.loss_range(clip(99, "columns", 1), 8).collapsed == pytest.approx(np.log(8))
    assert clg.loss_range(siglip(99), 8).collapsed == pytest.approx(np.log(8) + 7 * np.log(8 / 7))


@pytest.mark.parametrize(
    ("W", "case"),
    [
        (clip(10**4), Case(np.eye(16))),
        (clip(10**4, "rows", 2), Case(np.eye(16, 48), "rows")),
        (siglip(10**4, -8), Case(np.eye(16), "rows", -8)),
    ],
)
def test_the_estimate_is_the_mean_loss_of_uniform_directions(W, case):
    points = unit_rows(np.random.default_rng(0).normal(size=(300 * 48, 4))).reshape(300, 48, 4)
    losses = [case.loss(Z[:16], Z[: case.W.shape[1]], 0.2) for Z in points]
    found = clg.loss_range(W, 16, temperature=0.2, dim=4).optimum
    assert found == pytest.approx(np.mean(losses), abs=4 * np.std(losses) / np.sqrt(300))


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 10)
@given(st.lists(st.integers(0, 3), min_size=5, max_size=6), log_uniform(0.3, 1))
def test_the_range_holds_the_least_mean_over_every_batch(ids, temperature):
    import cvxpy as cp

    ids = np.unique(ids, return_inverse=True)[1]
    count, batches = ids.max() + 1, ids[list(itertools.combinations(range(len(ids)), 3))]
    gram = cp.Variable((2 * count, 2 * count), PSD=True)
    logits, losses = gram[:count, count:] / temperature, []
    for batch, times in zip(*np.unique(np.sort(batches), axis=0, return_counts=True), strict=True):
        table = logits[batch][:, batch]
        losses.append(times * cp.sum(cp.log_sum_exp(table, axis=1) - cp.diag(table)))
    least = solved(sum(losses) / batches.size, [cp.diag(gram) == 1])
    found = clg.loss_range(clip(ids, "rows"), 3, temperature=temperature)
    copies = (batches[:, :, None] == batches[:, None]).sum(axis=2)
    assert found.floor == pytest.approx(np.log(copies).mean())
    assert found.lower_bound <= least + 1e-6
    assert found.optimum == pytest.approx(least, abs=4 * found.standard_error + 0.01)


@pytest.mark.parametrize(
    "W", [clip(list("aabc"), "rows", 1), two_tower(np.eye(4) + 0.1, bias=None)]
)
def test_one_batch_of_everything_is_the_geometry(W):
    found, geometry = clg.loss_range(W, 4, temperature=0.5), clg.realize(W, temperature=0.5)
    assert (found.floor, found.optimum) == pytest.approx((geometry.entropic_bound, geometry.loss))


@pytest.mark.slow
def test_a_sampler_that_never_repeats_a_document_has_no_floor():
    W = clip(np.arange(4_000) // 10)
    assert clg.loss_range(W, 64, per_class=1).floor == 0 < clg.loss_range(W, 64).floor
    assert clg.loss_range(W, 64, per_class=2).floor == pytest.approx(np.log(2))
    assert clg.loss_range(W, 8, queue=56).floor == pytest.approx(clg.loss_range(W, 64).floor)


def test_the_pairs_of_judgements_are_their_entries():
    judged = np.array([[1, 1, 0, 0, 0], [0, 2, 1, 0, 0], [0, 0, 1, 3, 0]])
    batches = [[0, 1, 2], [3, 4, 5], [0, 3, 5]]
    found = clg.loss_range(two_tower(judged, "rows"), 3, temperature=0.5, sampler=batches)
    rows, columns = judged.nonzero()
    parts = [two_tower(judged[np.ix_(rows[batch], columns[batch])], "rows") for batch in batches]
    assert found.floor == pytest.approx(np.mean([clg.entropic_bound(part) for part in parts]))
    separately = np.mean([clg.realize(part, temperature=0.5).loss for part in parts])
    assert separately <= found.optimum < found.collapsed == pytest.approx(np.log(3))
    assert "from the 6 positive entries of W" in found.batches


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="W has only 5 pairs"):
        clg.loss_range(clip(5), 6)
    with pytest.raises(ValueError, match="no further views"):
        clg.loss_range(clip(5), 2, views=2)


@pytest.mark.parametrize("batch_size", [16, 40])
def test_the_sigmoid_loss_has_as_many_positives_as_the_softmax(batch_size):
    ids, copies = np.arange(40) // 10, np.arange(10)
    chances = scipy.stats.hypergeom(39, 9, batch_size - 1).pmf(copies)
    expected = np.exp(chances @ np.log(1 + copies))
    for W in clg.weights.clip(ids), clg.weights.siglip(ids):
        assert clg.loss_range(W, batch_size).positives == pytest.approx(expected)
    assert clg.sweep(clg.weights.siglip(ids))[0].positives == pytest.approx(10)


def test_the_positives_of_a_graded_matrix_do_not_depend_on_the_loss():
    matrix = np.eye(8) + np.eye(8, k=1) / 2
    softmax, sigmoid = (clg.weights.two_tower(matrix, "rows", bias) for bias in (None, -2))
    expected = np.exp(clg.loss_range(softmax, 4).floor)
    assert clg.loss_range(sigmoid, 4).positives == pytest.approx(expected)
