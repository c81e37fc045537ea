"""As a script, this file trains into a folder, under torchrun."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from cl_geometry.datasets import FactorGenerator
from cl_geometry.metrics import affine_r2, mcc
from cl_geometry.training import load_run
from cl_geometry.training.identify import train_identify
from tests.training.two_ranks import torchrun


def train(*arguments, **options):
    small = {"steps": 600, "device": "cpu", "progress": False}
    return train_identify(*arguments, **small | options)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["nce", "ince", "scl", "nwj"])
def test_each_loss_recovers_the_factors(loss):
    run = train(loss=loss)
    assert run.history["mcc"][0] < 0.9
    assert min(run.metrics["test"].values()) > 0.98


@pytest.mark.slow
def test_at_beta_2_the_factors_are_recovered_up_to_a_rotation():
    run = train(beta=2)
    assert run.metrics["test"]["affine_r2"] > 0.98
    assert run.metrics["test"]["mcc"] < 0.9


@pytest.mark.slow
def test_the_factors_of_rendered_discs_are_recovered():
    assert train("discs").metrics["test"]["affine_r2"] > 0.98


def test_the_stored_arrays_give_the_scores_and_a_finished_run_gives_its_encoder(tmp_path):
    train(steps=5, out=tmp_path)
    stored, again = load_run(tmp_path), train(steps=5, out=tmp_path)
    z, s = stored.arrays["test_embeddings"], stored.arrays["test_labels"]
    assert stored.metrics["test"] == {"affine_r2": affine_r2(z, s), "mcc": mcc(z, s)}
    observed = torch.tensor(FactorGenerator().observe(s), dtype=torch.float32)
    assert np.array_equal(again.encoder(observed).detach(), z)


def test_a_stopped_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    pairs = FactorGenerator.pairs

    def until_step_13(generator, count, seed):
        if seed[-1] == 13:
            raise KeyboardInterrupt
        return pairs(generator, count, seed)

    with monkeypatch.context() as patch:
        patch.setattr(FactorGenerator, "pairs", until_step_13)
        with pytest.raises(KeyboardInterrupt):
            train(loss="nce", steps=20, out=tmp_path)
    resumed, whole = train(loss="nce", steps=20, out=tmp_path), train(loss="nce", steps=20)
    assert np.array_equal(resumed.arrays["test_embeddings"], whole.arrays["test_embeddings"])


def test_a_diverged_run_says_so_and_stores_no_score(tmp_path):
    with pytest.raises(FloatingPointError, match="diverged"):
        train(loss="scl", mixture=0, learning_rate=30, out=tmp_path)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.slow
def test_two_processes_train_as_one_does(tmp_path):
    """At β = 2 with no α. Otherwise Adam amplifies even the rounding of a reordered batch."""
    torchrun(__name__, tmp_path)
    alone = train(loss="nwj", steps=10, beta=2, offsets=False).history["loss"]
    assert load_run(tmp_path).history["loss"] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 0}, "beta must be"),
        ({"loss": "infonce"}, "ince"),
        ({"mixture": 0.1}, "belongs to the loss 'scl'"),
        ({"loss": "spectral", "learn_scales": True}, "no scales"),
        ({"batch_size": 1}, "batch_size"),
        ({"sigma": 1e9}, "the sampler accepted"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        train(**options)


if __name__ == "__main__":
    train(loss="nwj", steps=10, beta=2, offsets=False, out=Path(sys.argv[1]))
