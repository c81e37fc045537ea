"""What ``import cl_geometry`` and ``cl-geometry --help`` load."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measure import Row


def heavy_imports(*arguments: str) -> str:
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    return (
        ", ".join(sorted({"torch", "cvxpy", "matplotlib"} & loaded))
        or "no torch, cvxpy or Matplotlib"
    )


def run() -> Iterator[Row]:
    works = {
        "`import cl_geometry`": ("-c", "import cl_geometry"),
        "`cl-geometry --help`": ("-m", "cl_geometry", "--help"),
    }
    for work, arguments in works.items():
        yield work, f"loads {heavy_imports(*arguments)}"
