"""The losses of two towers, against dense formulas under autograd and against checked values."""

import copy
import math
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import CLIPLoss, SigLIPLoss, WeightedInfoNCELoss, weighted_infonce
from tests.strategies import generators, log_uniform
from tests.training.losses.cases import (
    TOWERS,
    compiles,
    dense_pairs,
    dense_towers,
    small_tiles,
    tower_case,
    value_and_gradients,
)

E = torch.eye(3)
U, V = torch.tensor(np.random.default_rng(0).normal(size=(2, 6, 3)), dtype=torch.float32)
edges = st.integers(2, 12)


@pytest.mark.parametrize("name", TOWERS)
@settings(max_examples=8)
@given(st.integers(1, 8), st.integers(0, 4), log_uniform(0.001, 2), edges, generators)
def test_pairs_have_the_loss_and_gradients_of_the_definition(name, pairs, extra, tau, edge, rng):
    extra = 0 if name.startswith("siglip") else extra
    u, v = (torch.tensor(rng.normal(size=(rows, 3))) for rows in (pairs, pairs + extra))
    module, ids = tower_case(name, pairs, rng)

    def ours(u, v, tau):
        module.temperature = tau
        return module(u, v[:pairs], ids, *[v[pairs:]] * (extra > 0))

    def dense(u, v, tau):
        return dense_pairs(name, u, v, ids, tau)

    inputs = u, v, torch.tensor(tau, dtype=torch.float64)
    with small_tiles(edge):
        found = value_and_gradients(ours, *inputs)
    expected = value_and_gradients(dense, *inputs)
    assert_close(found[:3], expected[:3], rtol=1e-10, atol=1e-11 / tau)
    assert_close(found[3], expected[3], rtol=1e-9, atol=1e-11 / tau**2)
    if not name.startswith("siglip"):
        collapsed = dense(torch.ones_like(u), torch.ones_like(v), 1)
        assert module.last_batch.collapsed == pytest.approx(collapsed.item(), abs=1e-12)


@st.composite
def matrices(draw):
    """Weights in [0, 1], with empty rows and columns, which may be blocks."""
    rng, shape = draw(generators), (draw(st.integers(1, 8)), draw(st.integers(1, 8)))
    if draw(st.booleans()):
        W = rng.uniform(size=shape) * (rng.uniform(size=shape) < draw(st.sampled_from([0.3, 1])))
    else:
        ids = rng.integers(3, size=max(shape))
        W = (ids[: shape[0], None] == ids[: shape[1]]) * draw(st.sampled_from([0.5, 1.0]))
    W[0, 0] = W.max() or 1
    return W


@pytest.mark.parametrize(
    ("direction", "bias"), [("rows", None), ("columns", None), ("both", None), ("rows", -1.5)]
)
@settings(max_examples=25)
@given(matrices(), st.booleans(), log_uniform(0.001, 2), edges, generators)
def test_any_matrix_has_the_loss_of_the_definition(direction, bias, W, sparse, tau, edge, rng):
    u, v = (torch.tensor(rng.normal(size=(rows, 3))) for rows in W.shape)
    weights = clg.weights.two_tower(scipy.sparse.csr_array(W) if sparse else W, direction, bias)
    module = WeightedInfoNCELoss(tau)
    with small_tiles(edge):
        ours = value_and_gradients(lambda u, v: module((u, v), weights), u, v)
    expected = value_and_gradients(lambda u, v: dense_towers(u, v, W, tau, direction, bias), u, v)
    assert_close(ours, expected, rtol=1e-10, atol=1e-11 / tau)

    report, sides = module.last_batch, {"rows": [W], "columns": [W.T], "both": [W, W.T]}[direction]
    if bias is None:
        anchors = [side[side.any(axis=1)] for side in sides]
        floor = np.mean([entr(w / w.sum(axis=1, keepdims=True)).sum() / len(w) for w in anchors])
        collapsed = np.mean([np.log(w.shape[1]) for w in anchors])
    else:
        anchors, floor = [W], (entr(W) + entr(1 - W)).sum() / len(W)
        collapsed = W.shape[1] * (entr(W.mean()) + entr(1 - W.mean()))
    assert (report.floor, report.collapsed) == pytest.approx((floor, collapsed), abs=1e-10)
    assert report.anchors == sum(map(len, anchors))
    core = clg.weighted_infonce((u, v), weights, temperature=tau), clg.entropic_bound(weights)
    assert report[:2] == pytest.approx(core, rel=1e-10, abs=1e-11 / tau)


@pytest.mark.parametrize(
    ("loss", "W"),
    [
        (lambda: CLIPLoss(0.1)(U, V), clg.weights.clip(6)),
        (
            lambda: CLIPLoss(0.1, "rows")(U, V, list("aabacc")),
            clg.weights.clip(list("aabacc"), "rows"),
        ),
        (
            lambda: CLIPLoss(0.1)(U[:2], V[:2], negatives=V[2:]),
            clg.weights.clip(2, hard_negatives=2),
        ),
        (lambda: SigLIPLoss(0.1)(U, V, list("aabacc")), clg.weights.siglip(list("aabacc"))),
    ],
)
def test_the_modules_have_the_weights_of_the_analysis(loss, W):
    u = U[: len(W)]
    assert_close(loss(), weighted_infonce((u, V), W))
    assert_close(loss(), dense_towers(u, V, W, 0.1, W.direction, W.bias))


def simplex(count):
    return torch.eye(count).double() - 1 / count


def lifted(x, sign):
    """SigLIP's optimum for six pairs, in which the towers share a simplex of squared radius x."""
    unit = torch.nn.functional.normalize(simplex(6))
    return torch.cat([x**0.5 * unit, torch.full((6, 1), sign * (1 - x) ** 0.5).double()], dim=1)


BETWEEN = 1 - (1.041875 / 2) ** 2  # from the modality gap 2√(1 - x)


@pytest.mark.parametrize(
    ("module", "arguments", "expected"),
    [
        (CLIPLoss(1), (E, E), (0.551445, 0, math.log(3), 6)),
        (
            CLIPLoss(1, duplicates="mask"),
            (E[[0, 0, 1]],) * 2 + (list("aab"),),
            (0.392656, 0, 0.828302, 6),
        ),
        (CLIPLoss(1), (E[[0, 0, 1]],) * 2 + (list("aab"),), (0.758478, 0.462098, math.log(3), 6)),
        (CLIPLoss(0.5), (simplex(4), simplex(4)), (0.189338839, 0, math.log(4), 8)),
        (CLIPLoss(1, "rows"), (E[:1], E[:1], None, E[None, 1:]), (0.551445, 0, math.log(3), 1)),
        (SigLIPLoss(1, 0), (E[:2], E[:2]), (1.006409, 0, math.log(4), 2)),
        (SigLIPLoss(0.5, -2), (simplex(6), simplex(6)), (1.127327941, 0, 2.703367, 6)),
        (
            SigLIPLoss(1.6, -0.625),
            (lifted(BETWEEN, 1), lifted(BETWEEN, -1)),
            (2.603631789, 0, 2.703367, 6),
        ),
        (SigLIPLoss(4, -0.25), (lifted(0, 1), lifted(0, -1)), (3.344461905, 0, 2.703367, 6)),
    ],
)
def test_known_values(module, arguments, expected):
    loss, report = module(*arguments), module.last_batch
    assert (loss.item(), report.floor, report.collapsed, report.anchors) == pytest.approx(
        expected, abs=1e-6
    )
    assert (report.loss, report.gap) == (loss.item(), loss.item() - report.floor)


@pytest.mark.parametrize("tau", [0.001, 0.07])
@pytest.mark.parametrize("name", ["both", "rows, ids", "both, masked ids", "siglip, ids"])
def test_float32_keeps_its_digits_over_real_tiles(name, tau):
    rng = np.random.default_rng(0)
    module, ids = tower_case(name, 600, rng, temperature=tau)
    u, v = torch.tensor(rng.normal(size=(2, 600, 8)), dtype=torch.float32)
    loss, *gradients = value_and_gradients(lambda u, v: module(u, v, ids), u, v)
    expected, *exact = value_and_gradients(
        lambda u, v: dense_pairs(name, u, v, ids, tau), u.double(), v.double()
    )
    assert loss.item() == pytest.approx(expected.item(), rel=2e-6)
    assert (torch.cat(gradients) - torch.cat(exact)).norm() < 1e-4 * torch.cat(exact).norm()


@pytest.mark.parametrize("ids", [None, [0, 1, 2]])
def test_a_sigmoid_loss_near_zero_keeps_its_digits(ids):
    expected = 3 * math.log1p(math.exp(-25))
    assert SigLIPLoss(0.02, -25)(E, E, ids).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("module", [CLIPLoss(0.01), SigLIPLoss(0.01)], ids=repr)
def test_half_precision_is_computed_in_float32(module, dtype):
    u, v = U.to(dtype), V.to(dtype)
    expected, *exact = value_and_gradients(module, u.float(), v.float())
    with torch.autocast("cpu", dtype):
        ours = value_and_gradients(module, u, v)
    assert_close(ours, (expected, *[each.to(dtype) for each in exact]), rtol=0, atol=0)


@pytest.mark.parametrize("module", [CLIPLoss(), SigLIPLoss()], ids=repr)
def test_towers_may_be_frozen_shared_or_of_different_types(module):
    loss, for_u, for_v = value_and_gradients(module, U, V)
    assert_close(value_and_gradients(lambda v: module(U, v), V), (loss, for_v))
    assert_close(value_and_gradients(lambda u: module(u, V.double()).float(), U), (loss, for_u))
    assert_close(module(1e-30 * U, 1e30 * V), loss)
    both = sum(value_and_gradients(module, U, U)[1:])
    assert_close(value_and_gradients(lambda u: module(u, u), U)[1], both)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.functional.hessian(lambda v: module(U, v), V)


@pytest.mark.parametrize("edge", [4, 12])
@pytest.mark.parametrize("name", TOWERS)
def test_a_broken_embedding_gives_a_nan_loss(name, edge):
    module, ids = tower_case(name, 6, np.random.default_rng(0))
    with small_tiles(edge):
        assert module(U, V.index_fill(0, torch.tensor(5), math.inf), ids).isnan()


@pytest.mark.parametrize("ids", [None, torch.tensor([0, 0, 1, 2, 0, 2])])
def test_the_bias_and_the_temperature_have_their_gradients(ids):
    name, inputs = (
        "siglip",
        (U.double(), torch.tensor([0.3]).double(), torch.tensor([-1.0]).double()),
    )
    with small_tiles(4):
        ours = value_and_gradients(lambda u, tau, b: SigLIPLoss(tau, b)(u, V, ids), *inputs)
    dense = value_and_gradients(
        lambda u, t, b: dense_pairs(name, u, V.double(), ids, t, b), *inputs
    )
    assert_close(ours, dense)


def test_a_learned_bias_reaches_the_collapsed_loss():
    module, same = SigLIPLoss(learn_bias=True), torch.ones(6, 2)
    optimiser = torch.optim.Rprop(module.parameters(), lr=0.5)
    for _ in range(50):
        optimiser.zero_grad()
        module(same, same).backward()
        optimiser.step()
    assert module.bias.item() == pytest.approx(-10 - math.log(5), abs=1e-3)
    assert module.last_batch.loss == pytest.approx(module.last_batch.collapsed)


def test_what_is_learned_is_in_the_state_dict_and_survives_a_copy():
    own = torch.nn.Parameter(torch.tensor(-3.0))
    modules = {
        CLIPLoss(): [],
        CLIPLoss(learn_temperature=True): ["log_temperature"],
        SigLIPLoss(): [],
        SigLIPLoss(learn_temperature=True): ["log_temperature", "bias"],
        SigLIPLoss(learn_temperature=True, learn_bias=False): ["log_temperature"],
        SigLIPLoss(bias=own, learn_temperature=True): ["log_temperature", "bias"],
    }
    for module, keys in modules.items():
        loss = module(U, V)
        assert list(module.state_dict()) == keys
        for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
            assert twin(U, V) == loss
    assert module.bias is own
    assert repr(SigLIPLoss()) == "SigLIPLoss(temperature=0.1, bias=-10.0)"


@pytest.mark.parametrize("pairs", [6, 5_000])
@pytest.mark.parametrize("name", TOWERS)
def test_nothing_is_read_back_from_the_device(name, pairs):
    """A meta tensor has no values, so any read raises."""
    module, ids = tower_case(name, pairs, np.random.default_rng(0), learn_temperature=True)
    u = torch.empty(pairs, 3, device="meta")
    results = value_and_gradients(lambda u: module.to("meta")(u, u, ids), u)
    assert results[1].shape == u.shape


@pytest.mark.slow
@compiles
@pytest.mark.parametrize(
    ("name", "backend"),
    [("both, masked ids", "aot_eager"), ("rows", "aot_eager"), ("siglip, ids", "inductor")],
)
def test_a_module_compiles_to_one_graph_for_any_batch_size(name, backend):
    torch.compiler.reset()
    learns = name != "rows"
    module, ids = tower_case(name, 6, np.random.default_rng(0), learn_temperature=learns)
    compiled = torch.compile(module, fullgraph=True, backend=backend)
    for size in 6, 5, 4:
        u, v = U[:size].clone().requires_grad_(), V[:size].clone().requires_grad_()
        further = [None if ids is None else ids[:size]] + [V[:2]] * isinstance(module, CLIPLoss)
        results = []
        for loss in compiled, module:
            value = loss(u, v, *further)
            gradients = torch.autograd.grad(value, [u, v, *module.parameters()])
            results.append((value, gradients, list(module.last_batch)))
        assert_close(*results, rtol=1e-4, atol=1e-5)
    with torch.no_grad():
        assert_close(compiled(u, v, *further), value)
    if not learns:
        assert_close(compiled(u, u, *further), module(u, u, *further))


NAN = torch.tensor([0, 0, 1, 2, 3, math.nan])
CLIP = clg.weights.clip(6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CLIPLoss()(U, V[:, :2]), "u has 3 columns, but v has 2"),
        (lambda: SigLIPLoss()(U, V[:5]), "u has 6 rows, but v has 5"),
        (lambda: CLIPLoss()(U), "two tensors.*v is missing"),
        (lambda: SigLIPLoss()((U, V)), "two tensors.*v is missing"),
        (lambda: CLIPLoss()(U, V.numpy()), "v must be a tensor.*got ndarray"),
        (lambda: CLIPLoss()(U[0], V[0]), r"u must be \(batch, d\), got \(3,\)"),
        (lambda: CLIPLoss()(U[:0], V[:0]), "u must have at least one sample"),
        (lambda: CLIPLoss()(U, V.to("meta")), "u is on cpu, but v is on meta"),
        (lambda: CLIPLoss()(U, V, negatives=V[:, :2]), "3 columns, but negatives has 2"),
        (lambda: CLIPLoss()(U, V, V), r"ids must have shape \(6,\).*got \(6, 3\).*negatives="),
        (lambda: CLIPLoss()(U, V, torch.tensor(14.3)), r"ids must have.*got \(\).*temperature"),
        (lambda: CLIPLoss()(U, V, [1, 2]), "6 pairs, but ids has 2"),
        (lambda: CLIPLoss()(U, V, "abcdef"), "ids must be a sequence"),
        (lambda: CLIPLoss()(U, V, NAN), "ids has missing.*row 5"),
        (lambda: CLIPLoss(duplicates="mask")(U, V, NAN), "ids has missing.*row 5"),
        (lambda: SigLIPLoss()(U, V, NAN), "ids has missing.*row 5"),
        (lambda: SigLIPLoss()(U, V, NAN.tolist()), "ids has missing.*row 5"),
        (lambda: CLIPLoss(direction="row"), "unknown direction 'row'.*'rows'"),
        (lambda: CLIPLoss(duplicates="drop"), "unknown duplicates 'drop'"),
        (lambda: CLIPLoss(0), "temperature must be positive"),
        (lambda: SigLIPLoss(bias=math.nan), "bias must be finite"),
        (lambda: SigLIPLoss(bias=None), "bias must be a number"),
        (lambda: SigLIPLoss(bias=torch.ones(2)), r"bias must be one number, got shape \(2,\)"),
        (lambda: WeightedInfoNCELoss()(U, CLIP), r"pair of tensors \(u, v\), got Tensor"),
        (lambda: WeightedInfoNCELoss()((U, V[:5]), CLIP), r"v has 5, but W has shape \(6, 6\)"),
        (lambda: WeightedInfoNCELoss()((U, V[:, :2]), CLIP), "u has 3 columns, but v has 2"),
        (lambda: WeightedInfoNCELoss(metric="euclidean")((U, V), CLIP), "only metric='cosine'"),
        (lambda: WeightedInfoNCELoss()((U, V), torch.eye(6)), r"two_tower\(matrix\)"),
        (lambda: WeightedInfoNCELoss()(U, torch.ones(6, 4)), r"square.*two_tower\(matrix\)"),
        (lambda: WeightedInfoNCELoss()(U, np.ones((6, 4))), r"square.*two_tower\(matrix\)"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
