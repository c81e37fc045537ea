"""Retrieval data in the layouts that people keep it in, against the same weights in Python."""

import json
import math
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, save_npz
from scipy.stats import entropy

import cl_geometry as clg
from cl_geometry.cli.suggestions import audit_command
from tests.cli.test_two_towers import write_vectors

CLIP, JUDGED = (
    f"--scheme {name} --direction rows --temperature 1" for name in ("clip", "two-tower")
)
QUERIES = ["boil an egg", "patch a tyre", "prune a rose", "tune a guitar"]
POSITIVES = ["Simmer it, gently", "Glue the tube", "Cut above a bud", "It's the low string"]
NEGATIVES = [
    ["Eggs keep, for weeks", "Hens lay"],
    ["Tyres", "Wheels"],
    ["Roses", "Thorns"],
    ["Frets", "Lutes"],
]
TRIPLETS = pd.DataFrame(
    {"anchor": QUERIES, "positive": POSITIVES, "negative": [n[0] for n in NEGATIVES]}
)
RUN = [
    (11, "a", 9.0),
    (11, "b", 3.0),
    (11, "c", 1.0),
    (12, "c", 8.0),
    (12, "d", 4.0),
    (12, "e", 2.0),
]


def write(name, rows, delimiter="\t"):
    Path(name).write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))


def write_run(name="run.txt", delimiter=" ", shift=0):
    write(
        name,
        [(q, "Q0", d, k % 3 + 1, s + shift, "bm25") for k, (q, d, s) in enumerate(RUN)],
        delimiter,
    )


def saved(program, given):
    program.text(f"realize {given} --out g.npz --overwrite")
    return clg.load("g.npz").weights


def bound_and_shape(program, given):
    found = program.json(f"realize {given}")
    return pytest.approx(found["entropic_bound"], abs=1e-6), found["shape"]


def test_a_mined_negative_that_is_another_pairs_positive_raises_the_floor(program):
    TRIPLETS.assign(negative=np.roll(POSITIVES, -1)).to_csv("mined.csv", index=False)
    write_vectors("u.csv", QUERIES, np.eye(4))
    write_vectors("v.csv", POSITIVES, np.eye(4))
    write_vectors("other.csv", [*"abcd"], np.eye(4) + 1e-3)
    pd.read_csv("mined.csv").assign(anchor=[*"abcd"]).to_csv("held.csv", index=False)
    for duplicates, floor in ("positive", math.log(2)), ("mask", 0):
        given = f"mined.csv --scheme clip --direction rows --duplicates {duplicates}"
        program.text(f"realize {given} --temperature 0.05 --out m.npz")
        found = program.json("compare u.csv v.csv m.npz --held-out other.csv held.csv")
        figures = found["entropic_bound"], found["loss"], found["held_out"]["loss"]
        assert figures == pytest.approx((floor,) * 3, abs=1e-6)
        assert found["excess"] < 1e-6


def test_a_repeated_query_has_all_its_documents_as_positives(program):
    write("captions.csv", [("image", "caption"), *[(k // 2, f"text {k}") for k in range(6)]], ",")
    found = program.json("loss-range captions.csv --scheme clip --batch-size 6 --temperature 0.1")
    assert (found["floor"], found["optimum"]) == pytest.approx([math.log(2)] * 2, abs=1e-5)


def test_one_negative_for_each_pair_gives_one_result_in_every_layout(program):
    TRIPLETS.to_csv("triplets.csv", index=False)
    TRIPLETS.assign(scores=[[0.9, 0.2]] * 4).to_parquet("scored.parquet")
    write("texts.tsv", TRIPLETS.to_numpy())
    write("ids.tsv", [(k, 500 + k, 9000 + k) for k in range(4)])
    np.save("ids.npy", np.loadtxt("ids.tsv", int))
    labelled = TRIPLETS.melt("anchor", value_name="answer", var_name="label")
    labelled.assign(label=labelled.label == "positive")[::-1].to_csv("labelled.csv", index=False)
    lists = {
        "anchor": QUERIES,
        "positive": TRIPLETS.to_numpy()[:, :0:-1].tolist(),
        "labels": [[0, 1]] * 4,
    }
    pd.DataFrame(lists).to_json("labelled.jsonl", orient="records", lines=True)
    for given in (
        "triplets.csv",
        "scored.parquet",
        "texts.tsv --no-header",
        "texts.tsv --label 0,1,2 --no-header",
        "ids.tsv --label 0,1,2",
        *[f"{name} --layout ms-marco-triples" for name in ("texts.tsv", "ids.tsv", "ids.npy")],
        "labelled.csv",
        "labelled.jsonl",
    ):
        found = program.json(f"loss-range {given} {CLIP} --batch-size 4")
        assert (found["collapsed"], found["optimum"]) == pytest.approx(
            (2.079442, 1.066341), abs=1e-6
        )


@pytest.fixture
def listed(program):
    """Write lists of positives and negatives, as BGE, Tevatron and pandas do."""
    positives = [[POSITIVES[0], "Steam it"], *[[one] for one in POSITIVES[1:]]]
    table = pd.DataFrame({"query": QUERIES, "pos": positives, "neg": NEGATIVES})
    table.to_json("bge.jsonl", orient="records", lines=True)
    table.to_csv("python.csv", index=False)
    table.to_parquet("bge.parquet")
    pd.read_parquet("bge.parquet").to_csv("numpy.csv", index=False)
    records = table[["pos", "neg"]].map(lambda ids: [{"text": "t", "docid": one} for one in ids])
    records = records.set_axis(["positive_passages", "negative_passages"], axis=1)
    records = records.assign(query_id=range(4), query=QUERIES)
    records.to_json("tevatron.jsonl", orient="records", lines=True)
    records.to_parquet("tevatron.parquet")
    return (
        "bge.jsonl",
        "bge.parquet",
        "python.csv",
        "numpy.csv",
        "tevatron.jsonl",
        "tevatron.parquet",
    )


def test_lists_give_clip_one_positive_and_two_tower_all(program, listed):
    for name in listed:
        found = program.json(f"loss-range {name} {CLIP} --batch-size 4")
        assert (found["collapsed"], found["optimum"]) == pytest.approx(
            (2.484907, 1.331141), abs=1e-6
        )
        assert "drew one positive" in program.stderr
        assert bound_and_shape(program, f"{name} {JUDGED}") == (0.173287, [4, 13])
    assert bound_and_shape(program, f"bge.jsonl {JUDGED} --label query,pos") == (0.173287, [4, 5])
    assert "did not read 'neg'" in program.stderr
    assert saved(program, f"bge.jsonl {CLIP} --hard-negatives 1").source.ids[8:] == [
        *TRIPLETS.negative
    ]


def test_lists_of_any_length_keep_each_negative_with_its_pair(program):
    negatives, queries = [[2, 9, 8], [], [7], None], list("abac")
    rows = zip(queries, [[1], [2], [3], [1]], negatives, strict=True)
    write("a.jsonl", [[json.dumps({"query": q, "pos": p, "neg": n})] for q, p, n in rows])
    W = saved(program, f"a.jsonl {CLIP}")
    expected = clg.weights.clip(
        [1, 2, 3, 1], query_ids=queries, negative_ids=[n or [] for n in negatives]
    )
    assert np.array_equal(W, expected)
    assert W.source.ids[4:] == [*"12312798"]
    assert W[[2, 1]].source.ids == [*"ab327"]


def test_rows_labelled_0_are_dealt_to_the_pairs_of_their_query(program):
    rows = ["qa1", "qx0", "qb1", "qy0", "qz0", "rw0", "sc1"]
    write("a.csv", [("query", "doc", "label"), *rows], ",")
    W = saved(program, f"a.csv {CLIP}")
    assert [W[[k]].source.ids for k in range(3)] == [[*"qaxz"], [*"qby"], [*"sc"]]
    assert "1 negative of queries that have no positive" in program.stderr
    assert saved(program, "a.csv --scheme siglip").shape == (3, 3)
    assert "siglip takes no negatives" in program.stderr


def test_a_teachers_scores_become_its_softmax_over_each_querys_own_list(program):
    logits = np.random.default_rng(0).normal(size=(4, 3)) * 3 + [[0], [900], [0], [-900]]
    table = pd.DataFrame({"query": QUERIES, "pos": [[one] for one in POSITIVES], "neg": NEGATIVES})
    table.assign(pos_scores=logits[:, :1].tolist(), neg_scores=logits[:, 1:].tolist()).to_parquet(
        "t.parquet"
    )
    given = f"t.parquet {JUDGED} --label query,pos,neg,pos_scores,neg_scores --scores logits"
    found = program.json(f"realize {given} --candidates t.parquet")
    teacher = np.exp(logits - logits.max(axis=1, keepdims=True))
    assert found["entropic_bound"] == pytest.approx(entropy(teacher, axis=1).mean())


@pytest.mark.parametrize("delimiter", [" ", "\t", " \t "])
def test_trecs_files_have_any_spaces_and_comments(program, delimiter):
    write_run(delimiter=delimiter)
    assert bound_and_shape(program, f"run.txt {JUDGED}") == (0.872984, [2, 5])
    lines = [
        "# assessed round 1",
        "11 0 a 1",
        f"11{delimiter}0 b\t1",
        "# again",
        "12 0 b 2",
        '12 0 "c 1',
    ]
    Path("qrels").write_text("\r\n".join(lines))
    assert bound_and_shape(program, f"qrels {JUDGED}") == (0.664831, [2, 3])


def test_a_query_that_ends_in_a_number_is_no_line_of_trec(program):
    write("a.tsv", [("flight 93", "a", 1), ("flight 11", "b", 1)])
    assert bound_and_shape(program, f"a.tsv {JUDGED}") == (0, [2, 2])


def test_a_run_gives_the_candidates_and_another_file_the_pairs_to_leave_out(program):
    write("qrels", [(11, 0, "a", 1), (11, 0, "b", 1), (12, 0, "d", 1), (12, 0, "a", 1)], " ")
    write("unsure.csv", [("query", "doc"), (11, "b"), (12, "e"), (13, "a"), (12, "z")], ",")
    write_run()
    write("ranks.tsv", [(q, d, k % 3 + 1) for k, (q, d, _) in enumerate(RUN)])
    relevant = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]])  # The documents are a, b, d, c and e.
    listed, unsure = np.array(
        [[[1, 1, 0, 1, 0], [0, 0, 1, 1, 1]], [[0, 1, 0, 0, 0], [0, 0, 0, 0, 1]]]
    )
    W = clg.weights.two_tower(relevant, "rows", exclude=unsure, candidates=listed)
    expected = pytest.approx(clg.realize(W, temperature=1).loss)
    for name in "run.txt", "ranks.tsv":
        given = f"qrels {JUDGED} --candidates {name} --exclude unsure.csv"
        assert program.json(f"realize {given}")["loss"] == expected
        assert "left out 2 relevant pairs" in program.stderr
    assert "already reads" in program.error(f"realize {given} --out unsure.csv --overwrite")
    np.save("m.npy", relevant)
    np.save("c.npy", listed.astype(bool))
    save_npz("e.npz", csr_array(unsure))
    assert (
        program.json(f"realize m.npy {JUDGED} --candidates c.npy --exclude e.npz")["loss"]
        == expected
    )
    assert "(2, 5)" in program.error(f"realize m.npy {JUDGED} --exclude ranks.tsv")


def test_ms_marcos_top_1000_lists_only_candidates(program):
    write("qrels", [(1, 0, 50, 1), (2, 0, 60, 1)])
    write("top.tsv", [(q, d, "a query", '"an open quote') for q, d in [(1, 50), (1, 70), (2, 60)]])
    assert "this file as --candidates" in program.error(f"realize top.tsv {JUDGED}")
    found = program.json(f"realize qrels {JUDGED} --candidates top.tsv")
    assert found["loss"] == pytest.approx(math.log1p(math.exp(-2)) / 2)


@pytest.mark.parametrize("option", ["", "--id 0"])
def test_a_collection_has_no_header_and_no_quoting(program, option):
    write("collection.tsv", enumerate(['"Simmer it', "Glue", 'a 5" bud"', '"Low" string']))
    write("qrels.tsv", [(k + 1, 0, k, 1) for k in range(3)])
    W = saved(program, f"qrels.tsv {JUDGED} --documents collection.tsv {option}")
    assert W.source.ids == [*"1230123"]


def test_a_judged_document_that_the_corpus_lacks_is_dropped_only_if_asked(program):
    write("qrels.tsv", [("query-id", "corpus-id", "score"), "qa1", "rb1", "sz1", "sc1"])
    write("corpus.jsonl", [[json.dumps({"_id": one, "text": "t"})] for one in "cabd"])
    given = f"qrels.tsv {JUDGED} --documents corpus.jsonl"
    assert "--drop-missing" in program.error(f"realize {given}")
    assert np.array_equal(saved(program, f"{given} --drop-missing"), np.eye(4)[[1, 2, 0]])
    assert "dropped 1 document" in program.stderr


@pytest.mark.parametrize(
    ("given", "answer", "bound"),
    [
        (f"ids.tsv {JUDGED}", "--layout ms-marco-triples", math.log(2)),
        (f"ids.tsv {JUDGED}", "--layout scores", entropy([900, 7])),
        (f"ids.tsv {JUDGED} --label 0,1,2", "--layout ms-marco-triples", math.log(2)),
        (f"ids.tsv {JUDGED} --label 0,1,2", "--layout scores", entropy([900, 7])),
        (f"tuples.tsv {JUDGED}", "--layout ms-marco-triples", math.log(2)),
        (f"wide.tsv {JUDGED}", "--layout ms-marco-triples", math.log(2)),
        (f"ids.npy {JUDGED}", "--layout ms-marco-triples", math.log(2)),
        (f"counts.npy {JUDGED}", "--scheme two-tower,matrix", entropy([20, 30])),
        (f"ranks.tsv {JUDGED}", "--layout scores", entropy([1, 2, 3])),
        (
            f"run.txt {JUDGED}",
            "--scores logits",
            np.mean(entropy(np.exp([[9, 3, 1], [8, 4, 2]]), axis=1)),
        ),
        (f"texts.tsv {CLIP}", "--no-header", 0),
        (f"classes.csv {CLIP}", "--label query,doc", 0),
        (f"similar.csv {CLIP}", "--label query,doc", 0),
    ],
)
def test_a_doubtful_file_gets_a_question_whose_answer_runs(program, given, answer, bound):
    ids = [(11, 501, 900), (11, 502, 7)]
    write("ids.tsv", ids)
    write("tuples.tsv", [(*row, 40) for row in ids])
    write("wide.tsv", [(*row, 40, 50, 60) for row in ids])
    np.save("ids.npy", ids)
    np.save("counts.npy", [[20, 30], [30, 20]])
    write("ranks.tsv", [(11, 500 + k, k) for k in (1, 2, 3)])
    write_run(shift=-5)
    write("texts.tsv", TRIPLETS.to_numpy())
    write("classes.csv", [("query", "doc", "label"), "qa0", "rb2"], ",")
    write("similar.csv", [("query", "doc", "score"), ("q", "a", 0.1), ("r", "b", 0.9)], ",")
    assert answer in program.error(f"realize {given}")
    if answer.startswith("--scheme"):
        given = given.replace("--scheme two-tower", "")
    assert bound_and_shape(program, f"{given} {answer}")[0] == bound


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scheme siglip --label anchor,positive,negative", "but this siglip takes 0"),
        (f"{CLIP} --label anchor,positive,negative --hard-negatives 2", "but this clip takes 2"),
        (f"{CLIP} --layout beir", "lacks the columns of beir"),
        (f"{CLIP} --layout trec-run", "has 6 columns"),
        (f"{CLIP} --exclude a.csv", "--exclude needs --scheme two-tower"),
        (f"{CLIP} --within anchor", "--within groups one tower"),
        (f"{JUDGED} --duplicates mask", "--duplicates needs --scheme clip"),
        (f"{JUDGED} --scores logits", "needs a column of scores"),
        (f"{JUDGED} --label anchor,positive,negative,score", "line 2 has 2 documents, but 1 score"),
        (f"{JUDGED} --candidates run.txt", "--candidates has none of its queries"),
        (f"{JUDGED} --candidates odd.csv", "odd.csv: its columns are not clear"),
        (f"{CLIP} --label anchor,positive,cut", "line 3 has"),
    ],
)
def test_bad_input_names_its_cause(program, options, message):
    TRIPLETS.assign(score=1, cut=["['a']", "['a' ... 'z']", "[]", "[]"]).to_csv(
        "a.csv", index=False
    )
    TRIPLETS.set_axis([*"xyz"], axis=1).to_csv("odd.csv", index=False)
    write_run()
    assert message in program.error(f"realize a.csv {options}")


def test_a_position_or_a_list_of_answers_is_not_taken_for_the_document(program):
    write("clicks.csv", [("query", "doc", "pos", "answers"), "qa1x", "rb1x"], ",")
    assert saved(program, f"clicks.csv {JUDGED}").source.ids == [*"qrab"]


def test_an_unread_column_is_named(program):
    TRIPLETS.rename(columns={"negative": "distractor"}).to_csv("a.csv", index=False)
    write("a.tsv", TRIPLETS.to_numpy())
    for given, name in ("a.csv", "distractor"), ("a.tsv --label 0,1 --no-header", "column 2"):
        assert saved(program, f"{given} {CLIP}").shape == (4, 4)
        assert f"did not read '{name}'" in program.stderr


@pytest.fixture
def sites(program):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.integers(3, size=60), "site": rng.choice([*"ab"], 60)})
    table.to_csv("y.csv", index=False)
    np.save("z.npy", Z := np.eye(4)[table.y] + rng.normal(size=(60, 4)) / 3)
    np.save("other.npy", -Z)
    return Z, clg.weights.within(clg.weights.soft_supcon(table.y), table.site), table


def test_within_names_a_column_of_groups(program, sites):
    (Z, W, table), given = sites, "y.csv --scheme soft-supcon --within site --temperature 0.5"
    found = program.json(f"realize {given} --out g.npz")
    assert found["loss"] == pytest.approx(clg.realize(W, temperature=0.5).loss)
    assert program.json(shlex.split(found["suggestion"])[1:])["verdict"] == "realizable"
    loss = pytest.approx(clg.weighted_infonce(Z, W, temperature=0.5))
    found = program.json("compare z.npy g.npz --labels y.csv --held-out other.npy y.csv")
    assert found["loss"] == loss
    assert found["held_out"]["loss"] == loss
    table[["y"]].to_csv("gallery.csv", index=False)
    assert program.json(f"evaluate z.npy {given} --gallery other.npy gallery.csv")["loss"] == loss


def test_a_group_is_neither_ignored_nor_audited_as_a_label(program):
    write("y.csv", [("y", "site"), "01", *["10", "20", "11", "21"] * 2], ",")
    W = saved(program, "y.csv --label y --scheme supcon --within site --ignore-label 0")
    assert len(W) == 8
    for given in {}, {"label": ["y,site"]}:
        given |= {"labels": Path("y.csv")}
        command = audit_command(clg.load("g.npz"), [Path("z.npy")], Path("g.npz"), given, False)
        assert "--label y " in command
        assert "site" not in command


@pytest.mark.slow
def test_every_command_and_report_takes_pairs_that_are_left_out(program, sites):
    given = "y.csv --scheme soft-supcon --within site"
    TRIPLETS.assign(negative=np.roll(POSITIVES, -1)).to_csv("mined.csv", index=False)
    write_vectors("u.csv", QUERIES, np.eye(4) + 0.1)
    write_vectors("v.csv", POSITIVES, np.eye(4))
    masked = "mined.csv --scheme clip --duplicates mask"
    write_run()
    for command in (
        f"realize {given} --out g.npz --prototypes p.csv",
        "compare z.npy g.npz --held-out other.npy y.csv",
        f"evaluate z.npy {given} --groups site",
        f"head z.npy {given}",
        "audit z.npy g.npz",
        f"realize {masked} --out m.npz --prototypes p.csv",
        "compare u.csv v.csv m.npz",
        f"evaluate u.csv v.csv {masked}",
        "audit u.csv v.csv m.npz --no-duplicates",
        "realize run.txt --scheme two-tower --candidates run.txt",
    ):
        program.text(f"{command} --report r.html")
        assert "</html>" in Path("r.html").read_text()
