"""``train_identify``: one loss on one scenario, scored against the true factors.

docs/identifiability.md gives the reasons for the default loss options and sizes.
"""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_choice, as_integer, as_real
from cl_geometry.base.arrays import Floats
from cl_geometry.core.scoring.recovery import affine_r2, mcc
from cl_geometry.datasets.factors.scenarios import SCENARIOS
from cl_geometry.datasets.files import Folder
from cl_geometry.training import processes
from cl_geometry.training.identify.sources import BATCHES, Samples, source_of
from cl_geometry.training.loop import Readings, Schedule, fit, seeded
from cl_geometry.training.losses import pair_modules
from cl_geometry.training.run import Run, RunFolder, as_series
from cl_geometry.training.split import as_batch, embedded

_RATE, _RATE_FOR_PICTURES = 0.01, 0.005
_MAX_GRADIENT_NORM = 1.0
_DELTA_LOSSES: dict[str, type[pair_modules.DeltaLoss]] = {
    "nce": pair_modules.DeltaNCELoss,
    "ince": pair_modules.DeltaINCELoss,
    "scl": pair_modules.DeltaSCLLoss,
    "nwj": pair_modules.DeltaNWJLoss,
}


def train_identify(
    scenario: str = "box-simple",
    loss: str = "ince",
    *,
    factors: int | None = None,
    beta: float = 1.0,
    sigma: Any = 0.1,
    max_gap: int | None = None,
    offsets: bool = True,
    learn_scales: bool = False,
    noise_ratio: float | None = None,
    mixture: float | None = None,
    width: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    data_dir: Folder = None,
    progress: bool = True,
) -> Run:
    """Train an encoder on fresh pairs of observations, and score it against their hidden factors.

    Args:
        scenario: Where the factors lie, as in ``datasets.FactorGenerator``: ``"box-simple"``,
            ``"box-complex"``, ``"hollow-ball"``, ``"cube-grid"`` or ``"discs"``. Or a set of
            pictures in the data folder, ``"kitti-masks"`` or ``"3dident"``, which gets a
            convolutional encoder.
        loss: ``"nce"``, ``"ince"``, ``"scl"`` or ``"nwj"`` for that loss on δ, or ``"spectral"``
            for the original spectral loss.
        factors: The number n of hidden factors. By default it is 4. Pictures have their own.
        beta: The exponent β of the distance within a pair, for both the data and δ.
        sigma: The width σ of that distance: one number, or one for each generated factor.
        max_gap: In place of σ for KITTI Masks, the most frames within a pair. By default it is 5.
        offsets: Whether δ has the networks α and α̃. Otherwise it has at most a constant.
        learn_scales: Whether δ learns a scale for each column.
        noise_ratio: The number of times that the negatives count, for ``"nce"`` only. By default
            it is 100, and 1 gives the paper's form.
        mixture: The share that bounds the loss, for ``"scl"`` only. By default it is 0.01, and 0
            gives the paper's form.
        width: The width of the encoder's hidden layers. By default it is max(64, 13n).
        steps: The number of optimiser steps. By default it is 70n², between 2,000 and 20,000.
        batch_size: The pairs in a batch. By default it is 256, or 512 for ``"nwj"`` with n > 6.
        learning_rate: The learning rate, before the warm-up and the decay scale it. By default it
            is 0.01, or 0.005 for a set of pictures.
        seed: The seed of the mixing network, the pairs and the encoder's first weights.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        out: A folder for checkpoints and results, or None to keep nothing. The same call resumes
            a run that was stopped, and loads one that finished.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.
        progress: Whether to show a progress bar on stderr.

    Returns:
        A ``Run`` with ``affine_r2`` and ``mcc`` in ``metrics["test"]``.

    Raises:
        FloatingPointError: The run diverged. It stores no score.

    Examples:
        >>> from cl_geometry.training.identify import train_identify
        >>> run = train_identify("discs", "ince", steps=2, progress=False)
        >>> list(run.metrics["test"])
        ['affine_r2', 'mcc']
    """
    seed = as_integer(seed, "seed", least=0)
    options = loss_options(loss, offsets, learn_scales, noise_ratio, mixture)
    source = source_of(scenario, factors, beta, sigma, max_gap, seed, data_dir)
    n = source.settings["factors"]
    width, steps, batch_size = sizes_for(n, loss, width, steps, batch_size)
    usual_rate = _RATE if scenario in SCENARIOS else _RATE_FOR_PICTURES
    rate = usual_rate if learning_rate is None else learning_rate
    schedule = Schedule.checked(steps, rate, 0, seed)
    like = torch.empty(0, dtype=torch.float32, device=processes.start(device))

    def loss_at(step: int) -> tuple[Tensor, Readings]:
        pairs = source.pairs(batch_size, [seed, BATCHES, step])
        own = np.concatenate([keys[processes.own_share()] for keys in pairs])
        return criterion(*encoder(as_batch(source.watched.observe(own), like)).chunk(2)), {}

    def embedding_of(samples: Samples) -> Floats:
        z: Floats = embedded(
            lambda keys: encoder(as_batch(samples.observe(keys), like)), samples.keys
        )
        if not np.isfinite(z).all():
            raise FloatingPointError("training diverged: an embedding is not finite")
        return z

    def evaluate() -> Readings:
        return _scores(embedding_of(source.watched), source.watched.factors)

    with seeded(torch.device("cpu"), seed):
        encoder = source.new_encoder(width)  # first: the same for every loss
        criterion = new_loss(loss, n, source.settings["beta"], options)
    chosen = {"scenario": scenario, "loss": loss, "width": width, "batch_size": batch_size}
    with RunFolder.at(out, source.settings | chosen | options | asdict(schedule)) as folder:
        model = nn.ModuleDict({"encoder": encoder, "loss": criterion}).to(like.device)
        finished = folder.finished()
        reporting = evaluate, folder.checkpoint, loss if progress else None
        history = fit(model, loss_at, schedule, *reporting, max_gradient_norm=_MAX_GRADIENT_NORM)
        if finished:
            return replace(finished, encoder=encoder)
        z, s = embedding_of(source.test), source.test.factors
        metrics: Any = {"test": _scores(z, s)}
        arrays = {"test_embeddings": z, "test_labels": s}
        run = Run(folder.settings, metrics, arrays, as_series(history), {}, encoder=encoder)
        folder.keep(run)
    return run


def _scores(z: Floats, s: Floats) -> dict[str, float]:
    return {"affine_r2": affine_r2(z, s), "mcc": mcc(z, s)}


def loss_options(
    loss: str, offsets: bool, learn_scales: bool, noise_ratio: float | None, mixture: float | None
) -> dict[str, Any]:
    as_choice(loss, "loss", [*_DELTA_LOSSES, "spectral"])
    options: dict[str, Any] = {"offsets": bool(offsets), "learn_scales": bool(learn_scales)}
    own = {
        "nce": ("noise_ratio", noise_ratio, pair_modules.NOISE_RATIO),
        "scl": ("mixture", mixture, pair_modules.MIXTURE),
    }
    for owner, (name, value, usual) in own.items():
        if owner == loss:
            options[name] = usual if value is None else as_real(value, name)
        elif value is not None:
            raise ValueError(f"{name} belongs to the loss {owner!r}, and the loss is {loss!r}")
    if loss == "spectral" and learn_scales:
        raise ValueError("the spectral loss has no scales to learn")
    return {} if loss == "spectral" else options


def new_loss(loss: str, dim: int, beta: float, options: dict[str, Any]) -> nn.Module:
    if loss == "spectral":
        return pair_modules.SpectralLoss(gather_distributed=True)
    return _DELTA_LOSSES[loss](dim, beta, gather_distributed=True, **options)


def sizes_for(
    factors: int, loss: str, width: int | None, steps: int | None, batch_size: int | None
) -> tuple[int, int, int]:
    """Return the width, steps and batch size, which grow with the factors unless they are given."""
    usual_steps = min(max(2_000, 70 * factors**2), 20_000)
    usual_batch = 512 if loss == "nwj" and factors > 6 else 256
    return (
        as_integer(max(64, 13 * factors) if width is None else width, "width"),
        as_integer(usual_steps if steps is None else steps, "steps"),
        as_integer(usual_batch if batch_size is None else batch_size, "batch_size", least=2),
    )
