"""``audit`` finds errors that were planted, and claims none where there are none."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import cl_geometry as clg
from benchmarks import audits
from cl_geometry import weights as w
from cl_geometry.base import limits
from tests import oracle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blobs(rng, count=600, classes=6, distance=4.0):
    labels = np.arange(count) % classes
    return distance * np.eye(12)[labels] + rng.normal(size=(count, 12)), labels


def moved(labels, rng, rate=0.1):
    """Give some samples the label of another sample."""
    others = np.where(
        rng.random(len(labels)) < rate, rng.permutation(len(labels)), range(len(labels))
    )
    return labels[others], (labels[others] != labels).reshape(len(labels), -1).any(axis=1)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_probabilities_are_near_those_of_the_true_model(metric, rng):
    X, truth = blobs(rng, 1_800, distance=3.0)
    is_wrong = rng.random(1_800) < 0.15
    labels = (truth + is_wrong * rng.integers(1, 6, 1_800)) % 6
    own = softmax(3 * X[:, :6], axis=1)[np.arange(1_800), labels]
    exact = 0.03 * (1 - own) / (0.85 * own + 0.03 * (1 - own))
    found = clg.audit(X, w.supcon(np.array([*"abcdef"])[labels]), metric)
    assert np.abs(found.probability - exact).mean() < 0.03
    assert found.noise_rate == pytest.approx(is_wrong.mean(), rel=0.15)
    assert (
        np.mean(found.suggested[found.suspects] == np.array([*"abcdef"])[truth[found.suspects]])
        > 0.85
    )
    assert (found.suggested != np.array([*"abcdef"])[labels]).tolist() == (
        found.probability > 0.5
    ).tolist()


@pytest.mark.parametrize("classes", [2, 6])
def test_overlapping_classes_with_right_labels_are_neither_blamed_nor_called_clean(classes, rng):
    X, labels = blobs(rng, classes=classes, distance=2.0)
    found = clg.audit(X, w.supcon(labels))
    assert len(found.suspects) <= 6
    assert "a low rate does not show that all is well" in " ".join(repr(found).split())


def test_swaps_between_alike_classes_count_and_those_classes_are_named(rng):
    truth = np.arange(2_400) % 12
    X = 6 * np.eye(18)[truth // 2] + 3 * np.eye(18)[6 + truth] + rng.normal(size=(2_400, 18))
    is_wrong = rng.random(2_400) < np.where(truth < 2, 0.3, 0.12)
    found = clg.audit(X, w.supcon(truth ^ is_wrong))
    assert found.noise_rate == pytest.approx(is_wrong.mean(), rel=0.25)
    assert found.confusions[0][:2] == (0, 1)
    assert all(label // 2 == other // 2 for label, other, _ in found.confusions[:6])


def test_wrong_and_wild_measures_are_found(rng):
    truth = rng.uniform(20, 80, 500)
    X = np.outer(truth - 50, rng.normal(size=12)) / 4 + rng.normal(size=(500, 12))
    ages, is_wrong = moved(truth, rng)
    ages[3], is_wrong[3] = 12 * truth[3], True
    found = clg.audit(X, w.y_aware(ages, 5))
    assert roc_auc_score(is_wrong, found.probability) > 0.9
    assert found.probability[3] > 0.99
    assert is_wrong[found.suspects].mean() > 0.9
    assert np.abs(found.suggested - truth)[found.suspects].mean() < 3
    assert not len(clg.audit(X, w.y_aware(truth, 5)).suspects)


def test_wrong_tags_are_found_and_go_by_their_names(rng):
    truth = rng.random((600, 5)) < 0.4
    X = truth @ rng.normal(size=(5, 24)) + 0.7 * rng.normal(size=(600, 24))
    tags, is_wrong = moved(truth, rng)
    found = clg.audit(X, w.jaccard(pd.DataFrame(tags, columns=["ant", "bee", "cow", "doe", "elk"])))
    assert roc_auc_score(is_wrong, found.probability) > 0.98
    assert (found.suggested == truth).all(axis=1)[found.suspects].mean() > 0.85
    assert "cow" in repr(found)


@pytest.mark.parametrize("scheme", [w.supcon, w.y_aware, lambda y: w.jaccard(np.eye(6)[y])])
def test_features_that_say_nothing_give_no_probabilities(scheme, rng):
    X, labels = blobs(rng, 300)
    found = clg.audit(X, scheme(rng.permutation(labels)))
    assert np.isnan([found.noise_rate, *found.probability]).all()
    assert repr(found).startswith("The features say too little")


def test_copies_do_not_vouch_for_each_other_among_many_columns(rng):
    truth = np.arange(120) % 3
    X, labels = 7 * np.eye(300)[truth] + rng.normal(size=(120, 300)), np.append(1, truth[1:])
    rows = [0] * 6 + [*range(1, 120)]
    found = clg.audit(X[rows] + 0.01 * rng.normal(size=(125, 300)), w.supcon(labels[rows]))
    assert sorted(found.suspects) == list(range(6))
    assert len(found.duplicates) == 15


def test_a_tiny_class_is_not_judged_and_is_counted(rng):
    X, labels = blobs(rng, 200)
    labels[:3] = 7, 7, 8
    found = clg.audit(np.stack([X, X + 0.1], axis=1), w.supcon(labels))
    assert np.isnan(found.probability).tolist() == (labels > 6).tolist()
    assert (found.left_out, found.suggested[:3].tolist()) == (3, [7, 7, 8])
    assert "leaves out 3 samples" in repr(found)


def test_duplicates_that_conflict_come_first_and_hubs_are_found(rng):
    labels = np.arange(600) % 6
    X = 1 + 3 * np.eye(60)[labels] + rng.normal(size=(600, 60))
    X[[106, 101, 114]] = X[[4, 1, 0]] + [[0], [0.03], [0.06]] * rng.normal(size=(3, 60))
    X[50] = X.mean(axis=0)
    found = clg.audit(X, w.supcon(labels), groups=np.where(np.arange(600) == 114, "test", "train"))
    assert (found.duplicates.tolist(), found.conflicts) == ([[1, 101], [0, 114], [4, 106]], 2)
    assert (found.hubs[0], len(found.hubs) < 3) == (50, True)  # Noise has a hub of its own.
    assert "train and test" in repr(found)
    assert clg.audit(X, w.supcon(labels), duplicates=False).duplicates is None


def test_neighbours_in_the_plane_are_not_taken_for_copies(rng):
    X = rng.normal(size=(1_000, 2))
    X[9] = X[5]
    found = clg.audit(X, w.supcon(X[:, 0] > 0), "euclidean")
    assert found.duplicates.tolist()[0] == [5, 9]
    assert len(found.duplicates) <= 2


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_wrong_pairs_come_first_and_unjudged_documents_are_offered(metric, rng):
    topics = rng.normal(size=(60, 96))
    Q, D = (np.repeat(topics, n, 0) + 0.6 * rng.normal(size=(60 * n, 96)) for n in (1, 5))
    matrix = np.repeat(np.eye(60), 5, axis=1)
    wrong = {(row, (5 * row + 100) % 300) for row in range(0, 60, 4)}
    matrix[tuple(np.transpose([*wrong]))] = 1
    D[299], matrix[59, 299] = Q[7], 0
    found = clg.audit((Q, D), w.two_tower(matrix), metric)
    assert {*map(tuple, found.pairs[found.suspects].tolist())} == wrong
    assert sorted(found.pairs.tolist()) == np.argwhere(matrix).tolist()
    assert found.probability.tolist() == sorted(found.probability, reverse=True)
    table = oracle.unit(Q) @ oracle.unit(D).T if metric == "cosine" else 2 * Q @ D.T - (D**2).sum(1)
    best = np.where(matrix > 0, table, -np.inf).max(axis=1, keepdims=True)
    assert found.outranking.tolist() == np.argwhere(table > best).tolist() == [[7, 299]]


def test_a_repeated_document_of_clip_does_not_vouch_for_itself(rng):
    ids = np.arange(200) // 2
    D = rng.normal(size=(100, 24))[ids]
    Q = D + 0.7 * rng.normal(size=D.shape)
    Q[[10, 11, 50]] = Q[[90, 91, 150]]
    found = clg.audit((Q, D), w.clip(ids))
    assert sorted(found.pairs[:3].tolist()) == [[10, 10], [11, 11], [50, 50]]
    assert len(found.pairs) == 200


def test_compare_ends_with_the_call_that_lists_the_wrong_labels(rng):
    labels, is_wrong = moved(truth := np.arange(300) % 5, rng)
    Z, W = np.eye(8)[truth] + 0.02 * rng.normal(size=(300, 8)), w.supcon(labels)
    diagnosis = clg.compare(Z, clg.realize(W, dim=8)).diagnosis
    found = eval(diagnosis.rpartition("\n")[2], {"clg": clg, "Z": Z, "W": W})
    assert sorted(found.suspects) == np.flatnonzero(is_wrong).tolist()


@pytest.mark.slow
def test_planted_errors_in_real_features_are_ranked_at_least_as_cleanlab_ranks_them(data_file):
    data_file("cifar100_dinov2.npz")
    X, labels, is_moved = audits.planted(0.2, False, 0)
    found = clg.audit(X, w.supcon(labels))
    doubts, _ = audits.by_cleanlab(X, labels, audits.BEST_C)
    assert roc_auc_score(is_moved, found.probability) >= roc_auc_score(is_moved, doubts)
    assert found.noise_rate == pytest.approx(0.2, rel=0.2)


ROWS, CLASSES = blobs(np.random.default_rng(0), 30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clg.audit(ROWS[:9], w.supcon(CLASSES)), "X has 9 rows, but W has 30"),
        (
            lambda: clg.audit(
                np.where(np.arange(30)[:, None] == 4, np.nan, ROWS), w.supcon(CLASSES)
            ),
            "NaN.*row 4",
        ),
        (lambda: clg.audit(ROWS, None), "W is missing"),
        (
            lambda: clg.audit(ROWS, w.supcon(CLASSES) * w.y_aware(ROWS[:, 0])),
            "each label of a product",
        ),
        (lambda: clg.audit(ROWS, w.supcon(0 * CLASSES)), "two or more classes"),
        (lambda: clg.audit(ROWS, w.supcon(np.arange(30) // 2)), "classes of three or more"),
        (lambda: clg.audit((ROWS, ROWS[:, :3]), w.clip(30)), "width 12.*width 3"),
        (lambda: clg.audit((ROWS, ROWS), w.clip(30), groups=CLASSES), "two towers take none"),
        (lambda: clg.audit(ROWS, w.supcon(CLASSES), groups=[1, 2]), "groups has 2 entries"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_too_many_rows_for_the_duplicates_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(limits, "EVALUATED_PAIRS", 400)
    with pytest.raises(ValueError, match="up to 20 rows; pass duplicates=False"):
        clg.audit(ROWS, w.supcon(CLASSES))
