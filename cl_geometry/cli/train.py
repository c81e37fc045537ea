"""``cl-geometry train``. An option that is not given keeps the Python function's default."""

import argparse
import functools
import hashlib
import importlib
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from cl_geometry.cli import train_options
from cl_geometry.cli.notes import collecting
from cl_geometry.cli.options import Options, add_command


class Experiment(NamedTuple):
    title: str
    function: str
    """Under ``cl_geometry.training``. It is imported late, as --help needs no torch."""
    options: Options

    def load(self) -> Any:
        module, name = self.function.split(".")
        return getattr(importlib.import_module(f"cl_geometry.training.{module}"), name)


EXPERIMENTS = {
    "mnist": Experiment(
        "digits, or their thickness and slant", "vision.train_mnist", train_options.MNIST
    ),
    "cifar100": Experiment(
        "classes, or their names", "vision.train_cifar100", train_options.CIFAR100
    ),
    "recommend": Experiment(
        "items for users", "recommend.train_recommender", train_options.RECOMMEND
    ),
    "identify": Experiment(
        "hidden factors, from pairs", "identify.train_identify", train_options.IDENTIFY
    ),
}


def add_train_commands(train: argparse.ArgumentParser) -> None:
    commands = train.add_subparsers(required=True)
    for name, (title, _, options) in EXPERIMENTS.items():
        parser = add_command(commands, name, title, options)
        parser.set_defaults(command=functools.partial(_train, name))


def _train(experiment: str, out: Path | None = None, **options: Any) -> None:
    function = EXPERIMENTS[experiment].load()
    if out is None:  # the same options lead to the same folder, and so resume
        digest = hashlib.sha256(repr(sorted(options.items())).encode()).hexdigest()
        out = Path("runs", f"{experiment}-{digest[:8]}")
    reading = {name: options.pop(name) for name in train_options.OWN_FILE if name in options}
    with collecting(at_once=True):
        if reading:
            from cl_geometry.datasets import load_interactions

            options["data"] = load_interactions(options.get("data", "ml-100k"), **reading)
        run = function(out=out, **options)
    if os.environ.get("RANK", "0") == "0":
        print(run)
        print(f"The results are in {out}", file=sys.stderr)
