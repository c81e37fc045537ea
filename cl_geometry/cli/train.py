"""``cl-geometry train``. An option that is not given keeps the Python function's default."""

import argparse
import functools
import hashlib
import os
import sys
from pathlib import Path
from typing import Any


def _numbers(text: str) -> float | list[float]:
    values = [float(part) for part in text.split(",")]
    return values[0] if len(values) == 1 else values


_numbers.__name__ = "number"  # argparse names the type in its message

_SHARED: dict[str, tuple[Any, str]] = {
    "metric": (str, "cosine (default) or euclidean"),
    "temperature": (float, "of the loss (default 0.2 on MNIST, and 0.1 on CIFAR-100)"),
    "epsilon": (float, "Soft SupCon's weight between classes (default 0.01)"),
    "sigma": (_numbers, "y-Aware's kernel width, or one for each label with commas between"),
    "imbalance": (float, "the largest training class over the smallest"),
    "imbalance-profile": (str, "long-tail (default), which falls geometrically, or step"),
    "samples": (int, "use at most this many images of each split"),
    "dim": (int, "of the embedding"),
    "steps": (int, "of the optimiser"),
    "batch-size": (int, "of all processes together"),
    "learning-rate": (float, "at its peak"),
    "seed": (int, "of the subset, the encoder and the batches (default 0)"),
    "device": (str, "such as cpu or cuda (default: a GPU if there is one)"),
    "data-dir": (Path, "the data folder (default: $CL_GEOMETRY_DATA, then the user's cache)"),
    "out": (Path, "the folder for results, where a stopped run resumes (default: under runs/)"),
}
_OWN: dict[str, dict[str, tuple[Any, str]]] = {
    "mnist": {
        "objective": (str, "supcon (default), soft-supcon or y-aware"),
        "label": (str, "digit, thickness, slant or thickness,slant"),
        "encoder": (str, "mlp or cnn"),
    },
    "cifar100": {
        "objective": (str, "xclr (default), supcon, soft-supcon or y-aware"),
        "label-temperature": (float, "X-CLR's (default 0.1)"),
        "class-embeddings": (str, "a sentence-transformers model, or a file with 100 rows"),
        "label-dim": (int, "the principal components that are y-Aware's labels (default 8)"),
        "encoder": (str, "cnn (default) or large-cnn"),
    },
}


def add_train_commands(train: argparse.ArgumentParser) -> None:
    experiments = train.add_subparsers(required=True)
    titles = {
        "mnist": "digits, or their thickness and slant",
        "cifar100": "classes, or their names",
    }
    for name, title in titles.items():
        parser = experiments.add_parser(name, help=title, argument_default=argparse.SUPPRESS)
        for option, (kind, text) in (_OWN[name] | _SHARED).items():
            parser.add_argument(f"--{option}", type=kind, help=text)
        if name == "cifar100":
            parser.add_argument("--full", action="store_true", help="use all images, not a subset")
            parser.add_argument("--mixed-precision", action="store_true", help="train in bfloat16")
        parser.set_defaults(command=functools.partial(_train, name))


def _train(experiment: str, out: Path | None = None, **options: Any) -> None:
    from cl_geometry.training import vision  # --help needs no torch

    if out is None:  # the same options lead to the same folder, and so resume
        digest = hashlib.sha256(repr(sorted(options.items())).encode()).hexdigest()
        out = Path("runs", f"{experiment}-{digest[:8]}")
    run = getattr(vision, f"train_{experiment}")(out=out, **options)
    if os.environ.get("RANK", "0") == "0":
        print(run)
        print(f"The results are in {out}", file=sys.stderr)
