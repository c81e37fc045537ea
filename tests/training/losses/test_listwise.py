"""``ListwiseLoss`` against the core's weights, a plain formula and sentence-transformers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import ListwiseLoss
from tests.strategies import generators
from tests.training.losses.cases import compiles, value_and_gradients

pytestmark = pytest.mark.filterwarnings("ignore:the batch has no positive pair")
E = torch.eye(6)
LISTS = torch.stack([E[:3], E[3:]], 1)
SIMILARITIES = {
    "cosine": lambda u, c: torch.cosine_similarity(u, c, dim=-1),
    "dot": lambda u, c: c @ u,
    "euclidean": lambda u, c: -(u - c).square().sum(dim=-1),
}


def lists(rng, batch=5, k=4):
    u, candidates = rng.normal(size=(batch, 3)), rng.normal(size=(batch, k, 3))
    weights = rng.uniform(size=(batch, k)) * (rng.random((batch, k)) < 0.7)
    exclude = rng.random((batch, k)) < 0.3
    weights[0, 0], exclude[0, 0] = 1, False
    return map(torch.tensor, (u, candidates, weights, exclude))


def test_each_query_meets_only_its_own_candidates():
    assert ListwiseLoss(1)(E[:3], LISTS, torch.tensor([[1.0, 0]] * 3)).item() == pytest.approx(
        math.log1p(1 / math.e)
    )


@given(st.sampled_from(list(SIMILARITIES)), st.sampled_from([0.01, 0.5]), generators)
def test_value_and_gradients_are_those_of_a_loop_over_the_queries(metric, start, rng):
    u, candidates, weights, exclude = lists(rng)

    def plain(u, candidates, tau):
        terms = [
            -(w[kept] / w[kept].sum()) @ (SIMILARITIES[metric](q, c[kept]) / tau).log_softmax(0)
            for q, c, w, kept in zip(u, candidates, weights, ~exclude, strict=True)
            if w[kept].any()
        ]
        return torch.stack(terms).mean()

    def ours(u, candidates, tau):
        return ListwiseLoss(tau, metric)(u, candidates, weights, exclude=exclude)

    tau = torch.tensor(start, dtype=torch.float64)
    assert_close(*(value_and_gradients(loss, u, candidates, tau) for loss in (ours, plain)))


@given(generators)
def test_the_report_is_that_of_the_weights_with_candidates(rng):
    (u, candidates, weights, exclude), criterion = lists(rng), ListwiseLoss(0.3)
    criterion(u, candidates, weights, exclude=exclude)
    W = clg.weights.two_tower(block_diag(*weights), "rows", candidates=block_diag(*~exclude))
    Z, report = (u, candidates.flatten(0, 1)), criterion.last_batch
    assert report.loss == pytest.approx(clg.weighted_infonce(Z, W, temperature=0.3))
    assert report.floor == pytest.approx(clg.entropic_bound(W), abs=1e-12)
    at_one_point = [torch.ones_like(tower) for tower in Z]
    assert report.collapsed == pytest.approx(clg.weighted_infonce(at_one_point, W), abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_the_gap_is_the_kl_divergence_of_sentence_transformers(temperature):
    from sentence_transformers.sentence_transformer.losses import DistillKLDivLoss

    u, candidates, scores, _ = lists(np.random.default_rng(0))
    peer, criterion = (
        DistillKLDivLoss(None, temperature=temperature),
        ListwiseLoss(temperature, "dot"),
    )
    teacher = (scores / temperature).softmax(dim=1)
    theirs = value_and_gradients(
        lambda u, c: peer.compute_loss_from_embeddings([u, *c.unbind(1)], scores), u, candidates
    )
    ours = value_and_gradients(
        lambda u, c: temperature**2 * criterion(u, c, teacher), u, candidates
    )
    assert temperature**2 * criterion.last_batch.gap == pytest.approx(theirs[0].item())
    assert_close(ours[1:], theirs[1:])


def test_padding_may_hold_anything_and_an_empty_list_gives_no_nan():
    padded = torch.cat([LISTS, torch.full((3, 1, 6), math.nan)], dim=1)
    exclude = torch.tensor([[False, False, True]] * 2 + [[True] * 3])
    criterion = ListwiseLoss(1)
    loss, *gradients = value_and_gradients(
        lambda u, c: criterion(u, c, [[1, 0, math.nan]] * 3, exclude=exclude), E[:3], padded
    )
    assert loss.item() == pytest.approx(math.log1p(1 / math.e))
    assert criterion.last_batch.anchors == 2
    assert all(own.isfinite().all() and not own[2].any() for own in gradients)


@pytest.mark.filterwarnings("error")
def test_lists_without_a_positive_get_the_usual_warning():
    with pytest.warns(UserWarning, match="no positive pair"):
        assert ListwiseLoss()(E[:3], LISTS, torch.zeros(3, 2)) == 0


@compiles
def test_it_compiles_to_one_graph_and_keeps_its_digits_under_autocast():
    u, candidates, weights, exclude = lists(np.random.default_rng(0))
    plain, inner = ListwiseLoss(), ListwiseLoss()
    compiled = torch.compile(inner, fullgraph=True, backend="aot_eager")
    given = u.float(), candidates.float()
    expected = value_and_gradients(lambda *z: plain(*z, weights, exclude=exclude), *given)
    with torch.autocast("cpu"):
        found = value_and_gradients(lambda *z: compiled(*z, weights, exclude=exclude), *given)
    assert_close(found, expected)
    assert inner.last_batch == pytest.approx(plain.last_batch)


def test_nothing_waits_for_the_device():
    u, candidates, weights, exclude = (own.to("meta") for own in lists(np.random.default_rng(0)))
    ListwiseLoss()(u.requires_grad_(), candidates, weights, exclude=exclude).backward()
    assert u.grad.shape == u.shape


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": E[:3]}, r"shape \(3, k, 6\).*got \(3, 6\)"),
        ({"weights": [1, 0]}, r"shape \(3, 2\).*got \(2,\)"),
        ({"weights": [[1, 0], [2, -1], [1, 0]]}, "row 1.*softmax"),
        ({"weights": [[1, 0], [1, 0], [math.inf, 0]]}, "weights.*row 2"),
        ({"exclude": torch.ones(2, 3).bool()}, r"shape \(3, 2\).*got \(2, 3\)"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        ListwiseLoss()(E[:3], **{"candidates": LISTS, "weights": [[1, 0]] * 3} | arguments)
