"""MNIST, with its digits or the thickness and slant of its strokes as labels."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.base.wording import brief
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.datasets.files import Folder
from cl_geometry.datasets.images import SPLITS
from cl_geometry.datasets.mnist import load_mnist
from cl_geometry.datasets.morphometrics import load_morphometrics
from cl_geometry.training.experiment import train_encoder
from cl_geometry.training.objective import Objective, objectives_for
from cl_geometry.training.run import Run
from cl_geometry.training.vision.encoders import measuring_cnn, mlp
from cl_geometry.training.vision.selection import Selection, chosen_encoder

_MEASURES = ("thickness", "slant")
# Digits take large batches, in which the rarest class still has pairs.
_FOR_DIGITS = {"encoder": "mlp", "dim": 16, "steps": 1_500, "batch_size": 1_024}
_FOR_MEASURES = {"encoder": "cnn", "dim": 8, "steps": 1_600, "batch_size": 128}
_WEIGHT_DECAY_FOR_MEASURES = 0.05


def train_mnist(
    objective: str = "supcon",
    label: str | Sequence[str] | None = None,
    *,
    metric: str = "cosine",
    temperature: float = 0.2,
    epsilon: float = 0.01,
    sigma: Any = 0.75,
    imbalance: float | None = None,
    imbalance_profile: str = "long-tail",
    samples: int | None = None,
    encoder: str | nn.Module | None = None,
    dim: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    sampler: Any = None,
    per_class: int | None = None,
    learning_rate: float = 0.005,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    data_dir: Folder = None,
    progress: bool = True,
) -> Run:
    """Train an encoder on MNIST, with its digits or the measures of its strokes as labels.

    Args:
        objective: ``"supcon"``, ``"soft-supcon"`` or ``"y-aware"``.
        label: ``"digit"``, ``"thickness"``, ``"slant"``, or both measures as a list or as
            ``"thickness,slant"``. By default it is thickness for y-Aware, and otherwise the digit.
            Measures are standardised on the training images.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        temperature: The temperature τ that divides the similarities.
        epsilon: Soft SupCon's weight ε between classes.
        sigma: y-Aware's kernel width σ: one number, or one for each measure.
        imbalance: The ratio of the largest training class to the smallest, or None for no change.
        imbalance_profile: ``"long-tail"`` for class sizes that fall geometrically, or ``"step"``
            for half of the classes small.
        samples: The most images to take from each split, evenly from its classes, before any
            imbalance. None takes all.
        encoder: ``"mlp"``, ``"cnn"`` or a module that takes images of shape (batch, 1, 28, 28).
            By default it is the MLP for digits, and the CNN for measures.
        dim: The width of a named encoder's output: by default 16 for digits, and 8 for measures.
        steps: The number of optimiser steps: by default 1,500 for digits, and 1,600 for measures.
        batch_size: The images in a batch: by default 1,024 for digits, and 128 for measures.
        sampler: How batches are drawn, such as ``"balanced"``, as in ``train_encoder``.
        per_class: In place of a sampler, the number of images of each class in a batch.
        learning_rate: The learning rate, before the warm-up and the decay scale it.
        seed: The seed of the choice of images, the batches and a named encoder's first weights.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        out: A folder for checkpoints and results, or None to keep nothing. The same call resumes
            a run that was stopped, and loads one that finished.
        resume: Whether to go on from the checkpoint in ``out`` even if the encoder has other
            weights than that run started from, as in a script with no seed.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.
        progress: Whether to show a progress bar on stderr.

    Returns:
        The ``Run``, with metrics under ``"train"`` and ``"test"``.

    Examples:
        >>> from cl_geometry.training.vision import train_mnist
        >>> run = train_mnist("y-aware", "thickness", metric="euclidean")  # doctest: +SKIP
    """
    as_choice(objective, "objective", objectives_for(LabelKind.CLASS, LabelKind.MEASURES))
    goal = Objective(objective, metric, temperature, epsilon, sigma)
    measures = _measures(label, goal)
    selection = Selection.checked(samples, imbalance, imbalance_profile, seed)
    given = {"encoder": encoder, "dim": dim, "steps": steps, "batch_size": batch_size}
    chosen: dict[str, Any] = (_FOR_MEASURES if measures else _FOR_DIGITS) | {
        name: value for name, value in given.items() if value is not None
    }
    width = as_integer(chosen["dim"], "dim")
    needs_many_axes = metric == "cosine" and len(measures) > 1  # a plane must curl onto the sphere
    encoders = {
        "mlp": lambda: mlp(28 * 28, 256, width),
        "cnn": lambda: measuring_cnn(1, 24, width, small_start=not needs_many_axes),
    }
    model = chosen_encoder(chosen["encoder"], encoders, seed)

    train, test = (load_mnist(split, data_dir) for split in SPLITS)
    rows = selection.training_rows(train.labels), selection.test_rows(test.labels)
    notes = {"data": train.description, "label": ",".join(measures) or "digit"} | selection.notes()
    labels: list[Any] = [train.labels[rows[0]], test.labels[rows[1]]]
    if measures:
        tables = [load_morphometrics(split, data_dir) for split in SPLITS]
        columns = [np.stack([getattr(t, name) for name in measures], axis=1) for t in tables]
        seen, held_out = columns[0][rows[0]], columns[1][rows[1]]
        labels = [(y - seen.mean(0)) / seen.std(0) for y in (seen, held_out)]
        notes["morphometrics"] = [table.source for table in tables]
    return train_encoder(
        model,
        goal,
        (train.images[rows[0]], labels[0]),
        (test.images[rows[1]], labels[1]),
        steps=chosen["steps"],
        batch_size=chosen["batch_size"],
        sampler=sampler,
        per_class=per_class,
        learning_rate=learning_rate,
        weight_decay=_WEIGHT_DECAY_FOR_MEASURES if measures else 0.0,
        seed=seed,
        device=device,
        out=out,
        resume=resume,
        progress=progress,
        notes=notes,
    )


def _measures(label: str | Sequence[str] | None, goal: Objective) -> list[str]:
    """Return the names of the morphometrics that are asked for. The digit needs none."""
    if label is None:
        return [] if goal.for_classes else ["thickness"]
    names = [name.strip() for name in label.split(",")] if isinstance(label, str) else list(label)
    if names == ["digit"]:
        return []
    for name in names or [""]:
        as_choice(name, "label", ("digit", *_MEASURES))
    if "digit" in names or len(set(names)) < len(names):
        raise ValueError(f"label must be the digit alone, or distinct measures, got {brief(label)}")
    if goal.for_classes:
        raise ValueError(f"{goal.name} needs classes, and {names[0]} is continuous; use y-aware")
    return names
