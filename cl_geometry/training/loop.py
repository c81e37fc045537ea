"""The one training loop. An experiment supplies a model, batches and a loss."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

Batch = TypeVar("Batch")


def fit(
    model: nn.Module,
    batches: Iterable[Batch],
    loss_of: Callable[[Batch], Tensor],
    steps: int,
    learning_rate: float,
    description: str = "training",
) -> list[float]:
    """Take ``steps`` steps of Adam with a cosine decay, and return the loss before each."""
    optimiser = torch.optim.Adam(model.parameters(), lr=learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    history = []
    model.train()
    with tqdm(range(steps), description, leave=False, disable=None) as bar:
        for step, batch in zip(bar, batches, strict=False):
            loss = loss_of(batch)
            history.append(loss.item())
            if not math.isfinite(history[-1]):
                raise FloatingPointError(
                    f"training diverged at step {step}: the loss is {history[-1]}; "
                    "lower the learning rate"
                )
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            bar.set_postfix_str(f"loss {history[-1]:.4f}", refresh=False)
    model.eval()
    return history
