"""What other devices do to a loss, emulated here: TF32, the lack of float64, and slow launches."""

import contextlib

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import cl_geometry as clg
from cl_geometry import training
from cl_geometry.training.losses import precision
from cl_geometry.training.split import Split
from tests.training.losses.cases import (
    PAIR_LABELS,
    PAIRS,
    ages_near_the_optimum,
    case,
    tf32_allowed,
    tower_case,
    value_and_gradient,
    value_and_gradients,
)

aten, backends = torch.ops.aten, torch.backends


class EmulatedTF32(TorchDispatchMode):
    """Round the factors of a float32 product to 11 bits whenever a GPU would be allowed to."""

    PRODUCTS = aten.mm, aten.bmm, aten.addmm, aten.addmm_, aten.baddbmm

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        allowed = backends.cuda.matmul.fp32_precision == "tf32"
        if allowed and operation.overloadpacket in self.PRODUCTS:
            bits = [factor.contiguous().view(torch.int32) for factor in arguments[-2:]]
            rounded = [((each + 0x1000) & ~0x1FFF).view(torch.float32) for each in bits]
            arguments = *arguments[:-2], *rounded
        return operation(*arguments, **(keywords or {}))


@pytest.mark.parametrize("samples", [200, 600], ids=["one tile", "several"])
def test_tf32_does_not_reach_the_gradient_or_the_gap(samples):
    module, z, ages = ages_near_the_optimum(samples)
    _, exact = value_and_gradient(lambda z: module(z, ages), z.double())
    gap = module.last_batch.gap

    def plain(z):
        squares, W = z.square().sum(dim=1), -0.5 * (ages[:, None] - ages).square()
        logits = (2 * z @ z.T - squares - squares[:, None]).fill_diagonal_(-1e9)
        return -(W.fill_diagonal_(-1e9).softmax(1) * logits.log_softmax(1)).sum() / len(z)

    with tf32_allowed(), EmulatedTF32():
        _, ours = value_and_gradient(lambda z: module(z, ages), z)
        _, unprotected = value_and_gradient(plain, z)
    assert (unprotected - exact).norm() > 0.05 * exact.norm()
    assert (ours - exact).norm() < 1e-3 * exact.norm()
    assert module.last_batch.gap == pytest.approx(gap, rel=1e-3)


@pytest.mark.parametrize("name", ["supcon", "wide", "xclr", "both", "siglip"])
def test_tf32_changes_no_bit_of_any_loss(name):
    rng = np.random.default_rng(0)
    z = torch.tensor(rng.normal(size=(20, 4)), dtype=torch.float32)
    if name in ("both", "siglip"):
        module, others = tower_case(name, 20, rng)[0], [z.flip(0) + 1]
    else:
        module, others, _ = case(name, 20, rng)
    others = [each.float() for each in others]
    expected = value_and_gradient(lambda z: module(z, *others), z)
    with tf32_allowed(), EmulatedTF32():
        assert_close(value_and_gradient(lambda z: module(z, *others), z), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["DeltaINCE", "DeltaNCE", "DeltaNWJ", "DeltaSCL", "Spectral"])
def test_tf32_reaches_no_gradient_of_a_loss_on_pairs(name):
    torch.manual_seed(0)
    module = getattr(training, f"{name}Loss")(*[4] * name.startswith("Delta"))
    for parameter in module.parameters():
        parameter.detach().normal_(0, 0.2)
    views = list(torch.randn(2, 20, 4).requires_grad_())

    def step():
        loss = module(*views)
        return loss, *torch.autograd.grad(loss, [*views, *module.parameters()])

    expected = step()
    with tf32_allowed(), EmulatedTF32():
        for ours, exact in zip(step(), expected, strict=True):
            assert (ours - exact).norm() <= 1e-5 * exact.norm()


def settings_of_torch():
    found = [
        each.fp32_precision for each in (backends, backends.cuda.matmul, backends.mkldnn.matmul)
    ]
    with contextlib.suppress(RuntimeError):  # It refuses if the newer settings are in use.
        found += [backends.cuda.matmul.allow_tf32, torch.get_float32_matmul_precision()]
    return found


@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(backends, "fp32_precision", "tf32"),
    ],
)
def test_each_way_to_allow_tf32_is_suspended_and_then_restored(allow):
    def kernel(distances):
        seen.append(settings_of_torch())
        raise KeyboardInterrupt

    seen = []
    with tf32_allowed(allow):
        before = settings_of_torch()
        with pytest.raises(KeyboardInterrupt):
            training.YAwareLoss(kernel=kernel)(PAIRS, PAIR_LABELS)
        assert settings_of_torch() == before
    assert [during[1:] for during in seen] == [["ieee", "ieee", False, "highest"]]


def test_a_backend_goes_on_following_the_general_setting():
    with tf32_allowed(lambda: setattr(backends, "fp32_precision", "tf32")):
        training.SupConLoss()(PAIRS, PAIR_LABELS)
        backends.fp32_precision = "ieee"
        assert backends.cuda.matmul.fp32_precision == "ieee"


class NoFloat64(TorchDispatchMode):
    """Make the meta device refuse float64, as Apple's MPS does, even as the source of a copy."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        tensors = [each for each in tree_leaves([arguments, result]) if torch.is_tensor(each)]
        if any(each.is_meta for each in tensors):
            assert torch.float64 not in [each.dtype for each in tensors], operation
        return result


TIMESTAMPS = 1_700_000_000 + np.array([0, 1, 3, 4, 90_000_000, 90_000_001.5])
SIX = np.random.default_rng(0).normal(size=(6, 3))
WIDE_INPUTS = [
    lambda z: training.YAwareLoss()(z, TIMESTAMPS),
    lambda z: training.YAwareLoss(queue=4, ignore_label=0)(z, torch.tensor(TIMESTAMPS).long()),
    lambda z: training.SupConLoss()(z, torch.tensor(TIMESTAMPS[[0, 0, 1, 1, 2, 3]])),
    lambda z: training.XCLRLoss()(z, SIX),
    lambda z: training.CLIPLoss()(z, z.flip(0), torch.tensor(TIMESTAMPS)),
    lambda z: training.weighted_infonce(z, torch.tensor(SIX @ SIX.T).exp()),
    lambda z: training.weighted_infonce(
        z, np.exp(SIX @ SIX.T) * clg.weights.y_aware(TIMESTAMPS, 1, "cauchy")
    ),
    lambda z: training.weighted_infonce(z, clg.weights.jaccard(SIX > 0)),
    lambda z: training.weighted_infonce((z, z[:3]), clg.weights.two_tower(np.exp(SIX))),
]


@pytest.mark.parametrize("loss", WIDE_INPUTS)
def test_a_device_without_float64_gets_none_and_loses_no_digit(loss, monkeypatch):
    z = torch.tensor(SIX, dtype=torch.float32)
    expected = loss(z.double()).item()
    monkeypatch.setattr(precision, "has_float64", lambda device: False)
    assert loss(z).item() == pytest.approx(expected, rel=1e-5)
    with NoFloat64():
        assert value_and_gradient(loss, z.to("meta"))[1].is_meta


def test_a_split_casts_its_inputs_before_it_moves_them():
    split = Split.checked((SIX, list("aabbcc")), "train", training.Objective())
    with NoFloat64():
        inputs = split.inputs_at(np.arange(4), torch.empty(0, device="meta"))
    assert (inputs.is_meta, inputs.dtype) == (True, torch.float32)


@pytest.mark.parametrize("name", ["DeltaINCE", "DeltaNCE", "DeltaNWJ", "DeltaSCL", "Spectral"])
def test_the_losses_on_pairs_run_on_a_device_without_autocast(name):
    module = getattr(training, f"{name}Loss")(*[3] * name.startswith("Delta")).to("meta")
    z = torch.empty(6, 3, device="meta")
    assert [each.shape for each in value_and_gradients(module, z, z)] == [(), (6, 3), (6, 3)]


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += not operation.is_view
        return operation(*arguments, **(keywords or {}))


@pytest.mark.parametrize(
    "name", ["SupCon", "SoftSupCon", "NTXent", "YAware", "XCLR", "CLIP", "SigLIP"]
)
def test_a_batch_of_one_tile_takes_at_most_60_operations(name):
    z = torch.empty(256, 16, device="meta", requires_grad=True)
    labels = torch.empty(
        256, device="meta", dtype=torch.float32 if name == "YAware" else torch.int64
    )
    second = labels if name in ("SupCon", "SoftSupCon", "YAware") else z.detach().requires_grad_()
    with Launches() as launches:
        getattr(training, f"{name}Loss")()(z, second).backward()
    assert 0 < launches.count <= 60
