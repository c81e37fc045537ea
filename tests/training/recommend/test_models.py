import warnings

import numpy as np
import ot
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from cl_geometry import metrics
from cl_geometry.training.loop import ConstantRate
from cl_geometry.training.recommend import lightgcn, protoau
from cl_geometry.training.recommend.settings import (
    AuthorsProtoAUSettings,
    LightGCNSettings,
    NCLSettings,
    ProtoAUSettings,
    settings_for,
)
from tests.training.recommend.cases import SPLIT, TRIPLES, dense_graph, model_with

USERS = SPLIT.shape[0]
SIDES = slice(0, USERS), slice(USERS, None)
CLOSE = {"rtol": 1e-5, "atol": 1e-7}  # the graph's weights are float32


def layers_of(model, depth=3):
    return [dense_graph().matrix_power(power) @ model.table for power in range(depth + 1)]


def gradients(term, *parameters):
    return torch.autograd.grad(term, parameters, retain_graph=True, materialize_grads=True)


def assert_same_term(term, expected, *parameters):
    assert_close(term, expected, **CLOSE)
    assert_close(gradients(term, *parameters), gradients(expected, *parameters), **CLOSE)


def test_lightgcn_agrees_with_pytorch_geometric(monkeypatch):
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric.nn import LightGCN
    monkeypatch.setattr(lightgcn, "_CACHED_TRIPLES", 25)
    model, peer = model_with(LightGCNSettings(dim=8, penalty=0.5)), LightGCN(sum(SPLIT.shape), 8, 3)
    peer.double().embedding.weight = model.table
    edges = dense_graph().nonzero().T
    ranks = peer(edges, torch.cat([TRIPLES[[0, 1]], TRIPLES[[0, 2]]], dim=1)).chunk(2)
    expected = peer.recommendation_loss(*ranks, TRIPLES.flatten(), lambda_reg=0.5 / 2)
    assert_close(model(), peer.get_embedding(edges), **CLOSE)
    assert_same_term(model.loss(model.terms(TRIPLES, 0)), expected, model.table)


def test_a_thinned_graph_is_symmetric_and_right_on_average():
    graph, identity = model_with(LightGCNSettings()).graph, torch.eye(sum(SPLIT.shape)).double()
    torch.manual_seed(0)
    thinned = torch.stack([graph(identity, graph.thinned(0.3)) for _ in range(50)])
    assert torch.equal(thinned, thinned.mT)
    shares = (thinned / dense_graph())[:, dense_graph() > 0]
    assert ((shares == 0).double().mean(), shares.mean()) == pytest.approx((0.3, 1), abs=0.02)


def test_ncl_is_its_definition_and_clusters_after_its_warm_up():
    model = model_with(NCLSettings(dim=8, prototypes=3, warm_up=2))
    assert (model.terms(TRIPLES, epoch=1)["prototype"], model.prototypes()) == (0, None)
    terms, (first, _, second) = model.terms(TRIPLES, epoch=2), map(normalize, layers_of(model, 2))
    structure = prototype = 0
    for side, rows in enumerate(SIDES):
        centroids = model.centroids[side]
        for node in TRIPLES[side]:
            logits = first[rows] @ second[node] / 0.1
            structure += logits.logsumexp(0) - first[node] @ second[node] / 0.1
            nearest = (centroids - model.table[node]).norm(dim=1).argmin()
            prototype -= (normalize(centroids) @ first[node] / 0.1).log_softmax(0)[nearest]
    assert_same_term(terms["structure"], structure / TRIPLES.shape[1], model.table)
    assert_same_term(terms["prototype"], prototype / TRIPLES.shape[1], model.table)


def transport(cosines, rounds):
    n, k = cosines.shape
    options = {"numItermax": rounds, "stopThr": 0, "warn": False}
    return n * ot.sinkhorn(ot.unif(n), ot.unif(k), -cosines.detach().numpy(), 0.05, **options)


def test_sinkhorn_agrees_with_pot():
    cosines = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (40, 6)))
    assert protoau.sinkhorn(cosines, 2_000).numpy() == pytest.approx(transport(cosines, 2_000))
    shifted = cosines - cosines.amax(dim=1, keepdim=True)
    assert protoau.sinkhorn(cosines).numpy() == pytest.approx(transport(shifted, 3))


def test_sinkhorn_holds_a_prototype_opposite_to_every_row_in_float32():
    assert_close(protoau.sinkhorn(torch.tensor([[1.0, -1]] * 4)), torch.full((4, 2), 0.5))


def test_protoau_is_its_definition():
    model = model_with(ProtoAUSettings(dim=8, prototypes=5, noise=0))
    terms, layers = model.terms(TRIPLES, 0), layers_of(model)[1:]
    assert_close(model(), sum(layers) / 3, **CLOSE)
    swapped = aligned = uniform = 0
    for nodes, c in zip(TRIPLES[:2], normalize(model.directions, dim=2), strict=True):
        a, b = (normalize(view[nodes.unique()]) @ c.T for view in (sum(layers), layers[0]))
        for view, other in (a, b), (b, a):
            target = torch.from_numpy(transport(other - other.amax(dim=1, keepdim=True), 3))
            swapped -= (target * (view / 0.1).log_softmax(1)).sum(1).mean() / 2
        aligned += (c[a.argmax(1)] - c[b.argmax(1)]).square().sum(1).mean()
        uniform += torch.pdist(c).square().mul(-2).exp().mean().log()
    for name, expected in ("prototype", swapped), ("alignment", aligned), ("uniformity", uniform):
        assert_same_term(terms[name], expected, model.table, model.directions)
    assert uniform.item() == pytest.approx(sum(map(metrics.uniformity, model.directions)))


def test_the_authors_protoau_has_raw_views_fixed_prototypes_and_a_penalty_on_norms():
    model = model_with(AuthorsProtoAUSettings(dim=8, prototypes=5, noise=0))
    terms, layers = model.terms(TRIPLES, 0), layers_of(model)[1:]
    z, swapped = sum(layers) / 3, 0
    for nodes, c in zip(TRIPLES[:2], model.directions, strict=True):
        a, b = (view[nodes.unique()] @ c.T for view in (z, layers[0]))
        for view, other in (a, b), (b, a):
            target = torch.from_numpy(transport(other - other.amax(dim=1, keepdim=True), 3))
            swapped -= (target * (view / 0.1).log_softmax(1)).sum(1).mean() / 2
    users, seen, unseen = z[TRIPLES]
    ranking = -(users * (seen - unseen)).sum(1).sigmoid().log().mean()
    assert_same_term(terms["prototype"], swapped, model.table)
    expected = ranking + 1e-4 * (users.norm() + seen.norm()) + 1e-7 * swapped
    assert_same_term(model.loss(terms), expected, model.table)
    assert [name for name, _ in model.named_parameters()] == ["table"]


def test_the_authors_settings_are_120_epochs_at_a_constant_rate():
    settings = settings_for("protoau-authors", SPLIT, {"batch_size": 50})
    assert (settings.steps, settings.constant_rate) == (120 * (len(SPLIT.train) // 50), True)
    assert {ConstantRate(100, 0.002).rate_at(step) for step in range(100)} == {0.002}


def test_sinkhorn_stays_finite_for_scores_far_beyond_cosines():
    assert_close(protoau.sinkhorn(torch.tensor([[30.0, -30]] * 4)), torch.full((4, 2), 0.5))


@pytest.mark.parametrize("edge_dropout", [0, 0.2])
@pytest.mark.parametrize(
    ("term", "moves"),
    [
        ("bpr", [True, False]),
        ("penalty", [True, False]),
        ("prototype", [True, True]),
        ("alignment", [False, True]),
        ("uniformity", [False, True]),
    ],
)
def test_each_term_of_protoau_moves_what_it_should_on_both_sides(term, moves, edge_dropout):
    torch.manual_seed(0)
    model = model_with(ProtoAUSettings(dim=8, prototypes=5, edge_dropout=edge_dropout))
    table, directions = gradients(model.terms(TRIPLES, 0)[term], model.table, model.directions)
    for side, rows in enumerate(SIDES):
        assert [bool(table[rows].any()), bool(directions[side].any())] == moves


def test_each_term_has_its_own_weight():
    weights = {"prototype_weight": 3, "alignment_weight": 5, "uniformity_weight": 7}
    model = model_with(ProtoAUSettings(penalty=2, **weights))
    terms = model.terms(TRIPLES, 0)
    order = ["bpr", "penalty", "prototype", "alignment", "uniformity"]
    expected = sum(w * terms[name] for w, name in zip([1, 2, 3, 5, 7], order, strict=True))
    assert_close(model.loss(terms), expected)


def test_noise_has_its_length_and_keeps_each_orthant():
    model = model_with(ProtoAUSettings(dim=8, noise=0.2))
    clean = model.layers(1)[1]
    shift = (model.noisy_layers()[0] - clean)[clean.any(dim=1)]
    assert shift.norm(dim=1).detach().numpy() == pytest.approx(0.2)
    assert (shift * clean[clean.any(dim=1)] > 0).all()


def test_edge_dropout_makes_the_second_view():
    model = model_with(ProtoAUSettings(dim=8, noise=0, edge_dropout=0.3))
    (whole, thinned), (_, again) = model.views(), model.views()
    assert torch.equal(whole, model())
    assert not torch.allclose(thinned, whole)
    assert not torch.allclose(thinned, again)


def test_the_infonce_ablation_contrasts_the_views_with_no_prototypes():
    model = model_with(ProtoAUSettings(dim=8, noise=0, contrast="infonce"))
    expected = 0
    for nodes in TRIPLES[:2]:
        a, b = (normalize(view[nodes.unique()]) for view in model.views())
        expected -= (a @ b.T / 0.1).log_softmax(1).diag().mean()
    terms = model.terms(TRIPLES, 0)
    assert_same_term(terms["prototype"], expected, model.table)
    assert (list(terms), model.prototypes()) == (["bpr", "penalty", "prototype"], None)
