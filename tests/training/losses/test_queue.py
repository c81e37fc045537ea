"""``queue=`` and ``ignore_label=``, against the dense formula on the rows that should count."""

import io
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_metric_learning import losses as pml
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import cl_geometry as clg
from cl_geometry.training import NTXentLoss, SoftSupConLoss, SupConLoss, XCLRLoss, YAwareLoss
from tests.strategies import generators, log_uniform, metrics
from tests.training.losses.cases import (
    PAIR_LABELS,
    PAIRS,
    PAIRS_LOSS,
    SCHEMES,
    case,
    compiles,
    dense_loss,
    small_tiles,
    value_and_gradient,
    value_and_gradients,
)

Z = torch.tensor(np.random.default_rng(0).normal(size=(4, 6, 3)))
LABELS = torch.tensor(
    [[0, 0, 1, 1, 2, 3], [3, 1, 1, 4, 2, 5], [5, 5, 0, 6, 7, 2], [7, 6, 6, 0, 1, 4]]
)
edges = st.integers(2, 16)


@pytest.mark.parametrize("scheme", ["supcon", "soft_supcon", "ntxent", "epanechnikov", "xclr"])
@settings(max_examples=8)
@given(st.integers(1, 14), metrics, log_uniform(0.001, 2), st.booleans(), edges, generators)
def test_the_last_rows_are_candidates(scheme, queue, metric, tau, learned, edge, rng):
    module, labels, W = case(scheme, 9, rng, metric=metric, temperature=tau, queue=queue)
    z, samples = torch.tensor(rng.normal(size=(9, 2, 3))), np.arange(9).repeat(2)
    for first in 0, 3, 6:
        own, queued = slice(first, first + 3), slice(max(2 * first - queue, 0), 2 * first)

        def ours(z, learned_tau):
            module.temperature = learned_tau if learned else tau
            return module(z, *[y[own] for y in labels]) + 0 * learned_tau  # noqa: B023

        def dense(rows, learned_tau):
            index = np.append(samples[2 * first :][:6], samples[queued])  # noqa: B023
            rows = torch.cat([rows.flatten(0, 1), z.flatten(0, 1)[queued]])  # noqa: B023
            loss = dense_loss(rows, W[index], metric, learned_tau if learned else tau, anchors=6)
            return loss + 0 * learned_tau

        inputs = z[own], torch.tensor(tau, dtype=torch.float64)
        with small_tiles(edge):
            found = value_and_gradients(ours, *inputs)
        expected = value_and_gradients(dense, *inputs)
        assert_close(found[:2], expected[:2], rtol=1e-9, atol=1e-11 / tau)
        assert_close(found[2], expected[2], rtol=1e-9, atol=1e-10 / tau**2)
        candidates = 5 + queued.stop - queued.start
        assert module.last_batch[-2:] == pytest.approx((math.log(candidates), 6))


def test_a_queue_is_the_cross_batch_memory_of_pytorch_metric_learning():
    """Its memory holds the batch too, and so is a batch longer."""
    ours, peer = SupConLoss(queue=12), pml.CrossBatchMemory(pml.SupConLoss(0.1), 3, memory_size=18)
    for z, labels in zip(Z, LABELS, strict=True):
        assert_close(ours(z, labels), peer(z, labels))


@pytest.mark.parametrize(
    "held",
    [
        lambda labels, step: [f"class {label}" for label in labels.tolist()],
        lambda labels, step: [(label, "x") for label in labels.tolist()],
        lambda labels, step: [2**70 + label for label in labels.tolist()],
        lambda labels, step: labels.numpy() / 2,
        lambda labels, step: [labels, labels.tolist(), labels.int(), labels.double().numpy()][step],
    ],
    ids=["text", "tuples", "huge", "halves", "changing"],
)
def test_a_class_is_known_again_in_a_later_batch(held):
    ours, plain = SupConLoss(queue=15), SupConLoss(queue=15)
    for step, (z, labels) in enumerate(zip(Z, LABELS, strict=True)):
        assert_close(ours(z, held(labels, step)), plain(z, labels))


def test_only_training_fills_the_queue():
    module, alone = SupConLoss(queue=6, learn_temperature=True), SupConLoss(learn_temperature=True)
    z = Z[0].clone()
    module(z, LABELS[0])
    z.zero_()  # The queue has its own copy.
    twin, expected = pickle.loads(pickle.dumps(module)), module.eval()(Z[1], LABELS[1])
    W = clg.weights.supcon(LABELS[[1, 0]].ravel())
    assert_close(expected, dense_loss(Z[[1, 0]].flatten(0, 1), W, "cosine", 0.1, 6))
    assert module(Z[1], LABELS[1]) == expected == twin(Z[1], LABELS[1])
    module.reset_queue()
    assert module(Z[1], LABELS[1]) == alone(Z[1], LABELS[1])
    assert "queue=6" in repr(module)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("kind", [SupConLoss, SoftSupConLoss, YAwareLoss])
def test_a_batch_that_overflowed_does_not_spoil_the_next(kind, metric):
    ours, spared = kind(metric=metric, queue=12), kind(metric=metric, queue=12)
    ours(Z[0], LABELS[0]), spared(Z[0], LABELS[0])
    assert ours(Z[1] / 0, LABELS[1]).isnan()
    after = [value_and_gradient(lambda z: each(z, LABELS[2]), Z[2]) for each in (ours, spared)]  # noqa: B023
    assert_close(*after)
    assert ours.last_batch == pytest.approx(spared.last_batch)


@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "ntxent"])
@settings(max_examples=6)
@given(st.sampled_from([-1, math.nan]), metrics, log_uniform(0.001, 2), edges, generators)
def test_ignored_samples_might_as_well_be_absent(scheme, ignored, metric, tau, edge, rng):
    options, seed = {"metric": metric, "temperature": tau, "queue": 9}, rng.integers(99)
    ours, [labels], _ = case(
        scheme, 7, np.random.default_rng(seed), ignore_label=ignored, **options
    )
    plain, _, _ = case(scheme, 7, np.random.default_rng(seed), **options)
    kept = torch.tensor(rng.permutation(7) < rng.integers(1, 8))
    z = torch.tensor(rng.normal(size=(7, 2, 3)))
    labels = labels.double() if math.isnan(ignored) else labels
    labels[~kept], z[~kept] = ignored, math.nan
    with small_tiles(edge):
        found = value_and_gradient(lambda z: ours(z, labels), z)
    expected = value_and_gradient(lambda z: plain(z[kept], labels[kept]), z)
    assert_close(found, expected, rtol=1e-9, atol=1e-11 / tau)
    assert not found[1][~kept].any()
    assert ours.last_batch == pytest.approx(plain.last_batch, rel=1e-9, abs=1e-11 / tau)


@pytest.mark.parametrize("kind", [SupConLoss, SoftSupConLoss, YAwareLoss])
def test_ignored_samples_stay_ignored_in_the_queue(kind):
    ours, plain = kind(queue=30, ignore_label=1), kind(queue=30)
    for z, labels in zip(Z, LABELS, strict=True):
        assert_close(ours(z, labels.tolist()), plain(z[labels != 1], labels[labels != 1]))


@pytest.mark.parametrize(
    ("module", "labels"),
    [
        (SupConLoss(1, ignore_label=-1), torch.tensor([-1, 0, 0, 255, 255]).short()),
        (SupConLoss(1, ignore_label=np.int64(9)), torch.tensor([9, 0, 0, 1, 1]).byte()),
        (SupConLoss(1, ignore_label=-1), np.array([[-1.0], [0], [0], [1], [1]])),
        (SupConLoss(1, ignore_label="?"), list("?aabb")),
        (SupConLoss(1, ignore_label=("a", 1)), [("a", 1), 0, 0, "1", "1"]),
        (SupConLoss(1, ignore_label=math.nan), [None, "a", "a", "b", "b"]),
        (SupConLoss(1, ignore_label=math.nan), pd.Series([pd.NA, *"aabb"], dtype="string")),
        (YAwareLoss(temperature=1, ignore_label=math.nan), [None, 20, 20, 60, 60]),
        (
            YAwareLoss(temperature=1, ignore_label=-9),
            [[20, -9], [20, 0], [20, 0], [60, 0], [60, 0]],
        ),
        (XCLRLoss(0.01, 1, ignore_label=0), torch.cat([0 * PAIRS[:1], PAIRS])),
    ],
)
def test_an_ignored_label_as_people_hold_it(module, labels):
    assert module(torch.cat([PAIRS[:1], PAIRS]), labels).item() == pytest.approx(PAIRS_LOSS)
    assert module.last_batch.anchors == 4


def test_a_byte_of_255_is_not_minus_one():
    labels = torch.tensor([0, 0, 255, 255], dtype=torch.uint8)
    assert SupConLoss(1, ignore_label=-1)(PAIRS, labels).item() == pytest.approx(PAIRS_LOSS)


@pytest.mark.parametrize("labels", [[-1] * 4, torch.full((4,), -1), torch.tensor([-1, -1, 3, -1])])
@pytest.mark.parametrize("kind", [SupConLoss, SoftSupConLoss, YAwareLoss])
@pytest.mark.parametrize("edge", [2, 4])
def test_a_batch_with_no_pair_left_warns_and_gives_zero(kind, labels, edge):
    module = kind(ignore_label=-1)
    with pytest.warns(UserWarning, match="no positive pair"), small_tiles(edge):
        loss, gradient = value_and_gradient(lambda z: module(z, labels), PAIRS)
    assert (loss.item(), gradient.any().item(), module.last_batch) == (0, False, (0, 0, 0, 0, 0))


@pytest.mark.parametrize("scheme", ["supcon", "soft_supcon", "gaussian", "xclr"])
def test_nothing_is_read_back_from_the_device(scheme):
    module, [labels], _ = case(scheme, 6, np.random.default_rng(0), queue=8, ignore_label=-1)
    for held in labels.to("meta"), labels.to("meta"):
        _, gradient = value_and_gradient(lambda z: module(z, held), Z[0].to("meta"))  # noqa: B023
    assert gradient.shape == Z[0].shape


@pytest.mark.slow
@compiles
def test_a_queue_and_an_ignored_label_compile_to_one_graph():
    torch.compiler.reset()
    ours, plain = (SupConLoss(queue=12, ignore_label=0) for _ in range(2))
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for z, labels in zip(Z, LABELS, strict=True):
        results = [value_and_gradient(lambda z: each(z, labels), z) for each in (compiled, plain)]  # noqa: B023
        assert_close(*results)


def after_a_batch(module, labels):
    module(PAIRS, labels)
    return module


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SupConLoss(queue=-1), "queue must be at least 0"),
        (lambda: NTXentLoss(queue=True), "queue must be an integer"),
        (lambda: SupConLoss(ignore_label=[1, 2]), "ignore_label must be one label, got a list"),
        (lambda: YAwareLoss(ignore_label="none"), "ignore_label must be a number"),
        (
            lambda: SupConLoss(ignore_label="?")(PAIRS, torch.ones(4)),
            r"'\?', but labels holds only",
        ),
        (lambda: SupConLoss(ignore_label=-1)(PAIRS, [-1, 0, None, 0]), "missing.*row 2"),
        (
            lambda: YAwareLoss(ignore_label=-1)(PAIRS, [-1, 0, math.nan, 0]),
            "y has missing.*row 2;?$",
        ),
        (
            lambda: after_a_batch(SupConLoss(queue=4), PAIR_LABELS)(PAIRS[:, :2], PAIR_LABELS),
            "embeddings of 3 columns.*reset_queue",
        ),
        (
            lambda: after_a_batch(YAwareLoss(queue=4), PAIRS)(PAIRS, PAIR_LABELS),
            "labels of 3 columns.*have 1",
        ),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def through_a_file(state):
    torch.save(safetensors.torch.load(safetensors.torch.save(state)), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        (SupConLoss, lambda step: torch.arange(6) % (2 + step)),
        (SupConLoss, lambda step: np.roll([*"abcabc"], step).tolist()),
        (SupConLoss, lambda step: [("site", (k + step) % 3) for k in range(6)]),
        (YAwareLoss, lambda step: torch.arange(6.0) / (1 + step)),
        (NTXentLoss, lambda step: Z[1] + step),
    ],
)
def test_a_restored_queue_gives_the_loss_of_an_unbroken_run(kind, labels):
    unbroken, resumed = (torch.nn.ModuleDict({"loss": kind(queue=9)}) for _ in "ab")
    for step in range(2):
        unbroken.loss(Z[step], labels(step))
    resumed.load_state_dict(through_a_file(unbroken.state_dict()))
    losses = [model.loss(Z[0] + 1, labels(2)).item() for model in (unbroken, resumed)]
    assert losses[0] == losses[1] != kind()(Z[0] + 1, labels(2)).item()


def test_a_state_loads_whether_it_or_the_module_has_no_queue():
    module, short, alone = SupConLoss(queue=12), SupConLoss(queue=6), SupConLoss()
    for step in range(2):
        module(Z[step], LABELS[step])
        short(Z[step], LABELS[step])
    expected, state = short.eval()(Z[0], LABELS[0]), module.state_dict()
    short.load_state_dict(state)
    assert short(Z[0], LABELS[0]) == expected
    short.reset_queue()
    short.load_state_dict(state | {"queue_version": torch.tensor(1)})
    assert short(Z[0], LABELS[0]) == expected
    alone.load_state_dict(state)
    module.load_state_dict({})
    assert module(Z[0], LABELS[0]) == alone(Z[0], LABELS[0])
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        module.load_state_dict(state | {"queue_version": torch.tensor(3)})
    with pytest.raises(ValueError, match="lacks queue_labels"):
        module.load_state_dict({k: v for k, v in state.items() if k != "queue_labels"})


def test_a_class_keeps_the_number_that_stored_queues_give_it():
    (module := SupConLoss(queue=2))(Z[0, :2], ["cat", "cat"])
    assert module.state_dict()["queue_labels"].unique().item() == -9_062_915_047_686_697_575


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_a_queue_raises_and_one_around_the_encoder_does_not(reentrant):
    def gradient(wrap):
        (module := SupConLoss(queue=6))(Z[0], LABELS[0])
        wrap(lambda z: module(z, LABELS[1]), z := Z[1].clone().requires_grad_()).backward()
        return z.grad

    with pytest.raises(RuntimeError, match="checkpoint the encoder"):
        gradient(lambda loss, z: checkpoint(loss, z, use_reentrant=reentrant))
    ours = gradient(lambda loss, z: loss(checkpoint(torch.tanh, z, use_reentrant=reentrant)))
    assert_close(ours, gradient(lambda loss, z: loss(z.tanh())))
