"""The losses on a CUDA device, against the same losses in float64 on the processor."""

import contextlib

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import SupConLoss, YAwareLoss, weighted_infonce
from tests.training.gpu.checks import assert_close_in_float32, expected_warnings, never_waiting
from tests.training.losses.cases import (
    SCHEMES,
    ages_near_the_optimum,
    case,
    dense_loss,
    small_tiles,
    tf32_allowed,
    value_and_gradient,
)

pytestmark = expected_warnings


def batch(scheme, samples, **settings):
    rng = np.random.default_rng(0)
    module, labels, _ = case(scheme, samples, rng, **settings)
    return module, labels, torch.tensor(rng.normal(size=(samples, 2, 8)))


def result(module, z, labels):
    return value_and_gradient(lambda z: module(z, *labels), z)


def on_gpu(labels):
    return [y.cuda() for y in labels]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_gpu_agrees_with_the_processor_and_is_never_waited_for(scheme):
    module, labels, z = batch(scheme, 2_500)
    expected = result(module, z, labels)
    z, labels = z.cuda(), on_gpu(labels)
    with never_waiting():
        ours = result(module, z, labels)
        with small_tiles(2_048):
            tiled = result(module, z, labels)
    assert_close(ours, expected, check_device=False)
    assert_close(tiled, expected, check_device=False)


@pytest.mark.parametrize(
    ("metric", "temperature"), [("cosine", 0.1), ("cosine", 0.005), ("euclidean", 1)]
)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_float32_keeps_its_digits(scheme, metric, temperature):
    module, labels, z = batch(scheme, 700, metric=metric, temperature=temperature)
    ours = result(module, z.float().cuda(), on_gpu(labels))
    assert_close_in_float32(ours, result(module, z, labels))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32_under_autocast(dtype):
    module, labels, z = batch("gaussian", 300, temperature=0.01)
    z = z.to(dtype)
    with torch.autocast("cuda", dtype):
        loss = module(z.cuda(), *on_gpu(labels))
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(module(z.double(), *labels).item(), rel=1e-5)


@pytest.mark.parametrize("scheme", ["supcon", "gaussian", "xclr"])
def test_labels_may_stay_on_the_host(scheme):
    module, [labels], z = batch(scheme, 50)
    for held in labels, labels.numpy(), labels.tolist():
        ours = result(module, z.cuda(), [held])
        assert_close(ours, result(module, z, [labels]), check_device=False)


@pytest.mark.parametrize(
    "form",
    [
        lambda W: W,
        np.asarray,
        sparse.csr_array,
        lambda W: torch.tensor(np.asarray(W)),
        lambda W: torch.tensor(np.asarray(W)).cuda(),
        lambda W: torch.tensor(np.asarray(W)).cuda().to_sparse(),
    ],
)
def test_every_form_of_weights_gives_the_dense_formula(form):
    rng = np.random.default_rng(0)
    W = clg.weights.supcon(rng.integers(4, size=40)) * clg.weights.y_aware(rng.normal(size=40), 1)
    given = form(W) if form is not sparse.csr_array else form(np.asarray(W))
    z = torch.tensor(rng.normal(size=(40, 5)))
    ours = value_and_gradient(lambda z: weighted_infonce(z, given), z.cuda())
    expected = value_and_gradient(lambda z: dense_loss(z, W, "cosine", 0.1), z)
    assert_close(ours, expected, check_device=False)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_temperature_is_learned_wherever_the_module_lies(place):
    module, labels, z = batch("supcon", 50, learn_temperature=True)
    (expected,) = torch.autograd.grad(module(z, *labels), module.log_temperature)
    loss = module.to(place)(z.cuda(), *on_gpu(labels))
    (ours,) = torch.autograd.grad(loss, module.log_temperature)
    assert_close(ours, expected, check_device=False)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("scheme", ["supcon", "ntxent", "gaussian", "xclr"])
def test_a_compiled_loss_follows_new_batches(scheme, mode):
    module, labels, z = batch(scheme, 200)
    compiled = torch.compile(module, fullgraph=True, mode=mode)
    for step in range(5):  # "reduce-overhead" replays a CUDA graph from the third call on
        shifted = z.roll(step, 0) + step
        ours = result(compiled, shifted.float().cuda(), on_gpu(labels))
        report = module.last_batch
        assert_close_in_float32(ours, result(module, shifted, labels))
        assert report == pytest.approx(module.last_batch, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_step_can_be_captured_in_a_cuda_graph(scheme):
    module, labels, z = batch(scheme, 200)
    held, placed, graph = torch.ones_like(z).cuda(), on_gpu(labels), torch.cuda.CUDAGraph()
    result(module, held, placed)  # libraries may not load during a capture
    with torch.cuda.graph(graph):
        ours = result(module, held, placed)
    held.copy_(z)
    graph.replay()
    assert_close(ours, result(module, z, labels), check_device=False)


def test_a_bad_label_gives_nan_at_once_and_its_error_a_batch_later():
    module, z = YAwareLoss(), torch.randn(6, 3).cuda()
    assert module(z, torch.tensor([0, 1, np.nan, 3, 4, 5]).cuda()).isnan()
    with pytest.raises(ValueError, match=r"y has missing.*row 2"):
        module(z, torch.arange(6).cuda())
    assert module(z, torch.arange(6).cuda()).isfinite()


@pytest.mark.parametrize("fault", [np.nan, -999])
def test_a_bad_label_is_raised_though_the_gpu_lagged_behind(fault):
    module, z, sound = YAwareLoss(), torch.randn(6, 3).cuda(), torch.arange(6.0).cuda()
    bad = sound.where(sound != 2, fault)
    module(z, sound)
    torch.cuda._sleep(10**9)
    for y in sound, bad, sound:
        module(z, y)
    with pytest.raises(ValueError, match="y has"):
        module.last_batch  # noqa: B018


def test_a_batch_without_positives_is_warned_of_a_batch_later():
    module, z = SupConLoss(), torch.randn(6, 3).cuda()
    assert module(z, torch.arange(6).cuda()) == 0
    with pytest.warns(UserWarning, match="no positive pair"):
        module(z, torch.zeros(6).cuda())


@pytest.mark.parametrize("scheme", ["supcon", "gaussian", "xclr"])
def test_65536_rows_take_under_a_gibibyte(scheme):
    module, labels, z = batch(scheme, 32_768)
    z, labels = z.float().cuda(), on_gpu(labels)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert result(module, z, labels)[0].isfinite()
    assert torch.cuda.max_memory_allocated() - before < 2**30


@pytest.mark.parametrize("samples", [1_000, 5_000], ids=["one tile", "several"])
@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
    ],
    ids=["precision", "allow_tf32", "fp32_precision"],
)
def test_real_tf32_reaches_the_encoder_but_not_the_loss(allow, samples):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs a GPU with TF32")
    module, z, ages = ages_near_the_optimum(samples)
    z = torch.nn.functional.pad(z, (0, 62))  # cuBLAS uses tensor cores only for wide products.
    z, ages, factor = z.cuda(), ages.cuda(), torch.randn(512, 512).cuda()
    _, exact = result(module, z.double(), [ages])
    gap, product = module.last_batch.gap, factor @ factor
    with tf32_allowed(allow):
        _, ours = result(module, z, [ages])
        assert (factor @ factor - product).norm() > 1e-5 * product.norm()
    assert (ours - exact).norm() < 1e-3 * exact.norm()
    assert module.last_batch.gap == pytest.approx(gap, rel=1e-3)


@pytest.mark.parametrize("scheme", ["wide", "sharp xclr"])
def test_real_tf32_changes_no_weight_in_a_compiled_loss(scheme):
    module, [labels], z = batch(scheme, 700, temperature=0.01)
    z, labels = z.float().cuda(), [labels.float().cuda()]
    expected = result(module, z, labels)
    with tf32_allowed():
        ours = result(torch.compile(module, fullgraph=True), z, labels)
    assert_close(ours, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("scheme", ["supcon", "soft_supcon", "gaussian", "xclr"])
def test_a_queue_and_an_ignored_label_never_wait(scheme, on_host):
    (ours, [labels], z), (plain, _, _) = (
        batch(scheme, 300, queue=900, ignore_label=-1) for _ in "ab"
    )
    labels[5::7] = -1
    for step in range(4):
        placed, held = (z + step).cuda(), labels if on_host else labels.cuda()
        with contextlib.nullcontext() if on_host else never_waiting():
            found = result(ours, placed, [held])
        assert_close(found, result(plain, z + step, [labels]), check_device=False)
        assert ours.last_batch == pytest.approx(plain.last_batch)


def test_a_queue_refuses_to_be_captured(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="CUDA graph"):
        SupConLoss(queue=8)(torch.randn(4, 3).cuda(), torch.zeros(4).cuda())
