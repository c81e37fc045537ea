"""Train any encoder with an objective, and put what it learns beside the prediction."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.matching import with_columns_of
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.datasets.files import Folder
from cl_geometry.training import identity, processes
from cl_geometry.training.batches import Batches
from cl_geometry.training.encoder_run import BatchOptions, EncoderRun
from cl_geometry.training.features import ModelName, chosen_model, features_of_splits, require_head
from cl_geometry.training.feeds import Feed
from cl_geometry.training.loop import Schedule, fit
from cl_geometry.training.objective import ANY_WEIGHTS, VIEWS, Objective
from cl_geometry.training.run import Run, RunFolder
from cl_geometry.training.split import Split


def train_encoder(
    encoder: nn.Module,
    objective: Objective | str | Weights,
    train: Any,
    test: Any = None,
    *,
    validation: Any = None,
    keep_best: bool = False,
    features: ModelName = None,
    feature_cache: Folder = None,
    steps: int = 1_000,
    batch_size: int = 256,
    sampler: Any = None,
    per_class: int | None = None,
    learning_rate: float = 0.003,
    weight_decay: float = 0.0,
    augment: Callable[[Tensor], Tensor] | None = None,
    test_augment: Callable[[Tensor], Tensor] | None = None,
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
    optimum is solved from the labels alone, at the encoder's width. Views and two towers are only
    scored, and not solved.

    Args:
        encoder: A module that maps a batch of inputs to embeddings of shape (batch, d).
        objective: An ``Objective``, or the name of one with its default settings. Or else the
            ``Weights`` of the training samples, under cosine at τ = 0.1.
        train: ``(inputs, labels)``, with classes for the linear probe as an optional third. The
            inputs have shape (n, ...), and ``uint8`` inputs are divided by 255. ``"ntxent"`` and
            ``Weights`` need only the inputs, which for two towers are ``(queries, documents)``.
        test: Held-out samples in the same form, or None. If ``objective`` is ``Weights``, they
            come with their labels or their own ``Weights``.
        validation: Other held-out samples in that form, which may be used to choose.
        keep_best: Whether the encoder ends in the state that had the best main score on
            ``validation``. The test samples never choose.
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
            ``"ntxent"`` makes its two views with it.
        test_augment: The function that makes the views that ``"ntxent"`` is scored on, if it is
            not ``augment``. Runs can be compared only if they share it.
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
        The ``Run``, with metrics under ``"train"`` and under the name of each held-out split.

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
    if isinstance(objective, Weights):
        train, objective = _with_weights(train, objective), Objective(ANY_WEIGHTS)
    objective = objective if isinstance(objective, Objective) else Objective(objective)
    schedule = Schedule.checked(steps, learning_rate, weight_decay, seed)
    batch_size = as_integer(batch_size, "batch_size", least=3)
    if objective.name == VIEWS and augment is None:
        raise ValueError("ntxent contrasts two views of each sample, so it needs an augment")
    splits = _checked_splits(objective, train, validation, test, keep_best)
    place = processes.start(device)
    progress = progress and processes.rank() == 0
    batches = Batches.checked(
        sampler, per_class, Feed.of(splits["train"], objective).drawn_from, batch_size, schedule
    )
    batching = BatchOptions(batches, augment, test_augment or augment, bool(mixed_precision))
    if model := chosen_model(features, feature_cache):
        images = {name: split.inputs for name, split in splits.items()}
        extracted = features_of_splits(images, model, feature_cache, place, progress)
        splits = {name: replace(split, inputs=extracted[name]) for name, split in splits.items()}
        require_head(encoder, extracted["train"], model)
    experiment = EncoderRun(encoder.to(place), objective, splits, batching, progress)

    settings = {"features": model} | dict(notes or {}) | objective.settings() | asdict(schedule)
    settings |= {"keep_best": True} if keep_best else {}
    with RunFolder.at(out, settings | experiment.settings()) as folder:
        if folder.path is not None:
            folder = identity.claimed(folder, experiment.probe(), bool(resume))
        finished = folder.finished()
        if not finished:
            experiment.solve()  # solving now keeps its time out of the first step
        reporting = experiment.watch, folder.checkpoint, objective.name if progress else None
        with identity.remembering_interruption(encoder, folder.settings[identity.STARTING_WEIGHTS]):
            history = fit(
                encoder,
                experiment.loss_at,
                schedule,
                *reporting,
                experiment.choosing() if keep_best else None,
            )
        if finished:
            return replace(finished, encoder=encoder)
        run = experiment.result(folder.settings, history)
        folder.keep(run)
    return run


def _with_weights(train: Any, weights: Weights) -> tuple[Any, ...]:
    """Put the weights in the place of the labels."""
    is_bare = not isinstance(train, tuple) or (
        weights.tower_count > 1 and not isinstance(train[0], tuple)
    )
    return (train, weights) if is_bare else (train[0], weights, *train[2:])


def _checked_splits(
    objective: Objective, train: Any, validation: Any, test: Any, keep_best: bool
) -> dict[str, Split]:
    if keep_best and validation is None:
        raise ValueError(
            "keep_best needs validation samples; choosing by the test samples would flatter their "
            "score, so set some training samples aside"
        )
    splits = {"train": Split.checked(train, "train", objective)}
    for name, data in ("validation", validation), ("test", test):
        if isinstance(train, tuple | list) and isinstance(data, tuple | list):
            # A DataFrame takes the training split's order of columns, by their names.
            data = (*map(with_columns_of, data, train), *data[len(train) :])
        if data is not None:
            splits[name] = Split.checked(data, name, objective, splits["train"].weights)
    if (
        keep_best
        and test is not None
        and splits["test"].fingerprint() == splits["validation"].fingerprint()
    ):
        raise ValueError("validation has the test samples, which must not choose the best state")
    return splits
