"""``cl-geometry``. Each command's module is imported when it runs, so --help needs no torch."""

import argparse
import functools
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from cl_geometry import __version__
from cl_geometry.cli import analysis_options
from cl_geometry.cli.options import Options, add_command
from cl_geometry.cli.train import add_train_commands
from cl_geometry.core.solvers.reference import SolverFailure

_DEMO: Options = {
    "seed": (int, "of the sample and the encoder (default 0)"),
    "out": (Path, "the picture: .png, .pdf or .svg (default: demo.png)"),
}
_COMMANDS = {
    "realize": (
        "say whether the geometry that an objective asks for can exist, and find its optimum",
        "analysis.realize",
        analysis_options.REALIZE,
    ),
    "compare": (
        "say how close embeddings came to the optimum, and what is to blame for the rest",
        "analysis.compare",
        analysis_options.COMPARE,
    ),
    "loss-range": (
        "give the floor, the optimum and the collapsed value of a batch loss",
        "analysis.loss_range",
        analysis_options.LOSS_RANGE,
    ),
    "demo": (
        "predict and then train SupCon and Soft SupCon on a long tail of digits",
        "demo.run_demo",
        _DEMO,
    ),
}
_BAD_INPUT = (ValueError, TypeError, OSError, ModuleNotFoundError, FloatingPointError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cl-geometry", description="The geometry that a contrastive loss asks for."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True)
    for name, (purpose, function, options) in _COMMANDS.items():
        command = add_command(commands, name, purpose, options)
        command.set_defaults(command=functools.partial(_call, function))
    add_train_commands(
        commands.add_parser("train", help="train a model, and compare it with the prediction")
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # some consoles have no τ
    options = vars(build_parser().parse_args(argv))
    try:
        options.pop("command")(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # whoever read the output, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (*_BAD_INPUT, SolverFailure) as error:
        return _fail(str(error), 2)
    except MemoryError:
        return _fail("there is not enough memory for this input", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _call(function: str, **options: Any) -> None:
    module, name = function.split(".")
    getattr(importlib.import_module(f"cl_geometry.cli.{module}"), name)(**options)


def _fail(message: str, status: int) -> int:
    print(f"cl-geometry: {message}", file=sys.stderr)
    return status
