"""Inputs on which neighbouring libraries have tripped their users."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from cl_geometry.training import (
    NTXentLoss,
    SoftSupConLoss,
    SupConLoss,
    XCLRLoss,
    YAwareLoss,
    weighted_infonce,
)
from tests.training.losses.cases import (
    PAIR_LABELS,
    PAIRS,
    PAIRS_LOSS,
    SCHEMES,
    case,
    value_and_gradient,
)

E = torch.eye(3)
OPPOSITE = torch.cat([E[[0, 0, 0]], -E[[0, 0, 0]]])


@pytest.mark.parametrize(
    ("z", "labels", "tau", "loss", "floor"),
    [
        pytest.param(E[[0, 0, 1]], [0, 0, 1], 1, 0.313262, 0, id="a class of one"),
        pytest.param(PAIRS, [7] * 4, 1, math.log(math.e + 2) - 1 / 3, math.log(3), id="one class"),
        pytest.param(E[[0] * 6], [0, 1] * 3, 1, math.log(5), math.log(2), id="collapsed"),
        pytest.param(OPPOSITE, [0, 0, 0, 1, 1, 1], 1, 0.877968, math.log(2), id="the optimum"),
        pytest.param(PAIRS, PAIR_LABELS, 0.5, 0.239545, 0, id="no base temperature"),
        pytest.param(E[[0, 0, 0, 1, 1]], list("aaabb"), 1, 0.901313, 0.415888, id="positives"),
        pytest.param(PAIRS, [0, 1, 0, 1], 0.01, 100, 0, id="low temperature"),
        pytest.param(PAIRS, [0, 1, 0, 1], 0.001, 1000, 0, id="lower temperature"),
        pytest.param(E[[0] * 1024], [0, 1] * 512, 1, math.log(1023), math.log(511), id="large"),
        pytest.param(PAIRS, PAIR_LABELS, 1, PAIRS_LOSS, 0, id="pairs"),
        pytest.param(PAIRS.repeat(2, 1), PAIR_LABELS * 2, 1, 1.497728, math.log(3), id="doubled"),
    ],
)
def test_known_values(z, labels, tau, loss, floor):
    module = SupConLoss(tau)
    value, gradient = value_and_gradient(lambda z: module(z, labels), z)
    assert value.item() == pytest.approx(loss, rel=1e-6, abs=1e-6)
    assert gradient.isfinite().all()
    report = module.last_batch
    assert (report.loss, report.collapsed) == (value.item(), math.log(len(z) - 1))
    assert (report.floor, report.gap) == pytest.approx((floor, loss - floor), rel=1e-6, abs=2e-6)


@pytest.mark.parametrize(
    ("module", "rows"),
    [
        (SupConLoss(), 3),
        (SupConLoss(0.01), 1),
        (SoftSupConLoss(), 1),
        (XCLRLoss(), 1),
        (YAwareLoss(0.5, "epanechnikov", metric="euclidean"), 3),
    ],
)
def test_no_positives_warn_once_and_give_a_zero_that_backpropagates(module, rows):
    z, labels = E[:rows], torch.tensor([[5], [6], [7]])[:rows]
    with pytest.warns(UserWarning, match="no positive pair"):
        module(z, labels)
    loss, gradient = value_and_gradient(lambda z: module(z, labels), z)
    assert (loss.item(), gradient.any().item(), module.last_batch) == (0, False, (0, 0, 0, 0, 0))


def test_a_matrix_of_zeros_warns():
    with pytest.warns(UserWarning, match="no positive pair"):
        assert weighted_infonce(E, torch.eye(3)) == 0


def test_a_zero_row_has_cosines_of_zero():
    views = torch.tensor([[[0, 0], [1, 0]], [[0, 1], [0, 1]]]).half()
    loss, gradient = value_and_gradient(lambda z: NTXentLoss(1)(z[:, 0], z[:, 1]), views)
    assert loss.item() == pytest.approx(0.8250, abs=1e-4)
    assert gradient.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_half_precision_is_computed_in_float32(scheme, dtype):
    rng = np.random.default_rng(0)
    module, labels, _ = case(scheme, 8, rng, temperature=0.01)
    z, labels = torch.tensor(rng.normal(size=(8, 2, 4))).to(dtype), [y.float() for y in labels]
    expected, exact = value_and_gradient(lambda z: module(z, *labels), z.float())
    with torch.autocast("cpu", dtype):
        loss, gradient = value_and_gradient(lambda z: module(z, *labels), z)
        assert SupConLoss(1)(PAIRS.to(dtype), PAIR_LABELS).item() == pytest.approx(PAIRS_LOSS)
    assert_close((loss, gradient), (expected, exact.to(dtype)), rtol=0, atol=0)


@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor(PAIR_LABELS)[:, None],
        torch.tensor(PAIR_LABELS) + 2**60,
        torch.tensor(PAIR_LABELS).bool(),
        torch.tensor(PAIR_LABELS).to(torch.uint16),
        torch.tensor(PAIR_LABELS).double() + 2**40,
        torch.tensor(PAIR_LABELS).half().requires_grad_(),
        np.array(PAIR_LABELS)[:, None],
        [2**70, 2**70, 2**70 + 1, 2**70 + 1],
        ("cat", "cat", "dog", "dog"),
        [1, 1, "1", "1"],
        pd.Series(list("aabb"), index=[9, 3, 5, 1], dtype="category"),
    ],
)
def test_labels_as_people_hold_them(labels):
    assert SupConLoss(1)(PAIRS, labels).item() == pytest.approx(PAIRS_LOSS)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 2], [0, 1, 2, 3, 4]])
@pytest.mark.filterwarnings("ignore:the batch has no positive pair")
def test_broken_embeddings_give_a_nan_loss(labels, value, metric):
    module = SupConLoss(metric=metric)
    assert module(torch.cat([PAIRS, torch.tensor([[0, value, 0]])]), labels).isnan()
    assert math.isnan(module.last_batch.gap)


NAN = torch.tensor([0, 0, 1, math.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SupConLoss()(PAIRS, [0, 1, 1]), "4 samples, but labels has 3"),
        (lambda: SupConLoss()(PAIRS, torch.arange(2)), r"has 2.*\(batch, views, d\)"),
        (lambda: SupConLoss()(PAIRS, []), "4 samples, but labels has 0"),
        (lambda: SupConLoss()(PAIRS[0], [0]), r"\(batch, d\).*got \(3,\)"),
        (lambda: SupConLoss()(PAIRS[:, :0], PAIR_LABELS), r"got \(4, 0\)"),
        (lambda: SupConLoss()(PAIRS[:0], []), "at least one sample"),
        (lambda: SupConLoss()(PAIRS.numpy(), PAIR_LABELS), "tensor.*got ndarray"),
        (lambda: SupConLoss()(PAIRS, None), "labels.*got NoneType"),
        (lambda: SupConLoss()(PAIRS, PAIRS), r"\(4,\) or \(4, 1\), got \(4, 3\)"),
        (lambda: SupConLoss()(PAIRS, torch.tensor(1)), r"got \(\)"),
        (lambda: SupConLoss()(PAIRS, NAN), "missing.*row 3"),
        (lambda: SupConLoss()(PAIRS, NAN.tolist()), "missing.*row 3"),
        (lambda: SoftSupConLoss()(PAIRS[:, None].repeat(1, 2, 1), NAN), "missing.*row 3"),
        (lambda: YAwareLoss()(PAIRS, NAN), "y has missing.*row 3"),
        (lambda: YAwareLoss()(PAIRS, NAN.nan_to_num(math.inf)), "infinite.*row 3"),
        (lambda: YAwareLoss(kernel="epanechnikov")(PAIRS, NAN), "y has missing.*row 3"),
        (lambda: YAwareLoss()(PAIRS, torch.ones(4, 2, 1)), r"\(4, m\), got \(4, 2, 1\)"),
        (lambda: YAwareLoss([1, 2])(PAIRS, PAIRS), "sigma has 2 values, but y has 3"),
        (lambda: YAwareLoss(kernel=lambda u: -u)(PAIRS, PAIRS), "negative"),
        (lambda: XCLRLoss()(PAIRS, PAIRS * NAN[:, None]), "label_embeddings has missing.*row 3"),
        (lambda: XCLRLoss()(PAIRS, PAIRS * torch.arange(4)[:, None]), "zero in row 0"),
        (lambda: XCLRLoss()(PAIRS, torch.ones(4)), r"\(4, m\), got \(4,\)"),
        (lambda: XCLRLoss()(PAIRS, [1, 1, 2, 2]), r"\(4, m\), got \(4,\)"),
        (lambda: NTXentLoss()(PAIRS, PAIRS[:3]), r"z2.*\(4, 3\), got \(3, 3\)"),
        (lambda: NTXentLoss()(PAIRS), "two views or more"),
        (lambda: NTXentLoss()(PAIRS, torch.arange(4)), r"z2 must be \(batch, d\), got \(4,\)"),
        (lambda: weighted_infonce(PAIRS, torch.ones(3, 3)), "4 samples, but W has 3"),
        (lambda: weighted_infonce(PAIRS, torch.ones(4)), "square matrix"),
        (lambda: weighted_infonce(PAIRS, -torch.ones(4, 4)), r"negative entry at \[0, 1\]"),
        (lambda: weighted_infonce(PAIRS, NAN.expand(4, 4)), r"NaN entry at \[0, 3\]"),
        (lambda: weighted_infonce(PAIRS, torch.ones(4, 4), "dot"), "unknown metric"),
        (lambda: SupConLoss(0), "temperature must be positive"),
        (lambda: SupConLoss(torch.tensor(-1.0)), "temperature must be positive"),
        (lambda: SupConLoss(torch.ones(2)), r"one number, got shape \(2,\)"),
        (lambda: SupConLoss(metric="dot"), "unknown metric"),
        (lambda: SoftSupConLoss(1), "epsilon"),
        (lambda: YAwareLoss(-1), "sigma"),
        (lambda: XCLRLoss(0), "label_temperature"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
