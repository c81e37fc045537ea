import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg

GRADED = np.array([[1, 1, 0, 0, 0], [0, 2, 1, 0, 0], [0, 0, 1, 3, 0]])
QUERIES, DOCUMENTS = ["q1", "<b>q2</b>", "q3"], ["d1", "d2", "d3", "d4", "d5"]
ROWS = "--scheme two-tower --direction rows --temperature 0.5"


def write_vectors(name, ids, vectors, column="id"):
    table = pd.DataFrame(vectors).add_prefix("z").assign(**{column: ids})
    table.iloc[::-1].to_csv(name, index=False)


@pytest.fixture
def judged(program):
    """Judgements in BEIR's layout, with one that is not relevant and a document that has none."""
    lines = [(QUERIES[i], DOCUMENTS[j], GRADED[i, j]) for i, j in np.argwhere(GRADED)]
    table = pd.DataFrame([*lines, ("q1", "d4", 0)], columns=["query-id", "corpus-id", "score"])
    table.to_csv("qrels.tsv", sep="\t", index=False)
    pd.DataFrame({"_id": DOCUMENTS, "text": "a, b"}).to_json(
        "corpus.jsonl", orient="records", lines=True
    )
    return table


def test_judgements_give_one_result_in_every_layout(program, judged):
    expected = clg.realize(clg.weights.two_tower(GRADED, "rows"), temperature=0.5).loss
    pd.concat([judged, judged[:1]]).assign(run=0).iloc[:, [0, 3, 1, 2]].to_csv(
        "trec.txt", sep=" ", header=False, index=False
    )
    judged.set_axis(["a", "b", "c"], axis=1).iloc[:, ::-1].to_csv("odd.csv", index=False)
    np.save("matrix.npy", GRADED)
    pd.DataFrame(GRADED, QUERIES, DOCUMENTS).to_csv("matrix.csv")
    for name in ("matrix.npy", "matrix.csv"):
        assert "--scheme two-tower" in program.error(f"realize {name}")
    corpus = "--documents corpus.jsonl"
    for given in (
        f"qrels.tsv {corpus}",
        f"odd.csv --label a,b,c {corpus}",
        "matrix.npy",
        "matrix.csv --scheme matrix",
        f"trec.txt {corpus}",
    ):
        found = program.json(f"realize {given} {ROWS}")
        assert (found["loss"], found["shape"]) == (pytest.approx(expected), [3, 5])
    assert "1 repeat of a pair" in program.stderr
    assert "1 row whose column 3 is 0 or less" in program.stderr
    assert program.json(shlex.split(found["suggestion"])[1:])["verdict"] == "realizable"
    assert program.json(f"realize qrels.tsv {ROWS}")["shape"] == [3, 4]


@pytest.mark.slow
def test_two_files_are_matched_by_id_and_the_report_keeps_ids_as_text(program, judged):
    program.text(
        f"realize qrels.tsv {ROWS} --documents corpus.jsonl --out g.npz --prototypes p.csv"
    )
    assert pd.read_csv("p.csv")["label"][1] == "row, <b>q2</b>"
    U, V = (np.random.default_rng(size).normal(size=(size, 4)) for size in (3, 5))
    expected = clg.compare((U, V), clg.load("g.npz"))
    write_vectors("u.csv", QUERIES, U, "query_id")
    write_vectors("v.csv", DOCUMENTS, V)
    found = program.json("compare u.csv v.csv g.npz --report r.html")
    assert (found["loss"], found["matched_by"]) == (pytest.approx(expected.loss), "id")
    assert found["modality_gap"] == pytest.approx(expected.modality_gap)
    assert {one["id"] for one in found["worst_queries"]} == set(QUERIES)
    page = Path("r.html").read_text()
    assert "&lt;b&gt;q2" in page
    assert "<b>" not in page
    assert page.count("<img") == 4

    np.savez("both.npz", queries=U, documents=V)
    Path("queries.txt").write_text("\n".join(QUERIES))
    arrays = "compare both.npz both.npz g.npz --key queries --key documents"
    assert "give --ids twice" in program.error(arrays)
    for more in ("--ids queries.txt --ids corpus.jsonl", "--no-id"):
        assert program.json(f"{arrays} {more}")["loss"] == pytest.approx(expected.loss)

    write_vectors("other.csv", list("abcde"), V)
    write_vectors("narrow.csv", DOCUMENTS, V[:, :3])
    assert "lacks 5 values of the geometry's documents" in program.error(
        "compare u.csv other.csv g.npz"
    )
    assert "width 4 and V has width 3" in program.error("compare u.csv narrow.csv g.npz")
    assert "give two files" in program.error("compare u.csv g.npz")


def test_a_table_of_pairs_with_repeated_documents_and_hard_negatives(program):
    Path("pairs.csv").write_text("query,positive,hard\nq1,a,x\nq2,a,y\nq3,b,x\n")
    given = "pairs.csv --scheme clip --direction rows --temperature 1"
    W = clg.weights.clip(list("aab"), "rows", hard_negatives=1)
    found = program.json(f"realize {given} --label query,positive,hard --out g.npz")
    assert found["loss"] == pytest.approx(clg.realize(W, temperature=1).loss)
    axes = np.eye(4)
    write_vectors("u.csv", ["q1", "q2", "q3"], axes[[0, 0, 1]])
    write_vectors("v.csv", list("abxy"), axes)
    expected = clg.weighted_infonce((axes[[0, 0, 1]], axes[[0, 0, 1, 2, 3, 2]]), W, temperature=1)
    assert program.json("compare u.csv v.csv g.npz")["loss"] == pytest.approx(expected)

    found = program.json(f"loss-range {given} --pairs positive --hard-negatives 1 --batch-size 2")
    assert (found["floor"], found["collapsed"]) == pytest.approx((np.log(2) / 3, np.log(4)))
    program.text("realize pairs.csv --scheme siglip --bias 0 --temperature 1 --out s.npz")
    np.save("z.npy", axes[[0, 0, 1]])
    assert program.json("compare z.npy z.npy s.npz")["matched_by"] == "order"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scheme two-tower --direction up", "unknown direction 'up'"),
        ("--scheme two-tower --bias 0", "targets must lie in [0, 1]"),
        ("--scheme siglip --direction rows", "--direction needs --scheme clip or two-tower"),
        ("--scheme supcon --label score --bias 1", "--bias needs --scheme siglip or two-tower"),
        ("--scheme two-tower --label score", "a query, a document and perhaps a score"),
        ("--scheme clip,supcon", "does not combine"),
        ("--scheme two-tower --documents few.txt", "lacks 3 values of corpus-id"),
    ],
)
def test_bad_input_names_its_cause(program, judged, options, message):
    Path("few.txt").write_text("d1\n")
    assert message in program.error(f"realize qrels.tsv {options}")


@pytest.mark.parametrize("scheme", ["two-tower", "clip"])
def test_two_spellings_of_an_id_never_pass_in_silence(scheme, program):
    def found(query, document):
        Path("y.csv").write_text(f"query,doc\ncafé,thé\n{query},b\nc,{document}\n", "utf-8")
        return program.json(f"realize y.csv --scheme {scheme} --temperature 1 --out g.npz")

    clean = found("café", "thé")
    assert found("cafe\u0301", "the\u0301") == clean
    assert found("Café", "THÉ")["class_count"] > clean["class_count"]
    assert "query has 'café' in line 2 and 'Café' in line 3" in program.stderr
    assert "'THÉ' in line 4, which are spelled nearly alike, but are taken as two" in program.stderr
