"""Two real gloo processes under DDP, against one process on the whole batch.

torchrun runs this file as a script: each rank saves what it got, and the tests read that.
"""

import datetime
import gc
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry.training import (
    CLIPLoss,
    DeltaNWJLoss,
    ListwiseLoss,
    NTXentLoss,
    SigLIPLoss,
    SupConLoss,
    WeightedInfoNCELoss,
    YAwareLoss,
    cached_backward,
)
from tests.training.losses.cases import (
    PAIR_LABELS,
    PAIRS,
    PAIRS_LOSS,
    TOWERS,
    case,
    small_tiles,
    tower_case,
)
from tests.training.two_ranks import torchrun

pytestmark = pytest.mark.slow

TILTED = torch.tensor([[1, 0, 0], [0.6, 0.8, 0], [0, 1, 0], [0, 0.6, 0.8]]).double()
NOISE = torch.tensor(np.random.default_rng(0).normal(size=(9, 2, 3)))


def scheme(name, metric, split):
    settings = {"metric": metric, "gather_distributed": True, "learn_temperature": split == 4}
    module, labels, _ = case(name, 9, np.random.default_rng(0), **settings)
    return module, NOISE, labels, split


def classes(z, labels, split):
    return SupConLoss(1, gather_distributed=True), z.double(), [labels], split


class Calling(torch.nn.Module):
    """A loss under the call ``(z, *labels)``, which ``call`` turns into the loss's own."""

    def __init__(self, loss, call):
        super().__init__()
        self.loss, self.call = loss, call

    def forward(self, z, *labels):
        return self.call(self.loss, z, *labels)

    @property
    def last_batch(self):
        return self.loss.last_batch


def towers(name, split):
    settings = {"gather_distributed": True, "learn_temperature": split == 4}
    module, ids = tower_case(name, 9, np.random.default_rng(0), **settings)
    hard = torch.arange(9) > 6  # Only the second rank has hard negatives, and then not always.

    def call(loss, z, hard, *ids):
        negatives = {"negatives": z[hard, 0].flip(1)} if hard.any() and name[0] != "s" else {}
        return loss(z[:, 0], z[:, 1], *ids, **negatives)

    return Calling(module, call), NOISE, [hard] + [ids] * (ids is not None), split


def weighted(call, *labels):
    module = WeightedInfoNCELoss(gather_distributed=True, learn_temperature=True)
    return Calling(module, call), NOISE, labels, 4


def weighted_scenarios():
    rng, weights = np.random.default_rng(0), clg.weights
    square, judged = rng.uniform(size=(18, 18)), rng.uniform(size=(9, 9)) * np.tri(9, k=-3)
    judged[3:5] = 0  # The towers have unequal numbers of anchors.
    own = {
        "a product of own labels": weighted(
            lambda loss, z, site, tags: loss(z, weights.soft_supcon(site) * weights.jaccard(tags)),
            list("abcabddce"),
            rng.integers(2, size=(9, 3)),
        ),
        "own views": weighted(lambda loss, z: loss(z, weights.ntxent(len(z)))),
        "the whole matrix": weighted(lambda loss, z: loss(z, torch.tensor(square))),
        "the whole labels": weighted(lambda loss, z: loss(z, weights.supcon(list("abcabddce")))),
    }
    for options in {"direction": "both"}, {"direction": "columns"}, {"bias": -1}:
        W = weights.two_tower(judged, **options)
        own[f"judgements, {options}"] = weighted(lambda loss, z, W=W: loss(z.unbind(1), W))
    return own


def queue_scenarios():
    """``step`` calls a loss three times, so the later calls meet the rows of the earlier ones."""
    options = {"gather_distributed": True, "queue": 7}
    ages = torch.tensor([1, 2, math.nan, 3, 2, 1, math.nan, 4, 2])
    return {
        "a queue of classes": (
            SupConLoss(ignore_label="?", **options),
            NOISE,
            [list("???abcab?")],
            3,
        ),
        "a queue of ages": (YAwareLoss(ignore_label=math.nan, **options), NOISE, [ages], 3),
        "a queue of views": (NTXentLoss(learn_temperature=True, **options), NOISE, [], 5),
    }


def left_out_scenarios():
    """Each pair brings one hard negative, which is often the positive of another rank's pair."""
    rng, gathered = np.random.default_rng(0), {"gather_distributed": True}
    numbers = torch.tensor(rng.integers(5, size=(3, 9)))
    texts = [[f"d{k}" for k in own] for own in numbers.tolist()]
    log_q, teacher = torch.tensor(rng.normal(size=(9, 2))), torch.tensor(rng.uniform(size=(9, 2)))

    def mined(loss, z, ids, queries, negatives, *log_q):
        given = {"query_ids": queries, "negative_ids": negatives}
        given |= {"log_q": log_q[0].T.flatten()} if log_q else {}
        return loss(z[:, 0], z[:, 1], ids, negatives=z[:, 0].flip(1), **given)

    def by_rank(loss, z, places):
        """A mask covers the pairs of one rank, so this one leaves out none across ranks."""
        rank, odd = places >= 4, places % 2 == 1
        own = (rank[:, None] == rank) & odd[:, None] & (places[:, None] != places)
        return loss(z[:, 0], z[:, 1], negatives=-z[:, 0], exclude=torch.cat([own, own], dim=1))

    def lists(loss, z, weights):
        return loss(z[:, 0].flip(1), z, weights * (weights > 0.4), exclude=weights > 0.9)

    def grouped(loss, z, labels, sites):
        return loss(z, labels, within=sites)

    def grouped_weights(loss, z, labels, sites):
        return loss(z, clg.weights.within(clg.weights.soft_supcon(labels), sites))

    calls = {
        "mined ids": (CLIPLoss(learn_temperature=True, **gathered), mined, [*numbers]),
        "mined texts": (CLIPLoss(duplicates="mask", **gathered), mined, [*texts, log_q]),
        "a queue of pairs": (CLIPLoss(queue=7, **gathered), mined, [*texts, log_q]),
        "a queue of masked pairs": (
            CLIPLoss(0.5, "rows", "mask", metric="dot", queue=12, **gathered),
            mined,
            [*numbers],
        ),
        "mined sigmoids": (SigLIPLoss(**gathered), mined, texts),
        "masks": (CLIPLoss(**gathered), by_rank, [torch.arange(9)]),
        "lists": (ListwiseLoss(learn_temperature=True, **gathered), lists, [teacher]),
        "sites": (SupConLoss(**gathered), grouped, [numbers[0] % 2, texts[1]]),
        "a queue of sites": (YAwareLoss(queue=7, **gathered), grouped, [log_q, numbers[1] % 2]),
        "weights within sites": (WeightedInfoNCELoss(**gathered), grouped_weights, texts[:2]),
    }
    return {
        name: (Calling(loss, call), NOISE, labels, 4)
        for name, (loss, call, labels) in calls.items()
    }


def scenarios():
    """A loss, the whole batch with its labels, and how many samples rank 0 has."""
    return (
        {
            "tilted": classes(TILTED, torch.tensor(PAIR_LABELS), 2),
            "a class on each rank": classes(PAIRS, PAIR_LABELS, 2),
            "positives only across ranks": classes(TILTED, ["b", "a", "a", "b"], 2),
            "a rank with no anchor": classes(
                NOISE[:, 0], [2**60 + k for k in [7, 8, 9, *[0] * 6]], 3
            ),
            "labels of mixed types": classes(NOISE[:, 0], [1, "1", 2, 2, "1", 1, 1, 2, "x"], 3),
        }
        | {
            f"{name}, {metric}, {split} of 9": scheme(name, metric, split)
            for name in ["supcon", "soft_supcon", "ntxent", "epanechnikov", "xclr"]
            for metric, split in [("cosine", 4), ("euclidean", 8), ("cosine", 0)]
        }
        | {f"{name}, {split} of 9": towers(name, split) for name in TOWERS for split in (4, 9)}
        | weighted_scenarios()
        | queue_scenarios()
        | left_out_scenarios()
    )


def step(module, z, labels, wrap):
    encoder = torch.nn.Linear(3, 3, bias=False, dtype=torch.float64)
    torch.nn.init.eye_(encoder.weight)
    model = wrap(encoder)
    loss = module(model(z), *labels)
    loss.backward()
    module(model(z + 1), *labels).backward()
    with torch.no_grad():
        evaluated = module(encoder(z), *labels)
    gradients = [parameter.grad for parameter in (encoder.weight, *module.parameters())]
    return [loss.detach(), evaluated, list(module.last_batch), gradients]


def pair_step(z, wrap):
    """The loss on pairs, and the gradients of the encoder and of the loss's own parameters."""
    torch.manual_seed(0)
    encoder = torch.nn.Linear(3, 3).double()
    module = DeltaNWJLoss(3, learn_scales=True, gather_distributed=True).double()
    model = wrap(encoder)
    loss = module(*model(z).unbind(1))
    loss.backward()
    return [loss.detach(), *(p.grad for p in (*encoder.parameters(), *module.parameters()))]


def cached_step(z, wrap):
    """The ranks have unequal numbers of chunks, and one encoder serves both towers."""
    torch.manual_seed(0)
    encoder, loss = torch.nn.Linear(3, 3).double(), CLIPLoss(gather_distributed=True)
    value = cached_backward(wrap(encoder), z.unbind(1), loss, chunk_size=2)
    return [value, *(parameter.grad for parameter in encoder.parameters())]


def sharded_steps(z, shard):
    """Three steps of the manual's FSDP recipe, with each kind of scalar that a loss learns."""
    torch.manual_seed(0)
    losses = torch.nn.ModuleList(
        [
            SigLIPLoss(learn_temperature=True, gather_distributed=True),
            DeltaNWJLoss(3, gather_distributed=True),
        ]
    )
    model = Calling(
        torch.nn.ModuleList([torch.nn.Linear(3, 3), losses]),
        lambda parts, z: sum(loss(*parts[0](z).unbind(1)) for loss in parts[1]),
    ).double()
    if shard:
        fully_shard(model, ignored_params=set(losses.parameters()))
    optimiser, values = torch.optim.SGD(model.parameters(), 0.01, foreach=False), []
    for _ in range(3):
        optimiser.zero_grad()
        values.append(model(z))
        values[-1].backward()
        optimiser.step()
    return [value.detach() for value in (*values, *losses.parameters())]


def refusals(rank):
    supcon, y_aware = SupConLoss(gather_distributed=True), YAwareLoss(gather_distributed=True)
    clip, any_weights = (kind(gather_distributed=True) for kind in (CLIPLoss, WeightedInfoNCELoss))
    calls = [
        lambda: supcon(PAIRS, PAIR_LABELS[rank:]),
        lambda: supcon(PAIRS, torch.tensor([0, 0, 1, math.nan if rank else 1])),
        lambda: y_aware(PAIRS, torch.tensor([0, 0, 1, math.nan if rank else 1])),
        lambda: supcon(PAIRS[:, rank:], PAIR_LABELS),
        lambda: supcon(PAIRS[:0], []),
        lambda: clip(PAIRS, PAIRS[rank:]),
        lambda: clip(PAIRS, PAIRS, None if rank else PAIR_LABELS),
        lambda: any_weights(PAIRS, torch.ones(8 - 4 * rank, 8 - 4 * rank)),
        lambda: any_weights((PAIRS, PAIRS), clg.weights.clip(4)),
        lambda: any_weights(NOISE, clg.weights.supcon([0, 1] * 9)),
    ]
    messages = []
    for call in calls:
        with pytest.raises(ValueError, match=r"\w") as refusal:
            call()
        messages.append(str(refusal.value))
    return messages


def work(folder):
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    rank, results = dist.get_rank(), {}
    results["refusals"] = refusals(rank)
    compiled = torch.compile(SupConLoss(1, gather_distributed=True), backend="eager")
    results["compiled"] = step(
        compiled, TILTED[2 * rank :][:2], [torch.tensor([rank] * 2)], DistributedDataParallel
    )
    results["not gathered"] = SupConLoss(1)(PAIRS, [0, rank, 1, 1 - rank]).item()
    results["pairs"] = pair_step(NOISE[3:] if rank else NOISE[:3], DistributedDataParallel)
    results["cached"] = cached_step(NOISE[3:] if rank else NOISE[:3], DistributedDataParallel)
    results["sharded"] = sharded_steps(NOISE[3:] if rank else NOISE[:3], shard=True)
    for name, (module, z, labels, split) in SCENARIOS.items():
        own = slice(split, None) if rank else slice(split)
        with small_tiles(3):
            results[name] = step(module, z[own], [y[own] for y in labels], DistributedDataParallel)
    torch.save(results, Path(folder, f"{rank}.pt"))
    gc.collect()  # A DDP module that outlives its process group can hang at exit.
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(__name__, folder)
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(2)]


SCENARIOS = scenarios()


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_rank_gets_the_loss_and_gradient_of_one_process(name, ranks):
    module, z, labels, _ = SCENARIOS[name]
    expected = step(module, z, labels, lambda encoder: encoder)
    for results in ranks:
        assert_close(results[name][:3], expected[:3], rtol=1e-12, atol=1e-12)
        assert_close(results[name][3][0], expected[3][0], rtol=1e-12, atol=1e-12)
        assert_close(results[name][3][1:], expected[3][1:])  # of a float32 log τ


def test_a_loss_on_pairs_has_the_gradients_of_one_process(ranks):
    for results in ranks:
        assert_close(results["pairs"], pair_step(NOISE, lambda e: e), rtol=1e-12, atol=1e-12)


def test_cached_gradients_are_those_of_one_process(ranks):
    for results in ranks:
        assert_close(results["cached"], cached_step(NOISE, lambda e: e), rtol=1e-12, atol=1e-12)


def test_scalars_that_fsdp_ignores_are_trained_as_in_one_process(ranks):
    for results in ranks:
        assert_close(results["sharded"], sharded_steps(NOISE, shard=False))


def test_known_values(ranks):
    assert ranks[0]["tilted"][0].item() == pytest.approx(0.946015, abs=1e-6)
    assert ranks[1]["a class on each rank"][0].item() == pytest.approx(PAIRS_LOSS)
    assert_close(ranks[0]["compiled"], ranks[0]["tilted"])
    alone = [results["not gathered"] for results in ranks]
    assert alone == pytest.approx([PAIRS_LOSS, PAIRS_LOSS + 1])


def test_bad_input_on_one_rank_raises_on_all(ranks):
    assert ranks[0]["refusals"] == ranks[1]["refusals"]
    causes = ["on rank 1: z has 4 samples, but labels has 3", "on rank 1: labels has missing"]
    causes += ["y has missing", "(4, 1, 3), (4, 1, 2)", "no samples on any rank"]
    causes += ["on rank 1: u has 4 rows, but v has 3", "but rank 1 has none"]
    causes += [
        "rank 1's W has shape (4, 4)",
        "needs weights of shape (8, 8)",
        "or the views of one",
    ]
    for cause, message in zip(causes, ranks[0]["refusals"], strict=True):
        assert cause in message


if __name__ == "__main__":
    work(sys.argv[1])
