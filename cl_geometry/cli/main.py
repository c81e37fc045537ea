"""``cl-geometry``."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cl_geometry.cli.train import add_train_commands


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _demo(seed: int, out: Path) -> None:
    from cl_geometry.cli.demo import run_demo  # --help needs no torch

    run_demo(seed, out)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="cl-geometry", description="The geometry that a contrastive loss asks for."
    )
    commands = parser.add_subparsers(required=True)
    demo = commands.add_parser(
        "demo", help="predict and then train SupCon and Soft SupCon on a long tail of digits"
    )
    demo.add_argument("--seed", type=int, default=0, help="of the sample and the encoder")
    demo.add_argument(
        "--out", type=Path, default="demo.png", help="the picture (default: demo.png)"
    )
    demo.set_defaults(command=_demo)
    add_train_commands(
        commands.add_parser("train", help="train a model, and compare it with the prediction")
    )

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # some consoles have no τ
    options = vars(parser.parse_args(argv))
    try:
        options.pop("command")(**options)
    except (ValueError, OSError, ModuleNotFoundError, FloatingPointError) as error:
        print(f"cl-geometry: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cl-geometry: interrupted", file=sys.stderr)
        return 130
    return 0
