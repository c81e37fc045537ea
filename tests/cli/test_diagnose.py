"""Other samples, held-out sets, and advice that runs as it is printed."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg

RNG = np.random.default_rng(3)
Z, UNSEEN = RNG.normal(size=(24, 4)), RNG.normal(size=(12, 4))


@pytest.fixture
def visitors(program, people):
    """Twelve other participants, in visitors.csv, with their embeddings in another order."""
    table = people[::2].assign(age=people.age[::2] + 1.5, participant_id=[*"abcdefghijkl"])
    table.to_csv("visitors.csv", index=False)
    points = pd.DataFrame(UNSEEN).add_prefix("z").assign(participant_id=[*"abcdefghijkl"])
    points[::-1].to_csv("unseen.csv", index=False)
    np.save("z.npy", Z)
    return table


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("--label site --scheme supcon", lambda t: t.site),
        ("--label age --scheme y-aware --sigma 9 --metric euclidean", lambda t: t.age),
        (
            "--label site,sex --scheme soft-supcon --label age --scheme y-aware --sigma 9 "
            "--metric euclidean --dim 4 --max-iterations 5",
            lambda t: (list(zip(t.site, t.sex, strict=True)), t.age),
        ),
    ],
)
def test_other_samples_score_as_they_do_in_python(options, labels, program, visitors):
    program.text(f"realize people.csv {options} --out g.npz")
    expected = clg.compare(Z, clg.load("g.npz"), held_out=(UNSEEN, labels(visitors)))
    found = program.json("compare z.npy g.npz --held-out unseen.csv visitors.csv")
    alone = program.json("compare unseen.csv g.npz --labels visitors.csv")
    assert found["generalisation"] == pytest.approx(expected.generalisation)
    assert found["held_out"]["accuracy"] == expected.held_out.accuracy
    assert (alone["excess"], alone["matched_by"]) == (pytest.approx(expected.held_out.excess), "id")
    assert alone["worst_samples"][0]["id"] == "abcdefghijkl"[expected.held_out.worst_samples[0].row]
    assert found["worst_samples"][0]["id"] == f"sub-{expected.worst_samples[0].row:02}"


def test_labels_may_be_beside_the_embeddings_or_in_an_array_and_spelled_as_numbers(program):
    pd.DataFrame({"kind": ["1", "2", "other"] * 8}).to_csv("kinds.csv", index=False)
    program.text("realize kinds.csv --label kind --scheme supcon --out g.npz")
    pd.DataFrame(UNSEEN).add_prefix("z").assign(kind=[1, 2] * 6).to_parquet("both.parquet")
    np.save("unseen.npy", UNSEEN)
    np.save("kinds.npy", [1, 2] * 6)
    expected = pytest.approx(clg.compare(UNSEEN, clg.load("g.npz"), labels=["1", "2"] * 6).excess)
    assert program.json("compare both.parquet g.npz --labels both.parquet")["excess"] == expected
    assert program.json("compare unseen.npy g.npz --labels kinds.npy")["excess"] == expected
    np.save("kinds.npy", [1, 2, 7] * 4)
    message = program.error("compare unseen.npy g.npz --labels kinds.npy")
    assert "kinds.npy has 1 label that the geometry lacks: 7 (4 samples)" in message


def test_a_validation_set_is_told_which_option_it_needs(program, visitors):
    program.text("realize people.csv --label site --scheme supcon --out g.npz")
    np.save("unseen.npy", UNSEEN)
    for name in ("unseen.npy", "unseen.csv"):
        assert "--labels FILE" in program.error(f"compare {name} g.npz")
    message = program.error("compare z.npy g.npz --held-out z.npy visitors.csv")
    assert "24 rows, but visitors.csv has 12 samples" in message
    assert "--held-out EMBEDDINGS" in program.json("compare z.npy g.npz")["diagnosis"]
    line = "compare z.npy g.npz --held-out unseen.csv visitors.csv --report visitors.csv"
    assert "already reads" in program.error(line)


@pytest.mark.parametrize(
    "options",
    [
        "--label site --scheme supcon --temperature 0.5 --out g.npz",
        "--label site --scheme soft-supcon --temperature 2 --dim 2",
        "--label site,sex --scheme supcon,supcon --no-id",
        "--label old,sex,'a b' --scheme jaccard",
        "--label age,sex --scheme y-aware --sigma 30,2 --kernel epanechnikov",
    ],
)
def test_the_suggested_command_runs_as_printed(options, program, people):
    people.assign(old=people.age > 50, **{"a b": people.age < 60}).to_csv("my file.csv")
    text = program.text(shlex.split(f"realize 'my file.csv' {options} --max-iterations 5"))
    name, *words = shlex.split(re.search(r"example:\n  (.*)", text)[1])
    assert (name, program.json(words)["verdict"]) == ("cl-geometry", "realizable")
    assert "--out" not in words


def test_epsilon_is_jaccards_unless_soft_supcon_takes_it(program, people):
    people.assign(old=people.age > 50).to_csv("people.csv")
    line = "realize people.csv --label old,sex --scheme jaccard --epsilon 0.2 --metric euclidean"
    assert program.json(line)["verdict"] == "realizable"
    both = program.json(f"{line} --label site --scheme soft-supcon")
    assert both["verdict"] == "saturated"


def test_loss_range_finds_the_sigma_for_so_many_positives(program, people):
    line = "loss-range people.csv --label age --scheme y-aware --metric euclidean --batch-size 24"
    found = program.json(f"{line} --positives 6")
    assert found["positives"] == pytest.approx(6, rel=0.01)
    flag = re.search(r"--sigma \S+", found["about"])[0]
    assert program.json(f"{line} {flag}")["floor"] == pytest.approx(found["floor"])
    assert f"σ = {found['sigma']:g})" in found["about"]
