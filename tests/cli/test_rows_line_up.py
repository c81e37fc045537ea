"""Embeddings as other tools save them, and files that show their rows to be in another order."""

from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import cl_geometry as clg
from tests import oracle

KINDS, AGES = np.repeat([0, 1, 2], 4), np.linspace(20, 75.5, 12)
NAMES = np.array([f"p{row}.jpg" for row in range(12)])
Z = np.random.default_rng(0).normal(size=(12, 3))
SHUFFLE = np.random.default_rng(1).permutation(12)
LOSS = pytest.approx(oracle.loss(Z, np.equal.outer(KINDS, KINDS).astype(float), "cosine", 1))
T, FRAME = torch.tensor(Z), pd.DataFrame(Z, columns=[*"xyw"])
ROWS = {name: T[row] for row, name in zip(SHUFFLE, NAMES[SHUFFLE], strict=True)}
BATCHES = [(T[rows], NAMES[rows].tolist()) for rows in np.array_split(SHUFFLE, [5, 11])]


def realize(program, options="--label kind --scheme supcon", **columns):
    pd.DataFrame({"kind": KINDS, "age": AGES, **columns}).to_csv("y.csv", index=False)
    program.text(f"realize y.csv {options} --temperature 1 --out g.npz")


def shuffled(**columns):
    FRAME.assign(**columns).iloc[SHUFFLE].to_csv("z.csv", index=False)


@pytest.mark.parametrize(("first", "second"), [("filenames",) * 2, ("photo", "key"), ("id", "img")])
def test_ids_are_found_under_any_name(first, second, program):
    realize(program, **{first: NAMES})
    assert ("as the ids; --id chooses others" in program.stderr) == (first != "id")
    shuffled(**{second: NAMES})
    found = program.json("compare z.csv g.npz")
    assert (found["loss"], found["matched_by"]) == (LOSS, "id")


def test_a_column_that_only_looked_like_ids_does_not_block_the_order(program):
    realize(program, comment=NAMES)
    FRAME.assign(id=range(12)).to_csv("z.csv", index=False)
    assert program.json("compare z.csv g.npz")["loss"] == LOSS
    assert "matched by their order, as id has no value of comment" in program.stderr


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ("--label kind --scheme supcon", {"kind": KINDS}),
        ("--label kind --scheme supcon", {"Kind": np.array(["b", "c", "a"])[KINDS]}),
        ("--label kind --scheme supcon", {"label": KINDS.astype(float)}),
        ("--label kind,age --scheme soft-supcon,y-aware --sigma 9", {"age": (AGES / 10).round()}),
    ],
)
def test_labels_that_contradict_the_order_are_refused(options, columns, program):
    realize(program, f"{options} --metric euclidean")
    FRAME.assign(**columns).to_csv("z.csv", index=False)
    assert "in 3 dimensions" in program.json("compare z.csv g.npz")["about"]
    shuffled(**columns)
    assert "so its rows are in another order" in program.error("compare z.csv g.npz")
    assert "where that sample's" in program.json("compare z.csv g.npz --no-id")["notes"][-1]


def test_labels_that_are_finer_than_the_geometrys_contradict_nothing(program):
    realize(program, "--label kind --scheme y-aware --metric euclidean")
    FRAME.assign(kind=KINDS + np.tile([0.3, 0.1, 0.2, 0], 3)).to_csv("z.csv", index=False)
    assert program.json("compare z.csv g.npz")["matched_by"] == "order"


WRITERS = pytest.mark.parametrize("write", ["to_csv", "to_parquet"])


@WRITERS
@pytest.mark.parametrize("order", [SHUFFLE, slice(None, None, -1)])
def test_an_index_that_only_one_file_shuffled_is_a_question(write, order, program):
    realize(program)
    getattr(FRAME.iloc[order], write)("z")
    assert "its index numbers the rows out of order" in program.error("compare z g.npz")
    getattr(FRAME.set_axis(FRAME.index[order]), write)("z")
    assert program.json("compare z g.npz --no-id")["loss"] == LOSS
    getattr(FRAME.assign(kind=KINDS).set_axis(FRAME.index[order]), write)("z")
    assert program.json("compare z g.npz")["loss"] == LOSS  # The labels confirm the order.


@WRITERS
def test_two_shuffled_indexes_are_ids(write, program):
    getattr(pd.DataFrame({"kind": KINDS}).iloc[SHUFFLE], write)("y")
    program.text("realize y --label kind --scheme supcon --temperature 1 --out g.npz")
    getattr(FRAME.iloc[SHUFFLE[::-1]], write)("z")
    np.save("z.npy", Z[SHUFFLE])
    for name, by in ("z", "id"), ("z.npy", "order"):
        found = program.json(f"compare {name} g.npz")
        assert (found["loss"], found["matched_by"]) == (LOSS, by)
    FRAME.to_csv("z")
    assert "only the labels' index is shuffled" in program.error("compare z g.npz")


@pytest.mark.parametrize("name", ["id", "number"])
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_ids_that_pandas_keeps_only_as_a_range(name, write, program):
    ids = pd.RangeIndex(100, 112, name=name)
    write(pd.DataFrame({"kind": KINDS}, ids), "y")
    program.text("realize y --scheme supcon --temperature 1 --out g.npz")
    assert clg.load("g.npz").ids == [*map(str, ids)]
    for order in SHUFFLE, slice(None, None, -1):
        write(FRAME.set_axis(ids).iloc[order], "z")
        assert program.json("compare z g.npz")["loss"] == LOSS


def test_numbers_in_a_first_column_are_ids_under_any_name_or_none(program):
    pd.DataFrame({"number": 7 * SHUFFLE, "kind": KINDS}).to_csv("y.csv", index=False)
    program.text("realize y.csv --label kind --scheme supcon --temperature 1 --out g.npz")
    for header in True, False:
        FRAME.set_axis(pd.Index(7 * SHUFFLE, name="number"))[::-1].to_csv("z.csv", header=header)
        assert program.json("compare z.csv g.npz")["loss"] == LOSS


def test_a_guess_that_could_change_the_result_is_a_question(program):
    pd.DataFrame({"scan_id": SHUFFLE, "subject_id": range(12), "kind": KINDS}).to_csv("y.csv")
    line = "realize y.csv --label kind --scheme supcon --out g.npz"
    assert "'scan_id', 'subject_id' could be the ids; choose with --id" in program.error(line)
    realize(program, photo=NAMES)
    shuffled(key=[*NAMES[:-1], "another.jpg"])
    assert "key lacks 1 value" in program.error("compare z.csv g.npz")
    realize(program, id=range(12))
    FRAME.assign(id=range(12), kind=KINDS[SHUFFLE]).to_csv("z.csv", index=False)
    assert "if they are other samples" in program.error("compare z.csv g.npz")


def test_a_geometry_from_python_keeps_the_index_of_its_labels(program):
    clg.realize(clg.weights.supcon(pd.Series(KINDS, NAMES)), temperature=1).save("g.npz")
    shuffled(id=NAMES)
    assert program.json("compare z.csv g.npz")["loss"] == LOSS


def with_picture(frame):
    return frame.assign(image=[{"bytes": b"\x89PNG", "path": None}] * 12, caption="a, b")


SAVERS = {
    "batches.pt": lambda path: torch.save(list(T.split(5)), path),
    "rows.pt": lambda path: torch.save(list(T), path),
    "named.pt": lambda path: torch.save([{"out": z, "path": ids} for z, ids in BATCHES], path),
    "tuples.pt": lambda path: torch.save(BATCHES, path),
    "by_id.pt": lambda path: torch.save({name: z[None].numpy() for name, z in ROWS.items()}, path),
    "by_id.safetensors": lambda path: safetensors.torch.save_file(ROWS, path),
    "numbered.npz": lambda path: np.savez(path, *np.split(Z, 3)),
    "lists.parquet": lambda path: with_picture(pd.DataFrame({"v": list(Z)})).to_parquet(path),
    "columns.arrow": lambda path: with_picture(FRAME).to_feather(path),
    "lists.jsonl": lambda path: pd.DataFrame({"v": list(Z), "meta": [{"a": 1}] * 12}).to_json(
        path, orient="records", lines=True
    ),
    "guest.csv": lambda path: pd.concat(
        [FRAME.assign(id=NAMES), pd.DataFrame({"id": ["guest"] * 2})]
    ).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_vectors_are_found_however_they_were_saved(name, program):
    realize(program, filename=NAMES)
    SAVERS[name](name)
    assert program.json(f"compare {name} g.npz")["loss"] == LOSS


def test_a_list_has_no_ids_but_a_dict_by_number_has(program):
    realize(program, id=SHUFFLE)
    torch.save(list(T), "list.pt")
    torch.save(dict(enumerate(T[np.argsort(SHUFFLE)])), "dict.pt")
    for name, by in ("list.pt", "order"), ("dict.pt", "id"):
        found = program.json(f"compare {name} g.npz")
        assert (found["loss"], found["matched_by"]) == (LOSS, by)


def test_the_rows_of_other_labels_can_be_selected(program):
    realize(program)
    pd.DataFrame({"kind": [*KINDS, 0, -1], "split": [*"a" * 12, "b", "a"]}).to_csv("other.csv")
    np.save("z.npy", np.vstack([Z, Z[:2]]))
    line = "compare z.npy g.npz --labels other.csv --where split=a --ignore-label -1"
    assert program.json(line)["loss"] == LOSS


@pytest.mark.parametrize(("first", "second"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("column", ["id", "photo"])
def test_an_accent_matches_in_either_form(first, second, column, program):
    own, other = ([normalize(form, f"é{name}") for name in NAMES] for form in (first, second))
    realize(program, id=own)
    assert clg.load("g.npz").ids == own
    shuffled(**{column: other})
    found = program.json("compare z.csv g.npz")
    assert (found["loss"], found["matched_by"]) == (LOSS, "id")
    assert "left out" not in program.stderr


@pytest.mark.parametrize("cells", [Z.tolist(), list(Z), [list(row) for row in Z.astype("f4")]])
def test_vectors_that_pandas_wrote_as_text(cells, program):
    realize(program, id=NAMES)
    table = pd.DataFrame({"id": [*NAMES, "unused"], "score": 1.5, "embedding": [*cells, None]})
    table[::-1].to_csv("z.csv", index=False)
    assert program.json("compare z.csv g.npz")["loss"] == LOSS
    for cell, cause in [
        ([1.0, 2.0], "line 2 has '[1.0, 2.0]', but embedding must be a list of 3 numbers"),
        (np.ones(2_000), "NumPy left numbers out"),
        (None, "line 2 has no embedding"),
    ]:
        pd.DataFrame({"id": NAMES, "embedding": [cell, *cells[1:]]}).to_csv("z.csv", index=False)
        assert cause in program.error("compare z.csv g.npz")
