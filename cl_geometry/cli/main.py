"""``cl-geometry``."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cl-geometry", description="The geometry that a contrastive loss asks for."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser(
        "demo", help="predict and then train SupCon and Soft SupCon on a long tail of digits"
    )
    demo.add_argument("--seed", type=int, default=0, help="of the sample and the encoder")
    demo.add_argument(
        "--out", type=Path, default="demo.png", help="the picture (default: demo.png)"
    )
    arguments = parser.parse_args(argv)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # some consoles have no τ
    try:
        from cl_geometry.cli.demo import run_demo  # only this command needs torch

        run_demo(arguments.seed, arguments.out)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"cl-geometry: {error}", file=sys.stderr)
        return 2
    return 0
