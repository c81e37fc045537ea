"""``train_encoder`` on a user's own encoder and data.

As a script, this file trains into a folder: under torchrun, or until it is killed.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import procrustes
from torch import nn

import cl_geometry as clg
from cl_geometry.training import Objective, load_run, summarise, train_encoder
from tests import oracle
from tests.training.two_ranks import torchrun

STORED = Path(__file__).with_name("format_1")
SOFT = Objective("soft-supcon", temperature=0.2)


def blobs(sizes, seed=0):
    index = oracle.labels_of(sizes)
    noise = 0.02 * np.random.default_rng(seed).normal(size=(len(index), 4))
    return np.eye(4)[index] + noise, np.array(list("dcba"))[index]


def encoder():
    layer = nn.Linear(4, 4, dtype=torch.float64)
    layer.load_state_dict({"weight": torch.ones(4, 4).triu(), "bias": torch.zeros(4)})
    return layer


def train(out=None, objective=SOFT, **options):
    options = {"steps": 100, "batch_size": 15, "learning_rate": 0.1, "device": "cpu"} | options
    data = blobs([16, 8, 4, 2]), blobs([5] * 4, seed=1)
    return train_encoder(encoder(), objective, *data, out=out, **options)


def assert_same(run, other, tolerance=0):
    assert run.settings == other.settings
    for field in "arrays", "history":
        assert getattr(run, field).keys() == getattr(other, field).keys()
        for name, values in getattr(run, field).items():
            text = values.dtype.kind == "U"
            expected = values if text else pytest.approx(values, rel=0, abs=tolerance)
            assert np.all(getattr(other, field)[name] == expected)
    for split, metrics in run.metrics.items():
        assert other.metrics[split] == pytest.approx(metrics, rel=0, abs=tolerance)


@pytest.fixture(scope="module")
def reference():
    return train()


def test_the_metrics_follow_from_the_arrays(reference):
    for split, found in reference.metrics.items():
        z, labels = (reference.arrays[f"{split}_{name}"] for name in ("embeddings", "labels"))
        W, index = clg.weights.soft_supcon(labels), np.unique(labels, return_inverse=True)[1]
        target = clg.regular_simplex(4, cosine=1 + 0.2 * np.log(0.01))[index]
        gap = oracle.loss(z, W, "cosine", 0.2) - oracle.bound(W)
        correlation = np.corrcoef(oracle.cosines(z), oracle.cosines(target))[0, 1]
        assert (found["entropic_gap"], found["excess"]) == pytest.approx((gap, gap))
        assert found["similarity_r2"] == pytest.approx(correlation**2)
        assert found["procrustes_r2"] == pytest.approx(clg.procrustes_r2(oracle.unit(z), target))
        assert found["simplex_r2"] == pytest.approx(1 - procrustes(target, oracle.unit(z))[2])
        means = ([rows[index == k].mean(0) for k in range(4)] for rows in (oracle.unit(z), target))
        assert found["class_mean_r2"] == pytest.approx(clg.procrustes_r2(*means))
        assert found["probe_accuracy"] == 1


def test_the_history_has_the_floor_the_optimum_and_the_shape_over_time(reference):
    history = reference.history
    assert history["loss"] == pytest.approx(history["floor"] + history["gap"])
    assert history["optimum"] == pytest.approx(history["floor"])  # realizable, so in every batch
    assert history["procrustes_r2"][0] < 0.9 < history["procrustes_r2"][-1]
    assert history["evaluated"][[0, -1]].tolist() == [0, 100]


def test_held_out_classes_are_expected_where_the_imbalanced_optimum_put_them():
    run = train(objective=Objective("supcon", temperature=0.5), steps=1)
    geometry = clg.realize(clg.weights.supcon(run.arrays["train_labels"]), temperature=0.5)
    expected = geometry.prototypes[np.searchsorted(geometry.classes, run.arrays["test_labels"])]
    assert oracle.cosines(run.arrays["test_optimum"]) == pytest.approx(oracle.cosines(expected))


def test_a_run_gives_no_r2_against_one_of_many_optima():
    data = np.eye(24), np.arange(24) // 2
    run = train_encoder(nn.Linear(24, 2), Objective(temperature=0.3), data, steps=1)
    found = run.metrics["train"]
    assert (found["similarity_r2"], found["procrustes_r2"], found["class_mean_r2"]) == (None,) * 3
    assert found["excess"] > 0


def test_held_out_measures_are_placed_on_the_training_optimum():
    y = np.random.default_rng(0).normal(size=(40, 1))
    sets = (y[:30], y[:30]), (y[30:], y[30:])
    objective = Objective("y-aware", temperature=0.5)
    run = train_encoder(torch.nn.Linear(1, 2), objective, *sets, steps=1, progress=False)
    geometry = clg.realize(clg.weights.y_aware(y[:30]), temperature=0.5, dim=2)
    found = clg.compare(run.arrays["test_embeddings"], geometry, labels=y[30:])
    assert run.metrics["test"]["excess"] == pytest.approx(found.excess, abs=1e-4)
    assert run.metrics["test"]["procrustes_r2"] == pytest.approx(found.procrustes_r2, abs=1e-4)


def test_continuous_labels_are_recovered_under_the_matching_metric():
    y = np.random.default_rng(0).normal(size=(60, 2))
    objective = Objective("y-aware", "euclidean", sigma=[1, 2])
    data = np.c_[y, 0 * y], y
    run = train_encoder(encoder(), objective, data, steps=200, learning_rate=0.1)
    assert run.metrics["train"]["procrustes_r2"] > 0.99
    assert run.metrics["train"]["label_procrustes_r2"] > 0.99
    assert (list(run.metrics), run.prediction["verdict"]) == (["train"], "realizable")


def test_a_finished_run_is_loaded_and_other_settings_are_refused(reference, tmp_path):
    folder = tmp_path / "new" / "run"
    first = train(folder)
    written = {path: path.stat().st_mtime_ns for path in folder.glob("[!.]*")}
    again = train(folder)
    for run in first, again, load_run(folder):
        assert_same(run, reference)
    assert torch.equal(again.encoder.weight, reference.encoder.weight)
    with pytest.raises(ValueError, match="steps 100, not 5"):
        train(folder, steps=5)
    with pytest.raises(ValueError, match=r"other settings.*train '30 samples"):
        train_encoder(encoder(), SOFT, blobs([15, 15]), out=folder)
    assert {path: path.stat().st_mtime_ns for path in folder.glob("[!.]*")} == written


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_result(tmp_path):
    command = [sys.executable, "-m", __name__, tmp_path, "43"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["checkpoint.safetensors"]
    resumed, unbroken = jitter(), jitter()
    assert_same(train(tmp_path, augment=resumed), train(augment=unbroken))
    assert (resumed.calls, unbroken.calls) == (61, 100)  # The probe is one call.


@pytest.mark.slow
def test_two_processes_train_as_one_does(reference, tmp_path):
    torchrun(__name__, tmp_path)
    assert_same(load_run(tmp_path), reference, tolerance=1e-9)


def test_mixed_precision_is_for_the_encoders_training_steps_alone():
    types, layer = set(), encoder().float()
    layer.register_forward_hook(lambda module, _, z: types.add((module.training, z.dtype)))
    run = train_encoder(
        layer, SOFT, blobs([8] * 4), steps=100, learning_rate=0.1, mixed_precision=True
    )
    assert types == {(True, torch.bfloat16), (False, torch.float32)}
    assert run.metrics["train"]["procrustes_r2"] > 0.99
    assert run.settings["mixed_precision"]


def test_a_finished_run_of_format_1_is_loaded_with_the_settings_that_it_left_out(tmp_path):
    stored = load_run(shutil.copytree(STORED, tmp_path / "run"))
    assert (stored.settings["mixed_precision"], stored.settings["sampler"]) == (False, None)
    data = [(stored.arrays[f"{s}_inputs"], stored.arrays[f"{s}_labels"]) for s in ("train", "test")]
    options = {"steps": 100, "batch_size": 15, "learning_rate": 0.1, "out": tmp_path / "run"}
    assert train_encoder(encoder(), SOFT, *data, **options).metrics == stored.metrics


def test_a_run_of_format_1_loads_and_its_checkpoint_resumes(tmp_path):
    """Never regenerate these files: they stand for what users have saved."""
    stored = load_run(STORED)
    assert stored.metrics["test"]["probe_accuracy"] == 1
    assert stored.arrays["train_embeddings"].shape == (30, 4)
    shutil.copy(STORED / "step_40.safetensors", tmp_path / "checkpoint.safetensors")
    data = [(stored.arrays[f"{s}_inputs"], stored.arrays[f"{s}_labels"]) for s in ("train", "test")]
    options = {"steps": 100, "batch_size": 15, "learning_rate": 0.1, "device": "cpu"}
    resumed = train_encoder(nn.Linear(4, 4).double(), SOFT, *data, out=tmp_path, **options)
    assert resumed.arrays["test_embeddings"] == pytest.approx(stored.arrays["test_embeddings"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("result.json", None, "no finished run"),
        ("result.json", "{", "damaged"),
        ("result.json", "[]", "not in the format"),
        ("result.json", json.dumps({"format": "cl_geometry.run", "version": 3}), "upgrade"),
        (
            "result.json",
            json.dumps({"format": "cl_geometry.run", "version": 1}),
            "damaged.*'settings'",
        ),
        ("arrays.npz", "PK\3\4", "damaged"),
    ],
)
def test_a_damaged_run_is_named(name, content, message, reference, tmp_path):
    reference.save(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_run(tmp_path)


def test_a_summary_has_the_mean_and_spread_of_each_split(reference):
    other = train(steps=3)
    table = summarise({"both": [reference, other], "one": [other]}, ["loss"])
    a, b = (run.metrics["test"]["loss"] for run in (reference, other))
    assert f"| both | test | {(a + b) / 2:.4f} ± {abs(a - b) / 2**0.5:.4f} |" in repr(table)
    assert repr(table).endswith(f"| one | test | {b:.4f} |")
    with pytest.raises(ValueError, match="no run has the metric 'lost'"):
        summarise({"one": [other]}, ["lost"])


X, LABELS = blobs([3, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train(objective="simclr"), "unknown objective"),
        (lambda: train(steps=0), "steps"),
        (lambda: train(batch_size=2), "batch_size"),
        (lambda: train(weight_decay=-1), "weight_decay"),
        (lambda: train(device="abacus"), "device 'abacus'"),
        (lambda: train_encoder(np.sin, SOFT, (X, LABELS)), "torch.nn.Module"),
        (lambda: train_encoder(nn.Identity(), SOFT, (X, LABELS)), "no parameters"),
        (lambda: train_encoder(encoder(), SOFT, X), r"\(inputs, labels\)"),
        (lambda: train_encoder(encoder(), SOFT, (X, LABELS[1:])), "6 inputs, but 5 labels"),
        (lambda: train_encoder(encoder(), SOFT, (X, LABELS), (X[:, 1:], LABELS)), "one shape"),
        (lambda: train_encoder(encoder(), SOFT, (X[:, None], LABELS)), r"\(2, d\), got"),
        (lambda: train_encoder(encoder(), "y-aware", (X, LABELS)), "real numbers"),
        (lambda: train_encoder(encoder(), SOFT, (X * np.nan, LABELS)), "inputs has missing"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def jitter(last=None):
    def noise(inputs):
        noise.calls += 1
        if noise.calls == last:
            os._exit(9)  # with no clean-up, as under SIGKILL
        return inputs + 0.01 * torch.randn_like(inputs)

    noise.calls = 0
    return noise


if __name__ == "__main__":
    train(sys.argv[1], augment=jitter(int(sys.argv[2])) if sys.argv[2:] else None)
