import math
import sys
import time

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from cl_geometry.training.checkpoint import Checkpoint
from cl_geometry.training.loop import EarlyStopping, Schedule, fit


def noisy_model():
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.Flatten(), nn.Dropout(), nn.Linear(3, 3)]
    return nn.Sequential(*layers, layers[-1]).to(memory_format=torch.channels_last)  # tied too


def run(model, checkpoint=None, fault=lambda step: 1, seed=0):
    def loss_at(step):
        return fault(step) * model(torch.randn(8, 2, 2, 2)).square().mean(), {"gap": step}

    def evaluate():
        return {"size": model(torch.ones(1, 2, 2, 2)).norm().item()}

    return fit(model, loss_at, Schedule(60, 0.05, 0.1, seed), evaluate, checkpoint)


def interrupt_at(last):
    def fault(step):
        if step == last:
            raise KeyboardInterrupt
        return 1

    return fault


def test_the_loop_reaches_a_known_minimum():
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    history = fit(model, lambda step: ((model.weight - 3).square().sum(), {}), Schedule(300, 0.1))
    assert (len(history["loss"]), history["loss"][0]) == (300, 9)
    assert model.weight.item() == pytest.approx(3, abs=1e-3)


def test_the_seed_decides_a_run_and_the_callers_random_state_is_kept():
    model = noisy_model()
    state = torch.get_rng_state()
    history = run(model)
    assert torch.equal(torch.get_rng_state(), state)
    assert history == run(noisy_model()) != run(noisy_model(), seed=1)
    assert history["evaluated"] == list(range(0, 61, 3))


@pytest.fixture(scope="module")
def unbroken_run():
    model = noisy_model()
    return model, run(model)


@pytest.mark.parametrize("stops", [[0], [1], [30], [32, 34, 59]])
def test_a_stopped_run_resumes_to_the_same_result(stops, unbroken_run, tmp_path):
    checkpoint, (unbroken, expected) = Checkpoint(tmp_path / "state", {}), unbroken_run
    for step in stops:
        with pytest.raises(KeyboardInterrupt):
            run(noisy_model(), checkpoint, interrupt_at(step))
    for earlier in (stops[-1] - 4, 59):  # neither resuming nor finished repeats an earlier step
        model = noisy_model()
        assert run(model, checkpoint, interrupt_at(earlier)) == expected
        assert_close(model.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


@pytest.mark.parametrize(("step", "kept"), [(31, 30), (30, 27)])
def test_a_diverged_run_stops_and_keeps_its_last_good_checkpoint(
    step, kept, unbroken_run, tmp_path
):
    checkpoint, model = Checkpoint(tmp_path / "state", {}), noisy_model()
    with pytest.raises(FloatingPointError, match=f"at step {step}: the loss.*of step {kept}"):
        run(model, checkpoint, lambda now: math.nan if now == step else 1)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert run(noisy_model(), checkpoint) == unbroken_run[1]


def test_the_progress_bar_shows_the_loss_and_the_gap(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run(noisy_model(), fault=lambda step: time.sleep(1.1 * (step == 5)) or 0)
    assert "loss 0.0000, gap 5.0000" in capsys.readouterr().err


def test_a_finite_loss_with_a_broken_gradient_has_diverged():
    model = nn.Linear(1, 1)
    with pytest.raises(FloatingPointError, match="the gradient is"):
        fit(model, lambda step: ((0 * model.weight).sqrt().sum(), {}), Schedule(2, 0.1))


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "state"
    run(noisy_model(), Checkpoint(path, {"seed": 0}))
    before = path.read_bytes()
    with pytest.raises(ValueError, match="seed 0, not 1"):
        run(noisy_model(), Checkpoint(path, {"seed": 1}))
    with pytest.raises(ValueError, match="another model"):
        run(nn.Linear(1, 1), Checkpoint(path, {"seed": 0}))
    assert path.read_bytes() == before
    path.write_bytes(before[:-9])
    with pytest.raises(ValueError, match="damaged"):
        run(noisy_model(), Checkpoint(path, {"seed": 0}))
    header = '{"format": "cl_geometry.checkpoint", "version": 99}'
    save_file({"new": torch.ones(1)}, path, {"header": header})
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        run(noisy_model(), Checkpoint(path, {"seed": 0}))


def climb(validation, checkpoint=None, fault=lambda step: 1):
    """A weight that grows with every step, and is scored by the list."""
    model, weights = nn.Linear(1, 1, bias=False), {}
    nn.init.zeros_(model.weight)
    model.register_buffer("steps", torch.tensor(0))

    def loss_at(step):
        model.steps.fill_(step + 1)
        return -fault(step) * model.weight.sum(), {}

    def evaluate():
        weights[int(model.steps)] = model.weight.item()
        return {"score": validation[int(model.steps)]}

    schedule, stopping = Schedule(len(validation) - 1, 0.1), EarlyStopping("score", patience=2)
    return model, weights, fit(model, loss_at, schedule, evaluate, checkpoint, None, stopping)


@pytest.mark.parametrize(
    ("validation", "best", "evaluations"),
    [([0, 0.3, 0.2], 1, 3), ([0, 2, 1, 3, 3, 1, 9, 9], 3, 6), ([0, 1, 2], 2, 3), ([5, 1, 1], 0, 3)],
)
def test_early_stopping_ends_in_the_state_that_validated_best(validation, best, evaluations):
    model, weights, history = climb(validation)
    assert history["score"] == validation[:evaluations]
    assert (model.steps, model.weight.item()) == (best, weights[best])


@pytest.mark.parametrize("stop", [2, 4, 5])
def test_the_best_state_and_the_patience_outlive_an_interruption(stop, tmp_path):
    validation, checkpoint = [0, 2, 1, 3, 3, 1, 9, 9], Checkpoint(tmp_path / "state", {})
    unbroken, _, expected = climb(validation)
    with pytest.raises(KeyboardInterrupt):
        climb(validation, checkpoint, interrupt_at(stop))
    for _ in range(2):
        model, _, history = climb(validation, checkpoint)
        assert (history, model.weight.item()) == (expected, unbroken.weight.item())
