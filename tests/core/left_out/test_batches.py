"""``loss_range`` with pairs left out, against plain loops over the very batches."""

import numpy as np
import pytest
import torch

import cl_geometry as clg
from cl_geometry import weights
from cl_geometry.base import limits
from cl_geometry.training import CLIPLoss
from tests.core.left_out import oracle

RNG = np.random.default_rng(0)
DOCUMENTS, QUERIES, NEGATIVES = (
    RNG.integers(12, size=24),
    RNG.integers(9, size=24),
    RNG.integers(16, size=(24, 2)),
)
BATCHES = [RNG.permutation(24)[:6] for _ in range(12)]


def mined(direction, duplicates):
    return weights.clip(
        DOCUMENTS, direction, query_ids=QUERIES, negative_ids=NEGATIVES, duplicates=duplicates
    )


@pytest.mark.parametrize("duplicates", ["positive", "mask"])
@pytest.mark.parametrize("direction", ["rows", "columns", "both"])
def test_only_a_batchs_own_pairs_say_what_is_relevant(direction, duplicates, monkeypatch):
    monkeypatch.setattr(limits, "SEARCHED_BATCH_PAIRS", 0)
    W = mined(direction, duplicates)
    cases = [
        oracle.pairs_by_loops(
            DOCUMENTS[b], QUERIES[b], NEGATIVES[b].T.ravel(), direction, duplicates
        )
        for b in BATCHES
    ]
    found = clg.loss_range(W, 6, temperature=0.5, sampler=BATCHES)
    assert found.floor == pytest.approx(np.mean([one.entropic_bound() for one in cases]))
    assert found.collapsed == pytest.approx(
        np.mean([one.loss_of_logits(0 * one.W) for one in cases])
    )
    assert found.certainty == "estimated"
    for batch, case in zip(BATCHES, cases, strict=True):
        Z = case.points(RNG)
        assert clg.weighted_infonce(Z, W[batch], temperature=1) == pytest.approx(case.loss(Z, 1))


@pytest.mark.slow
@pytest.mark.parametrize(("direction", "duplicates"), [("rows", "mask"), ("both", "positive")])
def test_the_optimum_is_what_training_on_those_batches_reaches(direction, duplicates):
    torch.manual_seed(0)
    criterion = CLIPLoss(0.3, direction, duplicates)
    u, v = (torch.randn(size, 16, requires_grad=True) for size in (9, 16))
    optimiser = torch.optim.Adam([u, v], 0.1)
    for _ in range(200):
        losses = [
            criterion(u[q], v[d], d, v[n], query_ids=q, negative_ids=n)
            for d, q, n in (
                [torch.tensor(own[b]) for own in (DOCUMENTS, QUERIES, NEGATIVES)] for b in BATCHES
            )
        ]
        optimiser.zero_grad()
        (trained := sum(losses) / len(losses)).backward()
        optimiser.step()
    found = clg.loss_range(mined(direction, duplicates), 6, temperature=0.3, sampler=BATCHES)
    assert found.certainty == "found"
    assert found.optimum == pytest.approx(trained.item(), abs=2e-3)


def test_masked_duplicates_have_a_floor_of_zero():
    documents, settings = np.arange(40) // 10, {"batch_size": 8, "temperature": 0.5}
    assert clg.loss_range(weights.clip(documents), **settings).floor > 0.8
    found = clg.loss_range(weights.clip(documents, duplicates="mask"), **settings)
    # An anchor has 30/39 of its 7 rivals left, and the four documents form a simplex.
    assert (found.floor, found.positives) == (0, 1)
    assert found.optimum == pytest.approx(np.log1p(7 * 30 / 39 * np.exp(-8 / 3)), abs=0.005)


def test_a_large_set_of_masked_pairs_needs_no_table():
    documents = np.arange(100_000) // 10
    W = weights.clip(documents, "rows", negative_ids=documents[::-1], duplicates="mask")
    found = clg.loss_range(W, 1_024, temperature=0.05, dim=128)
    assert found.floor == 0 < found.optimum < 1e-3
    assert found.collapsed == pytest.approx(np.log(2_048), abs=1e-3)


@pytest.mark.parametrize("kind", ["groups", "mask"])
def test_the_floor_and_the_collapsed_loss_leave_pairs_out(kind):
    rng = np.random.default_rng(1)
    labels, groups = rng.integers(2, size=(2, 24))
    same, kept = np.equal.outer(labels, labels) * 0.9 + 0.1, np.equal.outer(groups, groups)
    if kind == "groups":
        W, direction = weights.within(weights.soft_supcon(labels, 0.1), groups), None
        kept &= ~np.eye(24, dtype=bool)
    else:
        W, direction = weights.two_tower(same, candidates=kept), "both"
    cases = [oracle.Case(None, same[np.ix_(b, b)], kept[np.ix_(b, b)], direction) for b in BATCHES]
    found = clg.loss_range(W, 6, temperature=0.2, sampler=BATCHES)
    assert found.floor == pytest.approx(np.mean([one.entropic_bound() for one in cases]))
    assert found.collapsed == pytest.approx(
        np.mean([one.loss_of_logits(0 * one.W) for one in cases])
    )
    assert found.optimum == pytest.approx(found.floor, abs=1e-6)


def test_groups_of_unlike_labels_have_the_optimum_of_their_own_batches():
    labels = np.repeat([0, 1, 2, 3, 4], [20, 20, 30, 6, 4])
    W = weights.within(weights.supcon(labels), labels > 1)
    found = clg.loss_range(W, 16, temperature=1)
    assert found.floor < found.optimum < found.collapsed < np.log(8)
    assert found.prototypes[0] @ found.prototypes[1] == pytest.approx(-1, abs=1e-3)
