from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

import cl_geometry as clg
from tests import oracle

Z = np.random.default_rng(1).normal(size=(24, 4))
SHUFFLE = np.random.default_rng(2).permutation(24)


@pytest.fixture
def loss(program, people):
    """Of Z, by plain loops, under the objective that is saved in g.npz."""
    program.text("realize people.csv --label site --scheme soft-supcon --out g.npz")
    W = np.where(people.site.to_numpy()[:, None] == people.site.to_numpy(), 1, 0.01)
    return pytest.approx(oracle.loss(Z, W, "cosine", 0.1))


def with_ids(people, name="participant_id"):
    return pd.DataFrame(Z).add_prefix("z").assign(**{name: people.participant_id}).iloc[SHUFFLE]


def test_the_json_has_the_fields_of_the_comparison(program, loss):
    np.save("z.npy", Z)
    found, expected = program.json("compare z.npy g.npz"), clg.compare(Z, clg.load("g.npz"))
    for field in fields(expected):
        if isinstance(value := getattr(expected, field.name), float | bool):
            assert found[field.name] == value
    assert found["by_class"] == [row._asdict() for row in expected.by_class]
    assert (found["loss"], found["optimum"]["verdict"]) == (loss, "realizable")
    assert program.text("compare z.npy g.npz").endswith(f"{expected}\n".partition("\nloss")[2])
    assert "matched by their order, as the embeddings have no ids" in program.stderr


IN_ORDER = {
    "z.npz": lambda path: np.savez(path, outputs=Z, labels=np.arange(24), epoch=3),
    "usual.npz": lambda path: np.savez(path, logits=2 + Z, embeddings=Z),
    "z.safetensors": lambda path: safetensors.numpy.save_file({"anything": Z}, path),
    "z.pt": lambda path: torch.save(torch.tensor(Z, requires_grad=True), path),
    "nested.pth": lambda path: torch.save({"step": 3, "out": {"z": torch.tensor(Z)}}, path),
    "z.txt": lambda path: np.savetxt(path, Z),
    "pandas.csv": lambda path: pd.DataFrame(Z).to_csv(path),
    "header.csv": lambda path: pd.DataFrame(Z).to_csv(path, index=False),
    "index.csv": lambda path: pd.DataFrame(Z).to_csv(path, header=False),
    "bare.csv": lambda path: pd.DataFrame(Z).to_csv(path, header=False, index=False),
    "letters.csv": lambda path: pd.DataFrame(Z, columns=[*"wxyz"]).assign(Site="a").to_csv(path),
    "z.xlsx": lambda path: pd.DataFrame(Z).to_excel(path, index=False),
    "z.parquet": lambda path: pd.DataFrame(Z).add_prefix("z").to_parquet(path),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_embeddings_are_read_from_every_format(name, program, loss):
    IN_ORDER[name](name)
    found = program.json(f"compare {name} g.npz")
    assert (found["loss"], found["matched_by"]) == (loss, "order")


def ids_of(people):
    return list(people.participant_id[SHUFFLE])


BY_ID = {
    "z.csv": lambda t, path: with_ids(t).to_csv(path),
    "other.csv": lambda t, path: with_ids(t, "Subject ID").to_csv(path, sep=";", decimal=","),
    "aged.csv": lambda t, path: with_ids(t).assign(age=t.age, note="x").to_csv(path),
    "indexed.csv": lambda t, path: pd.DataFrame(Z[SHUFFLE], ids_of(t)).to_csv(path),
    "bare.csv": lambda t, path: pd.DataFrame(Z[SHUFFLE], ids_of(t)).to_csv(path, header=False),
    "z.xlsx": lambda t, path: with_ids(t).to_excel(path),
    "z.parquet": lambda t, path: pd.DataFrame({"id": ids_of(t), "v": [*Z[SHUFFLE]]}).to_parquet(
        path
    ),
    "z.npz": lambda t, path: np.savez(path, x=Z[SHUFFLE], ids=ids_of(t)),
    "z.pt": lambda t, path: torch.save({"ids": ids_of(t), "x": torch.tensor(Z[SHUFFLE])}, path),
}


@pytest.mark.parametrize("name", BY_ID)
def test_shuffled_rows_are_matched_by_id(name, program, people, loss):
    BY_ID[name](people, name)
    found = program.json(f"compare {name} g.npz")
    assert (found["loss"], found["matched_by"]) == (loss, "id")


def test_a_column_that_is_left_out_is_named(program, people, loss):
    with_ids(people).assign(age=people.age).to_csv("z.csv", index=False)
    assert program.json("compare z.csv g.npz")["notes"] == [
        "left 'age' out of the coordinates; --columns chooses them"
    ]
    assert "in 3 dimensions" in program.json("compare z.csv g.npz --columns z0,z1,age")["about"]


@pytest.mark.parametrize("header", ["", "subject\n"])
def test_ids_may_come_in_a_file_of_their_own(header, program, people, loss):
    np.save("z.npy", Z[SHUFFLE])
    Path("ids.txt").write_text(header + "\n".join(ids_of(people)))
    assert program.json("compare z.npy g.npz --ids ids.txt")["loss"] == loss


@pytest.mark.parametrize("name", ["eid", "visit_id", "ScanID", "file"])
def test_a_column_that_may_be_ids_is_if_its_values_all_differ(name, program, people, loss):
    labels = people.rename(columns={"participant_id": name, "sex": "sex_id"})
    labels[["sex_id", "site", name]].to_csv("people.csv")
    program.text("realize people.csv --label site --scheme soft-supcon --out g.npz")
    with_ids(people, name).to_csv("z.csv")
    assert program.json("compare z.csv g.npz")["loss"] == loss


def test_integer_ids_match_across_formats(program, people, loss):
    people.assign(participant_id=np.arange(100, 124)).to_excel("people.xlsx")
    program.text("realize people.xlsx --label site --scheme soft-supcon --out g.npz")
    np.savez("z.npz", z=Z[SHUFFLE], id=100.0 + SHUFFLE)
    assert program.json("compare z.npz g.npz")["loss"] == loss


def test_extra_rows_are_left_out_and_named(program, people, loss):
    table = with_ids(people)
    pd.concat([table, table[:1].assign(participant_id="guest")]).to_csv("z.csv", index=False)
    found = program.json("compare z.csv g.npz")
    assert (found["loss"], found["notes"]) == (loss, ["left out 1 row with no label: 'guest'"])


def test_rows_that_were_dropped_from_the_labels_are_dropped_from_the_embeddings(program, people):
    people.assign(site=people.site.mask(people.index == 5, "n/a")).to_csv("gaps.csv")
    program.text("realize gaps.csv --label site --scheme supcon --drop-missing --out g.npz")
    kept = np.delete(Z, 5, axis=0)
    expected = oracle.loss(kept, np.asarray(clg.weights.supcon(people.site.drop(5))), "cosine", 0.1)
    np.save("all.npy", Z)
    np.save("kept.npy", kept)
    with_ids(people).to_csv("z.csv")
    clg.load("g.npz").save("again.npz")
    assert clg.load("again.npz").ids == list(people.participant_id.drop(5))
    for name in "all.npy", "kept.npy", "z.csv":
        assert program.json(f"compare {name} again.npz")["loss"] == pytest.approx(expected)


def test_repeated_ids_match_only_in_the_same_order(program, people, loss):
    people["participant_id"] = [f"sub-{row // 2}" for row in range(24)]
    people.to_csv("visits.csv")
    program.text("realize visits.csv --label site --scheme soft-supcon --out g.npz")
    assert "participant_id has 'sub-0' in lines 2, 3" in program.stderr
    with_ids(people).sort_index().to_csv("z.csv")
    assert program.json("compare z.csv g.npz")["loss"] == loss
    with_ids(people).to_csv("z.csv")
    assert "the geometry's ids repeat" in program.error("compare z.csv g.npz")
    assert program.json("compare z.csv g.npz --no-id")["matched_by"] == "order"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.replace("sub-03", "sub-3"), "ids: 'sub-03'; it has 'sub-3' instead"),
        (
            lambda t: t.replace("sub-03", "sub-01"),
            "'sub-01' in lines 3, 5, but an id must name one",
        ),
        (lambda t: t.replace("sub-03", ""), "line 5 has no participant_id"),
        (lambda t: t.replace(Z[2, 1], np.nan), "line 4 has no z1"),
        (lambda t: t.replace(Z[2], 0), "all zeros in line 4, which has no cosine"),
        (lambda t: t.iloc[1:, :4], "it has 23 rows, but the geometry has 24 samples"),
        (lambda t: t[["participant_id"]], "it has ids, but no numbers"),
    ],
)
def test_embeddings_that_do_not_fit_are_named(change, message, program, people, loss):
    change(with_ids(people).sort_index()).to_csv("z.csv", index=False)
    assert message in program.error("compare z.csv g.npz")


def test_other_mistakes_name_their_fix(program, loss):
    np.save("turned.npy", Z.T)
    np.save("images.npy", np.ones((24, 2, 2, 4)))
    np.savez("two.npz", train=Z, test=-Z[::-1])
    assert "may be transposed" in program.error("compare turned.npy g.npz")
    assert "shape (24, 2, 2, 4)" in program.error("compare images.npy g.npz")
    assert "--columns: its arrays are 'train', 'test'" in program.error("compare two.npz g.npz")
    assert program.json("compare two.npz g.npz --key train")["loss"] == loss
    assert "two.npz is not a readable geometry" in program.error("compare g.npz two.npz")
    assert "it is a saved geometry" in program.error("realize g.npz")


def test_a_stored_geometry_with_ids_still_matches_them(program):
    stored = Path(__file__).parents[1] / "core/storage/format_1_with_ids/geometry.npz"
    assert clg.load(stored).ids == ["a", "b", "d", "é"]
    Path("z.csv").write_text("id,u,v\né,0,1\nc,5,5\nb,1,0\na,1,0\nd,0,1\n", "utf-8")
    assert program.json(["compare", "z.csv", str(stored)])["loss"] == pytest.approx(0.551445)
