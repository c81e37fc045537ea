"""Pairs that are left out, lists and cached gradients on a CUDA device."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cl_geometry.training import CLIPLoss, ListwiseLoss, SupConLoss, cached_backward
from tests.training.gpu.checks import assert_close_in_float32, expected_warnings, never_waiting
from tests.training.losses.cases import small_tiles, value_and_gradients

pytestmark = expected_warnings
PAIRS = 600


def inputs(device, dtype):
    rng = np.random.default_rng(0)
    towers = torch.tensor(rng.normal(size=(3, PAIRS, 32)), dtype=dtype, device=device)
    ids = torch.tensor(rng.integers(200, size=(3, PAIRS)), device=device)
    draws = torch.tensor(rng.uniform(size=(PAIRS, 2 * PAIRS)), dtype=dtype, device=device)
    return towers, ids, draws


def steps(towers, ids, draws, wrap=lambda module: module):
    """Return the third step of all the losses together, by when the queues are full."""
    modules = CLIPLoss(duplicates="mask", queue=700), SupConLoss(queue=700), ListwiseLoss()
    clip, supcon, listwise = map(wrap, modules)
    given = {"query_ids": ids[1], "negative_ids": ids[2], "exclude": draws < 0.1, "log_q": draws[0]}

    def loss(u, v, hard):
        return (
            clip(u, v, ids[0], hard, **given)
            + supcon(u, ids[0] % 5, within=ids[1] % 3)
            + listwise(u, torch.stack([v, hard], 1), draws[:, :2], exclude=draws[:, 2:4] < 0.1)
        )

    return [value_and_gradients(loss, *(towers + step)) for step in range(3)][-1]


@pytest.mark.parametrize("edge", [256, 4_096])
def test_a_gpu_agrees_with_the_processor_and_is_never_waited_for(edge):
    on_gpu = inputs("cuda", torch.float32)
    with never_waiting(), small_tiles(edge), torch.autocast("cuda", torch.bfloat16):
        ours = steps(*on_gpu)
    assert_close_in_float32(ours, steps(*inputs("cpu", torch.float64)))


def test_compiled_losses_agree():
    ours = steps(*inputs("cuda", torch.float32), lambda own: torch.compile(own, fullgraph=True))
    assert_close_in_float32(ours, steps(*inputs("cpu", torch.float64)))


def test_cached_backward_replays_the_dropout_of_a_gpu():
    (u, v, _), *_ = inputs("cuda", torch.float64)
    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(32, 8)).double().cuda()
    torch.manual_seed(0)
    loss = CLIPLoss()(*(torch.cat([model(chunk) for chunk in x.split(64)]) for x in (u, v)))
    expected = torch.autograd.grad(loss, [*model.parameters()])
    torch.manual_seed(0)
    cached_backward(model, (u, v), CLIPLoss(), 64)
    assert_close(tuple(parameter.grad for parameter in model.parameters()), expected)
