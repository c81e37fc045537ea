"""The training losses, forward and backward in float32 at d = 128, on a GPU too if there is one."""

import multiprocessing
from collections.abc import Callable, Iterator

import torch
from pytorch_metric_learning import losses as pml
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.measure import Row, duration, mebibytes, race, timed
from cl_geometry.training import SupConLoss, XCLRLoss, YAwareLoss

ROWS, DIM, CLASSES, TEMPERATURE = 4_096, 128, 100, 0.1
Loss = Callable[[Tensor, Tensor], Tensor]


def batch(rows: int, device: str) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    z = torch.randn(rows, DIM, device=device, requires_grad=True)
    return z, torch.randint(CLASSES, (rows,), device=device)


def step(loss: Loss, z: Tensor, labels: Tensor) -> Callable[[], float]:
    def run() -> float:
        value = loss(z, labels)
        (gradient,) = torch.autograd.grad(value, z)
        return (value + 0 * gradient[0, 0]).item()  # waits for the device

    return run


def speed_up(ours: Loss, peer: Loss, z: Tensor, labels: Tensor, rounds: int = 11) -> str:
    steps = step(ours, z, labels), step(peer, z, labels)
    torch.testing.assert_close(steps[0](), steps[1](), rtol=1e-5, atol=0)
    own, other = race(*steps, rounds)
    name = "the peer" if isinstance(peer, pml.SupConLoss) else "the dense formula"
    return f"{other / own:.1f}× faster than {name} ({duration(own)} against {duration(other)})"


def against_products(loss: Loss, z: Tensor, labels: Tensor) -> str:
    points, table = z.detach(), z.new_empty(len(z), len(z))

    def three_products() -> float:
        for _ in range(3):
            torch.mm(points, points.T, out=table)  # allocating the table is not arithmetic
        return table[0, 0].item()

    own, products = race(step(loss, z, labels), three_products, rounds=21)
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


def _peak_growth(peer: bool, rows: int, device: str) -> tuple[float, float]:
    loss = (pml.SupConLoss if peer else SupConLoss)(TEMPERATURE)
    step(loss, *batch(64, device))()  # loads the libraries' code
    work = step(loss, *batch(rows, device))
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        seconds, _ = timed(work)
        return (torch.cuda.max_memory_allocated() - before) / 2**20, seconds

    before = mebibytes("VmRSS")
    seconds, _ = timed(work)
    return mebibytes("VmHWM") - before, seconds


def extra_memory(peer: bool, rows: int, device: str) -> tuple[float, float]:
    """The MiB by which one step raises the peak of a new process, and its seconds. Linux only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_peak_growth, (peer, rows, device))


def on(device: str) -> Iterator[Row]:
    z, labels = batch(ROWS, device)
    ours, peer = SupConLoss(TEMPERATURE), pml.SupConLoss(TEMPERATURE)
    yield "SupCon, 4,096 rows", speed_up(ours, peer, z, labels)
    (own, _), (other, _) = (extra_memory(is_peer, ROWS, device) for is_peer in (False, True))
    memory = f"1/{other / own:.0f} of the peer's ({own:.0f} MiB against {other:.0f} MiB)"
    yield "its extra memory", memory
    yield "its time", against_products(ours, z, labels)
    yield "the same at τ = 0.001", against_products(SupConLoss(0.001), z, labels)
    yield "the same under euclidean", against_products(SupConLoss(1, "euclidean"), z, labels)
    small = speed_up(ours, peer, *batch(256, device), rounds=201)
    yield "SupCon, 256 rows", small

    y, embeddings = torch.randn(ROWS, device=device), torch.randn(ROWS, 384, device=device)
    yield "y-Aware, 4,096 rows", speed_up(YAwareLoss(), dense_y_aware, z, y)
    yield "X-CLR, 4,096 rows", speed_up(XCLRLoss(), dense_xclr, z, embeddings)
    own, seconds = extra_memory(False, 65_536, device)
    yield "SupCon, 65,536 rows", f"{own:.0f} MiB extra, in {duration(seconds)}"


def run() -> Iterator[Row]:
    yield from on("cpu")
    if torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        yield from ((f"{name}: {work}", figure) for work, figure in on("cuda"))
