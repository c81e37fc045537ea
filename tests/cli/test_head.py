"""``cl-geometry head`` fits from files what Python fits from their arrays, and applies it."""

import re

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from tests.core.head.test_estimator import AGES, LABELS, POINTS, VIEWS, X

FIT = "head x.csv labels.csv --label kind --scheme supcon"


@pytest.fixture
def table(program):
    ids = pd.Index([f"s{k}" for k in range(240)], name="id")
    labels = {"kind": LABELS, "age": AGES, "patient": np.arange(240) // 8}
    pd.DataFrame(labels, ids).to_csv("labels.csv")
    table = pd.DataFrame(X, ids, [f"z{k}" for k in range(8)])
    table.sort_index().to_csv("x.csv")
    return table


def test_a_head_is_fitted_saved_and_applied(program, table):
    found = program.json(f"{FIT} --groups patient --dim 3 --out head.npz")
    expected = clg.ContrastiveHead(3).fit(X, LABELS, np.arange(240) // 8)
    assert found["changes"][0]["before"] == pytest.approx(expected.summary_.changes[0].before)
    assert (found["has_groups"], found["within_noise"], found["dim"]) == (True, False, 3)
    table[table.columns[::-1]].to_csv("other.csv")
    assert "240 rows of width 3" in program.text("head other.csv --apply head.npz --out z.npy")
    assert np.load("z.npy") == pytest.approx(expected.transform(X), abs=1e-5)
    assert "--overwrite" in program.error("head other.csv --apply head.npz --out z.npy")
    table.add_prefix("a").to_csv("other.csv")
    assert "'az0'" in program.error("head other.csv --apply head.npz --out new.npy")
    np.save("narrow.npy", POINTS)
    error = program.error("head narrow.npy --apply head.npz --out new.npy")
    assert "narrow.npy has 4 features, but the head expects 8" in error


def test_each_tower_has_its_own_map(program):
    pd.DataFrame({"query": range(240), "document": range(240)}).to_csv("qrels.csv", index=False)
    np.save("q.npy", VIEWS[:, 0])
    np.save("d.npy", POINTS)
    printed = program.text(
        "head q.npy d.npy qrels.csv --no-id --direction rows --dim 3 --out h.npz"
    )
    assert "proved optimal" in " ".join(printed.split())
    program.text("head q.npy --apply h.npz --out u.npy")
    program.text("head d.npy --apply h.npz --tower columns --out v.npy")
    expected = clg.ContrastiveHead.load("h.npz").transform((VIEWS[:, 0], POINTS))
    assert np.array_equal([np.load("u.npy"), np.load("v.npy")], expected)


def test_views_need_no_labels(program):
    np.save("views.npy", VIEWS[:90])
    assert program.json("head views.npy --out h.npz")["task"] == "views"
    assert program.json("head views.npy --apply h.npz --out z.npy")["shape"][:2] == [90, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("head x.csv labels.csv --label age --scheme supcon", "--scheme y-aware"),
        (f"{FIT} --out labels.csv", "already reads"),
        (f"{FIT} --dim 9", "only 8"),
        ("head x.csv", "give their file after it"),
        ("head x.csv --apply head.npz", r"--out FILE\.npy"),
        ("head x.csv --apply labels.csv --out z.npy", "not a readable head"),
    ],
)
def test_bad_input_names_its_cause(line, message, program, table):
    assert re.search(message, program.error(line))
