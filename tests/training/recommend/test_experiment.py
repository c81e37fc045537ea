"""As a script, this file trains each graph model into a folder, under torchrun."""

import functools
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import cl_geometry as clg
from cl_geometry.datasets import InteractionSplit, load_interactions
from cl_geometry.training.recommend import (
    baselines,
    load_recommender,
    train_recommender,
    tune_recommender,
)
from cl_geometry.training.recommend.triples import Triples
from tests.training.recommend.cases import SPLIT, communities, ranking_metrics
from tests.training.two_ranks import torchrun

STORED = Path(__file__).with_name("format_1")
SMALL = {"dim": 8, "steps": 40, "batch_size": 128, "learning_rate": 0.05}
MODELS = {
    "lightgcn": SMALL,
    "ncl": SMALL | {"prototypes": 3, "warm_up": 1},
    "protoau": SMALL | {"prototypes": 3, "edge_dropout": 0.1},
    "protoau-authors": SMALL | {"prototypes": 3},
    "ease": {"ridge": 5},
    "optimum": {"dim": 4, "temperature": 1, "steps": 50},
    "popularity": {},
}
TRAINED = list(MODELS)[:3]


def train(model, data=SPLIT, **options):
    return train_recommender(data, model, **{"k": 6, "device": "cpu"} | MODELS[model] | options)


@functools.cache
def unbroken(model):
    """The run with no further options, which several tests compare theirs with."""
    return train(model)


def assert_same_model(run, other):
    for name in "user_embeddings", "item_embeddings":
        assert np.array_equal(run.arrays[name], other.arrays[name])


@pytest.mark.parametrize("model", MODELS)
def test_each_model_finds_the_communities_and_answers_the_same_once_loaded(model, tmp_path):
    run = train(model, communities())
    run.save(tmp_path)
    loaded = load_recommender(tmp_path)
    assert loaded.evaluate(6).items() <= run.metrics["test"].items()
    assert loaded.recommend("user 4", 5) == run.recommend("user 4", 5)
    if model != "popularity":
        assert run.metrics["test"]["recall@6"] > 0.95
        assert [item // 100 for item in run.recommend("user 4", 5)] == [2] * 5


@pytest.mark.parametrize("model", TRAINED)
def test_the_test_pairs_change_neither_the_graph_nor_the_model(model):
    run, other = unbroken(model), train(model, replace(SPLIT, test=SPLIT.test[:3]))
    assert_same_model(run, other)
    assert (run.weights != other.weights).nnz == 0


def test_the_scores_are_of_the_best_validation_state():
    run = train("lightgcn", learning_rate=3, k=[3, 10])
    history = run.history["ndcg@3"]
    assert run.metrics["validation"]["ndcg@3"] == history.max() > history[-1]
    scores = run.arrays["user_embeddings"] @ run.arrays["item_embeddings"].T
    for name, seen in ("validation", SPLIT.train), ("test", [*SPLIT.train, *SPLIT.validation]):
        expected = ranking_metrics(scores, seen, getattr(SPLIT, name), 10)
        assert {key: run.metrics[name][key] for key in expected} == pytest.approx(expected)


def interrupted(model, out, step):
    batch_at = Triples.at

    def interrupting(self, now):
        if now == step:
            raise KeyboardInterrupt
        return batch_at(self, now)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Triples, "at", interrupting)
        train(model, out=out)


@pytest.mark.parametrize("model", TRAINED)
def test_a_stopped_run_resumes_to_the_same_model(model, tmp_path):
    interrupted(model, tmp_path, step=7)
    assert_same_model(train(model, out=tmp_path), unbroken(model))
    with pytest.raises(ValueError, match="seed 0, not 1"):
        train(model, out=tmp_path, seed=1)


@pytest.mark.slow
def test_two_processes_train_as_one(tmp_path):
    torchrun(__name__, tmp_path)
    runs = {model: load_recommender(tmp_path / model) for model in TRAINED}
    assert runs["lightgcn"].embedding == pytest.approx(unbroken("lightgcn").embedding, abs=1e-4)
    assert min(run.metrics["test"]["recall@6"] for run in runs.values()) > 0.95


@pytest.mark.parametrize("model", TRAINED)
def test_a_recommender_of_format_1_loads_and_its_checkpoint_resumes(model, tmp_path):
    """Never regenerate these files: they stand for what users have saved."""
    stored = load_recommender(STORED / model)
    assert stored.evaluate(6).items() <= stored.metrics["test"].items()
    assert [item // 100 for item in stored.recommend("user 4", 5)] == [2] * 5
    shutil.copy(STORED / model / "step_6.safetensors", tmp_path / "checkpoint.safetensors")
    resumed = train(model, stored.split, out=tmp_path)
    assert resumed.history["loss"][:6].tolist() == stored.history["loss"][:6].tolist()
    assert resumed.metrics["test"]["recall@6"] > 0.95


def test_tuning_finds_a_run_of_format_1_by_its_settings(tmp_path):
    stored = load_recommender(
        shutil.copytree(STORED / "lightgcn", tmp_path / "lightgcn-0123abcd-0")
    )
    tuning = tune_recommender(stored.split, "lightgcn", [SMALL], seeds=[0], k=6, out=tmp_path)
    assert tuning.runs[0].versions == stored.versions
    assert [path.name for path in tmp_path.iterdir()] == ["lightgcn-0123abcd-0"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("model", TRAINED)
def test_each_model_trains_on_a_gpu(model):
    assert train(model, device="cuda").metrics["test"]["recall@6"] > 0.95


def test_ease_solves_a_ridge_regression_for_each_item():
    x = np.zeros(SPLIT.shape)
    x[tuple(SPLIT.train.T)] = 1
    others = np.delete(x, 3, axis=1)
    expected = np.linalg.solve(others.T @ others + 5 * np.eye(others.shape[1]), others.T @ x[:, 3])
    assert baselines.ease(SPLIT, 5)[:, 3] == pytest.approx(np.insert(expected, 3, 0), abs=1e-6)


def test_recommendations_carry_the_original_ids_and_leave_out_what_was_seen():
    pairs = [[0, 0], [0, 1], [1, 1], [2, 1], [2, 2], [1, 2]], [[0, 2]], [[0, 3]]
    run = train("popularity", InteractionSplit(*pairs, [10, 42, 2**60], [500, 7, 9, 8]))
    assert run.recommend(np.int64(42)) == run.recommend(2**60) == [500, 8]
    assert run.recommend(10) == []  # has seen every item
    assert run.recommend(10, exclude="train") == [9, 8]
    assert run.recommend(10, 2, exclude=()) == [7, 9]
    with pytest.raises(ValueError, match=r"unknown user_id '42'.* such as 10"):
        run.recommend("42")


def test_recall_by_activity_divides_the_users():
    run = train("popularity")
    groups = run.recall_by_activity(6, groups=2)
    assert list(groups) == ["7–8", "9–10"]
    assert np.mean(list(groups.values())) == pytest.approx(run.metrics["test"]["recall@6"])


def test_the_geometry_is_that_of_the_core():
    run, optimum = unbroken("protoau"), train("optimum")
    found = run.compared_with(optimum).metrics["train"]
    z = run.embedding / np.linalg.norm(run.embedding, axis=1, keepdims=True)
    assert found["entropic_gap"] == pytest.approx(clg.entropic_gap(z, run.weights, temperature=1))
    assert found["procrustes_r2"] == pytest.approx(clg.procrustes_r2(z, optimum.embedding))
    assert found["entropic_gap"] > optimum.compared_with(optimum).metrics["train"]["entropic_gap"]
    sides = run.arrays["user_embeddings"], run.arrays["item_embeddings"]
    ends = (rows[index] for rows, index in zip(sides, SPLIT.train.T, strict=True))
    assert found["alignment"] == pytest.approx(clg.metrics.alignment(*ends))
    assert found["user_uniformity"] == pytest.approx(clg.metrics.uniformity(sides[0]))
    assert found["prototype_uniformity"] >= found["best_uniformity"] == pytest.approx(-6)
    with pytest.raises(ValueError, match="other training pairs"):
        train("lightgcn", communities(), seed=1).compared_with(optimum)


def test_tuning_chooses_on_validation_alone(tmp_path):
    trials = [{"learning_rate": 1e-6}, {"learning_rate": 0.05}, {"learning_rate": 1e-5}]
    options = {"seeds": [4, 5], "k": 6, "dim": 8, "steps": 20, "out": tmp_path}
    tuning = tune_recommender(SPLIT, "lightgcn", trials, **options)
    assert tuning.best == trials[1]
    assert tuning.trials[1][1] == tuning.runs[0].metrics["validation"]["ndcg@6"]
    assert [run.settings["seed"] for run in tuning.runs] == [4, 5]
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ncl", {"prototypes": 37}, "cannot cluster 36 users into 37"),
        ("lightgcn", {"prototypes": 3}, "no setting 'prototypes'"),
        ("lightgcn", {"penalty": -1}, "penalty"),
        ("lightgcn", {"k": 0}, "k must"),
        ("lightgcn", {"min_per_user": 2}, "split already"),
        ("protoau", {"edge_dropout": 1}, "edge_dropout"),
        ("protoau", {"layers": 0}, "layers"),
    ],
)
def test_bad_settings_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        train(model, **options)


@pytest.mark.parametrize("model", TRAINED)
def test_a_diverged_run_says_so(model):
    with pytest.raises(FloatingPointError, match="diverged"):
        train(model, learning_rate=1e30)


@pytest.mark.slow
def test_lightgcn_reaches_its_recall_on_movielens_100k(movielens):
    """The mean of three splits, as one split's recall has a standard deviation of 0.006."""
    data = load_interactions("ml-100k", data_dir=movielens)
    runs = [train_recommender(data, "lightgcn", seed=seed) for seed in range(3)]
    assert np.mean([run.metrics["test"]["recall@20"] for run in runs]) >= 0.39


if __name__ == "__main__":
    for name in TRAINED:
        train(name, out=Path(sys.argv[1], name))
