import functools
import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.testing import assert_close

from cl_geometry.training import (
    DeltaINCELoss,
    DeltaNCELoss,
    DeltaNWJLoss,
    DeltaSCLLoss,
    SpectralLoss,
)
from cl_geometry.training.losses import power_distance, ratios

DELTAS = [DeltaNCELoss, DeltaINCELoss, DeltaSCLLoss, DeltaNWJLoss]
A, B = torch.tensor(np.random.default_rng(0).normal(size=(2, 5, 3)))


def population_optimum(loss, joint):
    """The free table that minimises the exact mean of ``loss`` over all batches of two pairs."""
    cells = list(itertools.product(*map(range, joint.shape)))
    batches = list(itertools.combinations_with_replacement(cells, 2))
    chances = torch.tensor([joint[a] * joint[b] * (1 + (a != b)) for a, b in batches])
    rows, columns = torch.tensor(batches).unbind(2)

    def value_and_gradient(entries):
        table = torch.tensor(entries.reshape(joint.shape), requires_grad=True)
        tables = table[rows[:, :, None], columns[:, None]]
        mean = chances @ torch.stack([loss(each) for each in tables])
        mean.backward()
        return mean.item(), table.grad.numpy().ravel()

    found = minimize(value_and_gradient, np.zeros(joint.size), jac=True, tol=1e-8)
    return found.x.reshape(joint.shape), found.fun


@st.composite
def joints(draw):
    """p(s, s̃) with unequal marginals, and its density ratio r."""
    joint = np.random.default_rng(draw(st.integers(0, 999))).uniform(0.1, 1, (2, 3))
    joint /= joint.sum()
    return joint, joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))


few = settings(max_examples=3)


@pytest.mark.parametrize(
    ("loss", "least"),
    [
        (ratios.nce, lambda p, r: (p * np.log1p(1 / r) + p / r * np.log1p(r)).sum()),
        (functools.partial(ratios.nce, noise_ratio=30), None),
        (ratios.nwj, lambda p, r: 1 - (p * np.log(r)).sum()),
        (ratios.scl, lambda p, r: -(p * r).sum()),
        (functools.partial(ratios.scl, mixture=0.3), None),
    ],
)
@few
@given(joints())
def test_the_population_optimum_is_the_density_ratio(loss, least, case):
    joint, r = case
    delta, value = population_optimum(loss, joint)
    assert np.exp(-delta) == pytest.approx(r, abs=1e-5)
    assert least is None or value == pytest.approx(least(joint, r))


@few
@given(joints())
def test_the_optimum_of_ince_is_the_density_ratio_times_any_function_of_the_anchor(case):
    joint, r = case
    k = np.exp(-population_optimum(ratios.ince, joint)[0]) / r
    assert k / k[:, :1] == pytest.approx(np.ones_like(k), abs=1e-5)


@few
@given(joints())
def test_the_optimum_of_the_original_spectral_loss_has_the_density_ratio_as_products(case):
    joint, r = case
    assert population_optimum(ratios.spectral, joint)[0] == pytest.approx(r, abs=1e-5)


def with_random_parameters(module):
    torch.manual_seed(0)
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return module


def by_loops(module, beta):
    def offset(network, z):
        return 0 if network is None else network(z).item()

    constant = 0 if module.constant is None else 10 * module.constant.item()
    delta = {
        (i, j): ((a - b).abs() / module.log_scales.exp()).pow(beta).sum().item()
        + constant
        + offset(module.first_offset, a)
        + offset(module.second_offset, b)
        for (i, a), (j, b) in itertools.product(enumerate(A), enumerate(B))
    }
    pairs = np.array([delta[i, i] for i in range(5)])
    rest = np.array([value for (i, j), value in delta.items() if i != j])
    rows = [math.log(sum(math.exp(-delta[i, j]) for j in range(5))) for i in range(5)]
    own, others = (1 / (0.01 + 0.99 * np.exp(each)) for each in (pairs, rest))
    return {
        DeltaNCELoss: np.log1p(100 * np.exp(pairs)).mean()
        + 100 * np.log1p(np.exp(-rest) / 100).mean(),
        DeltaINCELoss: (pairs + rows).mean(),
        DeltaSCLLoss: (0.01 * own**2 - 2 * own).mean() + 0.99 * (others**2).mean(),
        DeltaNWJLoss: pairs.mean() + np.exp(-rest).mean(),
    }[type(module)]


@pytest.mark.parametrize("beta", [0.5, 1, 2, 3.5])
@pytest.mark.parametrize("kind", DELTAS)
def test_each_module_is_its_formula_and_moves_all_its_parameters(kind, beta):
    module = with_random_parameters(kind(3, beta, learn_scales=True))
    loss = module(A, B)
    assert loss.item() == pytest.approx(by_loops(module, beta), rel=1e-4 if beta < 1 else 1e-12)
    loss.backward()
    assert all(parameter.grad.abs().max() > 1e-9 for parameter in module.parameters())


def test_the_original_spectral_loss_is_its_formula():
    rest = [(A[i] @ B[j]).item() ** 2 for i, j in itertools.permutations(range(5), 2)]
    assert SpectralLoss()(A, B).item() == pytest.approx(np.mean(rest) - 2 * (A * B).sum() / 5)


@pytest.mark.parametrize("beta", [0.5, 1, 1.5, 2, 5])
def test_the_distances_have_the_right_gradient_in_any_blocks(beta, monkeypatch):
    monkeypatch.setattr(power_distance, "_CPU_ENTRIES", 40)
    inputs = A.clone().requires_grad_(), B[:4].clone().requires_grad_(), beta
    assert torch.autograd.gradcheck(power_distance.power_distances, inputs)


@pytest.mark.parametrize("beta", [0.1, 1, 5])
@pytest.mark.parametrize("kind", DELTAS)
@pytest.mark.parametrize("scale", [0, 1, 100])
def test_equal_and_distant_embeddings_have_finite_gradients(kind, beta, scale):
    z = (scale * A).float().requires_grad_()
    kind(3, beta)(z, z).backward()
    assert z.grad.isfinite().all()


def test_a_mixture_bounds_the_spectral_loss_on_a_batch_that_would_sink_it():
    delta = 1_000 * (1 - 2 * torch.eye(4))
    assert not ratios.scl(delta).isfinite()
    assert ratios.scl(delta, mixture=0.25) == -4


@pytest.mark.parametrize("kind", DELTAS)
def test_half_precision_embeddings_are_scored_in_float32(kind):
    module, a, b = kind(3), A.bfloat16(), B.bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        loss = module(a, b)
    assert_close(loss, module(a.float(), b.float()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DeltaNCELoss(3, beta=0), "beta must be"),
        (lambda: DeltaINCELoss(3, beta=-1), "beta must be"),
        (lambda: DeltaNCELoss(3, noise_ratio=0), "noise_ratio must be"),
        (lambda: DeltaSCLLoss(3, mixture=1), "mixture must be"),
        (lambda: DeltaNWJLoss(3)(A, B[:4]), r"\(5, 3\).*\(4, 3\)"),
        (lambda: SpectralLoss()(A, B[:, :2]), r"\(5, 3\).*\(5, 2\)"),
        (lambda: DeltaNWJLoss(2)(A, B), "dim=2"),
        (lambda: DeltaNWJLoss(3)(A[:1], B[:1]), "needs 2 pairs"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("kind", DELTAS)
def test_a_gpu_gives_the_same_loss(kind):
    module = with_random_parameters(kind(3, 1.5))
    assert_close(module(A, B), module.cuda()(A.cuda(), B.cuda()).cpu())
