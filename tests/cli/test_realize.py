import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from cl_geometry import weights
from tests import oracle

SITE = "realize people.csv --label site"
FLAT = "--metric euclidean"


def test_the_json_has_the_fields_of_the_geometry(program, people):
    found = program.json(f"{SITE} --scheme soft-supcon --epsilon 0.05 --temperature 0.2")
    geometry = clg.realize(weights.soft_supcon(people.site, 0.05), temperature=0.2)
    for name in "verdict", "reason", "dim", "min_dim", "loss", "lower_bound", "certified", "unique":
        assert found[name] == getattr(geometry, name)
    assert (found["format"], found["version"]) == ("cl_geometry.realize", 1)
    assert (found["classes"], found["class_sizes"]) == (["Oslo", "São Paulo", "Zürich"], [4, 8, 12])
    first, second, _ = np.array(found["prototypes"])
    assert first @ second == pytest.approx(1 + 0.2 * np.log(0.05))


def test_the_text_is_what_python_prints(program, people):
    printed = program.text(f"{SITE} --scheme supcon")
    assert printed.splitlines()[0] == "people.csv: 24 samples; supcon on site; cosine, τ = 0.1"
    text, _, call = str(clg.realize(weights.supcon(people.site))).partition("example:\n  ")
    assert f"{text}example:\n  cl-geometry realize people.csv" in printed
    assert call.startswith("clg.realize(")
    assert program.stderr == ""


def test_an_infinite_field_is_still_strict_json(program, people):
    assert program.json(f"{SITE} --scheme soft-supcon {FLAT}")["max_temperature"] == "inf"


def same(values, epsilon):
    return np.where(values.to_numpy()[:, None] == values.to_numpy(), 1, epsilon)


def near(values, sigma):
    return np.exp(-0.5 * (np.subtract.outer(*[values.to_numpy()] * 2) / sigma) ** 2)


@pytest.mark.parametrize(
    ("options", "matrix"),
    [
        ("site,sex --scheme supcon", lambda t: same(t.site, 0) * same(t.sex, 0)),
        ("site,sex --scheme soft-supcon", lambda t: same(t.site + t.sex.astype(str), 0.01)),
        (
            "site,sex --scheme soft-supcon,soft-supcon",
            lambda t: same(t.site, 0.01) * same(t.sex, 0.01),
        ),
        (
            "site --scheme soft-supcon --label age --scheme y-aware --sigma 20",
            lambda t: same(t.site, 0.01) * near(t.age, 20),
        ),
        ("AGE,Sex --scheme y_aware --sigma 20,2", lambda t: near(t.age, 20) * near(t.sex, 2)),
        (
            "age,site,sex --scheme y-aware,soft-supcon,y-aware --sigma 20,2",
            lambda t: near(t.age, 20) * same(t.site, 0.01) * near(t.sex, 2),
        ),
        ("2 --scheme y-aware --sigma 20", lambda t: near(t.age, 20)),
    ],
)
def test_columns_combine_as_their_weights_multiply(options, matrix, program, people):
    found = program.json(f"realize people.csv --label {options} {FLAT} --out g.npz")
    W = matrix(people) * (1 - np.eye(24))
    assert np.asarray(clg.load("g.npz").weights) == pytest.approx(W)
    assert found["entropic_bound"] == pytest.approx(oracle.bound(W))


SAVERS = {
    "people.tsv": lambda t, path: t.to_csv(path, sep="\t"),
    "people.csv.gz": lambda t, path: t.to_csv(path, index=False),
    "people.xlsx": lambda t, path: t.to_excel(path, startrow=2, startcol=1),
    "people.parquet": lambda t, path: t.astype({"site": "category"}).to_parquet(path),
    "indexed.parquet": lambda t, path: t.set_index("participant_id").to_parquet(path),
    "people.npz": lambda t, path: np.savez(path, **{name: list(t[name]) for name in t}),
    "records.npy": lambda t, path: np.save(path, np.rec.fromrecords(t.values, names=list(t))),
    "excel.csv": lambda t, path: t.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_result_and_ids(name, program, people):
    SAVERS[name](people, name)
    options = f"--label site,age --scheme soft-supcon,y-aware --sigma 20 {FLAT} --out g.npz"
    found = program.json(f"realize {name} {options}")
    assert clg.load("g.npz").ids == list(people.participant_id)
    expected = program.json(f"realize people.csv {options}")
    assert (found["classes"], found["loss"]) == (expected["classes"], expected["loss"])


def test_a_file_of_labels_alone_needs_no_column(program):
    labels = ["golden retriever", "cat, wild", "golden retriever", "cat, wild", "cat, wild"]
    np.save("labels.npy", labels)
    pd.Series(labels, name="pet").to_csv("headed.csv", index=False)
    Path("bare.txt").write_text("\n".join(label.replace(",", "") for label in labels))
    for name in "labels.npy", "headed.csv", "bare.txt":
        assert program.json(f"realize {name} --scheme supcon")["class_sizes"] == [3, 2]
    assert "no header, so line 1 is the first sample" in program.stderr


def test_xclr_reads_vectors_from_columns_lists_or_a_table_of_classes(program):
    vectors, index = np.random.default_rng(0).normal(size=(3, 4)), [2, 0, 1, 0, 2, 2]
    names = np.array(["owl", "cat", "fox"])
    table = pd.DataFrame(vectors[index]).add_prefix("e").assign(k=index, pet=names[index])
    table.to_csv("wide.csv")
    table.assign(e=list(vectors[index])).to_parquet("lists.parquet")
    pd.DataFrame(vectors, index=pd.Index(names, name="animal"))[::-1].to_csv("named.csv")
    np.save("classes.npy", vectors)
    np.save("rows.npy", vectors[index])
    pd.DataFrame(vectors[index]).to_csv("rows.csv", index=False)
    unit = vectors[index] / np.linalg.norm(vectors[index], axis=1, keepdims=True)
    for source in (
        "wide.csv --label e*",
        "lists.parquet --label e",
        "rows.npy",
        "rows.csv",
        "wide.csv --label k --label-embeddings classes.npy",
        "wide.csv --label pet --label-embeddings named.csv",
    ):
        found = program.json(f"realize {source} --scheme xclr --label-temperature 0.5")
        assert found["loss"] == pytest.approx(oracle.bound(np.exp(unit @ unit.T / 0.5)))
    assert found["classes"] == ["cat", "fox", "owl"]
    error = program.error(
        "realize wide.csv --label pet --label-embeddings classes.npy --scheme xclr"
    )
    assert "must number them from 0 to 2" in error


def test_jaccard_reads_flags(program):
    Path("tags.csv").write_text("id,a,b\np,1,TRUE\nq,1,false\nr,0,yes\ns,1,1\n")
    found = program.json("realize tags.csv --scheme jaccard")
    W = weights.jaccard([[1, 1], [1, 0], [0, 1], [1, 1]])
    assert found["entropic_bound"] == pytest.approx(oracle.bound(np.asarray(W)))
    Path("tags.csv").write_text("a,b\n1,1\n1,2\n0,1\n")
    assert "line 3 has '2', but b must be 0 or 1" in program.error(
        "realize tags.csv --scheme jaccard"
    )


def labelled(*cells):
    rows = [f"s{row},{cell}" for row, cell in enumerate(cells)]
    Path("labels.csv").write_text("\n".join(["id,y", *rows]), "utf-8")
    return "realize labels.csv --label y --scheme"


@pytest.mark.parametrize(
    ("cells", "scheme", "message"),
    [
        (("a", "a", "", "b"), "supcon", "line 4 has no y (it is empty); pass --drop-missing"),
        (("a", "a", "n/a", "N/A"), "supcon", "line 4 has no y (it is 'n/a'); see also line 5"),
        (("AD", "CN", "AD", "ad"), "supcon", "'AD' in line 2 and 'ad' in line 5, which differ"),
        (("a b", "a  b", "c"), "soft-supcon", "'a b' in line 2 and 'a  b' in line 3"),
        (("31", "45 yrs", "52"), "y-aware", "line 3 has '45 yrs', but y must be a finite number"),
        (("31 kg", "45 kg", "5 kg"), "y-aware", "line 2 has '31 kg'"),
        (("31", "inf", "52"), "y-aware", "line 3 has 'inf'"),
        (("3", "1_0", "5"), "y-aware", "line 3 has '1_0'"),
        (("3", '"1,234"', "5"), "y-aware", "line 3 has '1,234', but its ',' could mark decimals"),
        (("a", "b", "a"), "y-aware", "y holds text, such as 'a' in line 2"),
        (("a", "b", "c"), "supcon", "no positive pair"),
        (("1", "2", "1"), "xclr", "xclr needs a vector for each label"),
    ],
)
def test_an_ambiguous_label_is_named_with_its_row(cells, scheme, message, program):
    assert message in program.error(f"{labelled(*cells)} {scheme}")


def test_each_ambiguity_has_an_option_that_settles_it(program):
    command = labelled("NA", "NA", "na", "US", "US", "")
    found = program.json(f"{command} supcon --verbatim --drop-missing")
    assert (found["classes"], found["class_sizes"]) == (["NA", "US", "na"], [2, 2, 1])
    assert "dropped 1 row with no label: line 7" in found["notes"]
    command = labelled("3", '"1,234"', "5")
    assert program.json(f"{command} y-aware --decimal ,")["classes"] == [1.234, 3, 5]
    assert program.json(f"{command} y-aware --decimal . {FLAT}")["classes"] == [3, 5, 1234]


def test_labels_are_not_retyped(program):
    line = f"{labelled('007', '7', '007', '7', '1e3', '1e3')} supcon"
    assert "'007' in line 2 and '7' in line 3, which" in program.error(line)
    assert program.json(f"{line} --verbatim")["classes"] == ["007", "1e3", "7"]
    big = [2**60, 2**60 + 1]
    assert list(map(int, program.json(f"{labelled(*big, *big)} supcon")["classes"])) == big
    assert program.stderr == ""


def test_an_accent_is_one_letter_however_it_is_composed(program):
    command = labelled("caf\u00e9", "cafe\u0301", "tea", "tea")
    assert program.json(f"{command} supcon")["class_sizes"] == [2, 2]


def test_a_lone_class_and_an_idle_option_get_a_note(program):
    notes = program.json(f"{labelled('cat', 'cat', 'cta')} supcon --sigma 3")["notes"]
    assert notes == [
        "--sigma has no effect under this --scheme",
        "only one row has each of these values of y: 'cta'",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv --label a --scheme supcon", "absent.csv does not exist"),
        (". --label a --scheme supcon", "cannot read .: Is a directory"),
        ("people.csv --label city --scheme supcon", "no column named 'city'; its columns are"),
        ("people.csv --label site", "--label needs a --scheme"),
        ("people.csv --scheme supcon", "name its labels with --label"),
        ("people.csv", "for labels, pass --label and --scheme"),
        ("people.csv --label site --scheme simclr", "unknown scheme 'simclr'"),
        ("people.csv --label site --scheme supcon,y-aware", "2 schemes for 1 label"),
        ("people.csv --label site,Site --scheme supcon", "given twice"),
        ("people.csv --label age --scheme y-aware --sigma 1,2", "y-aware has 1 column"),
        ("people.csv --label site --scheme soft-supcon --epsilon 2", "epsilon must lie"),
        ("people.csv --label site --scheme supcon --temperature nan", "temperature must be"),
        ("people.csv --label site --scheme supcon --id sex", "but an id must name one row"),
        ("people.csv --label site --scheme supcon --out no/g.npz", "its folder does not exist"),
        ("people.csv --label site --scheme supcon --out people.csv", "already reads or writes"),
        ("people.csv --label site --scheme supcon --out g --report g", "already reads or writes"),
    ],
)
def test_bad_input_exits_with_one_message_and_writes_nothing(line, message, program, people):
    before = Path("people.csv").read_bytes()
    assert message in program.error(f"realize {line}")
    assert (os.listdir(), Path("people.csv").read_bytes()) == (["people.csv"], before)


def test_an_output_keeps_its_permissions_and_never_replaces_a_pipe(program, people):
    Path("g.npz").touch(mode=0o600)
    program.text(f"{SITE} --scheme supcon --out g.npz")
    assert Path("g.npz").stat().st_mode & 0o777 == 0o600
    os.mkfifo("pipe")
    assert "a device or a pipe" in program.error(f"{SITE} --scheme supcon --report pipe")


@pytest.mark.parametrize("option", ["out", "report", "prototypes"])
def test_a_failed_write_leaves_the_old_file(option, program, people, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    Path("old").write_text("kept")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "cannot write old: no space" in program.error(
        f"{SITE} --scheme supcon --{option} old --overwrite"
    )
    assert (sorted(os.listdir()), Path("old").read_text()) == (["old", "people.csv"], "kept")


def test_a_label_in_a_written_csv_is_no_formula(program):
    labels = ["=1+1", "+x", "-y", "@z", 'say "a, b"', "plain"]
    pd.DataFrame({"y": labels * 2}).to_csv("labels.csv")
    program.text("realize labels.csv --label y --scheme supcon --prototypes p.csv")
    with open("p.csv", encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file)
    assert [row[0] for row in rows] == ["'+x", "'-y", "'=1+1", "'@z", "plain", 'say "a, b"']
    points = np.array([row[3:] for row in rows], float)
    assert points @ points.T == pytest.approx(1.2 * np.eye(6) - 0.2)


def test_a_failure_of_the_reference_solver_is_one_message(program, people, monkeypatch):
    monkeypatch.setattr("cvxpy.Problem.solve", lambda *_, **__: None)
    assert "cvxpy (Clarabel) failed" in program.error(f"{SITE} --scheme supcon --method cvxpy")


def test_loss_range_is_the_function_on_a_file(program, people):
    found = program.json(
        "loss-range people.csv --label site --scheme supcon --batch-size 8 --views 2"
    )
    expected = clg.loss_range(weights.supcon(people.site), 8, views=2)
    assert (found["floor"], found["optimum"]) == (expected.floor, expected.optimum)
    assert found["collapsed"] == pytest.approx(np.log(15))


@pytest.mark.slow
def test_loss_range_takes_the_samplers_and_the_queue(program, people):
    line = "loss-range people.csv --label site --scheme supcon --batch-size 4"
    W = weights.supcon(people.site)
    found = program.json(f"{line} --per-class 2 --queue 2 --dim 2")
    expected = clg.loss_range(W, 4, per_class=2, queue=2, dim=2)
    assert (found["lower_bound"], found["queue"], found["dim"]) == (expected.lower_bound, 2, 2)
    assert found["prototypes"] == expected.prototypes.tolist()
    one_site = (people.site == people.site[0]).astype(float)
    one_site.rename("weight").to_csv("chances.csv", index=False)
    assert program.json(f"{line} --sampler chances.csv")["floor"] == pytest.approx(np.log(3))
    one_site[1:].rename("weight").to_csv("chances.csv", index=False)
    assert "23 weights, but the labels have 24 rows" in program.error(
        f"{line} --sampler chances.csv"
    )
    assert "balanced or a file" in program.error(f"{line} --sampler balance")


def test_realize_reads_a_pipe_and_loads_no_heavy_package(people):
    line = "-X importtime -m cl_geometry realize /dev/stdin --label site --scheme supcon"
    done = subprocess.run(
        [sys.executable, *line.split()], input=people.to_csv().encode(), capture_output=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"24 samples" in done.stdout
    assert loaded & {"torch", "matplotlib", "pandas", "sklearn", "cvxpy", "scipy", "pooch"} == set()
    assert "array_api_compat.numpy" not in loaded


@pytest.mark.parametrize("option", ["out", "prototypes", "report"])
def test_an_output_replaces_only_its_own_kind_unless_the_user_insists(option, program, people):
    line = f"{SITE} --scheme supcon --{option}"
    np.savez("embeddings.npz", embeddings=np.eye(3))
    Path("table.csv").write_text("label,samples\na,3\n")
    Path("page.html").write_text("<!DOCTYPE html><html><title>Mine</title></html>")
    for mine in map(Path, ["embeddings.npz", "table.csv", "page.html"]):
        before = mine.read_bytes()
        assert "or pass --overwrite" in program.error(f"{line} {mine}")
        assert mine.read_bytes() == before
    program.text(f"{line} {mine} --overwrite")
    first = mine.read_bytes()
    program.text(f"{line} {mine} --temperature 1")
    assert before != first != mine.read_bytes()
