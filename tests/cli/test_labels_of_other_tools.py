"""Labels as other tools write them, and the options that choose among their rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from tests import oracle

VECTORS = np.array([[1, 0], [0.6, 0.8], [0, 1]])
GENRES = [["war", "drama"], ["drama"], ["comedy", "drama"], ["comedy"]]
NUMBERED = [[7, 3], [3], [5, 3], [5]]


def written(name, text):
    Path(name).write_text(text, "utf-8")
    return name


@pytest.mark.parametrize("cells", ["0 0 1 1 -1 -1 -1", "0.0 0.0 1.0 1.0 -1.0 -1.0", "a a b b -1"])
def test_minus_one_is_refused_until_it_is_ignored_or_kept(cells, program):
    written("y.csv", "\n".join(["kind", *cells.split()]))
    line = "realize y.csv --scheme supcon"
    assert "--ignore-label -1; if it is a label like any other, pass --verb" in program.error(line)
    assert program.json(f"{line} --verbatim")["class_count"] == 3
    found = program.json(f"{line} --ignore-label -1")
    assert (found["samples"], found["entropic_bound"]) == (4, 0)
    assert "unlabelled" not in program.stderr


def test_a_code_among_measures_or_in_one_of_several_columns_is_refused(program):
    written("y.csv", "site,sex,age\na,0,20\na,0,-999\nb,-1,31\nb,1,35\n")
    line = "realize y.csv --label age --scheme y-aware --sigma 9 --metric euclidean"
    assert "pass --ignore-label -999;" in program.error(line)
    assert program.json(f"{line} --ignore-label -999")["samples"] == 3
    assert program.json(f"{line} --verbatim")["samples"] == 4
    assert "has -1" in program.error("realize y.csv --label site,sex --scheme supcon")


def test_a_negative_label_that_is_no_code_gets_no_note(program):
    for labels, scheme in ([-1, -1, 1, 1], "supcon"), ([-2, -1, 0, 3], "y-aware"):
        np.save("y.npy", labels)
        assert program.json(f"realize y.npy --scheme {scheme} --metric euclidean")["notes"] == []


def test_the_user_can_say_whether_there_is_a_header(program):
    written("y.tsv", "yew\nash\nash\nelm\nelm\n")
    assert program.json("realize y.tsv --scheme supcon")["samples"] == 4
    assert "took 'yew' as the header; if it is a sample, pass --no-header" in program.stderr
    assert program.json("realize y.tsv --scheme supcon --no-header")["samples"] == 5
    written("y.csv", "0\n0\n0\n1\n1\n")  # pandas calls a column without a name 0
    assert program.json("realize y.csv --scheme supcon")["samples"] == 5
    assert "if it is a header, pass --header" in program.stderr
    assert program.json("realize y.csv --scheme supcon --header")["samples"] == 4


@pytest.mark.parametrize(
    ("labels", "vectors"),
    [
        ("0.0 1.0 2.0", None),
        ("0.0 1.0 2.0", "3 2\n2 0 1\n1 0.6 0.8\n0 1 0\n"),
        ("ash elm oak", '6 2\n" 1 1\noak 0 1 \nnull 0 0\nash 1 0\nelm 0.6 0.8\n"x nan 1\n'),
        ("ash elm oak", 'oak 0.0 1.0\n" 0.5 0.5\nash 1.0 0.0\nelm 0.6 0.8\n'),
    ],
    ids=["floats", "node2vec", "word2vec", "GloVe"],
)
def test_classes_find_their_vectors(labels, vectors, program):
    written("y.jsonl", "".join(f'{{"kind": "{label}"}}\n' * 2 for label in labels.split()))
    np.save("v.npy", VECTORS)
    path = written("v.vec", vectors) if vectors else "v.npy"
    line = f"realize y.jsonl --scheme xclr --label-embeddings {path} --label-temperature 0.5"
    assert program.json(line)["entropic_bound"] == pytest.approx(1.430242)


TAGS = {
    "bars.csv": lambda t, path: t.assign(genres=["|".join(own) for own in GENRES]).to_csv(path),
    "commas.csv": lambda t, path: t.assign(genres=[", ".join(own) for own in GENRES]).to_csv(path),
    "lists.csv": lambda t, path: t.assign(genres=GENRES).to_csv(path),
    "arrays.csv": lambda t, path: t.assign(genres=[*map(np.array, GENRES)]).to_csv(path),
    "numbers.csv": lambda t, path: t.assign(genres=[*map(np.array, NUMBERED)]).to_csv(path),
    "lists.parquet": lambda t, path: t.assign(genres=GENRES).to_parquet(path),
    "numbers.arrow": lambda t, path: t.assign(genres=NUMBERED).to_feather(path),
    "lists.jsonl": lambda t, path: t.assign(genres=GENRES).to_json(
        path, orient="records", lines=True
    ),
    "pairs.parquet": lambda t, path: t.assign(genres=[(n * 2)[:2] for n in NUMBERED]).to_parquet(
        path
    ),
}


@pytest.mark.parametrize("name", TAGS)
def test_tags_may_be_listed_in_one_column(name, program):
    TAGS[name](pd.DataFrame({"title": [*"abcd"]}), name)
    found = program.json(f"realize {name} --label genres --scheme jaccard")
    assert found["entropic_bound"] == pytest.approx(0.612089, abs=1e-6)
    assert "read genres as 3 tags" in program.stderr


def test_a_broken_list_of_tags_is_named(program):
    written("y.tsv", "id\tgenres\na\t['war']\nb\t['war\n")
    assert "line 3 has" in program.error("realize y.tsv --label genres --scheme jaccard")


def test_selected_rows_give_the_geometry_of_those_rows_and_still_match_embeddings(program, people):
    people["split"] = ["train", "train", "test"] * 8
    people.loc[2, ["site", "participant_id"]] = None  # a row that is left out may lack anything
    people.to_csv("people.csv")
    kept, Z = people.split == "train", np.random.default_rng(0).normal(size=(24, 3))
    line = "realize people.csv --label site --scheme supcon --id participant_id --out g.npz"
    assert program.json(f"{line} --where split=train")["samples"] == 16
    assert "kept 16 of 24 rows, those with split=train" in program.stderr
    loss = oracle.loss(Z[kept], np.asarray(clg.weights.supcon(people.site[kept])), "cosine", 0.1)
    np.save("all.npy", Z)
    np.save("kept.npy", Z[kept])
    np.savez("z.npz", z=np.vstack([Z[:16], Z[kept]]), epoch=np.repeat([1, 2], 16))
    for source in "all.npy", "kept.npy", "z.npz --where epoch!=1":
        assert program.json(f"compare {source} g.npz")["loss"] == pytest.approx(loss)
    both = program.json(f"{line} --where split=train --where site=Oslo,Zürich")
    assert both["samples"] == (kept & (people.site != "São Paulo")).sum()
    assert "never 'Train'; it has 'train', 'test'" in program.error(f"{line} --where split=Train")
    assert "no row has" in program.error(f"{line} --where split=train --where split=test")


@pytest.mark.parametrize("other", ["cp1251", "utf-8", "utf-16"])
def test_a_named_encoding_holds_for_each_file_that_is_not_unicode(other, program):
    cities, index = ["Москва", "Тверь", "Ялта"], [0, 0, 1, 1, 2, 2]
    Path("y.csv").write_text("\n".join(["город", *np.take(cities, index)]), "cp1251")
    pd.DataFrame(VECTORS, cities, ["z0", "z1"]).to_csv("v.csv", encoding=other)
    line = "y.csv --label город --scheme xclr --label-embeddings v.csv --encoding cp1251"
    bound = clg.entropic_bound(clg.weights.xclr(VECTORS, labels=index))
    assert program.json(f"realize {line}")["entropic_bound"] == pytest.approx(bound)
    assert "Windows-1252" not in program.stderr
    Path("w.csv").write_text("вес\n1\n1\n1\n1\n1\nнет\n", other)
    assert "has 'нет'" in program.error(f"loss-range {line} --batch-size 4 --sampler w.csv")


def test_label_vectors_that_pandas_wrote_as_text(program):
    vectors = VECTORS[[0, 1, 2, 2]]
    pd.DataFrame({"id": [*"abcd"], "caption": vectors.tolist()}).to_csv("y.csv", index=False)
    found = program.json("realize y.csv --label caption --scheme xclr")
    assert found["entropic_bound"] == pytest.approx(clg.entropic_bound(clg.weights.xclr(vectors)))
