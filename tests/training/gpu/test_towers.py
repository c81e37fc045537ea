"""The losses of two towers on a CUDA device, against themselves in float64 on the processor."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import CLIPLoss, SigLIPLoss, WeightedInfoNCELoss
from tests.training.gpu.checks import assert_close_in_float32, expected_warnings, never_waiting
from tests.training.losses.cases import (
    TOWERS,
    dense_towers,
    small_tiles,
    tf32_allowed,
    tower_case,
    value_and_gradients,
)

pytestmark = expected_warnings


def batch(name, pairs, **settings):
    rng = np.random.default_rng(0)
    module, ids = tower_case(name, pairs, rng, **settings)
    return module, torch.tensor(rng.normal(size=(2, pairs, 64))), ids


def result(module, towers, ids):
    further = {"negatives": -towers[1, :7]} if isinstance(module, CLIPLoss) else {}
    return value_and_gradients(lambda u, v: module(u, v, ids, **further), *towers)


def on_gpu(ids):
    return None if ids is None else ids.cuda()


@pytest.mark.parametrize("name", TOWERS)
def test_a_gpu_agrees_with_the_processor_and_is_never_waited_for(name):
    module, towers, ids = batch(name, 1_500)
    expected, report = result(module, towers, ids), module.last_batch
    towers, ids = towers.cuda(), on_gpu(ids)
    with never_waiting():
        ours = result(module, towers, ids)
        with small_tiles(1_024):
            tiled = result(module, towers, ids)
    assert_close(ours, expected, check_device=False)
    assert_close(tiled, expected, check_device=False)
    assert module.last_batch == pytest.approx(report)


@pytest.mark.parametrize("temperature", [0.07, 0.005])
@pytest.mark.parametrize("name", TOWERS)
def test_float32_keeps_its_digits_under_tf32_and_autocast(name, temperature):
    module, towers, ids = batch(name, 700, temperature=temperature)
    expected = result(module, towers, ids)
    with tf32_allowed(), torch.autocast("cuda", torch.bfloat16):
        for edge in 256, 4_096:
            with small_tiles(edge):
                ours = result(module, towers.float().cuda(), on_gpu(ids))
            assert_close_in_float32(ours, expected)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["both", "siglip, ids"])
def test_the_temperature_and_the_bias_are_learned_wherever_the_module_lies(name, place):
    module, towers, ids = batch(name, 50, learn_temperature=True)
    expected = torch.autograd.grad(module(*towers, ids), [*module.parameters()])
    loss = module.to(place)(*towers.cuda(), ids)
    assert_close(torch.autograd.grad(loss, [*module.parameters()]), expected, check_device=False)


@pytest.mark.parametrize("options", [{"direction": "both"}, {"direction": "columns"}, {"bias": -1}])
def test_any_matrix_gives_the_dense_formula(options):
    rng = np.random.default_rng(0)
    matrix = rng.uniform(size=(30, 50)) * (rng.uniform(size=(30, 50)) < 0.05)
    u, v = (torch.tensor(rng.normal(size=(rows, 5))) for rows in matrix.shape)
    module, W = WeightedInfoNCELoss(), clg.weights.two_tower(matrix, **options)
    ours = value_and_gradients(lambda u, v: module((u, v), W), u.cuda(), v.cuda())
    expected = value_and_gradients(lambda u, v: dense_towers(u, v, matrix, 0.1, **options), u, v)
    assert_close(ours, expected, check_device=False)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("name", ["both", "rows, masked ids", "siglip"])
def test_a_compiled_loss_follows_new_batches(name, mode):
    module, towers, ids = batch(name, 200, learn_temperature=True)
    plain = batch(name, 200, learn_temperature=True)[0]
    compiled = torch.compile(module.cuda(), fullgraph=True, mode=mode)
    for step in range(5):  # "reduce-overhead" replays a CUDA graph from the third call on
        shifted = towers.roll(step, 1) + step / 4
        u, v = (tower.float().cuda() for tower in shifted)
        ours = value_and_gradients(lambda u, v: compiled(u, v, on_gpu(ids)), u, v)
        assert_close_in_float32(ours, value_and_gradients(lambda u, v: plain(u, v, ids), *shifted))


@pytest.mark.parametrize("name", TOWERS)
def test_a_step_can_be_captured_in_a_cuda_graph(name):
    module, towers, ids = batch(name, 200)
    held, placed, graph = torch.ones_like(towers).cuda(), on_gpu(ids), torch.cuda.CUDAGraph()
    result(module, held, placed)  # libraries may not load during a capture
    with torch.cuda.graph(graph):
        ours = result(module, held, placed)
    held.copy_(towers)
    graph.replay()
    assert_close(ours, result(module, towers, ids), check_device=False)


@pytest.mark.parametrize("module", [CLIPLoss(), SigLIPLoss()], ids=repr)
def test_65536_pairs_take_under_a_gibibyte(module):
    u, v = torch.randn(2, 65_536, 128, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert value_and_gradients(module, u, v)[0].isfinite()
    assert torch.cuda.max_memory_allocated() - before < 2**30
