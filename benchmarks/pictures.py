"""δ-INCE on drawn sets in the layouts of KITTI Masks and 3DIdent."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row
from benchmarks.rendered import write_3dident, write_kitti_masks
from cl_geometry.training.identify import train_identify

_SEEDS = 0, 1, 2
_RUNS = {  # These settings were chosen on the training pictures, with seeds 10 to 13.
    "kitti-masks": (write_kitti_masks, {"steps": 1_500, "batch_size": 128, "width": 32}),
    "3dident": (write_3dident, {"steps": 2_000, "batch_size": 128, "width": 64, "sigma": 0.3}),
}


def run() -> Iterator[Row]:
    for scenario, (write, settings) in _RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            options = {"data_dir": folder, "device": "cpu", "progress": False} | settings
            scores = [train_identify(scenario, seed=s, **options).metrics["test"] for s in _SEEDS]
        each = ", ".join(f"{found['mcc']:.3f}" for found in scores)
        r2, mcc = (statistics.mean(found[name] for found in scores) for name in scores[0])
        yield f"a drawn set in the layout of {scenario}", f"R² {r2:.3f}, MCC {mcc:.3f} ({each})"
