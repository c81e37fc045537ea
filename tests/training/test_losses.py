import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.training import SoftSupConLoss, SupConLoss
from tests import oracle
from tests.strategies import class_sizes, epsilons, generators, metrics, temperatures

PAIRS = torch.eye(2)[[0, 0, 1, 1]]


@given(class_sizes(), st.none() | epsilons, st.integers(1, 3), metrics, temperatures, generators)
def test_the_loss_is_the_analysis_loss(sizes, epsilon, views, metric, tau, rng):
    labels = rng.permutation(oracle.labels_of(sizes))
    z, rows = rng.normal(size=(len(labels), views, 3)), np.repeat(labels, views)
    module, W = SupConLoss(tau, metric), clg.weights.supcon(rows)
    if epsilon is not None:
        module, W = SoftSupConLoss(epsilon, tau, metric), clg.weights.soft_supcon(rows, epsilon)
    loss = module(torch.tensor(z), torch.tensor(labels)).item()
    assert loss == pytest.approx(oracle.loss(z.reshape(-1, 3), W, metric, tau), rel=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_gradients_are_right_with_a_lone_sample(metric):
    z = torch.tensor(np.random.default_rng(0).normal(size=(5, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda z: SupConLoss(0.5, metric)(z, list("aabbc")), z)


def test_no_positives_warn_once_and_give_a_zero_that_backpropagates():
    z, module = torch.eye(3, requires_grad=True), SupConLoss()
    with pytest.warns(UserWarning, match="no positive pair"):
        module(z, [5, 6, 7])
    loss = module(z, [5, 6, 7])
    loss.backward()
    assert loss.item() == 0
    assert not z.grad.any()


def test_half_precision_low_temperature_and_zero_rows():
    with torch.autocast("cpu", torch.bfloat16):
        assert SupConLoss(1)(PAIRS.bfloat16(), [0, 0, 1, 1]).item() == pytest.approx(0.551445)
    assert SupConLoss(0.01)(PAIRS, [0, 1, 0, 1]).item() == pytest.approx(100)
    views = torch.tensor([[[0, 0], [1, 0]], [[0, 1], [0, 1]]]).half()
    assert SupConLoss(1)(views, [0, 1]).item() == pytest.approx(0.8250, abs=1e-4)


def test_nan_embeddings_give_a_nan_loss():
    assert SupConLoss()(torch.cat([PAIRS, torch.full((1, 2), torch.nan)]), [0, 0, 1, 1, 2]).isnan()


@pytest.mark.parametrize(
    ("z", "labels", "message"),
    [
        (PAIRS, [0, 1], "4 samples, but labels has 2"),
        (PAIRS[0], [0, 1], "batch, d"),
        (PAIRS, [0, 0, 1, np.nan], "missing"),
    ],
)
def test_bad_batches_name_the_cause(z, labels, message):
    with pytest.raises(ValueError, match=message):
        SupConLoss()(z, labels)
