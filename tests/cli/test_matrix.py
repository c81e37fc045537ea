from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cl_geometry as clg
from tests import oracle

POINTS = np.random.default_rng(0).normal(size=(9, 2))
W = np.exp(-((POINTS[:, None] - POINTS) ** 2).sum(axis=2) / 2)
NAMES = [f"s{k}" for k in range(9)]
NAMED = pd.DataFrame(W, NAMES, NAMES)

SAVERS = {
    "w.npy": lambda path: np.save(path, W),
    "single.npy": lambda path: np.save(path, W.astype(np.float32)),
    "w.npz": lambda path: np.savez_compressed(path, kernel=W, ids=NAMES, sigma=1.0),
    "csr.npz": lambda path: sparse.save_npz(path, sparse.csr_array(W)),
    "coo.npz": lambda path: sparse.save_npz(path, sparse.coo_array(W)),
    "dia.npz": lambda path: sparse.save_npz(path, sparse.dia_array(W)),
    "spaced.txt": lambda path: np.savetxt(path, W, header="my weights"),
    "bare.csv": lambda path: np.savetxt(path, W, delimiter=","),
    "rounded.csv": lambda path: np.savetxt(path, W, "%.7g", delimiter=","),
    "single.csv": lambda path: NAMED.astype(np.float32).to_csv(path),
    "pandas.csv": lambda path: pd.DataFrame(W).to_csv(path),
    "header.csv": lambda path: pd.DataFrame(W).to_csv(path, index=False),
    "index.csv": lambda path: pd.DataFrame(W).to_csv(path, header=False),
    "named.csv": lambda path: NAMED.to_csv(path, sep=";", decimal=","),
    "corner.csv": lambda path: NAMED.to_csv(path, index_label="who"),
    "r.tsv": lambda path: NAMED.to_csv(path, sep="\t", index_label=False),
    "sorted.csv": lambda path: NAMED[NAMES[::-1]].to_csv(path),
    "hollow.csv": lambda path: NAMED.mask(np.eye(9) == 1).to_csv(path),
    "w.xlsx": NAMED.to_excel,
    "w.parquet": NAMED.to_parquet,
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_matrix_in_any_layout_has_the_shape_that_it_was_made_from(name, program):
    SAVERS[name](name)
    found = program.json(f"realize {name} --metric euclidean --temperature 2 --out g.npz")
    assert (found["verdict"], found["dim"]) == ("realizable", 2)
    assert found["loss"] == pytest.approx(oracle.bound(W))
    assert clg.procrustes_r2(POINTS, clg.load("g.npz")) == pytest.approx(1)


def test_row_names_become_ids(program):
    NAMED.to_csv("w.csv")
    program.text("realize w.csv --metric euclidean --out g.npz")
    assert clg.load("g.npz").ids == NAMES


def test_logarithms_keep_what_would_underflow(program):
    logs = 1000 * np.log(W)
    np.savetxt("logs.csv", logs, delimiter=",")
    assert program.json("realize logs.csv --scheme log-matrix --metric euclidean")["dim"] == 2
    logs[0, 1] = logs[1, 0] = -np.inf
    np.savetxt("logs.csv", logs / 1000, delimiter=",")
    assert program.json("realize logs.csv --scheme log-matrix")["verdict"] == "saturated"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1,1\n1,0,-2\n1,1,0\n", "line 2 has '-2', but a weight in column 2 cannot be negative"),
        ("0,1,1\n1,0,1\n1,,0\n", "line 3 has no column 1"),
        ("0,1,1\n2,0,1\n", "no square matrix of weights, with 2 rows"),
    ],
)
def test_a_bad_matrix_is_named_with_its_cell(content, message, program):
    Path("w.csv").write_text(content)
    assert message in program.error("realize w.csv")


def test_a_sparse_file_with_an_index_out_of_range_is_refused(program):
    parts = {"data": np.ones(3), "indices": [1, 2, 10**6], "indptr": [0, 1, 2, 3]}
    np.savez("w.npz", format="csr", shape=(3, 3), **parts)
    assert "damaged or no sparse matrix" in program.error("realize w.npz")
