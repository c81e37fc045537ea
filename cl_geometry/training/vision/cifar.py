"""CIFAR-100, with its classes or the meaning of their names as labels."""

import os
from typing import Any

import numpy as np
import torch
from torch import nn

from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.datasets.cifar import load_cifar100
from cl_geometry.datasets.files import Folder, find
from cl_geometry.training.experiment import train_encoder
from cl_geometry.training.features import ModelName, chosen_model, features_of_splits, require_head
from cl_geometry.training.objective import Objective, objectives_for
from cl_geometry.training.run import Run
from cl_geometry.training.vision.augment import ShiftAndFlip
from cl_geometry.training.vision.class_names import DEFAULT_MODEL, class_name_embeddings
from cl_geometry.training.vision.encoders import cnn, feature_head
from cl_geometry.training.vision.selection import Selection, chosen_encoder

_STORED_NAMES = "cifar100_minilm.npy"  # A data folder may keep the default model's output here.
_WEIGHT_DECAY = 0.05
_LABEL_KINDS = (LabelKind.CLASS, LabelKind.MEASURES, LabelKind.DIRECTION)


def train_cifar100(
    objective: str = "xclr",
    *,
    metric: str = "cosine",
    temperature: float = 0.1,
    epsilon: float = 0.01,
    sigma: float = 0.1**0.5,
    label_temperature: float = 0.1,
    class_embeddings: Any = None,
    label_dim: int = 8,
    imbalance: float | None = None,
    imbalance_profile: str = "long-tail",
    samples: int | None = None,
    full: bool = False,
    features: ModelName = None,
    feature_cache: Folder = None,
    encoder: str | nn.Module | None = None,
    dim: int = 128,
    steps: int = 2_400,
    batch_size: int = 256,
    sampler: Any = None,
    per_class: int | None = None,
    learning_rate: float = 0.003,
    mixed_precision: bool = False,
    seed: int = 0,
    device: str | torch.device = "auto",
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    data_dir: Folder = None,
    progress: bool = True,
) -> Run:
    """Train an encoder on CIFAR-100, with its classes or embeddings of their names as labels.

    X-CLR's labels lie on a sphere: they are the embeddings of the class names. y-Aware's lie in
    flat space: they are the leading principal components of those, scaled to the same variance.

    Args:
        objective: ``"xclr"``, ``"supcon"``, ``"soft-supcon"`` or ``"y-aware"``.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        temperature: The temperature τ that divides the similarities.
        epsilon: Soft SupCon's weight ε between classes.
        sigma: y-Aware's kernel width σ.
        label_temperature: X-CLR's temperature τ′, which divides the labels' cosines.
        class_embeddings: A ``source`` for ``class_name_embeddings``. By default it is
            ``cifar100_minilm.npy`` if the data folder has it, and otherwise the default model.
        label_dim: The number of principal components in y-Aware's labels.
        imbalance: The ratio of the largest training class to the smallest, or None for no change.
        imbalance_profile: ``"long-tail"`` for class sizes that fall geometrically, or ``"step"``
            for half of the classes small.
        samples: The most images to take from each split, evenly from its classes, before any
            imbalance. None takes all.
        full: Whether to download the whole data set even if a subset is in the data folder.
        features: The hub name or folder of a frozen image model, or True for DINOv2-small. A head
            is then trained on its ``frozen_features``, with no augmentation.
        feature_cache: The folder that keeps those features, or None for the user's cache.
        encoder: ``"cnn"`` (the default), ``"large-cnn"`` or a module that takes images of shape
            (batch, 3, 32, 32). With ``features`` it is ``"head"`` (the default), or a module that
            takes (batch, the model's width).
        dim: The width of a named encoder's output.
        steps: The number of optimiser steps.
        batch_size: The number of images in a batch.
        sampler: How batches are drawn, such as ``"balanced"``, as in ``train_encoder``.
        per_class: In place of a sampler, the number of images of each class in a batch.
        learning_rate: The learning rate, before the warm-up and the decay scale it.
        mixed_precision: Whether the encoder trains in bfloat16. The loss and the metrics never do.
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
        >>> from cl_geometry.training.vision import train_cifar100
        >>> run = train_cifar100("xclr", out="runs/xclr")  # doctest: +SKIP
    """
    as_choice(objective, "objective", objectives_for(*_LABEL_KINDS))
    goal = Objective(objective, metric, temperature, epsilon, sigma, label_temperature)
    selection = Selection.checked(samples, imbalance, imbalance_profile, seed)
    dim, model = as_integer(dim, "dim"), chosen_model(features, feature_cache)
    names = ["head"] if model else ["cnn", "large-cnn"]
    encoder = names[0] if encoder is None else encoder
    if not isinstance(encoder, nn.Module):
        as_choice(encoder, "encoder of features" if model else "encoder", names)
    train, test = (load_cifar100(split, data_dir, full) for split in ("train", "test"))
    table: Any = np.arange(len(train.class_names))
    if not goal.for_classes:
        if class_embeddings is None:
            class_embeddings = find(data_dir, _STORED_NAMES) or DEFAULT_MODEL
        table = class_name_embeddings(train.class_names, class_embeddings)
        table = flat_labels(table, label_dim) if goal.label_kind is LabelKind.MEASURES else table

    rows, held_out = selection.training_rows(train.labels), selection.test_rows(test.labels)
    inputs: dict[str, Any] = {"train": train.images[rows], "test": test.images[held_out]}
    if model:
        # The images before any imbalance are extracted, so that all long tails share one cache.
        balanced = selection.test_rows(train.labels)
        images = inputs | {"train": train.images[balanced]}
        inputs = features_of_splits(images, model, feature_cache, device, progress)
        inputs["train"] = inputs["train"][np.searchsorted(balanced, rows)]
        if isinstance(encoder, nn.Module):
            require_head(encoder, inputs["train"], model)
    encoders = {
        "head": lambda: feature_head(inputs["train"].shape[1], dim, metric),
        "cnn": lambda: cnn(3, (32, 64, 128), dim, depth=2, metric=metric),
        "large-cnn": lambda: cnn(3, (128, 256, 512), dim, depth=3, metric=metric),
    }
    return train_encoder(
        chosen_encoder(encoder, encoders, seed),
        goal,
        (inputs["train"], table[train.labels[rows]], train.labels[rows]),
        (inputs["test"], table[test.labels[held_out]], test.labels[held_out]),
        steps=steps,
        batch_size=batch_size,
        sampler=sampler,
        per_class=per_class,
        learning_rate=learning_rate,
        weight_decay=_WEIGHT_DECAY,
        augment=None if model else ShiftAndFlip(shift=3, flip=True),
        mixed_precision=mixed_precision,
        seed=seed,
        device=device,
        out=out,
        resume=resume,
        progress=progress,
        notes={"data": train.description, "features": model} | selection.notes(),
    )


def flat_labels(embeddings: Any, label_dim: int) -> Any:
    """Take principal components, scaled to the total variance so that the weights stay as sharp."""
    count, most = as_integer(label_dim, "label_dim"), min(embeddings.shape)
    if count > most:
        raise ValueError(f"label_dim must be at most {most} for these embeddings, got {count}")
    centred = embeddings.astype(np.float64) - embeddings.mean(axis=0, dtype=np.float64)
    axes, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    kept = axes[:, :count] * sizes[:count] * np.linalg.norm(sizes) / np.linalg.norm(sizes[:count])
    return (kept * np.where(kept[0] < 0, -1, 1)).astype(np.float32)  # LAPACK's signs vary
