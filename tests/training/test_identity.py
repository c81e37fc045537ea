"""A folder is resumed by its own experiment, and by no other."""

import copy
import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import WeightedRandomSampler

from cl_geometry.training import Objective, load_run, train_encoder

DATA = np.sin(np.arange(120.0) ** 2).reshape(24, 5), np.arange(24) % 3


def network(seed=0, dropout=0.1, slope=0.01, momentum=0.1):
    torch.manual_seed(seed)
    norm = nn.BatchNorm1d(8, momentum=momentum)
    layers = nn.Linear(5, 8), norm, nn.LeakyReLU(slope), nn.Dropout(dropout), nn.Linear(8, 4)
    return nn.Sequential(*layers)


def noise(size=0.1, draw=torch.randn_like, stop_at=None):
    calls = itertools.count()

    def augment(batch):
        if next(calls) == stop_at:
            raise KeyboardInterrupt
        return batch + size * draw(batch)

    return augment


def train(encoder, out, **options):
    options = {"augment": noise(), "steps": 60, "batch_size": 12, "device": "cpu"} | options
    return train_encoder(encoder, "soft-supcon", DATA, out=out, progress=False, **options)


def stopped(out, encoder=None, draw=torch.randn_like, **options):
    with pytest.raises(KeyboardInterrupt):
        train(encoder or network(), out, augment=noise(draw=draw, stop_at=33), **options)
    return out


def assert_same(run, other):
    assert (run.settings, run.metrics) == (other.settings, other.metrics)
    assert_close(run.encoder.state_dict(), other.encoder.state_dict(), rtol=0, atol=0)


@pytest.fixture(scope="module")
def unbroken():
    return train(network(), None)


@pytest.fixture(scope="module", params=["stopped", "finished"])
def kept(request, tmp_path_factory):
    out = stopped(tmp_path_factory.mktemp("run"))
    if request.param == "finished":
        train(network(), out)
    return out


def frozen():
    encoder = network()
    encoder[0].requires_grad_(False)
    return encoder


@pytest.mark.parametrize(
    ("build", "options", "cause"),
    [
        (network, {"augment": noise(0.5)}, "augment changes a batch in another way"),
        (network, {"augment": noise(0.11), "resume": True}, "augment changes"),
        (lambda: network(dropout=0.9), {}, "the encoder acts otherwise"),
        (lambda: network(1, slope=0.2), {"resume": True}, "the encoder acts otherwise"),
        (lambda: network(momentum=0.5), {}, "the encoder acts otherwise"),
        (lambda: network(1), {}, r"starting weights.*manual_seed.*resume=True.*another out"),
        (frozen, {}, r"'0\.bias', '0\.weight' must be frozen in both or in neither"),
    ],
)
def test_another_experiment_is_refused_and_nothing_is_touched(build, options, cause, kept):
    encoder, files = build(), {path: path.read_bytes() for path in kept.glob("[!.]*")}
    before = copy.deepcopy(encoder.state_dict())
    with pytest.raises(ValueError, match=cause):
        train(encoder, kept, **options)
    assert_close(encoder.state_dict(), before, rtol=0, atol=0)
    assert encoder.training
    assert {path: path.read_bytes() for path in kept.glob("[!.]*")} == files


@pytest.mark.parametrize(("seed", "resume"), [(0, False), (1, True)])
def test_a_seed_or_a_request_resumes_to_the_result_of_one_run(seed, resume, unbroken, tmp_path):
    first = train(network(seed), stopped(tmp_path), resume=resume)
    assert_same(first, unbroken)
    assert_same(train(first.encoder, tmp_path), unbroken)  # It has the checkpoint's weights.


def test_an_encoder_that_was_interrupted_resumes_unless_it_has_changed_since(unbroken, tmp_path):
    stopped(tmp_path, encoder := network())
    with pytest.raises(ValueError, match="neither its starting weights"):
        train(copy.deepcopy(encoder), tmp_path)
    assert_same(train(encoder, tmp_path), unbroken)


def test_the_generators_of_numpy_and_python_are_seeded_too(tmp_path):
    def draw(batch):
        return np.random.normal() + random.random()  # noqa: NPY002

    resumed = train(network(), stopped(tmp_path, draw=draw), augment=noise(draw=draw))
    assert_same(resumed, train(network(), None, augment=noise(draw=draw)))


def test_a_generator_of_the_users_own_resumes_under_its_seed_or_on_request(tmp_path):
    def drawing(seed):
        rng = np.random.default_rng(seed)
        return lambda batch: rng.normal()

    stopped(tmp_path, draw=drawing(0))
    with pytest.raises(ValueError, match=r"a generator of its own.*resume=True"):
        train(network(), tmp_path, augment=noise(draw=drawing(1)))
    run = train(network(), tmp_path, augment=noise(draw=drawing(1)), resume=True)
    assert_same(train(network(), tmp_path, augment=noise(draw=drawing(1))), run)


def test_two_samplers_of_one_class_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("cl_geometry.core.design.batches.drawn._MOST_BATCHES", 20)
    stopped(tmp_path, sampler=WeightedRandomSampler([1] * 24, 24))
    with pytest.raises(ValueError, match="the sampler gives other batches"):
        train(network(), tmp_path, sampler=WeightedRandomSampler(range(1, 25), 24))


def test_a_result_without_its_checkpoint_is_not_handed_out_with_another_encoder(unbroken, tmp_path):
    unbroken.save(tmp_path)
    with pytest.raises(ValueError, match=r"no checkpoint.*load_run"):
        train(network(), tmp_path)
    assert load_run(tmp_path).metrics == unbroken.metrics


def test_a_frozen_layer_is_named_as_the_cause_under_format_1_too(tmp_path):
    stored = load_run(folder := Path(__file__).with_name("format_1"))
    shutil.copy(folder / "step_40.safetensors", tmp_path / "checkpoint.safetensors")
    data = [(stored.arrays[f"{s}_inputs"], stored.arrays[f"{s}_labels"]) for s in ("train", "test")]
    encoder, objective = nn.Linear(4, 4).double(), Objective("soft-supcon", temperature=0.2)
    before = encoder.weight.requires_grad_(False).clone()
    options = {"steps": 100, "batch_size": 15, "learning_rate": 0.1, "device": "cpu"}
    with pytest.raises(ValueError, match=r"trained other parameters.*freeze the same layers"):
        train_encoder(encoder, objective, *data, out=tmp_path, **options)
    assert torch.equal(encoder.weight, before)


def test_a_checkpoint_of_format_2_resumes_and_knows_its_experiment(tmp_path):
    """Never regenerate this file: it stands for what users have saved."""
    saved = Path(__file__).parent / "format_2/step_30.safetensors"
    shutil.copy(saved, tmp_path / "checkpoint.safetensors")
    with pytest.raises(ValueError, match="augment changes"):
        train(network(), tmp_path, augment=noise(0.5))
    assert len(train(network(1), tmp_path, resume=True).history["loss"]) == 60


@pytest.mark.parametrize("name", ["arrays.npz", "result.json"])
def test_a_file_of_the_users_own_in_the_folder_is_kept(name, unbroken, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    for write in unbroken.save, lambda out: train(network(), out):
        with pytest.raises((FileExistsError, ValueError), match=name):
            write(tmp_path)
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ['{"mine": 1}']
    unbroken.save(tmp_path, overwrite=True)
    unbroken.save(tmp_path)
