"""The optimum of ``loss_range`` against what Adam reaches on the same batches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed

BATCH_SIZE, STEPS, RATE = 128, 3_000, 0.03
PAIRS, SETTINGS = (100, 300, 301, 1_000, 3_000), ((8, 0.05), (32, 0.1), (128, 0.1))
SMALL_PROBLEMS = 80


def clip_loss(towers: list[Any], rows: Any, temperature: float) -> Any:
    """``rows`` has the pairs of several batches, whose mean loss is returned."""
    from torch.nn.functional import normalize

    u, v = (normalize(tower[rows], dim=-1) for tower in towers)
    logits = u @ v.mT / temperature
    both = logits.log_softmax(dim=1) + logits.log_softmax(dim=2)
    return -both.diagonal(dim1=1, dim2=2).mean() / 2


def supcon_loss(towers: list[Any], rows: Any, temperature: float, labels: Any) -> Any:
    import torch

    z = torch.nn.functional.normalize(towers[0][rows], dim=-1)
    itself = torch.eye(rows.shape[1], dtype=torch.bool)
    logs = (z @ z.mT / temperature).masked_fill(itself, -1e9).log_softmax(dim=2)
    positives = (labels[rows][:, :, None] == labels[rows][:, None]) & ~itself
    anchors = positives.any(dim=2)
    losses = -(logs * positives).sum(dim=2) / positives.sum(dim=2).clamp(min=1)
    return (losses.sum(dim=1) / anchors.sum(dim=1))[anchors.any(dim=1)].mean()


def adam(
    loss: Callable[[list[Any], Any], Any],
    shape: tuple[int, ...],
    training: list[np.ndarray],
    scored: np.ndarray,
    rate: float = RATE,
) -> float:
    """Train free points with a cosine decay of the step, and return their loss on ``scored``."""
    import torch

    torch.manual_seed(0)
    towers = [(tower / shape[2] ** 0.5).requires_grad_() for tower in torch.randn(shape)]
    optimiser = torch.optim.Adam(towers, rate, eps=1e-12, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(training))
    for rows in training:
        optimiser.zero_grad()
        loss(towers, torch.tensor(rows)).backward()
        optimiser.step()
        schedule.step()
    return loss([tower.detach().double() for tower in towers], torch.tensor(scored)).item()


def clip_case(pairs: int, dim: int, temperature: float, epochs: int | None) -> tuple[float, ...]:
    """Return our optimum, Adam's loss and our seconds. A number of ``epochs`` fixes the batches."""
    rng, size = np.random.default_rng(0), min(BATCH_SIZE, pairs // 2)
    drawn = np.array([rng.choice(pairs, size, replace=False) for _ in range(STEPS + 500)])
    training, scored, sampler = drawn[:STEPS], drawn[STEPS:], None
    if epochs:
        orders = [rng.permutation(pairs)[: pairs // size * size] for _ in range(epochs)]
        scored = np.reshape(orders, (-1, size))
        training, sampler = np.resize(scored, (STEPS, size)), scored.tolist()
    options = {"temperature": temperature, "dim": dim, "sampler": sampler}
    seconds, found = timed(lambda: clg.loss_range(clg.weights.clip(pairs), size, **options))
    loss = partial(clip_loss, temperature=temperature)
    return found.optimum, adam(loss, (2, pairs, dim), list(training[:, None]), scored), seconds


def small_list(seed: int) -> float:
    """Return by how much Adam beats us on a short list, for SupCon or for CLIP in turn."""
    import torch

    rng = np.random.default_rng(seed)
    samples = int(rng.integers(12, 60))
    size = int(rng.integers(4, 12))
    dim = int(rng.integers(2, 6))
    temperature, labels = rng.choice([0.1, 0.2, 0.5]), rng.integers(size - 1, size=samples)
    batches = np.array(
        [rng.choice(samples, size, replace=False) for _ in range(rng.integers(2, 12))]
    )
    W, loss = clg.weights.clip(samples), partial(clip_loss, temperature=temperature)
    if seed % 2:
        W = clg.weights.supcon(labels)
        loss = partial(supcon_loss, temperature=temperature, labels=torch.tensor(labels))
    found = clg.loss_range(W, size, temperature=temperature, dim=dim, sampler=batches.tolist())
    return found.optimum - adam(loss, (W.tower_count, samples, dim), [batches] * 600, batches, 0.1)


def run() -> Iterator[Row]:
    for name, epochs in ("random batches", None), ("a fixed list of three epochs", 3):
        for dim, temperature in SETTINGS:
            ours, theirs, seconds = np.transpose(
                [clip_case(n, dim, temperature, epochs) for n in PAIRS]
            )
            within = np.sum(ours - theirs <= np.maximum(0.005, 0.05 * theirs))
            yield (
                f"`loss_range`, CLIP, {name}, d = {dim}, τ = {temperature}",
                ", ".join(f"{a:.4f} ({b:.4f})" for a, b in zip(ours, theirs, strict=True))
                + f"; {within} of {len(PAIRS)} are close, in up to {duration(seconds.max())}",
            )
    beaten_by = np.array([small_list(seed) for seed in range(SMALL_PROBLEMS)])
    yield (
        f"{SMALL_PROBLEMS} short lists of batches",
        f"Adam is lower by over 0.01 nats in {np.sum(beaten_by > 0.01)}, and by at most "
        f"{beaten_by.max():.3f}; we are lower by over 0.01 in {np.sum(beaten_by < -0.01)}",
    )
