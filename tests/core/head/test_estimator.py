"""``ContrastiveHead`` as its users meet it."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import cl_geometry as clg
from cl_geometry import ContrastiveHead
from cl_geometry import weights as w
from cl_geometry.base import limits
from cl_geometry.core.head.trial import Trial

RNG = np.random.default_rng(0)
LABELS, AGES, TAGS = np.arange(240) % 4, RNG.uniform(0, 6, 240), RNG.random((240, 3)) < 0.5


def hidden(signal):
    """Mix the signal with louder noise, from which a linear map can part it again."""
    signal = np.reshape(signal, (240, -1))
    both = np.c_[signal + 0.1 * RNG.normal(size=signal.shape), 3 * RNG.normal(size=(240, 4))]
    return both @ mixing(both.shape[1])


def mixing(width):
    return np.linalg.qr(np.random.default_rng(1).normal(size=(width, width)))[0]


X, SEEN, UNSEEN = hidden(np.eye(4)[LABELS]), np.arange(120), np.arange(120, 240)
POINTS = RNG.normal(size=(240, 4))
VIEWS = np.stack([hidden(POINTS), hidden(POINTS)], axis=1)
METRICS = "cosine", pytest.param("euclidean", marks=pytest.mark.slow)
TASKS = {
    "classes": (X, w.supcon(LABELS)),
    "two classes": (hidden(LABELS % 2), w.soft_supcon(LABELS % 2)),
    "numbers": (hidden(AGES), w.y_aware(AGES)),
    "tags": (hidden(TAGS), w.jaccard(TAGS, 0.01)),
    "product": (hidden(np.c_[LABELS % 2, AGES / 3]), w.supcon(LABELS % 2) * w.y_aware(AGES)),
    "matrix": (X, w.from_log(np.where(LABELS[:, None] == LABELS, 0, -np.inf))),
    "pairs as classes": (hidden(POINTS[np.arange(240) // 2]), w.supcon(np.arange(240) // 2)),
    "labelled views": (np.stack([X, hidden(np.eye(4)[LABELS])], axis=1), w.supcon(LABELS)),
}


@pytest.fixture(scope="module")
def head():
    return ContrastiveHead().fit(X[SEEN], LABELS[SEEN])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("task", TASKS)
def test_a_head_learns_every_kind_of_weights(task, metric):
    features, W = TASKS[task]
    head = ContrastiveHead(metric=metric).fit(features[SEEN], W[SEEN])
    both = features[UNSEEN], head.transform(features[UNSEEN])
    before, after = (clg.evaluate(Z, W[UNSEEN], metric) for Z in both)
    signal = both[0] @ mixing(features.shape[-1])[:-4].T
    ideal = clg.evaluate(signal, W[UNSEEN], "euclidean")
    assert after.explained > 0.9 * ideal.explained > before.explained + 0.3
    assert head.evaluation_.explained == pytest.approx(after.explained, abs=0.15)
    assert "beyond noise" in str(head).partition(".\n")[0].replace("\n ", "")
    assert both[1] == pytest.approx(both[0] @ head.components_.T + head.intercept_)


@pytest.mark.parametrize("metric", METRICS)
def test_views_need_no_labels(metric):
    head = ContrastiveHead(metric=metric).fit(VIEWS[SEEN])
    assert clg.evaluate(head.transform(VIEWS[UNSEEN]), None, metric).explained > 0.8
    by_rows = ContrastiveHead(metric=metric).fit(
        np.vstack(VIEWS[SEEN].swapaxes(0, 1)), w.ntxent(120)
    )
    assert by_rows.components_ == pytest.approx(head.components_)
    assert head.baseline_.explained < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "options", "width"),
    [
        (w.clip, {}, 8),
        (w.siglip, {}, 8),
        (lambda n: w.clip(n, "rows"), {"metric": "euclidean"}, 8),
        (lambda n: w.two_tower(np.eye(n), "columns"), {}, 8),
        (w.clip, {"dim": 6}, 8),
        (w.clip, {}, 4),
    ],
)
def test_a_head_learns_two_towers(weights, options, width):
    Q, D = VIEWS[:, 0], hidden(POINTS[:, ::-1]) if width == 8 else POINTS
    head = ContrastiveHead(**options).fit((Q[SEEN], D[SEEN]), weights(120))
    U, V = head.transform((Q[UNSEEN], D[UNSEEN]))
    found = clg.evaluate((U, V), weights(120), options.get("metric", "cosine"))
    assert head.evaluation_.explained > head.baseline_.explained
    assert found.explained > head.baseline_.explained
    assert head.summary_.certainty == "proved"
    assert U.shape == V.shape == (120, options.get("dim", width))
    assert np.array_equal(head.transform(Q[UNSEEN]), U)
    fixed = (U, Q) if weights(2).direction == "columns" else (V, D)
    assert np.array_equal(fixed[0], fixed[1][UNSEEN]) == ("dim" not in options)


def test_perfect_features_are_left_untouched():
    head = ContrastiveHead().fit(np.eye(4)[LABELS] + 0.01 * POINTS, LABELS)
    assert np.array_equal(head.transform(POINTS), POINTS)
    assert str(head).startswith("A head will not help")
    assert head.evaluation_.scores == head.baseline_.scores


@pytest.mark.parametrize("penalty", ["auto", 0])
def test_features_with_one_point_for_each_class_are_not_taken_for_copies(penalty):
    labels = np.arange(40) % 10
    head = ContrastiveHead(penalty=penalty).fit(np.eye(10)[labels], labels)
    assert (head.summary_.is_untouched, head.baseline_.scores["accuracy"]) == (True, 1)


def test_a_smaller_width_is_set_against_the_principal_axes():
    head = ContrastiveHead(3).fit(X, LABELS)
    assert head.transform(X).shape == (240, 3)
    assert head.baseline_.scores["accuracy"] < 0.4 < 0.99 < head.evaluation_.scores["accuracy"]
    assert [row.dim for row in head.summary_.by_width] == [2, 3]


def test_no_fold_takes_part_in_the_choice_of_its_own_settings(monkeypatch):
    scored, cost = [], Trial.cost

    def watched(trial, setting):
        scored.append((trial.trained, trial.held_out))
        return cost(trial, setting)

    monkeypatch.setattr(Trial, "cost", watched)
    groups = np.arange(240) // 20
    for cv in 2, 3:
        scored.clear()
        ContrastiveHead(cv=cv).fit(X, LABELS, groups)
        assert all(set(groups[a]).isdisjoint(groups[b]) for a, b in scored)
        assert {len(a) + len(b) for a, b in scored} == {240, 240 * (cv - 1) // cv}


@pytest.mark.slow
def test_random_labels_are_estimated_at_chance():
    """Each set has more columns than rows, so a head fits its own samples perfectly."""
    sets = np.random.default_rng(0).normal(size=(8, 60, 80))
    heads = [ContrastiveHead().fit(own, LABELS[:60] % 2) for own in sets]
    estimates = [own.evaluation_.scores["accuracy"] for own in heads]
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.05)


def test_copies_of_a_row_do_not_flatter_the_estimate():
    noise = np.random.default_rng(0).normal(size=(90, 120))
    head = ContrastiveHead().fit(np.tile(noise, (3, 1)), np.tile(LABELS[:90] % 2, 3))
    assert head.evaluation_.scores["accuracy"] < 0.65


def test_scales_and_constant_columns_do_no_harm():
    scales = np.geomspace(1e-4, 1e5, 8)
    table = np.c_[X * scales + 1e3 * scales, np.full(240, 7.0), np.zeros(240)]
    head = ContrastiveHead().fit(table, LABELS)
    assert head.evaluation_.scores["accuracy"] > 0.99
    assert head.summary_.is_standardised
    assert not head.components_[:, 8:].any()


def test_a_long_tail_is_told_by_size_and_tiny_classes_are_counted():
    sizes = [100, 60, 30, 25, 14, 8, 2, 1]
    labels = np.repeat(np.arange(8), sizes)
    head = ContrastiveHead().fit(hidden(np.eye(8)[labels]), labels)
    found, summary = head.evaluation_, head.summary_
    assert [row[:3] for row in summary.by_size] == [(8, 14, 2), (25, 30, 2), (60, 100, 2)]
    assert np.isnan(found.by_sample.score).tolist() == (labels > 5).tolist()
    rates = [found.by_sample.score[labels == k].mean() for k in range(6)]
    assert found.scores["balanced_accuracy"] == pytest.approx(np.mean(rates))
    assert (found.left_out, [row.samples for row in found.by_class]) == (3, sizes)
    assert "leave out 3 samples of a class too small" in str(head)


def test_three_samples_of_each_class_are_enough():
    labels = np.arange(240) // 3
    head = ContrastiveHead().fit(hidden(POINTS[labels]), labels)
    found = clg.evaluate(head.transform(hidden(POINTS[labels])), w.supcon(labels))
    accuracies = [own.scores["accuracy"] for own in (head.baseline_, head.evaluation_, found)]
    assert accuracies == sorted(accuracies)
    assert accuracies[-1] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classes", "numbers", "pairs as classes"])
def test_past_the_limits_blocks_stand_for_all_pairs(task, monkeypatch):
    for name in "HEAD_BLOCK", "HEAD_SCORED", "HEAD_GALLERY":
        monkeypatch.setattr(limits, name, 64)
    assert ContrastiveHead().fit(*TASKS[task]).evaluation_.explained > 0.8


@pytest.mark.slow
def test_two_towers_past_the_limit_claim_no_proof(monkeypatch):
    monkeypatch.setattr(limits, "HEAD_BLOCK", 90)
    head = ContrastiveHead().fit((VIEWS[:, 0], POINTS), w.clip(240))
    assert (head.summary_.certainty, head.evaluation_.explained > 0.5) == ("found", True)


def test_a_euclidean_head_is_scaled_to_the_temperature_that_was_given():
    features, W = TASKS["numbers"]
    Z = ContrastiveHead(metric="euclidean", temperature=7.0).fit(features, W).transform(features)
    assert clg.evaluate(Z, W, "euclidean").best_temperature == pytest.approx(7, rel=0.25)


def test_labels_from_pandas_are_matched_by_their_index(head):
    ids = [f"s{k}" for k in SEEN]
    frame, labels = pd.DataFrame(X[SEEN], ids).add_prefix("z"), pd.Series(LABELS[SEEN], ids)
    shuffled = ContrastiveHead().fit(frame.sort_index(), labels)
    assert shuffled.components_ == pytest.approx(head.components_)


def test_the_columns_of_two_towers_are_matched_by_name():
    Q, D = (pd.DataFrame(own, columns=[*"abcd"]) for own in (POINTS + 0.01 * X[:, :4], POINTS))
    head = ContrastiveHead(penalty=1).fit((Q, D[[*"dcba"]]), w.clip(240, "rows"))
    assert head.baseline_.scores["ndcg@10"] > 0.95
    assert np.array_equal(head.transform((Q, D[[*"badc"]]))[1], POINTS)


def test_it_works_in_a_pipeline():
    pipeline = make_pipeline(ContrastiveHead(), KNeighborsClassifier(metric="cosine"))
    assert cross_val_score(pipeline, X, np.array([*"abcd"])[LABELS], cv=2).min() > 0.99


@pytest.mark.slow
def test_it_passes_the_checks_of_scikit_learn():
    results = check_estimator(ContrastiveHead(progress=False), on_skip=None)
    assert sum(one["status"] == "passed" for one in results) > 40


@pytest.mark.slow
def test_scikit_learn_is_loaded_only_with_the_head():
    code = "import sys, cl_geometry as c; print('sklearn' in sys.modules, c.ContrastiveHead())"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True)
        == "False ContrastiveHead()\n"
    )


def test_a_torch_layer_gives_what_transform_does(head):
    inputs, state = torch.tensor(X, dtype=torch.float32, requires_grad=True), torch.get_rng_state()
    assert head.to_torch()(inputs).detach().numpy() == pytest.approx(
        head.transform(inputs), abs=1e-5
    )
    assert torch.equal(state, torch.get_rng_state())


def test_a_saved_head_opens_whole(head, tmp_path):
    towers = ContrastiveHead(3, penalty=0.01).fit((VIEWS[:, 0], POINTS), w.clip(240))
    numbers = ContrastiveHead(scheme=lambda y: w.y_aware(y, 2), penalty=np.inf, cv=np.int64(3))
    frame = pd.DataFrame(TASKS["numbers"][0]).add_prefix("z")
    for own, inputs in (
        (head, X),
        (towers, (VIEWS[:, 0], POINTS)),
        (numbers.fit(frame, AGES), frame),
    ):
        own.save(tmp_path / "head.npz")
        loaded = ContrastiveHead.load(tmp_path / "head.npz")
        assert np.array_equal(loaded.transform(inputs), own.transform(inputs))
        assert vars(loaded.summary_) == vars(own.summary_)
        assert loaded.get_params() | {"scheme": own.scheme} == own.get_params()
    assert pickle.loads(pickle.dumps(head)).evaluation_.interval("accuracy")


def test_a_head_of_format_1_still_opens():
    head = ContrastiveHead.load(Path(__file__).parent / "format_1/head.npz")
    assert head.transform([[1.0, 2.0, 3.0]]) == pytest.approx(np.array([[-0.9593, 0.0]]), abs=1e-4)
    assert str(head).startswith("The head takes the held-out balanced_accuracy")


def test_other_files_are_neither_replaced_nor_taken_for_heads(head, tmp_path):
    clg.realize(w.supcon(LABELS)).save(path := tmp_path / "g.npz")
    with pytest.raises(FileExistsError, match="is no saved head"):
        head.save(path)
    with pytest.raises(ValueError, match="not a readable head: it lacks 'components'"):
        ContrastiveHead.load(path)
    np.savez(path, format_version=2, components=np.eye(2))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        ContrastiveHead.load(path)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (X, AGES), 'scheme="y-aware"'),
        ({}, (X, np.arange(240)), 'scheme="y-aware"'),
        ({}, (X, LABELS[:9]), "X has 240 samples, but y has 9"),
        ({}, (X,), "requires y"),
        ({}, (X, LABELS - 1), "unlabelled"),
        ({}, (np.where(np.arange(240)[:, None] == 5, np.nan, X), LABELS), "NaN.*row 5"),
        ({}, (np.uint8(abs(X) * 20), LABELS), "holds bytes"),
        ({}, (X, LABELS, np.arange(240) < 120), "at least 3 groups.*only 2"),
        ({}, (X, LABELS, [0, 1]), "groups has 2 entries"),
        ({}, ((X, X), LABELS), "Weights of two towers"),
        ({}, (X, w.clip(240)), r"pair \(queries, documents\)"),
        ({}, ((X, X[:9]), w.clip(240)), "240 and 9 rows, but y is 240 × 240"),
        ({"dim": 9}, (X, LABELS), "dim is 9, but X has only 8"),
        ({"cv": 1}, (X, LABELS), "cv"),
        ({"penalty": "best"}, (X, LABELS), "'auto'"),
        ({"scheme": "triplet"}, (X, LABELS), "'supcon'"),
        ({"scheme": np.eye}, (X, 240), "must return Weights"),
    ],
)
def test_bad_input_names_its_cause(options, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ContrastiveHead(**options).fit(*arguments)


def test_another_width_gives_the_expected_and_the_received(head):
    with pytest.raises(ValueError, match=r"X has 5 features, but.*expecting 8"):
        head.transform(X[:, :5])
