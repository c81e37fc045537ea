"""``cl-geometry``. Each command's module is imported when it runs, so --help needs no torch."""

import argparse
import functools
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from cl_geometry import __version__
from cl_geometry.base.spelling import spell_out_on
from cl_geometry.cli import analysis_options, notes, train
from cl_geometry.cli.options import OVERWRITE, Options, add_command
from cl_geometry.core.solvers.reference import SolverFailure
from cl_geometry.io.notes import worded

_DEMO: Options = {
    "seed": (int, "The seed of the sample of digits and of the encoder (default 0)."),
    "out": (Path, "The file for the picture: .png, .pdf or .svg (default: demo.png)."),
    **OVERWRITE,
}
_PURPOSES = {
    "realize": "Say whether the geometry that an objective asks for exists, and find its optimum.",
    "compare": "Say how close embeddings came to the optimum, and what is to blame for the rest.",
    "evaluate": "Score embeddings of held-out samples by what their task is judged by.",
    "leaderboard": "Rank several models on the same samples, and say which differences are noise.",
    "head": "Fit the best linear head on given features, or apply a saved one to other features.",
    "audit": "Give the chance that each label or pair is wrong, and find duplicates and hubs.",
    "loss-range": "Give the floor, the optimum and the collapsed loss of a batch.",
    "demo": "On digits, find an optimum, score a model, fit a head, and train two encoders.",
    "train": "Train a model, and compare it with the prediction.",
}
_BAD_INPUT = (ValueError, TypeError, OSError, ModuleNotFoundError, FloatingPointError)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, **options)
        self.add_argument("-h", "--help", action="help", help="Show this help and exit.")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    purpose = "Find the geometry that a contrastive loss asks for."
    parser = _Parser(prog="cl-geometry", description=purpose)
    version, about = f"%(prog)s {__version__}", "Show the version and exit."
    parser.add_argument("--version", action="version", version=version, help=about)
    commands = parser.add_subparsers(required=True)
    for name, function, options in (
        ("realize", "analysis:realize", analysis_options.realize_options()),
        ("compare", "analysis:compare", analysis_options.compare_options()),
        ("evaluate", "evaluation:evaluate", analysis_options.evaluate_options()),
        ("leaderboard", "evaluation:leaderboard", analysis_options.leaderboard_options()),
        ("head", "head:head", analysis_options.head_options()),
        ("audit", "audit:audit", analysis_options.audit_options()),
        ("loss-range", "analysis:loss_range", analysis_options.loss_range_options()),
        ("demo", "demo:run_demo", _DEMO),
    ):
        command = add_command(commands, name, _PURPOSES[name], options)
        command.set_defaults(command=functools.partial(_call, function))
    train.add_train_commands(add_command(commands, "train", _PURPOSES["train"], {}))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    spell_out_on(sys.stdout, sys.stderr)
    options = vars(build_parser().parse_args(argv))
    try:
        options.pop("command")(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # whoever read the output, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (*_BAD_INPUT, SolverFailure) as error:
        return _fail(worded(error, notes.as_flag), 2)
    except MemoryError:
        return _fail("there is not enough memory for this input", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _call(function: str, **options: Any) -> None:
    pkgutil.resolve_name(f"cl_geometry.cli.{function}")(**options)


def _fail(message: str, status: int) -> int:
    print(f"cl-geometry: {message}", file=sys.stderr)
    return status
