"""``cl-geometry realize`` on a million class labels, against a process that only reads them."""

import csv
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Row, duration, race

_ROWS, _CLASSES, _ROUNDS = 10**6, 100, 5
_PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1])"
_PEAK = "import sys; from benchmarks.measure import mebibytes; {}; print(mebibytes('VmHWM'))"
_REALIZE = (
    "from cl_geometry.cli.main import main; "
    "assert main(['realize', sys.argv[1], '--label', 'y', '--scheme', '{}']) == 0"
)
_LOAD = "from cl_geometry.datasets import load_interactions; load_interactions(sys.argv[1])"
_LONG_BYTES = 40 * 10**6
_SHORT_ROWS = {
    "`realize` on 40 MB of uneven rows of four bytes": (
        _REALIZE.format("supcon"),
        "x,y",
        "1,2\n3,4\n,4\n1,2,\n",
    ),
    "`realize` on 40 MB of rows of two bytes": (_REALIZE.format("supcon"), "y", "1\n2\n"),
    "`realize` on 40 MB of ages, under y-Aware": (
        _REALIZE.format("y-aware"),
        "y",
        "".join(f"{age}\n" for age in range(18, 90)),
    ),
    "`load_interactions` on 40 MB of rows of four bytes": (_LOAD, "user,item", "1,2\n3,4\n"),
}


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, as pandas does here, even where none is to be written.
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(command, capture_output=True, text=True, check=True, env=settings).stdout


def tables() -> Iterator[tuple[str, pd.DataFrame, int]]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"label": rng.integers(_CLASSES, size=_ROWS)})
    yield "one column of integers", table, csv.QUOTE_MINIMAL
    ids = [f"sub-{row:07}" for row in range(_ROWS)]
    table = pd.DataFrame({"id": ids, "label": "class " + table["label"].astype(str)})
    yield "names, beside ids", table, csv.QUOTE_MINIMAL
    gaps = table.assign(note=np.where(rng.random(_ROWS) < 0.5, "", "checked"))
    yield (
        "names and ids, after a half-empty first column",
        gaps[["note", *table]],
        csv.QUOTE_MINIMAL,
    )
    breaks = table.assign(note="two\nlines")
    yield "names and ids, with a line break in every row", breaks, csv.QUOTE_MINIMAL
    others = {f"x{k}": rng.normal(size=_ROWS).round(4) for k in range(6)}
    yield "quoted names, beside ids and six numbers", table.assign(**others), csv.QUOTE_NONNUMERIC


def memory(path: Path) -> Iterator[Row]:
    for name, (work, header, rows) in _SHORT_ROWS.items():
        peaks = []
        for repeats in 2, _LONG_BYTES // len(rows):
            path.write_text(f"{header}\n{rows * repeats}")
            peaks.append(float(python("-c", _PEAK.format(work), path).split()[-1]))
        times = (peaks[1] - peaks[0]) * 2**20 / path.stat().st_size
        yield f"memory of {name}", f"{times:.1f}× the file"


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        realize = "-m", "cl_geometry", "realize", path, "--label", "label", "--scheme", "supcon"
        for name, table, quoting in tables():
            table.to_csv(path, index=False, quoting=quoting)
            sizes = json.loads(python(*realize, "--json"))["class_sizes"]
            assert sizes == table["label"].value_counts().sort_index().tolist()
            peer = functools.partial(python, "-c", _PANDAS, path)
            for options in (), ("--out", Path(folder, "geometry.npz")):
                ours, theirs = race(functools.partial(python, *realize, *options), peer, _ROUNDS)
                yield (
                    "the same with `--out`" if options else f"`realize` on 10⁶ labels: {name}",
                    f"{ours / theirs:.1f}× the time of pandas "
                    f"({duration(ours)} against {duration(theirs)})",
                )
        yield from memory(path)
