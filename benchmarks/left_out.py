"""The losses with ids and groups against the plain masked formulas, and ``cached_backward``."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from benchmarks.losses import (
    DIM,
    ROWS,
    TEMPERATURE,
    TOWER_DIM,
    batch,
    memory_share,
    on_any_gpu,
    pairs,
    speed_up,
)
from benchmarks.measure import Row, duration, mebibytes, race
from benchmarks.scale import in_new_process
from cl_geometry.training import CLIPLoss, SupConLoss, cached_backward

CHUNK, CHUNKS, TOKENS = 64, 8, 32


def mined(rows: int, device: str, dim: int = TOWER_DIM) -> tuple[Tensor, ...]:
    """Return u, v and the negatives, and the ids of their queries, documents and negatives."""
    hard = torch.randn(rows, dim, device=device, requires_grad=True)
    queries = torch.randint(rows // 2, (rows,), device=device)
    return *pairs(rows, device, dim), hard, queries, *torch.randint(rows, (2, rows), device=device)


def with_ids(
    direction: str, duplicates: str, u: Tensor, v: Tensor, hard: Tensor, *ids: Tensor
) -> Tensor:
    loss = CLIPLoss(0.05, direction, duplicates)
    return loss(u, v, ids[1], hard, query_ids=ids[0], negative_ids=ids[2])


def plain_with_ids(
    direction: str, duplicates: str, u: Tensor, v: Tensor, hard: Tensor, *ids: Tensor
) -> Tensor:
    """It takes one product for both directions, and reads its mask from one table of ids."""
    (queries, documents, negatives), count = ids, len(u)
    said = torch.zeros(count, count, dtype=torch.bool, device=u.device)
    said[queries, documents] = True
    relevant = said[queries][:, torch.cat([documents, negatives])]
    logits = normalize(u) / 0.05 @ normalize(torch.cat([v, hard])).T

    def side(logits: Tensor, relevant: Tensor) -> Tensor:
        if duplicates == "positive":
            return -((logits.log_softmax(1) * relevant).sum(1) / relevant.sum(1)).mean()
        others = relevant.clone().fill_diagonal_(False)
        return cross_entropy(
            logits.masked_fill(others, -torch.inf), torch.arange(count, device=u.device)
        )

    if direction == "rows":
        return side(logits, relevant)
    return (side(logits, relevant) + side(logits[:, :count].T, relevant[:, :count].T)) / 2


def within(z: Tensor, labels: Tensor, sites: Tensor) -> Tensor:
    return SupConLoss(TEMPERATURE)(z, labels, within=sites)


def plain_within(z: Tensor, labels: Tensor, sites: Tensor) -> Tensor:
    unit, kept = normalize(z), (sites[:, None] == sites).fill_diagonal_(False)
    positives = (labels[:, None] == labels) & kept
    log_q = (unit / TEMPERATURE @ unit.T).masked_fill(~kept, -1e9).log_softmax(dim=1)
    counts = positives.sum(dim=1)
    return -((positives * log_q).sum(dim=1) / counts.clamp(min=1)).sum() / counts.count_nonzero()


def ids_on(device: str) -> Iterator[Row]:
    torch.manual_seed(0)
    inputs, formula = mined(ROWS, device), "the plain masked formula"
    for options in itertools.product(("rows", "both"), ("mask", "positive")):
        losses = partial(with_ids, *options), partial(plain_with_ids, *options)
        yield f"CLIP with three ids, {', '.join(options)}", speed_up(*losses, inputs, formula, 21)
        yield "its extra memory", memory_share(*losses, mined, ROWS, TOWER_DIM, device)
    inputs = *batch(ROWS, device, DIM), torch.randint(4, (ROWS,), device=device)
    yield "SupCon within 4 sites, 4,096 rows", speed_up(within, plain_within, inputs, formula)


def _transformer(dropout: float) -> tuple[nn.Module, Tensor]:
    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(128, 4, 512, dropout, batch_first=True) for _ in range(4)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * TOKENS, 64))
    return model, torch.randn(2, CHUNKS * CHUNK, TOKENS, 128)


def _step(way: str, model: nn.Module, x: Tensor) -> float:
    """One chunk is the least that can be asked: one tower's activations for so many samples."""
    if way == "cached":
        return cached_backward(model, x.unbind(), CLIPLoss(), CHUNK).item()
    loss = CLIPLoss()(model(x[0]), model(x[1])) if way == "whole" else model(x[0, :CHUNK]).sum()
    loss.backward()
    return loss.item()


def _growth(way: str) -> float:
    model, x = _transformer(0.1)
    _step(way, model, x[:, :2])  # This loads the libraries' code, and allocates the gradients.
    before = mebibytes("VmRSS")
    _step(way, model, x)
    return mebibytes("VmHWM") - before


def _gradient_error(dropout: float) -> float:
    """With dropout, the peer draws its masks chunk by chunk too, but keeps all their graphs."""
    (model, x), gradients = _transformer(dropout), []
    for cached in True, False:
        torch.manual_seed(1)
        if cached:
            _step("cached", model, x)
        else:
            size = CHUNK if dropout else x.shape[1]
            CLIPLoss()(*(torch.cat([*map(model, own.split(size))]) for own in x)).backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
        model.zero_grad()
    return ((gradients[0] - gradients[1]).norm() / gradients[1].norm()).item()


def cached() -> Iterator[Row]:
    errors = f"{_gradient_error(0):.0e}, and {_gradient_error(0.1):.0e} with dropout"
    yield f"cached_backward on {CHUNKS} chunks of {CHUNK} pairs", f"relative error {errors}"
    own, chunk, whole = (in_new_process(_growth, way) for way in ("cached", "chunk", "whole"))
    yield "its extra memory", f"{own:.0f} MiB; one chunk takes {chunk:.0f}, the batch {whole:.0f}"
    own, whole = race(*(partial(_step, way, *_transformer(0.1)) for way in ("cached", "whole")), 7)
    yield "its time", f"{own / whole:.2f}× the batch's ({duration(own)} against {duration(whole)})"


def run() -> Iterator[Row]:
    yield from ids_on("cpu")
    yield from cached()
    yield from on_any_gpu(ids_on)
