"""``train_identify``: one loss on one scenario, scored against the true factors."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arrays import Floats
from cl_geometry.core.compare.recovery import affine_r2, mcc
from cl_geometry.datasets.factors.generator import FactorGenerator
from cl_geometry.training import processes
from cl_geometry.training.identify.encoder import Unmixer
from cl_geometry.training.identify.settings import loss_options, new_loss, sizes_for
from cl_geometry.training.loop import Readings, Schedule, fit, seeded
from cl_geometry.training.run import Run, RunFolder, as_series

_TEST_SAMPLES, _WATCHED_SAMPLES = 8_192, 1_024
_BATCHES, _WHITENING, _WATCHED, _TEST = range(1, 5)  # each has a random stream of its own
_MAX_GRADIENT_NORM = 1.0


def train_identify(
    scenario: str = "box-simple",
    loss: str = "ince",
    *,
    factors: int | None = None,
    beta: float = 1.0,
    sigma: Any = 0.1,
    offsets: bool = True,
    learn_scales: bool = False,
    noise_ratio: float | None = None,
    mixture: float | None = None,
    width: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float = 0.01,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Run:
    """Train "nce", "ince", "scl", "nwj" or the original "spectral" loss on fresh pairs.

    ``scenario`` is "box-simple", "box-complex", "hollow-ball", "cube-grid" or "discs". ``width``,
    ``steps`` and ``batch_size`` grow with ``factors`` unless they are given. δ-NCE's
    ``noise_ratio`` is 100 and δ-SCL's ``mixture`` 0.01 by default; 1 and 0 give the paper's forms.
    A run that diverges raises ``FloatingPointError`` and stores no score.
    """
    generator = FactorGenerator(scenario, factors, beta, sigma, seed)
    n, seed = generator.factors, generator.seed
    options = loss_options(loss, offsets, learn_scales, noise_ratio, mixture)
    width, steps, batch_size = sizes_for(n, loss, width, steps, batch_size)
    schedule = Schedule.checked(steps, learning_rate, 0, seed)
    place = processes.start(device)

    def observed(s: Floats) -> Tensor:
        return torch.from_numpy(generator.observe(s)).to(place, torch.float32)

    def loss_at(step: int) -> tuple[Tensor, Readings]:
        pairs = generator.pairs(batch_size, [seed, _BATCHES, step])
        own = np.concatenate([s[processes.own_share()] for s in pairs])
        return criterion(*encoder(observed(own)).chunk(2)), {}

    def embedded(s: Floats) -> Floats:
        z: Floats = encoder(observed(s)).detach().cpu().numpy()
        if not np.isfinite(z).all():
            raise FloatingPointError("training diverged: an embedding is not finite")
        return z

    with seeded(torch.device("cpu"), seed):
        sample = generator.sample(_TEST_SAMPLES, [seed, _WHITENING])
        encoder = Unmixer(generator.observe(sample), n, width)  # first: the same for every loss
        criterion = new_loss(loss, n, generator.beta, options)
    settings = {"data": f"{scenario} with {n} factors", "scenario": scenario, "loss": loss}
    sizes = {"factors": n, "width": width, "batch_size": batch_size}
    shape = {"beta": generator.beta, "sigma": generator.sigma.tolist()}
    folder = RunFolder.at(out, settings | sizes | shape | options | asdict(schedule))
    model = nn.ModuleDict({"encoder": encoder, "loss": criterion}).to(place)
    finished = folder.finished()
    watched = generator.sample(_WATCHED_SAMPLES, [seed, _WATCHED])
    history = fit(
        model,
        loss_at,
        schedule,
        lambda: _scores(embedded(watched), watched),
        folder.checkpoint,
        loss if progress else None,
        max_gradient_norm=_MAX_GRADIENT_NORM,
    )
    if finished:
        return replace(finished, encoder=encoder)
    s = generator.sample(_TEST_SAMPLES, [seed, _TEST])
    z = embedded(s)
    metrics: Any = {"test": _scores(z, s)}
    arrays = {"test_embeddings": z, "test_labels": s}
    run = Run(folder.settings, metrics, arrays, as_series(history), {}, encoder=encoder)
    folder.keep(run)
    return run


def _scores(z: Floats, s: Floats) -> dict[str, float]:
    return {"affine_r2": affine_r2(z, s), "mcc": mcc(z, s)}
