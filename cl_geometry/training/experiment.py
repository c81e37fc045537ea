"""Train any encoder with an objective, and put what it learns beside the prediction."""

import contextlib
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.matching import with_columns_of
from cl_geometry.datasets.files import Folder
from cl_geometry.training import identity, processes
from cl_geometry.training.batches import Batches, batch_rows
from cl_geometry.training.checkpoint import History
from cl_geometry.training.evaluation import Prediction, linear_probe, points
from cl_geometry.training.features import ModelName, chosen_model, features_of_splits, require_head
from cl_geometry.training.loop import Readings, Schedule, fit
from cl_geometry.training.objective import Objective
from cl_geometry.training.run import Run, RunFolder, as_series, verdict_of
from cl_geometry.training.split import Split, embedded, in_mode

_WATCHED_SAMPLES = 500  # This many are embedded at each pause, for the metrics over time.
_OPTIMUM_BATCHES = 50


def train_encoder(
    encoder: nn.Module,
    objective: Objective | str,
    train: Any,
    test: Any = None,
    *,
    features: ModelName = None,
    feature_cache: Folder = None,
    steps: int = 1_000,
    batch_size: int = 256,
    sampler: Any = None,
    per_class: int | None = None,
    learning_rate: float = 0.003,
    weight_decay: float = 0.0,
    augment: Callable[[Tensor], Tensor] | None = None,
    mixed_precision: bool = False,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
    notes: Mapping[str, Any] | None = None,
) -> Run:
    """Train an encoder in place, and compare its embeddings with the objective's optimum.

    The optimiser is AdamW, with a linear warm-up over 5% of the steps and a cosine decay. The
    optimum is solved from the labels alone, at the encoder's width.

    Args:
        encoder: A module that maps a batch of inputs to embeddings of shape (batch, d).
        objective: An ``Objective``, or the name of one with its default settings.
        train: ``(inputs, labels)``, with classes for the linear probe as an optional third. The
            inputs have shape (n, ...), and ``uint8`` inputs are divided by 255.
        test: Held-out samples in the same form, or None.
        features: The hub name or folder of a frozen image model, or True for DINOv2-small. The
            inputs are then images, and ``encoder`` is a head on their ``frozen_features``.
        feature_cache: The folder that keeps those features, or None for the user's cache.
        steps: The number of optimiser steps.
        batch_size: The samples in a batch, at least 3. Under torchrun it counts all processes.
        sampler: How batches are drawn, as in ``loss_range``: None for a new shuffle in each
            epoch, ``"balanced"``, a weight for each sample, an iterable of lists of indices, or a
            torch ``Sampler``. The metrics are then against the optimum for those batches.
        per_class: In place of a sampler, the number of samples of each class in a batch.
        learning_rate: The learning rate, before the warm-up and the decay scale it.
        weight_decay: AdamW's weight decay.
        augment: A function that is applied to each training batch of inputs or features, or None.
        mixed_precision: Whether the encoder trains in bfloat16. The loss and the metrics never do.
        seed: The seed of the batches, the augmentation and dropout, but not of the first weights.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        out: A folder for checkpoints and results, or None to keep nothing. The same call resumes
            a run that was stopped, and loads one that finished. Another experiment is refused.
        resume: Whether to go on from the checkpoint in ``out`` even if the encoder has other
            weights than that run started from, as in a script with no seed.
        progress: Whether to show a progress bar on stderr.
        notes: JSON values to keep with the run's settings.

    Returns:
        The ``Run``, with metrics under ``"train"`` and, if it was given, ``"test"``.

    Raises:
        FloatingPointError: The loss or its gradient stopped being finite.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import Objective, train_encoder
        >>> data = np.eye(6), [0, 0, 1, 1, 2, 2]
        >>> objective = Objective("soft-supcon", temperature=0.2)
        >>> run = train_encoder(torch.nn.Linear(6, 3), objective, data, steps=5, progress=False)
        >>> run.prediction["verdict"], run.arrays["train_embeddings"].shape
        ('realizable', (6, 3))
    """
    if not isinstance(encoder, nn.Module):
        raise TypeError(f"encoder must be a torch.nn.Module, got {type(encoder).__name__}")
    objective = objective if isinstance(objective, Objective) else Objective(objective)
    schedule = Schedule.checked(steps, learning_rate, weight_decay, seed)
    batch_size = as_integer(batch_size, "batch_size", least=3)
    given = {"train": train} if test is None else {"train": train, "test": test}
    given = _with_same_columns(given)
    splits = {name: Split.checked(data, name, objective) for name, data in given.items()}
    place = processes.start(device)
    progress = progress and processes.rank() == 0
    batches = Batches.checked(sampler, per_class, splits["train"].weights, batch_size, schedule)
    batching = _BatchOptions(batches, augment, bool(mixed_precision))
    if model := chosen_model(features, feature_cache):
        images = {name: split.inputs for name, split in splits.items()}
        extracted = features_of_splits(images, model, feature_cache, place, progress)
        splits = {name: replace(split, inputs=extracted[name]) for name, split in splits.items()}
        require_head(encoder, extracted["train"], model)
    experiment = _Experiment(encoder.to(place), objective, splits, batching, progress)

    settings = {"features": model} | dict(notes or {}) | objective.settings() | asdict(schedule)
    with RunFolder.at(out, settings | experiment.settings()) as folder:
        if folder.path is not None:
            folder = identity.claimed(folder, experiment.probe(), bool(resume))
        finished = folder.finished()
        if not finished:
            experiment.solve()  # solving now keeps its time out of the first step
        reporting = experiment.watch, folder.checkpoint, objective.name if progress else None
        with identity.remembering_interruption(encoder, folder.settings[identity.STARTING_WEIGHTS]):
            history = fit(encoder, experiment.loss_at, schedule, *reporting)
        if finished:
            return replace(finished, encoder=encoder)
        run = experiment.result(folder.settings, history)
        folder.keep(run)
    return run


def _with_same_columns(given: dict[str, Any]) -> dict[str, Any]:
    """Give the test split's DataFrames the training split's order of columns, by their names."""
    train, test = given["train"], given.get("test")
    if not (isinstance(train, tuple | list) and isinstance(test, tuple | list)):
        return given
    return given | {"test": (*map(with_columns_of, test, train), *test[len(train) :])}


@dataclass(frozen=True)
class _BatchOptions:
    """The options that say how samples reach the encoder."""

    batches: Batches
    augment: Callable[[Tensor], Tensor] | None
    mixed_precision: bool


class _Experiment:
    """The batches, loss and evaluation that the loop is given."""

    def __init__(
        self,
        encoder: nn.Module,
        objective: Objective,
        splits: dict[str, Split],
        batching: _BatchOptions,
        progress: bool,
    ) -> None:
        self.encoder, self.objective, self.progress = encoder, objective, progress
        self.splits, self.train = splits, splits["train"]
        self.batching, self.rows_at = batching, batching.batches.rows_at
        # The labels were checked as a whole, so no batch is to be refused for them.
        self.loss = replace(objective, verbatim=True).loss(gather_distributed=True)
        self.like = next(encoder.parameters(), torch.empty(0))
        self._prediction: Prediction | None = None
        with in_mode(encoder, training=False):
            self.dim = self._embed(self.train, np.arange(2)).shape[1]
        if len({split.inputs.shape[1:] for split in splits.values()}) > 1:
            shapes = " and ".join(str(split.inputs.shape) for split in splits.values())
            raise ValueError(f"train and test must have inputs of one shape, got {shapes}")

    def settings(self) -> dict[str, Any]:
        layers = [type(layer).__name__ for layer in self.encoder.modules()]
        shapes = [tuple(parameter.shape) for parameter in self.encoder.parameters()]
        digest = hashlib.sha256(repr((layers, shapes)).encode()).hexdigest()[:12]
        augment, start = self.batching.augment, identity.weights_digest(self.encoder.state_dict())
        own_repr = augment is None or " at 0x" not in repr(augment)  # an address varies by run
        settings = {
            "batch_size": self.batching.batches.sampler.batch_size,
            "dim": self.dim,
            "encoder": f"{sum(map(math.prod, shapes))} parameters, {digest}",
            "augment": repr(augment) if own_repr else getattr(augment, "__name__", "a function"),
            "mixed_precision": self.batching.mixed_precision,
            "sampler": self.batching.batches.name,
            identity.STARTING_WEIGHTS: processes.of_first(start, self.like.device),
        }
        return settings | {name: split.fingerprint() for name, split in self.splits.items()}

    def probe(self) -> identity.Probe:
        batches, samples = self.batching.batches, len(self.train)
        rows = batch_rows(samples, batches.sampler.batch_size, seed=0, step=0)
        inputs = self.train.inputs_at(rows, self.like)
        return identity.Probe(self.encoder, self.batching.augment, inputs, batches.digest())

    def solve(self) -> Prediction:
        if self._prediction is None:
            whole = Prediction.solve(self.objective, self.train, self.dim, self.progress)
            self._prediction = whole.for_batches(self.batching.batches.sampler)
        return self._prediction

    def loss_at(self, step: int) -> tuple[Tensor, Readings]:
        rows = self.rows_at(step)[processes.own_share()]
        inputs = self.train.inputs_at(rows, self.like)
        inputs = inputs if self.batching.augment is None else self.batching.augment(inputs)
        with contextlib.ExitStack() as precision:
            if self.batching.mixed_precision:
                precision.enter_context(torch.autocast(inputs.device.type, torch.bfloat16))
            z = self.encoder(inputs)
        loss = self.loss(z, self.train.labels_at(rows))
        report = self.loss.last_batch
        assert report is not None
        return loss, {"floor": report.floor, "gap": report.gap}

    def watch(self) -> Readings:
        rows = self.solve().sample(_WATCHED_SAMPLES)
        found = self.solve().agreement(self._embed(self.train, rows), rows)
        return {name: math.nan if r2 is None else r2 for name, r2 in found.items()}

    def result(self, settings: dict[str, Any], history: History) -> Run:
        arrays, metrics, probe, trained = {}, {}, None, self.solve()
        for name, split in self.splits.items():
            held_out = split is not self.train
            prediction = trained.for_held_out(split, self.progress) if held_out else trained
            embeddings = self._embed(split, np.arange(len(split)))
            if not np.isfinite(embeddings).all():
                raise FloatingPointError(f"the trained encoder gives NaN or inf on {name}'s inputs")
            metrics[name] = prediction.metrics(embeddings)
            arrays[f"{name}_embeddings"], arrays[f"{name}_labels"] = embeddings, split.labels
            arrays[f"{name}_optimum"] = prediction.optimum.astype(embeddings.dtype, copy=False)
            if split.classes is not None:
                arrays[f"{name}_classes"], z = split.classes, points(embeddings, self.objective)
                if not held_out and len(np.unique(split.classes)) > 1:
                    probe = linear_probe(z, split.classes)
                metrics[name]["probe_accuracy"] = probe(z, split.classes) if probe else None

        batches = [self.rows_at(step) for step in range(_OPTIMUM_BATCHES)]
        gaps = [trained.entropic_gap(trained.optimum, rows) for rows in batches]
        series = as_series(history)
        series["optimum"] = series["floor"] + np.mean(gaps)
        verdict = verdict_of(trained.geometry)
        return Run(settings, metrics, arrays, series, verdict, encoder=self.encoder)

    def _embed(self, split: Split, rows: Indices) -> Floats:
        def checked(block: Indices) -> Tensor:
            z, count = self.encoder(split.inputs_at(block, self.like)), len(block)
            if not isinstance(z, Tensor) or z.ndim != 2 or len(z) != count:
                got = tuple(z.shape) if isinstance(z, Tensor) else type(z).__name__
                raise ValueError(f"encoder must map {count} inputs to ({count}, d), got {got}")
            return z

        return embedded(checked, rows)
