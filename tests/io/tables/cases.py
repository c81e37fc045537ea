"""A small file of each format, and a reader of everything in it."""

import gzip
import io

import numpy as np
import pandas as pd
import safetensors.numpy
import torch
from scipy import sparse

from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions, name_matcher

PEOPLE = pd.DataFrame(
    {"id": ["a", "b", "c", "d"], "site": ["Zoë", "Al", "Zoë", "Al"], "age": [31.5, 40, 2.25, 77]}
)
Z = np.arange(1.0, 13).reshape(4, 3)


def written(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def packed(content):
    return gzip.compress(content, mtime=0)


FILES = {
    "csv": PEOPLE.to_csv(sep=";", decimal=",").encode(),
    "utf16": PEOPLE.to_csv(sep="\t").encode("utf-16"),
    "gz": packed(PEOPLE.to_csv().encode()),
    "xlsx": written(PEOPLE.to_excel),
    "parquet": written(PEOPLE.assign(z=list(Z)).to_parquet),
    "arrow": written(PEOPLE.assign(z=list(Z)).to_feather),
    "jsonl": PEOPLE.assign(z=list(Z)).to_json(orient="records", lines=True).encode(),
    "npy": written(lambda file: np.save(file, Z)),
    "records": written(lambda file: np.save(file, np.rec.fromrecords(PEOPLE.values.tolist()))),
    "npz": written(lambda file: np.savez(file, z=Z, **{k: list(PEOPLE[k]) for k in PEOPLE})),
    "sparse": written(lambda file: sparse.save_npz(file, sparse.csr_array(Z @ Z.T))),
    "safetensors": safetensors.numpy.save({"z": Z, "age": PEOPLE.age.to_numpy()}),
    "pt": written(lambda file: torch.save({"id": [*"abcd"], "z": torch.tensor(Z)}, file)),
}


def columns_of(path, *names, **reading):
    """The named columns, or all of them. The notes are logged."""
    with logging_notes(open_table(path, ReadOptions(name_matcher(names), **reading))) as table:
        return [table.read(place) for place in table.select(names) or range(table.width)]
