"""Scores, heads, comparisons and audits when pairs are left out."""

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor

import cl_geometry as clg
from cl_geometry import weights
from cl_geometry.core.head.blocks import Block
from tests.core.left_out import oracle
from tests.strategies import generators


@pytest.mark.parametrize("documents", [60, 40_000], ids=["whole rows", "rows in pieces"])
@pytest.mark.parametrize("how", ["exclude", "candidates"])
def test_a_ranking_has_only_its_candidates(how, documents):
    rng = np.random.default_rng(0)
    U, V = rng.normal(size=(200, 5)), rng.normal(size=(documents, 5))
    scores, kept = U @ V.T, rng.random((200, documents)) < 12 / documents
    grades = rng.integers(1, 3, size=kept.shape) * (rng.random(kept.shape) < 0.1) * (scores > 0)
    grades *= kept | (rng.random(kept.shape) < 0.001)
    mask = sparse.csr_array(kept if how == "candidates" else ~kept)
    W = weights.two_tower(sparse.csr_array(grades), "rows", **{how: mask})
    found = clg.evaluate((U, V), W, "dot")
    anchors = np.flatnonzero((grades * kept).any(axis=1))
    judged, run = (
        {str(i): {str(j): table[i, j].item() for j in np.flatnonzero(kept[i])} for i in anchors}
        for table in (grades, scores)
    )
    peer = pd.DataFrame(
        pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10", "recall.10"}).evaluate(run)
    )
    assert found.scores["ndcg@10"] == pytest.approx(peer.loc["ndcg_cut_10"].mean())
    assert found.scores["recall@10"] == pytest.approx(peer.loc["recall_10"].mean())
    assert all(one.wrong is None or kept[one.row, one.wrong] for one in found.worst_queries)
    for factor in 0.95, 1.05:
        assert (
            clg.evaluate((U, V), W, "dot", temperature=factor * found.best_temperature).loss
            > found.loss
        )


def sites(count, rng):
    """The first column has the age, and the second the site, which goes with the age."""
    age = rng.uniform(20, 80, count)
    site = age + rng.normal(0, 12, count) > 50
    X = rng.normal(size=(count, 6)) * [1, 0.02, 3, 3, 3, 3]
    X[:, :2] += np.column_stack([age / 12, 3 * site])
    return X, age, site


def test_neighbours_come_from_the_own_group_unless_there_is_a_gallery():
    rng = np.random.default_rng(0)
    (X, age, _), groups = sites(90, rng), np.repeat([0, 1, 2], [50, 32, 8])
    W = weights.within(weights.y_aware(age, 5), groups)
    errors = [
        KNeighborsRegressor(min(20, own.sum() - 1)).fit(X[own], age[own]).predict(None) - age[own]
        for own in (groups == k for k in range(3))
    ]
    assert clg.evaluate(X, W, "euclidean").scores["mae"] == pytest.approx(
        np.abs(np.hstack(errors)).mean()
    )
    gallery = sites(50, rng)[:2]
    found, plain = (clg.evaluate(X, own, gallery=gallery) for own in (W, weights.y_aware(age, 5)))
    assert found.scores["mae"] == plain.scores["mae"]
    assert found.loss == clg.evaluate(X, W).loss != plain.loss


def test_classes_are_told_apart_within_their_groups():
    labels, groups = np.tile([0, 0, 1, 1], 3), np.repeat([0, 1, 2], 4)
    Z = np.eye(2)[labels ^ (groups == 1)]
    assert clg.evaluate(Z, weights.supcon(labels)).scores["accuracy"] < 0.7
    found = clg.evaluate(Z, weights.within(weights.supcon(labels), groups))
    for name in "balanced_accuracy", "precision@1", "map@r", "explained":
        assert found.scores[name] == pytest.approx(1)
    alone = clg.evaluate(Z, weights.within(weights.supcon(labels), labels))
    assert (alone.scores["accuracy"], alone.loss) == (1, pytest.approx(np.log(5)))


def test_views_take_one_group_for_each_sample():
    Z = np.random.default_rng(0).normal(size=(6, 2, 3))
    found = clg.evaluate(Z, weights.within(weights.ntxent(6), list("aaabbb")), temperature=1)
    halves = [clg.evaluate(own, temperature=1).loss for own in (Z[:3], Z[3:])]
    assert (found.task, found.loss) == ("views", pytest.approx(np.mean(halves)))


@given(oracle.cases, generators)
def test_a_head_descends_on_the_loss_without_the_pairs_that_are_left_out(case, rng):
    logits = rng.normal(size=case.W.shape)
    block = Block.of(case.weights, *map(np.arange, case.W.shape), False, np.float64)
    loss, gradient = block.loss(logits.copy())
    assert loss == pytest.approx(case.loss_of_logits(logits))
    np.testing.assert_allclose(gradient[~case.kept], 0, atol=1e-20)


def test_a_head_within_sites_has_no_use_for_the_site():
    X, age, site = sites(600, np.random.default_rng(0))
    plain, effects = weights.y_aware(age, 5), []
    for W in plain, weights.within(plain, site):
        head = clg.ContrastiveHead(1, metric="euclidean").fit(X, W)
        effects.append(abs(head.components_[0, 1] / head.components_[0, 0]))
    assert effects[1] < 0.1 < 0.5 < effects[0]


@pytest.mark.parametrize("kind", ["lists", "columns", "mined"])
def test_a_head_of_two_towers_is_scored_without_the_pairs_that_are_left_out(kind):
    rng = np.random.default_rng(0)
    D = rng.normal(size=(60, 6))
    Q, lists = (
        (D + rng.normal(0, 0.3, D.shape))[:, [1, 0, 3, 2, 4, 5]],
        (rng.random((60, 60)) < 0.2) | np.eye(60, dtype=bool),
    )
    W = weights.two_tower(np.eye(60), "columns" if kind == "columns" else "rows", candidates=lists)
    if kind == "mined":
        W = weights.clip(60, negative_ids=(mined := rng.permutation(60)), duplicates="mask")
        D = np.vstack([D, D[mined]])
    head = clg.ContrastiveHead().fit((Q, D), W)
    assert head.evaluation_.collapsed < np.log(30)
    assert head.evaluation_.scores["ndcg@10"] > max(0.9, head.baseline_.scores["ndcg@10"] + 0.1)


def test_a_perfect_model_has_no_excess_wherever_its_groups_lie():
    rng = np.random.default_rng(0)
    age, site = rng.uniform(20, 80, (2, 60)), rng.integers(3, size=(2, 60))
    W = weights.within(weights.y_aware(age[0], 5), site[0])
    geometry = clg.realize(W, "euclidean", temperature=1)
    Z = np.stack([age / 50**0.5 * (-1) ** site, 9 * site], axis=2)
    found = clg.compare(Z[0], geometry, held_out=(Z[1], (age[1], site[1] + 10)))
    assert (found.excess, found.held_out.excess) == pytest.approx((0, 0), abs=1e-9)
    assert found.procrustes_r2 is None


def test_labels_and_groups_from_pandas_are_matched_by_their_index():
    table = pd.DataFrame(
        {"label": list("aabbaabb"), "site": list("xxxxyyyy")}, index=list("stuvwxyz")
    )
    expected = weights.within(weights.supcon(table.label), table.site)
    found = weights.within(weights.supcon(table.label), table.site.iloc[[4, 1, 2, 3, 0, 5, 6, 7]])
    np.testing.assert_array_equal(found, expected)
    matrix = pd.DataFrame(np.ones((2, 3)), list("pq"), list("abc"))
    mask = (matrix.cumsum(axis=1).cumsum() == 1).iloc[::-1, ::-1]
    np.testing.assert_array_equal(weights.two_tower(matrix, exclude=mask), [[0, 1, 1], [1, 1, 1]])


def test_an_audit_judges_labels_whatever_their_groups():
    labels = np.arange(90) % 3
    X = np.eye(8)[labels] + np.random.default_rng(0).normal(0, 0.15, (90, 8))
    labels[7] = 0
    found = clg.audit(X, weights.within(weights.supcon(labels), np.arange(90) % 2))
    assert (found.suspects.tolist(), found.suggested[7]) == ([7], 1)
