"""The calls that people type most, on one thread, beside an earlier commit of this library."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cl_geometry as clg
from benchmarks.everyday_calls import views
from benchmarks.measure import Row, duration, race

PEER_COMMIT, ROOT = "32b0f9c", Path(__file__).parents[1]
CALLS: dict[str, list[list[Any]]] = {
    "y-Aware ages": [["ages", 4_000, 3, 8], ["ages", 2_000, 5, 3], ["ages", 20_000, 3, 6]],
    "NT-Xent, then `compare`": [
        ["ntxent_and_compare", *size] for size in [(1_000, 32), (400, 16), (800, 64)]
    ],
    "CLIP": [["clip", 1_000, 0.07, 128], ["clip", 500, 0.07, 64], ["clip", 1_800, 0.07, 32]],
    "CLIP at τ = 0.01": [["clip", 200, 0.01, 16], ["clip", 100, 0.01, 8], ["clip", 600, 0.01, 64]],
    "Cranfield": [["cranfield", 225], ["cranfield", 100], ["cranfield", 160]],
    "`loss_range`": [["batches", 300, 128, 8], ["batches", 150, 64, 8], ["batches", 250, 32, 32]],
}


def measured(folder: Path, call: list[Any]) -> tuple[float, float, bool]:
    """Return the processor time, the gap and whether it is certified."""
    command = [sys.executable, "-P", ROOT / "benchmarks" / "everyday_calls.py", json.dumps(call)]
    settings = os.environ | {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, env=settings, capture_output=True, check=True).stdout
    return tuple(json.loads(output))


def second_compare() -> str:
    W, Z = clg.weights.ntxent(1_000), views(1_000, 32)
    geometry = clg.realize(W, temperature=0.2, dim=32)
    ours, loss = race(
        lambda: len(str(clg.compare(Z, geometry))),
        lambda: clg.weighted_infonce(Z, W, temperature=0.2),
        rounds=5,
    )
    return f"{ours / loss:.1f}× one `weighted_infonce` ({duration(ours)} against {duration(loss)})"


def run() -> Iterator[Row]:
    ratios, worse, lost = [], 0, 0
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", PEER_COMMIT, "cl_geometry"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        for kind, calls in CALLS.items():
            cells = []
            for call in calls:
                seconds, gap, certified = measured(ROOT, call)
                peer_seconds, peer_gap, peer_certified = measured(Path(folder), call)
                ratios.append(peer_seconds / seconds)
                worse += gap - peer_gap > max(1e-4, 0.01 * peer_gap)
                lost += peer_certified and not certified
                cells.append(f"{call[1:]}: {duration(seconds)} ({ratios[-1]:.1f}×)")
            yield kind, ", ".join(cells)
    yield (
        f"all {len(ratios)} calls, against commit {PEER_COMMIT}",
        f"{np.exp(np.log(ratios).mean()):.1f}× as fast as a geometric mean, and at least "
        f"{min(ratios):.2f}×; {worse} worse by 1e-4 nats and 1%; {lost} certificates lost",
    )
    yield "a second `compare` of NT-Xent, printed", second_compare()
