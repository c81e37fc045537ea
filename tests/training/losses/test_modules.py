"""The losses inside torch: autograd, compilation, devices, copies and the temperature."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import (
    CLIPLoss,
    NTXentLoss,
    SigLIPLoss,
    SupConLoss,
    YAwareLoss,
    weighted_infonce,
)
from tests.training.losses.cases import (
    PAIR_LABELS,
    PAIRS,
    PAIRS_LOSS,
    SCHEMES,
    case,
    compiles,
    value_and_gradient,
)


@pytest.fixture
def z():
    torch.compiler.reset()
    return torch.tensor(np.random.default_rng(0).normal(size=(6, 2, 3)), dtype=torch.float32)


def test_a_second_derivative_raises_and_a_first_may_keep_its_graph(z):
    def loss(z):
        return NTXentLoss()(z)

    (gradient,) = torch.autograd.grad(loss(z.requires_grad_()), z, create_graph=True)
    assert_close(gradient, value_and_gradient(loss, z)[1])
    assert_close(gradient, torch.func.grad(loss)(z))
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.square().sum().backward()
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.functional.hessian(loss, z)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of torch's own rules for jvp
def test_forward_mode_raises(z):
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(NTXentLoss(), (z,), (z,))


def test_backward_scales_and_repeats_and_leaves_the_input_alone(z):
    before, (_, gradient) = z.clone(), value_and_gradient(NTXentLoss(), z)
    module = NTXentLoss()
    loss = module(z.requires_grad_())
    value = loss.item()
    loss *= 3
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close((z.grad, z, module.last_batch.loss), (6 * gradient, before, value))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_evaluation_gives_the_same_value(mode, z):
    expected = NTXentLoss()(z.requires_grad_())
    with mode():
        loss = NTXentLoss()(z)
    assert (loss.item(), loss.requires_grad) == (expected.item(), False)


def test_views_come_apart_or_together(z):
    three = torch.cat([z, z[:, :1] + 1], dim=1)
    assert NTXentLoss()(*three.unbind(1)) == NTXentLoss()(three) == SupConLoss()(three, range(6))


def test_a_learned_temperature_reaches_the_one_that_attains_the_bound():
    z, labels = torch.eye(3).repeat(2, 1), [0, 1, 2] * 2
    module = clg.training.SoftSupConLoss(0.01, temperature=1, learn_temperature=True)
    optimiser = torch.optim.Rprop(module.parameters(), lr=0.1)
    for _ in range(60):
        optimiser.zero_grad()
        module(z, labels).backward()
        optimiser.step()
    assert module.temperature.item() == pytest.approx(1 / np.log(100), rel=1e-3)  # 0 = 1 + τ log ε
    assert list(module.state_dict()) == ["log_temperature"]


def test_the_temperature_may_be_a_parameter_or_follow_a_schedule():
    tau = torch.nn.Parameter(torch.ones(1))
    module = SupConLoss(tau)
    module(PAIRS, PAIR_LABELS).backward()
    assert [parameter is tau for parameter in module.parameters()] == [True]
    assert tau.grad.item() == pytest.approx(2 / (np.e + 2))
    tau.detach().fill_(0.1)
    for module in SupConLoss(), SupConLoss(learn_temperature=True), SupConLoss(tau):
        module.temperature = 1
        assert module(PAIRS, PAIR_LABELS).item() == pytest.approx(PAIRS_LOSS)
        with pytest.raises(ValueError, match="positive"):
            module.temperature = -1


def test_the_report_is_plain_numbers_and_a_used_module_can_be_copied(z):
    module = YAwareLoss(2, learn_temperature=True)
    assert module.last_batch is None
    loss = module(z.requires_grad_(), range(6))
    assert json.loads(json.dumps(module.last_batch._asdict()))["anchors"] == 12
    assert "sigma=(2.0,)" in repr(module)
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert twin(z, range(6)) == loss


@pytest.mark.slow
@compiles
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("scheme", ["supcon", "soft_supcon", "ntxent", "cauchy", "xclr"])
def test_each_module_compiles_to_one_graph_for_any_batch_size(scheme, metric, z):
    module, labels, _ = case(scheme, 6, np.random.default_rng(0), metric=metric)
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    for size in 6, 5, 4:
        some = [y[:size] for y in labels]
        ours = value_and_gradient(lambda z: compiled(z, *some), z[:size])  # noqa: B023
        report = module.last_batch
        assert_close(ours, value_and_gradient(lambda z: module(z, *some), z[:size]))  # noqa: B023
        assert report == pytest.approx(module.last_batch)


@pytest.mark.slow
@compiles
def test_the_default_compiler_takes_a_learned_temperature(z):
    module = NTXentLoss(learn_temperature=True)
    inputs = z.requires_grad_(), module.log_temperature
    compiled = torch.autograd.grad(torch.compile(module, fullgraph=True)(z), inputs)
    assert_close(compiled, torch.autograd.grad(module(z), inputs), rtol=1e-4, atol=1e-5)


@compiles
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize(
    ("loss", "one_graph"),
    [
        (lambda z: weighted_infonce(z, torch.ones(12, 12).triu(), "euclidean", 2), True),
        (lambda z, W=clg.weights.ntxent(6): weighted_infonce(z, W), False),  # noqa: B008
        (lambda z, loss=SupConLoss(): loss(z, list("aabbcc")), False),  # noqa: B008
        (lambda z, loss=YAwareLoss(kernel=torch.cosh): loss(z, torch.arange(6)), False),  # noqa: B008
    ],
)
def test_other_inputs_compile(loss, one_graph, z):
    compiled = torch.compile(loss, fullgraph=one_graph, backend="aot_eager")
    assert_close(value_and_gradient(compiled, z), value_and_gradient(loss, z))


@compiles
def test_a_compiled_loss_still_names_a_bad_label(z):
    compiled = torch.compile(YAwareLoss(), fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match=r"y has missing.*row 2"):
        compiled(z, torch.tensor([0, 1, np.nan, 3, 4, 5]))


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_nothing_is_read_back_from_the_device(scheme, learned):
    """A meta tensor has no values, so any read raises."""
    module, labels, W = case(scheme, 6, np.random.default_rng(0), learn_temperature=learned)
    z = torch.empty(6, 2, 3, device="meta", requires_grad=True)
    loss = module.to("meta")(z, *(y.to("meta") for y in labels))
    loss = loss + weighted_infonce(z, W) + weighted_infonce(z, torch.ones(12, 12, device="meta"))
    assert torch.autograd.grad(loss, z)[0].shape == z.shape


@pytest.mark.slow
@compiles
@pytest.mark.parametrize("kind", [NTXentLoss, CLIPLoss, SigLIPLoss])
def test_a_schedule_of_temperatures_is_compiled_once(kind, z):
    module, counter = kind(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(module, fullgraph=True, backend=counter)
    u, v = z[:, 0].detach().clone(), z[:, 1].detach().clone()
    frames = set()
    for temperature in np.linspace(0.05, 1, 12).tolist():
        module.temperature = temperature
        ours = value_and_gradient(lambda u: compiled(u, v), u)
        assert_close(ours, value_and_gradient(lambda u, t=temperature: kind(t)(u, v), u))
        frames.add(counter.frame_count)
    assert (len(frames), module.temperature) == (1, 1.0)


def test_a_computed_temperature_takes_its_gradient_and_can_be_copied(z):
    logit_scale, module = torch.tensor(5.0, requires_grad=True), CLIPLoss()
    module.temperature = 1 / logit_scale
    twin = copy.deepcopy(module)
    (loss := module(z[:, 0], z[:, 1])).backward()
    logits = torch.cosine_similarity(z[:, None, 0], z[:, 1], dim=2) * logit_scale
    plain = -sum(logits.log_softmax(axis).diagonal().mean() for axis in (0, 1)) / 2
    assert_close(logit_scale.grad, torch.autograd.grad(plain, logit_scale)[0])
    assert_close(twin(z[:, 0], z[:, 1]), loss)
    assert copy.deepcopy(SigLIPLoss(bias=-2 * logit_scale)).bias == -10


def test_a_loss_that_learns_its_temperature_refuses_to_drop_a_gradient():
    logit_scale, module = torch.tensor(5.0, requires_grad=True), CLIPLoss(learn_temperature=True)
    with pytest.raises(ValueError, match=r"no gradient would reach.*detach"):
        module.temperature = 1 / logit_scale
    module.temperature = (1 / logit_scale).detach()
    assert module.temperature.item() == pytest.approx(0.2)
