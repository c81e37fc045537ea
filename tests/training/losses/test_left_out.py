"""Ids, masks, groups, log q and the queue of pairs, against plain formulas under autograd."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import logsigmoid, normalize
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry import training
from cl_geometry.training import CLIPLoss, SigLIPLoss, SupConLoss, WeightedInfoNCELoss
from tests.core.left_out import oracle
from tests.strategies import generators
from tests.training.losses.cases import SCHEMES, case, compiles, small_tiles, value_and_gradients

pytestmark = pytest.mark.filterwarnings("ignore:the batch has no positive pair")
more = settings(max_examples=4 * settings().max_examples)
edges = st.sampled_from([2, 3, 512])
E = torch.eye(6)


def cross_entropy(logits, W, kept):
    """Return the mean loss, floor and number of the anchors."""
    W = W * kept
    anchors = W.sum(dim=1) > 0
    p = W[anchors] / W[anchors].sum(dim=1, keepdim=True)
    logs = logits[anchors].masked_fill(~kept[anchors], -1e30).log_softmax(1)
    count = anchors.sum().item()
    return torch.stack([-(p * logs).sum(), torch.special.entr(p).sum()]) / max(count, 1), count


def random_pairs(rng, keywords):
    """The embeddings and the keywords of one call. A missing id is stood in for by a new one."""
    pairs, hard = rng.integers(1, 7), rng.integers(4)
    sizes = {"ids": pairs, "query_ids": pairs, "negative_ids": hard}
    ids = {name: torch.tensor(rng.integers(4, size=size)) for name, size in sizes.items()}
    given = ids | {
        "exclude": torch.tensor(rng.random((pairs, pairs + hard)) < 0.3),
        "log_q": torch.tensor(rng.normal(size=pairs + hard)),
    }
    given = {name: given[name] for name in keywords if name != "negative_ids" or "ids" in keywords}
    true = [given[n].tolist() if n in given else [object() for _ in ids[n]] for n in sizes]
    return [torch.tensor(rng.normal(size=(n, 3))) for n in (pairs, pairs, hard)], given, true


def plain_pairs(towers, given, true, queue, temperature, options):
    """Return the loss and the floor. ``queue`` has (u, v, document, query, log q) for each pair."""
    (u, v, hard), (documents, queries, negatives), pairs = towers, true, len(towers[0])
    old_u, old_v, old_documents, old_queries, old_log_q = (
        zip(*queue, strict=True) if queue else [()] * 5
    )
    rows, columns = torch.stack([*u, *old_u]), torch.stack([*v, *hard, *old_v])
    if options.get("metric") != "dot":
        rows, columns = normalize(rows), normalize(columns)
    said = set(zip([*queries, *old_queries], [*documents, *old_documents], strict=True))
    relevant = torch.tensor(
        [
            [(q, d) in said for d in (*documents, *negatives, *old_documents)]
            for q in (*queries, *old_queries)
        ]
    )
    logits = rows @ columns.T / temperature
    W = torch.eye(*relevant.shape).bool() if options.get("duplicates") == "mask" else relevant
    kept, W = W | ~relevant, W.double()
    if "bias" in options:
        logits = logits + options["bias"]
        return torch.stack([-logsigmoid((2 * W - 1) * logits).sum() / pairs, 0 * W.sum()])
    if "exclude" in given:
        kept[:pairs, : pairs + len(hard)] &= ~given["exclude"]
    log_q = torch.stack([*given["log_q"], *old_log_q]) if "log_q" in given else 0
    by_rows = cross_entropy((logits - log_q)[:pairs], W[:pairs], kept[:pairs])[0]
    by_columns = cross_entropy(logits.T[:pairs], W.T[:pairs], kept.T[:pairs])[0]
    sides = {"rows": [by_rows], "columns": [by_columns], "both": [by_rows, by_columns]}
    counts = [(W * kept)[:pairs].any(), (W * kept)[:, :pairs].any()]
    if options["direction"] == "both" and counts[0] != counts[1]:
        return (by_rows + by_columns) / 2
    return torch.stack(sides[options["direction"]]).mean(dim=0)


@more
@given(
    st.fixed_dictionaries(
        {
            "direction": st.sampled_from(["rows", "columns", "both"]),
            "duplicates": st.sampled_from(["positive", "mask"]),
            "metric": st.sampled_from(["cosine", "dot"]),
            "queue": st.sampled_from([0, 5]),
        }
    ),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.sampled_from([0.01, 0.5]),
    edges,
    generators,
)
def test_clip_has_the_plain_formulas_value_gradients_and_report(options, used, start, edge, rng):
    names = np.array(["ids", "query_ids", "negative_ids", "exclude", "log_q"])[used].tolist()
    criterion, queue, tau = CLIPLoss(**options), [], torch.tensor(start, dtype=torch.float64)
    for _ in range(3):
        towers, given, true = random_pairs(rng, names)

        def ours(u, v, hard, tau, given=given):
            criterion.temperature = tau
            return criterion(u, v, negatives=hard, **given)

        def plain(u, v, hard, tau, call=(given, true, queue)):
            return plain_pairs((u, v, hard), *call, tau, options)

        with small_tiles(edge):
            found = value_and_gradients(ours, *towers, tau)
        assert_close(
            found, value_and_gradients(lambda *z: plain(*z)[0] + 0 * z[2].sum(), *towers, tau)
        )
        report, ones = criterion.last_batch, [own * 0 + 1 for own in towers]
        assert report.floor == pytest.approx(plain(*towers, tau)[1].item(), abs=1e-9)
        at_one_point = [(u * 0 + 1, v * 0 + 1, *rest) for u, v, *rest in queue]
        collapsed = plain(*ones, tau, (given, true, at_one_point))[0].item()
        assert report.collapsed == pytest.approx(collapsed, abs=1e-9)
        log_q = given.get("log_q", towers[0])
        queue = (
            [*queue, *zip(*towers[:2], *true[:2], log_q, strict=False)][-5:]
            if options["queue"]
            else []
        )


@given(st.lists(st.booleans(), min_size=3, max_size=3), edges, generators)
def test_siglip_takes_ids_and_negatives(used, edge, rng):
    towers, given, true = random_pairs(
        rng, np.array(["ids", "query_ids", "negative_ids"])[used].tolist()
    )
    criterion = SigLIPLoss(0.5, -1.0)
    with small_tiles(edge):
        found = value_and_gradients(lambda u, v, n: criterion(u, v, negatives=n, **given), *towers)
    plain = value_and_gradients(
        lambda *z: plain_pairs(z, given, true, [], 0.5, {"bias": -1.0})[0] + 0 * z[2].sum(), *towers
    )
    assert_close(found, plain)


@more
@given(oracle.cases, edges, generators)
def test_the_kernel_leaves_out_what_the_weights_do(case, edge, rng):
    Z, criterion = case.points(rng), WeightedInfoNCELoss(0.5)
    z = tuple(map(torch.tensor, Z)) if case.direction else torch.tensor(Z)
    with small_tiles(edge):
        assert criterion(z, case.weights).item() == pytest.approx(case.loss(Z, 0.5))
    found = clg.evaluate(Z, case.weights)
    assert criterion.last_batch.floor == pytest.approx(case.entropic_bound(), abs=1e-9)
    assert criterion.last_batch.collapsed == pytest.approx(found.collapsed, abs=1e-9)


@more
@given(
    st.sampled_from(SCHEMES),
    st.sampled_from([0, 7]),
    st.sampled_from(["cosine", "euclidean"]),
    edges,
    generators,
)
def test_within_contrasts_each_group_by_itself(scheme, queue, metric, edge, rng):
    criterion, labels, W = case(scheme, 9, rng, temperature=0.5, metric=metric, queue=queue)
    z, groups = torch.tensor(rng.normal(size=(9, 2, 3))), torch.tensor(rng.integers(3, size=9))
    if queue:
        criterion(z[5:], *[own[5:] for own in labels], within=[f"site {k}" for k in groups[5:]])
    count = 5 if queue else 9
    samples = np.append(np.arange(2 * count), np.arange(11, 18) if queue else []).astype(int)
    logs = torch.tensor(W.log_table(*[W.class_index[samples // 2]] * 2))
    if queue and scheme == "ntxent":
        logs[:, 2 * count :] = -math.inf
    kept = (groups[samples // 2, None] == groups[samples // 2]) & ~torch.eye(len(samples)).bool()
    targets = logs.masked_fill(~kept, -math.inf).softmax(1).nan_to_num()

    def plain(z):
        rows = torch.cat([z[:count].flatten(0, 1), z.detach().flatten(0, 1)[samples[2 * count :]]])
        rows = normalize(rows) * 0.5**0.5 if metric == "cosine" else rows
        logits = -(rows[:, None] - rows).square().sum(dim=2) / 0.5
        return cross_entropy(*(own[: 2 * count] for own in (logits, targets, kept)))[0]

    def ours(z):
        within = [f"site {k}" for k in groups[:count]] if queue else groups
        return criterion(z[:count], *[own[:count] for own in labels], within=within)

    with small_tiles(edge):
        assert_close(value_and_gradients(ours, z), value_and_gradients(lambda z: plain(z)[0], z))
    report = criterion.last_batch
    assert (report.collapsed, report.floor) == pytest.approx(plain(z * 0 + 1).tolist(), abs=1e-9)


@pytest.mark.parametrize("form", ["weights", "tensor", "both kinds of group"])
def test_any_weights_take_within(form):
    rng = np.random.default_rng(0)
    z, (labels, groups, further) = (
        torch.tensor(rng.normal(size=(20, 3))),
        rng.integers(2, size=(3, 20)),
    )
    W = clg.weights.soft_supcon(labels, 0.1)
    W = clg.weights.within(W, further) if form == "both kinds of group" else W
    expected = clg.weighted_infonce(z, clg.weights.within(W, groups))
    W = torch.tensor(np.asarray(W)) if form == "tensor" else W
    assert training.weighted_infonce(z, W, within=groups).item() == pytest.approx(expected)
    assert WeightedInfoNCELoss()(z, W, within=torch.tensor(groups)).item() == pytest.approx(
        expected
    )


def test_a_mined_negative_that_is_another_pairs_positive():
    criterion, arguments = CLIPLoss(1, "rows", "mask"), (E[:3], E[:3], [*"abc"], E[[1, 2, 0]])
    assert criterion(*arguments).item() == pytest.approx(1.244592)
    for ids in [*"bca"], np.array([*"bca"]), [["b"], ["c"], ["a"]]:
        assert criterion(*arguments, negative_ids=ids).item() == pytest.approx(0.904832)


@pytest.mark.parametrize(
    "form", [list, np.array, torch.tensor, lambda ids: torch.tensor(ids).double()]
)
def test_ids_mean_the_same_in_any_form(form):
    ids, criterion = torch.tensor([5, 7, 2**40]), CLIPLoss(1, "rows", "mask")
    given = {"negative_ids": form([[7], [2**40], [5]]), "query_ids": form([1, 2, 3])}
    assert criterion(E[:3], E[:3], ids, E[[1, 2, 0], None], **given).item() == pytest.approx(
        0.904832
    )


def test_an_anchor_with_no_positive_or_no_candidate_is_none():
    criterion, exclude = CLIPLoss(1), torch.zeros(3, 3, dtype=torch.bool)
    exclude[0], exclude[1, 1] = True, True
    loss, *gradients = value_and_gradients(
        lambda u, v: criterion(u, v, exclude=exclude), E[:3], E[:3]
    )
    assert loss.item() == pytest.approx((0.551445 + 0.313262) / 2)
    assert criterion.last_batch.anchors == 2
    assert_close(gradients[0][0], torch.zeros(6), rtol=0, atol=1e-20)


@pytest.mark.filterwarnings("error")
def test_groups_that_leave_no_positive_pair_get_the_usual_warning():
    with pytest.warns(UserWarning, match="no positive pair"):
        found = value_and_gradients(lambda z: SupConLoss()(z, [0, 0, 1], within=[0, 1, 1]), E[:3])
    assert not any(own.any() for own in found)


def full_call(device="cpu"):
    rng = np.random.default_rng(0)
    names = ["ids", "query_ids", "negative_ids", "exclude", "log_q"]
    towers, given, _ = next(
        one
        for one in iter(lambda: random_pairs(rng, names), None)
        if len(one[0][2]) > 1 < len(one[0][0]) - 2
    )
    return [own.float().to(device) for own in towers], {k: v.to(device) for k, v in given.items()}


@compiles
@pytest.mark.parametrize("queue", [0, 6])
def test_everything_compiles_to_one_graph_and_keeps_its_digits_under_autocast(queue):
    (towers, given), results = full_call(), []
    for wrap in (
        (lambda own: own),
        lambda own: torch.compile(own, fullgraph=True, backend="aot_eager"),
    ):
        torch.compiler.reset()
        clip, supcon = wrap(CLIPLoss(duplicates="mask", queue=queue)), wrap(SupConLoss(queue=queue))

        def loss(u, v, hard, clip=clip, supcon=supcon):
            return clip(u, v, negatives=hard, **given) + supcon(
                u, given["ids"] % 2, within=given["query_ids"] % 2
            )

        with torch.autocast("cpu", enabled=bool(results)):
            results.append([value_and_gradients(loss, *towers) for _ in range(3)])
    assert_close(*results)


def test_nothing_waits_for_the_device():
    (u, v, hard), given = full_call("meta")
    clip, supcon = CLIPLoss(queue=4), SupConLoss(queue=4)
    for _ in range(2):
        with small_tiles(3):
            loss = clip(u.requires_grad_(), v, negatives=hard, **given)
            (loss + supcon(u, given["ids"], within=given["query_ids"])).backward()
    assert u.grad.shape == u.shape


def test_a_restored_queue_keeps_its_ids_its_log_q_and_its_groups():
    (u, v, _), ids = full_call()[0], [*"abcabc"]
    calls = {
        CLIPLoss: lambda loss: loss(
            u, v, ids[: len(u)], query_ids=ids[::-1][: len(u)], log_q=u[:, 0]
        ),
        SupConLoss: lambda loss: loss(u, ids[: len(u)], within=[*"xxyyxy"][: len(u)]),
    }
    for kind, call in calls.items():
        first, second = kind(queue=9), kind(queue=9)
        without = call(first)
        second.load_state_dict(first.state_dict())
        assert call(second) == call(first) != without


def test_a_batch_with_a_nan_does_not_spoil_the_queue_of_pairs():
    criterion = CLIPLoss(1, queue=8)
    assert criterion(E[:2] * math.nan, E[:2], [0, 1], log_q=[0, 0]).isnan()
    assert criterion(E[:3], E[:3], [0, 1, 2], log_q=[0, 0, 0]).item() == pytest.approx(0.551445)
    assert criterion.last_batch.collapsed == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"exclude": torch.ones(3, 3).bool()}, r"shape \(3, 5\).*got \(3, 3\)"),
        ({"exclude": torch.ones(3, 5)}, "must hold booleans"),
        ({"log_q": [0, 0, 0]}, r"shape \(5,\).*got \(3,\)"),
        ({"log_q": [0, 0, 0, -math.inf, 0]}, "log_q.*row 3"),
        ({"negative_ids": [0, 1]}, "ids is missing"),
        ({"ids": [0, 1, 2], "negative_ids": [0]}, "2 negatives, but negative_ids has 1"),
        ({"ids": [0, 1, 2], "negative_ids": torch.tensor([0, -1])}, "often means no id"),
        ({"query_ids": [0, 1]}, "3 pairs, but query_ids has 2"),
        ({"query_ids": torch.tensor([0, 1, math.nan])}, "query_ids has missing"),
    ],
)
def test_bad_input_to_clip_names_its_cause(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CLIPLoss()(E[:3], E[:3], negatives=E[:2], **keywords)


def test_bad_groups_name_their_cause():
    criterion = SupConLoss(queue=4)
    with pytest.raises(ValueError, match="3 samples, but within has 2"):
        criterion(E[:3], [0, 0, 1], within=[0, 1])
    with pytest.raises(ValueError, match="within has missing values"):
        criterion(E[:3], [0, 0, 1], within=torch.tensor([0, 0, math.nan]))
    criterion(E[:3], [0, 0, 1])
    with pytest.raises(ValueError, match="came without within"):
        criterion(E[:3], [0, 0, 1], within=[0, 0, 0])
