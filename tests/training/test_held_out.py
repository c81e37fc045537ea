"""``train_encoder`` with any weights or with views, and what held-out samples may decide."""

import os
import sys

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import cl_geometry as clg
from cl_geometry.plot import training_curves
from cl_geometry.training import Objective, load_run, summarise, train_encoder
from tests.training.two_ranks import torchrun

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 4
TRAIN, VALIDATION, TEST = ((np.eye(8)[LABELS] + RNG.normal(0, 0.6, (60, 8)), LABELS) for _ in "abc")


def trained(objective, *splits, **options):
    torch.manual_seed(0)
    encoder = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
    options = {"steps": 10, "batch_size": 30, "learning_rate": 0.02, "progress": False} | options
    return train_encoder(encoder, objective, *splits, **options)


def jitter(size):
    return lambda inputs: inputs + size * torch.randn_like(inputs)


def test_weights_train_as_the_scheme_that_built_them_does():
    by_name = trained("supcon", TRAIN, TEST)
    by_weights = trained(clg.weights.supcon(LABELS), TRAIN[0], TEST)
    assert by_weights.history["loss"] == pytest.approx(by_name.history["loss"], abs=1e-4)
    assert by_weights.metrics["train"]["excess"] == pytest.approx(
        by_name.metrics["train"]["excess"], abs=1e-3
    )
    assert by_weights.metrics["test"]["map@r"] > 0.25


def test_a_product_trains_and_a_folder_tells_it_from_other_weights(tmp_path):
    W = clg.weights.soft_supcon(LABELS) * clg.weights.y_aware(TRAIN[0][:, 7])
    run = trained(Objective("weights", "euclidean", 1), (TRAIN[0], W), (TEST[0], W), out=tmp_path)
    assert run.history["gap"][-1] < run.history["gap"][0]
    assert load_run(tmp_path).metrics["test"]["ndcg@10"] == run.metrics["test"]["ndcg@10"]
    with pytest.raises(ValueError, match="other settings"):
        trained(
            Objective("weights", "euclidean", 1),
            (TRAIN[0], W * W),
            (TEST[0], W),
            out=tmp_path,
        )


@pytest.mark.parametrize(
    "W",
    [
        clg.weights.clip(60),
        clg.weights.two_tower(np.eye(60) + np.eye(60, k=4), "rows"),
        clg.weights.two_tower(np.eye(60), exclude=np.eye(60, k=4)),
        clg.weights.clip(np.arange(60) // 2, query_ids=np.arange(60) % 40, duplicates="mask"),
    ],
)
def test_one_encoder_learns_both_towers(W):
    inputs = TRAIN[0], TRAIN[0] + RNG.normal(0, 0.1, (60, 8))
    run = trained(W, inputs, ((TEST[0], TEST[0] + 0.1), W))
    expected = clg.evaluate(tuple(np.split(run.arrays["test_embeddings"], 2)), W)
    assert run.metrics["test"] == pytest.approx(expected.scores)
    assert run.history["gap"][-3:].mean() < run.history["gap"][:3].mean()


def test_training_within_groups_has_the_floor_of_those_groups():
    W = clg.weights.within(clg.weights.supcon(LABELS), np.arange(60) // 20)
    run = trained(W, TRAIN[0], (TEST[0], W), batch_size=60)
    assert run.history["loss"] - run.history["gap"] == pytest.approx(np.log(4), abs=1e-4)
    expected = clg.evaluate(run.arrays["test_embeddings"], W)
    assert run.metrics["test"]["explained"] == pytest.approx(expected.scores["explained"])


def test_runs_of_views_are_compared_only_on_the_same_views():
    own = {size: [trained("ntxent", TRAIN, TEST[0], augment=jitter(size))] for size in (0.1, 0.5)}
    assert own[0.1][0].metrics["test"]["explained"] > own[0.5][0].metrics["test"]["explained"]
    assert own[0.1][0].metrics["train"]["probe_accuracy"] > 0.25
    with pytest.raises(ValueError, match="different views of test"):
        summarise(own, ["explained"], "test")
    common = {"test_augment": jitter(0.3)}
    runs = {
        size: [trained("ntxent", TRAIN[0], TEST[0], augment=jitter(size), seed=seed, **common)]
        for seed, size in enumerate(own)
    }
    assert len(summarise(runs, ["explained"]).cells) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "score", "best"), [("supcon", "balanced_accuracy", max), ("y-aware", "mae", min)]
)
def test_the_best_state_is_chosen_by_the_validation_samples(objective, score, best, tmp_path):
    options = {"validation": VALIDATION, "keep_best": True, "steps": 100, "out": tmp_path}
    noisy = TRAIN[0], np.where(np.arange(60) % 3, LABELS, LABELS[::-1])  # It overfits to these.
    run = trained(objective, noisy, TEST, **options)
    series, W = run.history[f"validation_{score}"], Objective(objective).weights(LABELS)
    assert clg.evaluate(run.arrays["validation_embeddings"], W).scores[score] == pytest.approx(
        best(series)
    )
    assert best(series) != series[-1]
    again = trained(objective, noisy, TEST, **options).encoder(torch.tensor(TEST[0]).float())
    assert again.detach().numpy() == pytest.approx(run.arrays["test_embeddings"])
    _, ax = training_curves(run.history, axes=Figure().subplots(1, 2))
    assert ax.get_legend().get_texts()[-1].get_text() == f"validation {score}".replace("_", " ")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("supcon", TRAIN, TEST), {"keep_best": True}, "needs validation samples"),
        (("supcon", TRAIN, TEST), {"keep_best": True, "validation": TEST}, "has the test samples"),
        (("ntxent", TRAIN[0]), {}, "needs an augment"),
        ((clg.weights.supcon(LABELS[:9]), TRAIN[0]), {}, "60 inputs, but its weights have 9"),
        ((clg.weights.clip(60), TRAIN[0]), {}, r"pair \(queries, documents\)"),
        (("supcon", (TRAIN[0], clg.weights.supcon(LABELS))), {}, "need the objective 'weights'"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        trained(*arguments, **options)


def runs_of_every_feed():
    """Views are the same in one process and in two only if the augmentation draws nothing."""
    W, inputs = clg.weights.soft_supcon(LABELS) * clg.weights.y_aware(TRAIN[0][:, 7]), TRAIN[0]
    judged = clg.weights.two_tower(np.eye(60) + np.eye(60, k=4))
    runs = [trained(W, inputs), trained("ntxent", inputs, augment=torch.tanh)]
    runs += [trained(own, (inputs, TEST[0])) for own in (clg.weights.clip(60), judged)]
    return np.array([run.history["loss"] for run in runs])


@pytest.mark.slow
def test_two_processes_train_any_weights_as_one_does(tmp_path):
    torchrun(__name__, tmp_path)
    assert np.load(tmp_path / "0.npy") == pytest.approx(runs_of_every_feed(), abs=1e-3)


if __name__ == "__main__":
    np.save(f"{sys.argv[1]}/{os.environ['RANK']}.npy", runs_of_every_feed())
