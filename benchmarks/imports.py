"""What ``import cl_geometry`` loads."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measure import Row

_PROBE = """
import sys, cl_geometry
print(", ".join(sorted({"torch", "cvxpy", "matplotlib"} & set(sys.modules))) or "none of them")
"""


def run() -> Iterator[Row]:
    loaded = subprocess.check_output([sys.executable, "-c", _PROBE], text=True).strip()
    yield "`import cl_geometry`", "loads no torch, cvxpy or matplotlib", f"loads {loaded}"
