"""``evaluate`` and ``leaderboard`` on files give what Python gives on the arrays in them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from cl_geometry import weights as w

RNG = np.random.default_rng(0)
Z, OTHER = RNG.normal(size=(2, 24, 4))
VIEWS = Z[:, None] + 0.5 * RNG.normal(size=(24, 2, 4))
GRADES = np.eye(8, 24, dtype=int) + 2 * np.eye(8, 24, 9, dtype=int)


def save(name, ids, points):
    """The rows are stored backwards, so only their ids can match them."""
    pd.DataFrame(points, pd.Index(ids, name="id")).add_prefix("z")[::-1].to_csv(name)


@pytest.fixture
def judged(program):
    """Judgements of 8 queries on two topics. A third of the documents were never judged."""
    rows, columns = GRADES.nonzero()
    table = {"query-id": [f"q{k}" for k in rows], "corpus-id": [f"d{k}" for k in columns]}
    table |= {"score": GRADES[rows, columns], "topic": np.where(rows < 3, "wings", "heat")}
    pd.DataFrame(table).to_csv("qrels.csv", index=False)
    for name, points in ("q.csv", OTHER[:8]), ("q2.csv", OTHER[8:16]), ("d.csv", Z):
        save(name, [f"{name[0]}{k}" for k in range(len(points))], points)
    return "--label query-id,corpus-id,score --direction rows"


def test_classes_are_matched_by_id_and_scored_by_group(program, people):
    save("z.csv", people.participant_id, Z)
    found = program.json("evaluate z.csv people.csv --label site --scheme supcon --groups sex")
    expected = clg.evaluate(Z, w.supcon(people.site), groups=people.sex)
    assert found["scores"] == pytest.approx(expected.scores)
    assert found["intervals"]["accuracy"] == pytest.approx(expected.interval("accuracy"))
    assert [row["score"] for row in found["by_group"]] == [row.score for row in expected.by_group]
    assert (found["format"], found["version"]) == ("cl_geometry.evaluate", 1)


def test_numbers_take_their_neighbours_from_a_gallery(program, people):
    np.save("z.npy", Z)
    np.save("known.npy", OTHER)
    people.assign(age=people.age + 3, participant_id=range(24)).to_csv("known.csv", index=False)
    line = "evaluate z.npy people.csv --label age --scheme y-aware --sigma 9 --groups site"
    line += " --gallery known.npy known.csv"
    expected = clg.evaluate(Z, w.y_aware(people.age, 9), gallery=(OTHER, people.age + 3))
    assert program.json(line)["scores"]["mae"] == pytest.approx(expected.scores["mae"])
    assert "bias" in program.text(line)


def test_documents_that_were_never_judged_still_compete(program, judged):
    found = program.json(f"evaluate q.csv d.csv qrels.csv {judged} --k 3 --groups topic")
    expected = clg.evaluate((OTHER[:8], Z), w.two_tower(GRADES, "rows"), k=3)
    assert found["scores"]["ndcg@3"] == pytest.approx(expected.scores["ndcg@3"])
    assert found["loss"] == pytest.approx(expected.loss)
    assert {row["group"]: row["samples"] for row in found["by_group"]} == {"heat": 5, "wings": 3}
    worst, query = found["worst_queries"][0], expected.worst_queries[0]
    assert (worst["row_id"], worst["wrong_id"]) == (f"q{query.row}", f"d{query.wrong}")


def test_views_need_no_labels(program):
    np.save("views.npy", VIEWS)
    np.save("weak.npy", VIEWS[..., :2])
    assert program.json("evaluate views.npy")["scores"] == pytest.approx(clg.evaluate(VIEWS).scores)
    found = program.json("leaderboard weak.npy views.npy --scheme ntxent")
    assert (found["by"], found["names"]) == ("explained", ["views.npy", "weak.npy"])


def test_a_leaderboard_has_each_model_at_each_width(program, judged):
    line = f"leaderboard q.csv d.csv q2.csv d.csv qrels.csv --scheme two-tower {judged}"
    found = program.json(f"{line} --names old,new --dims 2 --precisions binary --by explained")
    models, W = {"old": (OTHER[:8], Z), "new": (OTHER[8:16], Z)}, w.two_tower(GRADES, "rows")
    expected = clg.leaderboard(models, W, dims=[2], precisions=["binary"], by="explained")
    scores = {row["name"]: row["score"] for row in found["rows"]}
    assert scores == pytest.approx({row.name: row.score for row in expected.rows}, abs=1e-6)


def test_checkpoints_with_one_file_name_go_by_their_folders(program, people):
    for folder, points in ("step1", Z), ("step2", np.eye(4)[people.sex]):
        Path(folder).mkdir()
        np.save(f"{folder}/z.npy", points)
    found = program.json(
        "leaderboard step1/z.npy step2/z.npy people.csv --label sex --scheme supcon"
    )
    assert found["names"] == ["step2/z.npy", "step1/z.npy"]


def test_compare_takes_held_out_queries(program, judged):
    pd.read_csv("qrels.csv").iloc[:, :3].to_csv("qrels.csv", index=False)
    program.text(f"realize qrels.csv --scheme two-tower {judged} --documents d.csv --out g.npz")
    found = program.json("compare q.csv d.csv g.npz --held-out q2.csv qrels.csv")
    expected = clg.evaluate((OTHER[8:16], Z), w.two_tower(GRADES, "rows"))
    assert found["held_out"]["scores"]["ndcg@10"] == pytest.approx(expected.scores["ndcg@10"])


def test_compare_takes_views_and_held_out_views(program, people):
    people.loc[[*people.index] * 2].to_csv("twice.csv", index=False)
    program.text("realize twice.csv --label participant_id --scheme supcon --out g.npz")
    np.save("views.npy", VIEWS)
    np.save("unseen.npy", np.stack([OTHER, OTHER + Z], axis=1))
    found = program.json("compare views.npy g.npz --held-out unseen.npy none")
    assert found["loss"] == pytest.approx(clg.evaluate(VIEWS, temperature=0.1).loss)
    unseen = clg.evaluate(np.load("unseen.npy"), temperature=0.1)
    assert found["held_out"]["loss"] == pytest.approx(unseen.loss)


def test_compare_takes_the_sampler(program, people):
    np.save("z.npy", Z)
    program.text("realize people.csv --label site --scheme soft-supcon --out g.npz")
    found = program.json("compare z.npy g.npz --sampler balanced --batch-size 12")
    expected = clg.compare(Z, clg.load("g.npz"), sampler="balanced", batch_size=12)
    assert found["excess"] == pytest.approx(expected.excess)
    assert found["excess"] != pytest.approx(program.json("compare z.npy g.npz")["excess"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate short.npy {labels}", "9 rows.*24"),
        ("leaderboard z.npy nan.npy {labels}", r"nan\.npy.*row 5"),
        ("evaluate z.npy z.npy {labels}", "give one file of embeddings"),
        ("leaderboard z.npy z.npy {labels}", "--names"),
        ("leaderboard z.npy {labels} --by f1", "unknown score 'f1'"),
        ("evaluate z.npy {labels} --groups town", "town"),
        ("evaluate z.npy {labels} --gallery z.npy people.csv", "gallery"),
        ("evaluate z.npy {labels} --report people.csv", "already reads"),
        ("evaluate z.npy", "views"),
    ],
)
def test_bad_input_names_its_cause(line, message, program, people):
    np.save("z.npy", Z)
    np.save("short.npy", Z[:9])
    np.save("nan.npy", np.where(np.arange(24)[:, None] == 5, np.nan, Z))
    error = program.error(line.format(labels="people.csv --label site --scheme supcon"))
    assert re.search(message, error)
