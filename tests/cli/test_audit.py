"""``cl-geometry audit`` writes a table by id, and ``compare`` says how to call it."""

import shlex

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg

RNG = np.random.default_rng(0)
TRUTH, NAMES = np.arange(120) % 4, np.array(["=1+1", "cat", "dog", "@owl"])
LABELS = np.where(np.arange(120) % 11 == 5, (TRUTH + 1) % 4, TRUTH)
Z, IDS = np.eye(6)[TRUTH] + 0.02 * RNG.normal(size=(120, 6)), [f"s{k}" for k in range(120)]


@pytest.fixture
def files(program):
    index = pd.Index(IDS, name="id")
    table = {"kind": NAMES[LABELS], "truth": NAMES[TRUTH], "age": 10.0 * LABELS - 15}
    table |= {"split": ["train"] * 119 + ["test"], "text": [f"-{one} says" for one in IDS]}
    pd.DataFrame(table, index).to_csv("labels.csv")
    pd.DataFrame(Z[[*range(119), 3]], index).add_prefix("z").sort_index().to_csv("z.csv")


def flagged(path="audit.csv"):
    table = pd.read_csv(path)
    return sorted(table.id[table.probability > 0.5])


def test_the_table_has_every_sample_and_runs_no_formula(program, files):
    line = "audit z.csv labels.csv --label kind --scheme supcon --groups split --texts labels.csv"
    found, table = program.json(f"{line} --out audit.csv"), pd.read_csv("audit.csv", index_col="id")
    expected = clg.audit(Z[[*range(119), 3]], clg.weights.supcon(NAMES[LABELS]))
    assert found["probability"] == pytest.approx(expected.probability, abs=1e-6)
    assert (found["ids"], found["duplicates"]) == (IDS, [[3, 119]])
    assert flagged() == sorted(np.array(IDS)[LABELS != TRUTH])
    assert table.probability.is_monotonic_decreasing
    assert table.loc["s27", ["label", "suggested", "text"]].tolist() == [
        "'=1+1",
        "'@owl",
        "'-s27 says",
    ]
    assert table.loc["s3", ["duplicate_of", "conflict"]].tolist() == ["s119", "train and test"]
    assert "more likely wrong" in program.text(f"{line} --no-duplicates --out audit.csv")
    pd.DataFrame({"id": IDS, "label": LABELS}).to_csv("mine.csv", index=False)
    assert "is no table of an audit" in program.error(f"{line} --out mine.csv")


def test_rows_with_no_ids_go_by_their_place_in_the_file(program):
    np.save("z.npy", Z)
    pd.DataFrame({"age": [None, *10.0 * LABELS[1:] - 15], "x": 1}).to_csv("y.csv", index=False)
    program.text("audit z.npy y.csv --label age --scheme y-aware --drop-missing --out audit.csv")
    assert flagged() == np.flatnonzero(LABELS != TRUTH).tolist()
    assert pd.read_csv("audit.csv").label.min() == -15


def test_pairs_have_their_texts_and_the_documents_to_judge(program):
    points = RNG.normal(size=(60, 16))
    for name, rows in ("q.csv", points + 0.3 * RNG.normal(size=(60, 16))), ("d.csv", points):
        index = pd.Index([f"{name[0]}{k}" for k in range(60)], name="id")
        pd.DataFrame(rows, index).add_prefix("z").to_csv(name)
        pd.DataFrame({"text": index + " text"}, index).to_csv(f"t{name}")
    judged = {"query": [f"q{k}" for k in range(60)], "document": [f"d{k or 9}" for k in range(60)]}
    pd.DataFrame(judged).to_csv("qrels.csv", index=False)
    program.text("audit q.csv d.csv qrels.csv --texts tq.csv --texts td.csv --out audit.csv")
    table = pd.read_csv("audit.csv")
    assert table.iloc[0].dropna().tolist() == [
        "positive",
        "q0",
        "d9",
        pytest.approx(1, abs=0.05),
        "q0 text",
        "d9 text",
    ]
    assert table[table.finding == "to judge"].document.iloc[0] == "d0"


@pytest.mark.parametrize(
    ("label", "more"),
    [
        ("kind", "--columns z*"),
        ("truth", "--labels labels.csv --label kind"),
        ("truth", "--held-out new.csv new.csv"),
    ],
)
def test_the_command_that_compare_gives_runs_as_printed(label, more, program, files):
    program.text(f"realize labels.csv --label {label} --scheme supcon --dim 6 --out g.npz")
    new = pd.DataFrame(Z + 0.02 * RNG.normal(size=Z.shape), pd.Index(IDS, name="id")).add_prefix(
        "z"
    )
    new.assign(truth=NAMES[LABELS]).to_csv("new.csv")
    found = program.json(f"compare z.csv g.npz {more}")
    assert found["limited_by"] == "labels"
    first, *words = shlex.split(found["diagnosis"].rpartition("\n")[2])
    program.text(words)
    assert (first, flagged()) == ("cl-geometry", sorted(np.array(IDS)[LABELS != TRUTH]))
