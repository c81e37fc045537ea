"""The training losses, forward and backward in float32, on a GPU too if there is one."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterator

import torch
from pytorch_metric_learning import losses as pml
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid, normalize
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.measure import Row, duration, mebibytes, race, timed
from cl_geometry.training import (
    CLIPLoss,
    NTXentLoss,
    SigLIPLoss,
    SoftSupConLoss,
    SupConLoss,
    XCLRLoss,
    YAwareLoss,
)

ROWS, DIM, CLASSES, TEMPERATURE = 4_096, 128, 100, 0.1
TOWER_DIM, QUEUE = 512, 16_384
Loss = Callable[[Tensor, Tensor], Tensor]
Inputs = tuple[Tensor, Tensor]  # z and its labels, or the two towers


def batch(rows: int, device: str, dim: int = DIM) -> Inputs:
    z = torch.randn(rows, dim, device=device, requires_grad=True)
    return z, torch.randint(CLASSES, (rows,), device=device)


def pairs(rows: int, device: str, dim: int = TOWER_DIM) -> Inputs:
    u = torch.randn(rows, dim, device=device)
    return u.requires_grad_(), (u + 3 * torch.randn_like(u)).detach().requires_grad_()


def step(loss: Loss, *inputs: Tensor) -> Callable[[], float]:
    def run() -> float:
        value = loss(*inputs)
        gradients = torch.autograd.grad(value, [each for each in inputs if each.requires_grad])
        return (value + 0 * gradients[-1][0, 0]).item()  # waits for the device

    return run


def speed_up(ours: Loss, peer: Loss, inputs: Inputs, name: str, rounds: int = 11) -> str:
    steps = step(ours, *inputs), step(peer, *inputs)
    torch.testing.assert_close(steps[0](), steps[1](), rtol=1e-5, atol=0)
    own, other = race(*steps, rounds)
    return f"{other / own:.1f}× faster than {name} ({duration(own)} against {duration(other)})"


def against_products(loss: Loss, inputs: Inputs, rounds: int = 21) -> str:
    points = inputs[0].detach()
    table = points.new_empty(len(points), len(points))

    def three_products() -> float:
        for _ in range(3):
            torch.mm(points, points.T, out=table)  # allocating the table is not arithmetic
        return table[0, 0].item()

    own, products = race(step(loss, *inputs), three_products, rounds)
    times = f"{duration(own)} against {duration(products)}"
    return f"{own / products:.2f}× three matrix products ({times})"


def dense(z: Tensor, log_weights: Tensor) -> Tensor:
    itself, unit = torch.eye(len(z), dtype=torch.bool, device=z.device), normalize(z)
    p = log_weights.masked_fill(itself, -torch.inf).softmax(dim=1)
    log_q = (unit / TEMPERATURE @ unit.T).masked_fill(itself, -1e9).log_softmax(dim=1)
    return -(p * log_q).sum() / len(z)


def dense_y_aware(z: Tensor, y: Tensor) -> Tensor:
    return dense(z, -0.5 * (y[:, None] - y) ** 2)


def dense_xclr(z: Tensor, embeddings: Tensor) -> Tensor:
    unit = normalize(embeddings)
    return dense(z, unit / 0.1 @ unit.T)


def dense_supcon(z: Tensor, labels: Tensor, queue: Inputs | None = None) -> Tensor:
    """SupCon as it is usually written. A queue's rows have unit length already."""
    unit = normalize(z)
    rows, every = (unit, labels)
    if queue is not None:
        rows, every = torch.cat([unit, queue[0]]), torch.cat([labels, queue[1]])
    itself = torch.eye(len(z), len(rows), dtype=torch.bool, device=z.device)
    positives = (labels[:, None] == every) & ~itself
    log_q = (unit / TEMPERATURE @ rows.T).masked_fill(itself, -1e9).log_softmax(dim=1)
    return -((positives * log_q).sum(dim=1) / positives.sum(dim=1).clamp(min=1)).mean()


def dense_clip(u: Tensor, v: Tensor) -> Tensor:
    """open_clip's formula, which takes a product for each direction, after normalising."""
    u, v, partners = normalize(u), normalize(v), torch.arange(len(u), device=u.device)
    by_rows, by_columns = u / 0.07 @ v.T, v / 0.07 @ u.T
    return (cross_entropy(by_rows, partners) + cross_entropy(by_columns, partners)) / 2


def dense_siglip(u: Tensor, v: Tensor) -> Tensor:
    signs = 2 * torch.eye(len(u), device=u.device) - 1
    return -logsigmoid(signs * (10 * normalize(u) @ normalize(v).T - 10)).sum() / len(u)


def _peak_growth(
    loss: Loss, draw: Callable[..., Inputs], rows: int, dim: int, device: str
) -> tuple[float, float]:
    step(loss, *draw(64, device, dim))()  # loads the libraries' code
    work = step(loss, *draw(rows, device, dim))
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        seconds, _ = timed(work)
        return (torch.cuda.max_memory_allocated() - before) / 2**20, seconds

    before = mebibytes("VmRSS")
    seconds, _ = timed(work)
    return mebibytes("VmHWM") - before, seconds


def extra_memory(*arguments: object) -> tuple[float, float]:
    """The MiB by which one step raises the peak of a new process, and its seconds. Linux only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_peak_growth, arguments)


def memory_share(ours: Loss, peer: Loss, *arguments: object) -> str:
    (own, _), (other, _) = (extra_memory(loss, *arguments) for loss in (ours, peer))
    return f"1/{other / own:.1f} of the other's ({own:.0f} MiB against {other:.0f} MiB)"


def large_batch(*arguments: object) -> str:
    own, seconds = extra_memory(*arguments)
    return f"{own:.0f} MiB extra, in {duration(seconds)}"


class Operations(TorchDispatchMode):
    """A count of the dispatched operations, but for views, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += not operation.is_view
        return operation(*arguments, **(keywords or {}))


def operations(loss: Loss, *inputs: Tensor) -> int:
    with Operations() as counted:
        loss(*inputs).backward()
    return counted.count


def one_tower(device: str) -> Iterator[Row]:
    inputs = z, _ = batch(ROWS, device)
    ours, peer = SupConLoss(TEMPERATURE), pml.SupConLoss(TEMPERATURE)
    yield "SupCon, 4,096 rows", speed_up(ours, peer, inputs, "the peer")
    fresh = SupConLoss(TEMPERATURE), pml.SupConLoss(TEMPERATURE)
    yield "its extra memory", memory_share(*fresh, batch, ROWS, DIM, device)
    yield "its time", against_products(ours, inputs)
    yield "the same at τ = 0.001", against_products(SupConLoss(0.001), inputs)
    yield "the same under euclidean", against_products(SupConLoss(1, "euclidean"), inputs)
    yield "SupCon, 256 rows", speed_up(ours, peer, batch(256, device), "the peer", rounds=201)

    y, embeddings = torch.randn(ROWS, device=device), torch.randn(ROWS, 384, device=device)
    formula = "the dense formula"
    yield "y-Aware, 4,096 rows", speed_up(YAwareLoss(), dense_y_aware, (z, y), formula)
    yield "X-CLR, 4,096 rows", speed_up(XCLRLoss(), dense_xclr, (z, embeddings), formula)
    yield "SupCon, 65,536 rows", large_batch(SupConLoss(TEMPERATURE), batch, 65_536, DIM, device)


def with_a_queue(device: str) -> Iterator[Row]:
    ours, earlier = SupConLoss(TEMPERATURE, queue=QUEUE), []
    with torch.no_grad():
        for _ in range(QUEUE // 256):
            earlier.append(batch(256, device))
            ours(*earlier[-1])
    queue = (
        normalize(torch.cat([z.detach() for z, _ in earlier])),
        torch.cat([y for _, y in earlier]),
    )
    places = itertools.cycle(range(0, QUEUE, 256))

    def peer(z: Tensor, labels: Tensor) -> Tensor:
        loss, place = dense_supcon(z, labels, queue), next(places)
        for held, new in zip(queue, (normalize(z.detach()), labels), strict=True):
            held[place : place + len(new)] = new  # overwrites the oldest rows
        return loss

    figure = speed_up(ours, peer, batch(256, device), "the dense formula", rounds=41)
    yield "SupCon, 256 rows and a queue of 16,384", figure


def two_towers(device: str) -> Iterator[Row]:
    inputs, formula = pairs(ROWS, device), "open_clip's formula"
    yield "CLIP, 4,096 pairs, d = 512", speed_up(CLIPLoss(), dense_clip, inputs, formula, 7)
    yield "its extra memory", memory_share(CLIPLoss(), dense_clip, pairs, ROWS, TOWER_DIM, device)
    yield "its time", against_products(CLIPLoss(), inputs, 11)
    yield "the same at τ = 0.01", against_products(CLIPLoss(0.01), inputs, 11)
    ids = torch.randint(ROWS, (ROWS,), device=device)
    yield "the same with ids", against_products(CLIPLoss(), (*inputs, ids), 11)
    yield "SigLIP, 4,096 pairs, d = 512", speed_up(SigLIPLoss(), dense_siglip, inputs, formula, 7)
    yield "its time", against_products(SigLIPLoss(), inputs, 11)


def many_pairs(device: str) -> Iterator[Row]:
    for name, loss in ("CLIP", CLIPLoss()), ("SigLIP", SigLIPLoss()):
        yield f"{name}, 65,536 pairs, d = 128", large_batch(loss, pairs, 65_536, DIM, device)


def launches() -> Iterator[Row]:
    """Operations for a batch of one tile. The meta device takes a GPU's path, and does no work."""
    z, labels = batch(256, "meta")
    own, plain = (operations(loss, *batch(256, "meta")) for loss in (SupConLoss(), dense_supcon))
    yield "operations of SupCon, 256 rows", f"{own}, against {plain} for the dense formula"
    for learned in False, True:
        calls = {
            "SupCon": (SupConLoss, (z, labels)),
            "Soft SupCon": (SoftSupConLoss, (z, labels)),
            "NT-Xent": (NTXentLoss, pairs(256, "meta")),
            "y-Aware": (YAwareLoss, (z, labels.float())),
            "X-CLR": (XCLRLoss, (z, z.detach())),
            "CLIP": (CLIPLoss, pairs(256, "meta")),
            "SigLIP": (SigLIPLoss, pairs(256, "meta")),
        }
        counts = []
        for name, (kind, inputs) in calls.items():
            z.grad = None
            counts.append(
                f"{name} {operations(kind(learn_temperature=learned).to('meta'), *inputs)}"
            )
        yield "the same with a learned τ" if learned else "those of each loss", ", ".join(counts)


def on(device: str) -> Iterator[Row]:
    torch.manual_seed(0)
    for rows in one_tower, with_a_queue, two_towers, many_pairs:
        yield from rows(device)


def on_any_gpu(rows: Callable[[str], Iterator[Row]]) -> Iterator[Row]:
    if torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        yield from ((f"{name}: {work}", figure) for work, figure in rows("cuda"))


def run() -> Iterator[Row]:
    yield from on("cpu")
    yield from launches()
    yield from on_any_gpu(on)
