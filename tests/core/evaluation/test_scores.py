"""Each score of ``evaluate`` against a peer or a plain formula."""

import pickle

import numpy as np
import pytest
import pytrec_eval
import torch
from hypothesis import given, settings
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from scipy.linalg import fractional_matrix_power
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import entropy
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, ndcg_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor, NearestCentroid
from threadpoolctl import threadpool_info, threadpool_limits

import cl_geometry as clg
from cl_geometry import weights as w
from cl_geometry.base import limits
from cl_geometry.core.scoring import logits, sweep, temperature
from tests import oracle
from tests.core.towers.oracle import Case, cases
from tests.strategies import any_weights, generators, log_uniform, metrics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["whole", "in pieces"])
def any_path(request, monkeypatch):
    """The second path is that of a large input: float32, strips, and no copy of a tower."""
    if request.param != "whole":
        monkeypatch.setattr(limits, "FLOAT64_PAIRS", 0)
        monkeypatch.setattr(logits, "_COPIED_ENTRIES", 0)
        for name, value in {
            "_TILE_ENTRIES": 100,
            "_FEWEST_ROWS": 7,
            "_MOST_ROWS": 7,
            "_WHOLE_ROW": 5,
        }.items():
            monkeypatch.setattr(sweep, name, value)


def clusters(rng, count, classes=6):
    labels = rng.integers(classes, size=count)
    return np.eye(8)[labels] + 0.5 * rng.normal(size=(count, 8)), labels


def judged(rng, rows=30, columns=50):
    grades = rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) < 0.08)
    grades[3], V = 0, rng.normal(size=(columns, 6))
    return (grades @ V + 2 * rng.normal(size=(rows, 6)), V), grades


@settings(max_examples=40)
@given(any_weights(largest=12), metrics, log_uniform(0.02, 2), generators)
def test_the_loss_and_its_parts_are_those_of_plain_loops(W, metric, tau, rng):
    Z = rng.normal(size=(len(W), 3))
    found, bound = clg.evaluate(Z, W, metric, temperature=tau), oracle.bound(W)
    assert (found.loss, found.entropic_bound) == pytest.approx(
        (oracle.loss(Z, W, metric, tau), bound), abs=1e-9
    )
    assert np.nanmean(found.by_sample.loss) == pytest.approx(found.loss)
    if (learnable := np.log(len(W) - 1) - bound) > 1e-6:
        assert found.explained == pytest.approx(1 - (found.loss - bound) / learnable)
    assert "nan" not in repr(found)


@settings(max_examples=40)
@given(cases(), log_uniform(0.05, 2), generators)
def test_the_loss_of_two_towers_is_that_of_the_whole_table(case, tau, rng):
    Z = tuple(rng.normal(size=(size, 3)) for size in case.W.shape)
    found = clg.evaluate(Z, case.weights, temperature=tau)
    assert found.loss == pytest.approx(case.loss(*Z, tau))
    assert found.entropic_bound == pytest.approx(clg.entropic_bound(case.weights), abs=1e-12)
    assert clg.evaluate(Z, case.weights).loss <= found.loss + 1e-4


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
def test_the_loss_is_taken_at_the_best_temperature(metric, rng, any_path):
    (U, V), grades = judged(rng)
    table = {"cosine": oracle.unit(U) @ oracle.unit(V).T, "dot": U @ V.T}.get(metric)
    table = -((U[:, None] - V) ** 2).sum(axis=2) if table is None else table
    best = minimize_scalar(lambda log: Case(grades).loss_of_logits(table / np.exp(log)))
    found = clg.evaluate((U, V), w.two_tower(grades), metric)
    assert found.best_temperature == pytest.approx(np.exp(best.x), rel=1e-3)
    assert found.loss == pytest.approx(best.fun, abs=1e-5)


def test_a_long_row_is_stood_for_by_its_nearest_and_a_sample(rng, monkeypatch):
    Z, labels = clusters(rng, 1_500)
    exact = clg.evaluate(Z, w.supcon(labels))
    monkeypatch.setattr(temperature, "_NEAREST", 50)
    monkeypatch.setattr(temperature, "_OTHERS", 300)
    found = clg.evaluate(Z, w.supcon(labels))
    assert found.best_temperature == pytest.approx(exact.best_temperature, rel=0.05)
    assert found.loss == pytest.approx(exact.loss, abs=1e-3)


def test_the_bias_of_the_sigmoid_is_fitted_with_the_temperature(rng):
    U = rng.normal(size=(40, 5))
    V = U + rng.normal(size=U.shape)
    best = minimize(lambda x: Case(np.eye(40), "rows", x[1]).loss(U, V, np.exp(x[0])), [-1, -5])
    found = clg.evaluate((U, V), w.siglip(40))
    assert (found.best_temperature, found.bias) == pytest.approx(
        (np.exp(best.x[0]), best.x[1]), rel=1e-3
    )
    assert found.loss == pytest.approx(best.fun, abs=1e-6)
    assert found.collapsed == pytest.approx(40 * entropy([1, 39]))


@pytest.mark.parametrize("k", [1, 5, 100])
def test_retrieval_scores_are_those_of_trec_eval(k, rng, any_path):
    (U, V), grades = judged(rng)
    found = clg.evaluate((U, V), w.two_tower(grades), k=k)
    cosines = oracle.unit(U) @ oracle.unit(V).T
    for prefix, qrels, table in ("", grades, cosines), ("columns/", grades.T, cosines.T):
        judgements = {
            str(q): {str(d): int(g) for d, g in enumerate(row) if g}
            for q, row in enumerate(qrels)
            if row.any()
        }
        run = {
            q: {str(d): table[int(q), d] for d in np.argsort(-table[int(q)])[:k]}
            for q in judgements
        }
        names = {"ndcg": f"ndcg_cut_{k}", "recall": f"recall_{k}", "mrr": "recip_rank"}
        peer = pytrec_eval.RelevanceEvaluator(judgements, set(names.values())).evaluate(run)
        for ours, theirs in names.items():
            expected = np.mean([one[theirs] for one in peer.values()])
            assert found.scores[f"{prefix}{ours}@{k}"] == pytest.approx(expected)
    assert found.left_out == np.sum(~grades.any(axis=1)) > 0
    assert found.main == f"ndcg@{k}"


@pytest.mark.parametrize("has_gallery", [False, True])
def test_neighbours_of_classes_score_as_in_pytorch_metric_learning(has_gallery, rng, any_path):
    (Z, labels), known = clusters(rng, 90), clusters(rng, 120, classes=8)
    labels[0] = 99
    names = {"precision_at_1": "precision@1", "mean_average_precision_at_r": "map@r"}
    peer = AccuracyCalculator(
        tuple(names), k="max_bin_count", knn_func=CustomKNN(CosineSimilarity())
    )
    expected = peer.get_accuracy(*map(torch.tensor, (Z, labels, *known * has_gallery)))
    found = clg.evaluate(Z, w.supcon(labels), gallery=known if has_gallery else None)
    assert {name: found.scores[own] for name, own in names.items()} == pytest.approx(expected)
    assert found.left_out == 1
    assert "leave out 1 sample of a class" in repr(found)


def test_accuracy_is_by_class_means_that_have_not_seen_the_sample(rng):
    (Z, labels), known = clusters(rng, 70), clusters(rng, 100)
    alone = cross_val_predict(NearestCentroid(), Z, labels, cv=LeaveOneOut())
    for gallery, predicted in (None, alone), (known, NearestCentroid().fit(*known).predict(Z)):
        found = clg.evaluate(Z + 0.0, w.soft_supcon(labels), "euclidean", gallery=gallery)
        assert found.by_sample.score.tolist() == (predicted == labels).tolist()
        assert found.scores["accuracy"] == pytest.approx(np.mean(predicted == labels))
        assert found.scores[found.main] == pytest.approx(balanced_accuracy_score(labels, predicted))
        assert [row.score for row in found.by_class] == pytest.approx(
            [np.mean(predicted[labels == k] == k) for k in range(6)]
        )


def test_numbers_are_predicted_as_by_scikit_learn(rng, any_path):
    y, known = rng.normal(size=(2, 80, 2))
    Z, gallery = (own + 0.5 * rng.normal(size=own.shape) for own in (y, known))
    model, sites = KNeighborsRegressor(20), np.where(y[:, 0] > 0, "north", "south")
    for options, predicted in (
        ({}, model.fit(Z, y).predict(None)),
        ({"gallery": (gallery, known)}, model.fit(gallery, known).predict(Z)),
    ):
        found = clg.evaluate(Z, w.y_aware(y), "euclidean", groups=sites, **options)
        assert found.scores["mae"] == pytest.approx(mean_absolute_error(y, predicted))
        north = found.by_group[0]
        assert north.bias == pytest.approx(tuple((predicted - y)[sites == "north"].mean(axis=0)))
        assert (north.group, north.samples) == ("north", np.sum(sites == "north"))


def test_any_other_weights_are_the_gains_of_ndcg(rng, any_path):
    tags, known = (rng.random((2, 50, 5)) < 0.5) | (np.arange(5) == 0)
    Z, gallery = (own + rng.normal(size=own.shape) for own in (tags, known))
    both, others = np.asarray(w.jaccard(np.vstack([tags, known]))), ~np.eye(50, dtype=bool)
    expected = ndcg_score(
        *(
            table[others].reshape(50, 49)
            for table in (both[:50, :50], oracle.unit(Z) @ oracle.unit(Z).T)
        ),
        k=10,
    )
    for W in w.jaccard(tags), both[:50, :50]:
        assert clg.evaluate(Z, W).scores["ndcg@10"] == pytest.approx(expected)
    expected = ndcg_score(both[:50, 50:], oracle.unit(Z) @ oracle.unit(gallery).T, k=10)
    assert clg.evaluate(Z, w.jaccard(tags), gallery=(gallery, known)).scores[
        "ndcg@10"
    ] == pytest.approx(expected)


def test_views_have_the_scores_of_their_papers(rng, any_path):
    Z = rng.normal(size=(40, 1, 6)) * np.arange(1, 7) + 2 * rng.normal(size=(40, 2, 6))
    rows, found = np.vstack([Z[:, 0], Z[:, 1]]), clg.evaluate(Z)
    nearest = (oracle.unit(rows) @ oracle.unit(rows).T - 3 * np.eye(80)).argmax(axis=1)
    root = fractional_matrix_power(
        np.cov((Z - Z.mean(axis=1, keepdims=True)).reshape(-1, 6).T), -0.5
    )
    expected = {
        "precision@1": np.mean(nearest % 40 == np.arange(80) % 40),
        "alignment": clg.metrics.alignment(Z[:, 0], Z[:, 1]),
        "uniformity": np.mean([clg.metrics.uniformity(Z[:, view]) for view in (0, 1)]),
        "rankme": np.exp(entropy(np.linalg.svd(rows, compute_uv=False))),
        "lidar": np.exp(entropy(np.linalg.eigvalsh(root @ np.cov(Z.mean(axis=1).T) @ root))),
        "effective_rank": clg.metrics.effective_rank(oracle.unit(rows)),
    }
    assert {name: found.scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert (found.main, len(found.by_sample)) == ("explained", 40)
    for other in (
        clg.evaluate(rows, w.ntxent(40)),
        clg.evaluate(torch.tensor(Z), w.supcon(range(40))),
    ):
        assert other.scores == pytest.approx(found.scores)
        assert other.interval("explained") == pytest.approx(found.interval("explained"))


@pytest.mark.parametrize("scheme", [w.supcon, w.y_aware, lambda y: w.jaccard(np.eye(6)[y])])
def test_a_sample_is_not_the_neighbour_of_its_own_views(scheme, rng):
    Z, labels = rng.normal(size=(120, 1, 30)).repeat(2, axis=1), np.arange(120) % 6
    twice, once = clg.evaluate(Z, scheme(labels), k=2), clg.evaluate(Z[:, 0], scheme(labels), k=1)
    assert twice.samples == 120
    assert twice.scores[twice.main] == pytest.approx(once.scores[once.main], rel=0.1)
    assert twice.scores.get("precision@1") == pytest.approx(once.scores.get("precision@1"))


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
def test_ties_never_flatter_a_collapsed_model(metric, rng, any_path):
    point, labels = rng.normal(size=33), np.arange(60) // 20
    Z = np.tile(point, (60, 1))
    problems = [(Z, w.supcon(labels)), (Z, w.ntxent(30)), (Z, w.jaccard(np.eye(3)[labels]))]
    for points, W in [*problems, ((Z, Z), w.clip(60)), ((Z, Z), w.siglip(60))]:
        found = clg.evaluate(points, W, metric)
        ranks = {n: v for n, v in found.scores.items() if "@" in n or "accuracy" in n}
        assert ranks == dict.fromkeys(ranks, 0)
        assert (found.explained, found.best_temperature) == (pytest.approx(0, abs=1e-5), None)
        assert found.scores["effective_rank"] == 0


def test_a_perfect_model_explains_all_and_still_has_an_interval(any_path):
    labels = np.arange(40) % 4
    found = clg.evaluate(np.eye(4)[labels], w.supcon(labels))
    assert (found.explained, found.best_temperature) == (pytest.approx(1), 0)
    assert found.interval("accuracy") == pytest.approx((40 / (40 + 1.96**2), 1))
    assert pickle.loads(pickle.dumps(found)).interval("precision@1")[0] < 1


def test_several_threads_give_what_one_does(rng, any_path):
    Z, labels = clusters(rng, 200)
    found = []
    for threads in 1, 3:
        with threadpool_limits(threads):
            found.append(clg.evaluate(Z, w.supcon(labels)))
            assert {one["num_threads"] for one in threadpool_info()} == {threads}
    assert found[1].scores == pytest.approx(found[0].scores)
    assert found[1].interval("loss") == pytest.approx(found[0].interval("loss"))


def test_past_the_limit_a_random_part_is_scored(rng, monkeypatch):
    Z, labels = clusters(rng, 2_000)
    exact = clg.evaluate(Z, w.supcon(labels))
    monkeypatch.setattr(limits, "EVALUATED_PAIRS", 1)
    found = clg.evaluate(Z, w.supcon(labels))
    assert (found.estimated, found.left_out, np.isnan(found.by_sample.score).sum()) == (
        True,
        0,
        1_000,
    )
    assert found.interval("accuracy")[0] < exact.scores["accuracy"] < found.interval("accuracy")[1]
    assert "estimated from 1,000 samples" in repr(found)


def test_a_group_leaks_only_beyond_what_the_labels_say(rng):
    (Z, labels), site = clusters(rng, 300), rng.integers(3, size=300)
    W, marked = w.supcon(labels), np.column_stack([Z, 1e-3 * np.eye(3)[site]])
    leaky = clg.evaluate(marked, W, groups=site)
    assert leaky.group_leakage == leaky.scores["group_leakage"] == 1
    assert "gives the groups away" in repr(leaky)
    assert clg.evaluate(Z, W, groups=site).group_leakage < 0.15
    assert clg.evaluate(Z, W, groups=labels % 2).group_leakage == 0
    assert clg.evaluate(Z, W, groups=0 * site).group_leakage is None


EYE, PAIRS = np.eye(4), w.supcon([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clg.evaluate(EYE[:3], PAIRS), "Z has 3 rows, but W has 4"),
        (lambda: clg.evaluate(np.ones((3, 2, 2)), PAIRS), "3 samples in 2 views, but W has 4"),
        (lambda: clg.evaluate(EYE), r"W is missing.*\(n, views, d\)"),
        (lambda: clg.evaluate(EYE, PAIRS, "manhattan"), "'dot'"),
        (lambda: clg.evaluate(EYE, PAIRS, k=0), "k must be at least 1"),
        (lambda: clg.evaluate(EYE, PAIRS, groups=[1, 2]), "2 entries, but there are 4 samples"),
        (
            lambda: clg.evaluate(EYE, PAIRS, gallery=(np.eye(2), [0, 1])),
            "width 2, but Z has width 4",
        ),
        (lambda: clg.evaluate(EYE, PAIRS, gallery=(EYE + 1, [0, 1])), "2 entries, but.* 4 rows"),
        (lambda: clg.evaluate(EYE, PAIRS, gallery=(EYE + 1, [*"aabb"])), "none of W's classes"),
        (lambda: clg.evaluate(EYE, PAIRS, gallery=(EYE, [0, 0, 1, 1])), "repeats its gallery"),
        (lambda: clg.evaluate((EYE, EYE), w.clip(4), gallery=(EYE, [0] * 4)), "rank their own"),
        (lambda: clg.evaluate(EYE, PAIRS).interval("effective_rank"), "has no interval"),
        (lambda: clg.evaluate(EYE, PAIRS).interval("map@r"), "has no interval.*accuracy"),
        (lambda: clg.evaluate(EYE, PAIRS).interval("f1"), "unknown score 'f1'"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
