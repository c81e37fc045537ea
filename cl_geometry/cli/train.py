"""``cl-geometry train``. An option that is not given keeps the Python function's default."""

import argparse
import functools
import hashlib
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

from cl_geometry.cli.notes import printing_notes
from cl_geometry.cli.options import Options, add_command
from cl_geometry.cli.train_options import CIFAR100, IDENTIFY, MNIST, OWN_FILE, RECOMMEND


class Experiment(NamedTuple):
    function: str
    """Its name under ``cl_geometry.training``. It is imported late, as --help needs no torch."""
    options: Options
    purpose: str

    def load(self) -> Any:
        return pkgutil.resolve_name(f"cl_geometry.training.{self.function}")


EXPERIMENTS = {
    "mnist": Experiment("vision:train_mnist", MNIST, "Embed digits by class, thickness or slant."),
    "cifar100": Experiment("vision:train_cifar100", CIFAR100, "Embed images by class or its name."),
    "recommend": Experiment("recommend:train_recommender", RECOMMEND, "Recommend items to users."),
    "identify": Experiment("identify:train_identify", IDENTIFY, "Find hidden factors from pairs."),
}


def add_train_commands(train: argparse.ArgumentParser) -> None:
    commands = train.add_subparsers(required=True)
    for name, (_, options, purpose) in EXPERIMENTS.items():
        parser = add_command(commands, name, purpose, options)
        parser.set_defaults(command=functools.partial(_train, name))


def _train(experiment: str, out: Path | None = None, **options: Any) -> None:
    function = EXPERIMENTS[experiment].load()
    if out is None:  # the same options lead to the same folder, and so resume
        naming = sorted(item for item in options.items() if item[0] != "resume")
        digest = hashlib.sha256(repr(naming).encode()).hexdigest()
        out = Path("runs", f"{experiment}-{digest[:8]}")
    names = (option.replace("-", "_") for option in OWN_FILE)
    reading = {name: options.pop(name) for name in names if name in options}
    with printing_notes():
        if reading:
            from cl_geometry.datasets import load_interactions

            options["data"] = load_interactions(options.get("data", "ml-100k"), **reading)
        run = function(out=out, **options)
    if os.environ.get("RANK", "0") == "0":
        print(run)
        print(f"The results are in {out}", file=sys.stderr)
