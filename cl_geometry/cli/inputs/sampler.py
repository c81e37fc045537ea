"""Read the weights by which a sampler draws the rows of a file of labels."""

from pathlib import Path
from typing import Any

from cl_geometry.base.source import Source
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions


def read_chances(name: str, source: Source, reading: ReadOptions, notes: list[Any]) -> Any:
    """The weight of each sample, from a file with one number for each row of the labels."""
    if not Path(name).exists():
        raise ValueError(f"--sampler must be balanced or a file of weights; {name!r} is neither")
    with open_table(Path(name), reading.of_other_files()) as table:
        if table.width != 1:
            raise ValueError(f"it must have one column of weights, but {table.contents}")
        if (chances := table.read(0).numbers()).size != (rows := source.rows):
            raise ValueError(f"it has {chances.size:,} weights, but the labels have {rows:,} rows")
        notes += table.notes
    return chances.ravel()[source.kept]
