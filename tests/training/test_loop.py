import itertools

import pytest
import torch

from cl_geometry.training.loop import fit


def test_the_loop_reaches_a_known_minimum():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    history = fit(
        model, itertools.repeat(torch.ones(1)), lambda x: (model(x) - 3).square().sum(), 300, 0.1
    )
    assert (len(history), history[0]) == (300, 9)
    assert model.weight.item() == pytest.approx(3, abs=1e-3)


def test_a_diverged_run_stops_before_it_spoils_the_model():
    model = torch.nn.Linear(1, 1)
    batches = [torch.ones(1), torch.full((1,), torch.nan)]
    with pytest.raises(FloatingPointError, match="step 1"):
        fit(model, batches, lambda x: model(x).sum(), 2, 0.1)
    assert model.weight.isfinite().all()
