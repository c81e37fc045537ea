"""The kernel against plain loops, the NumPy core and dense autograd."""

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import cl_geometry as clg
from cl_geometry.training import SoftSupConLoss, SupConLoss, XCLRLoss, YAwareLoss, weighted_infonce
from tests import oracle
from tests.strategies import any_weights, generators, log_uniform, metrics, temperatures
from tests.training.losses.cases import SCHEMES, case, dense_loss, small_tiles, value_and_gradient

edges = st.integers(1, 12)


@settings(max_examples=150)
@given(any_weights(), metrics, log_uniform(0.001, 2), edges, generators)
def test_any_weights_give_the_loss_and_gradient_of_the_definition(W, metric, tau, edge, rng):
    z = torch.tensor(rng.normal(size=(len(W), 3)))
    with small_tiles(edge):
        ours = value_and_gradient(lambda z: weighted_infonce(z, W, metric, tau), z)
    expected = value_and_gradient(lambda z: dense_loss(z, W, metric, tau), z)
    assert_close(ours, expected, rtol=1e-10, atol=1e-11 / tau)
    assert ours[0].item() == pytest.approx(oracle.loss(z.numpy(), W, metric, tau), rel=1e-10)


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=12)
@given(st.integers(4, 9), st.integers(1, 3), metrics, log_uniform(0.001, 2), edges, generators)
def test_each_module_equals_the_numpy_core(scheme, samples, views, metric, tau, edge, rng):
    views = max(views, 2) if scheme == "ntxent" else views
    module, labels, W = case(scheme, samples, rng, metric=metric, temperature=tau)
    z, W = torch.tensor(rng.normal(size=(samples, views, 3))), W[np.arange(samples).repeat(views)]
    with small_tiles(edge):
        loss, gradient = value_and_gradient(lambda z: module(z, *labels), z)
    rows = z.flatten(0, 1)
    assert loss.item() == pytest.approx(clg.weighted_infonce(rows, W, metric, tau), rel=1e-10)
    assert module.last_batch.floor == pytest.approx(clg.entropic_bound(W), abs=1e-11)
    _, expected = value_and_gradient(lambda z: dense_loss(z, W, metric, tau), rows)
    assert_close(gradient.flatten(0, 1), expected, rtol=1e-9, atol=1e-11 / tau)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_gradcheck_in_the_embeddings_and_the_temperature(scheme, metric):
    module, labels, _ = case(scheme, 4, np.random.default_rng(0), metric=metric)

    def loss(z, tau):
        module.temperature = tau
        return module(z, *labels)

    z = torch.tensor(np.random.default_rng(1).normal(size=(4, 2, 2)), requires_grad=True)
    with small_tiles(5):
        assert torch.autograd.gradcheck(loss, (z, torch.tensor(0.4).double().requires_grad_()))


@pytest.fixture(scope="module", params=["supcon", "soft_supcon", "gaussian", "xclr"])
def large_case(request):
    rng = np.random.default_rng(0)
    module, labels, W = case(request.param, 1_100, rng)
    return module, labels, np.asarray(W), torch.tensor(rng.normal(size=(1_100, 8))).float()


@pytest.mark.parametrize("tau", [0.001, 0.01, 0.034, 0.1])
def test_float32_keeps_its_digits_over_many_real_tiles(large_case, tau):
    module, labels, W, z = large_case
    module.temperature = tau
    loss, gradient = value_and_gradient(lambda z: module(z, *labels), z)
    expected, exact = value_and_gradient(lambda z: dense_loss(z, W, "cosine", tau), z.double())
    assert loss.item() == pytest.approx(expected.item(), rel=2e-6)
    assert (gradient - exact).norm() < 1e-4 * exact.norm()


@pytest.mark.parametrize("tau", [0.001, 0.034])
def test_a_sample_opposite_to_all_others_does_not_underflow(tau):
    z = torch.tensor([[1.0, 0], [-1, 0], [-1, 0], [-1, 0]])
    loss, gradient = value_and_gradient(lambda z: SupConLoss(tau)(z, [0, 0, 1, 1]), z)
    expected = oracle.loss(z.numpy(), clg.weights.supcon([0, 0, 1, 1]), "cosine", tau)
    assert loss.item() == pytest.approx(expected, rel=1e-6)
    assert gradient.isfinite().all()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_cosines_ignore_the_length_of_a_row(scale):
    z = torch.tensor(np.random.default_rng(0).normal(size=(6, 4)), dtype=torch.float32)
    assert_close(SupConLoss()(scale * z, list("aabbcc")), SupConLoss()(z, list("aabbcc")))


def test_euclidean_distances_ignore_a_far_origin():
    z = torch.tensor(np.random.default_rng(0).integers(8, size=(8, 4)) / 8, dtype=torch.float32)
    module = SupConLoss(metric="euclidean")
    assert_close(module(z + 4096, [0, 1] * 4), module(z, [0, 1] * 4))


@pytest.mark.parametrize(
    "y",
    [
        torch.tensor([-9876.0, 20.1, 20.4, 21.3, 90]),
        torch.tensor([0, 1, 3, 4, 9]) + 1_700_000_000,
        torch.tensor([250, 3, 4, 6, 251], dtype=torch.uint8),
        [0.5, 1e5, 1e5 + 0.3, 1e5 + 1.1, 1.0],
    ],
    ids=["outliers", "timestamps", "bytes", "wide range"],
)
def test_continuous_labels_keep_their_digits_beside_float32_embeddings(y):
    z = torch.tensor(np.random.default_rng(0).normal(size=(5, 3)), dtype=torch.float32)
    module = YAwareLoss()
    assert module(z, y).item() == pytest.approx(
        clg.weighted_infonce(z, clg.weights.y_aware(y)), rel=1e-5
    )
    assert module.last_batch.anchors == 5


def test_weights_too_small_for_float32_still_count():
    z = torch.tensor(np.random.default_rng(0).normal(size=(5, 3)), dtype=torch.float32)
    logs, labels = np.random.default_rng(1).normal(size=(5, 5)), [0, 0, 1, 1, 2]
    expected = oracle.loss(z.numpy(), np.exp(logs))
    for W in clg.weights.from_log(logs - 1e7), torch.tensor(np.exp(logs - 300)):
        assert weighted_infonce(z, W).item() == pytest.approx(expected, rel=1e-5)
    expected = oracle.loss(z.numpy(), clg.weights.soft_supcon(labels, 1e-80))
    assert SoftSupConLoss(1e-80)(z, labels).item() == pytest.approx(expected, rel=1e-5)


FORMS = {
    "list": lambda W: W.tolist(),
    "tensor": torch.tensor,
    "tensor with grad": lambda W: torch.tensor(W, requires_grad=True),
    "transposed tensor": lambda W: torch.tensor(W.T.copy()).T,
    "integer tensor": lambda W: torch.tensor(W).long(),
    "SciPy": scipy.sparse.csc_array,
    "torch sparse": lambda W: torch.tensor(W).to_sparse(),
    "Weights": lambda W: clg.weights.y_aware(np.zeros(len(W))) * W,
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=5)
@given(metrics, temperatures, edges, generators)
def test_an_asymmetric_matrix_in_any_form_agrees_with_plain_loops(form, metric, tau, edge, rng):
    W = rng.integers(4, size=(9, 9)) * np.arange(9.0)[:, None]
    z = torch.tensor(rng.normal(size=(9, 3)))
    with small_tiles(edge):
        ours = value_and_gradient(lambda z: weighted_infonce(z, FORMS[form](W), metric, tau), z)
    assert_close(ours, value_and_gradient(lambda z: dense_loss(z, W, metric, tau), z))


def test_weights_may_be_for_samples_or_for_their_views():
    z = torch.tensor(np.random.default_rng(0).normal(size=(4, 2, 3)))
    expected = oracle.loss(torch.cat([z[:, 0], z[:, 1]]).numpy(), clg.weights.ntxent(4))
    as_matrix = torch.tensor(np.asarray(clg.weights.ntxent(4)))
    for W in clg.weights.ntxent(4), as_matrix, clg.weights.supcon(range(4)), torch.eye(4):
        assert weighted_infonce(z, W).item() == pytest.approx(expected, rel=1e-12)


def test_a_kernel_may_be_a_function():
    z, y = torch.tensor(np.random.default_rng(0).normal(size=(5, 3))), [0, 1, 1.5, 4, 6]
    W = clg.weights.y_aware(y, 2, kernel=lambda u: np.exp(-u))
    expected = oracle.loss(z.numpy(), W)
    assert weighted_infonce(z, W).item() == pytest.approx(expected)
    assert YAwareLoss(2, lambda u: torch.exp(-u))(z, y).item() == pytest.approx(expected)


class LargestTensor(TorchDispatchMode):
    entries = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        self.entries = max(self.entries, result.numel() if torch.is_tensor(result) else 0)
        return result


@pytest.mark.parametrize("module", [SupConLoss(), YAwareLoss(), XCLRLoss()], ids=repr)
def test_no_tensor_holds_the_pairs_of_a_large_batch(module):
    rows = 8_200  # Its pairs would fill four tiles.
    z = torch.empty(rows, 16, device="meta", requires_grad=True)
    with LargestTensor() as largest:
        module(z, torch.empty(rows, 1, device="meta")).backward()
    assert 0 < largest.entries <= 4_096**2
