"""Which numbers in a file are coordinates, in what order, and what bytes stand for."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

from cl_geometry.cli.main import main
from cl_geometry.training.vision import class_name_embeddings
from tests import oracle

KINDS = np.arange(12) % 3
Z = np.eye(32)[KINDS] + 0.3 * np.random.default_rng(0).normal(size=(12, 32))
IDS = np.arange(12, dtype=np.uint32) + 2**31


def loss_of(points):
    same = np.equal.outer(KINDS, KINDS).astype(float)
    return pytest.approx(oracle.loss(np.asarray(points, float), same, "cosine", 1))


@pytest.fixture
def loss(program):
    pd.DataFrame({"id": IDS, "kind": KINDS}).to_csv("y.csv", index=False)
    program.text("realize y.csv --label kind --scheme supcon --temperature 1 --out g.npz")
    return lambda name, more="": program.json(f"compare {name} g.npz {more}")["loss"]


@pytest.mark.parametrize(
    "names", ["x y z w", "a b c d", "umap_x umap_y umap_z umap_w", "emb[0] emb[1] emb[2] emb[3]"]
)
def test_names_that_form_one_series_need_no_word(names, loss):
    pd.DataFrame(Z[:, :4], columns=names.split()).to_csv("z.csv", index=False)
    assert loss("z.csv") == loss_of(Z[:, :4])


@pytest.mark.parametrize("others", [["age"], ["c"], ["h0", "h1", "mu0", "mu1"]])
def test_other_numbers_beside_lettered_coordinates_are_a_question(others, loss, program):
    frame = pd.DataFrame(Z[:, :4], columns=[*"xyzw"])
    frame.assign(**dict.fromkeys(others, 50.0 + IDS % 7)).to_csv("z.csv", index=False)
    assert "choose the coordinates with --columns" in program.error("compare z.csv g.npz")
    assert loss("z.csv", "--columns x,y,z,w") == loss_of(Z[:, :4])


@pytest.mark.parametrize("names", [[*"xyw"], ["z0", "z2", "z10"]])
def test_the_columns_of_two_files_are_matched_by_name(names, loss, program):
    def write(path, rows, order, **more):
        pd.DataFrame(rows, columns=names).iloc[:, order].assign(**more).to_csv(path, index=False)

    write("z.csv", np.eye(3)[KINDS] + 0.1 * Z[:, :3], [0, 1, 2])
    write("unseen.csv", np.eye(3)[KINDS], [2, 0, 1], kind=KINDS)
    found = program.json("compare z.csv g.npz --held-out unseen.csv unseen.csv")
    assert found["held_out"]["accuracy"] == 1
    Path("pairs.csv").write_text("query,document\nq1,d1\nq2,d2\nq3,d3\n")
    program.text(
        "realize pairs.csv --scheme two-tower --direction rows --temperature 1 --out t.npz"
    )
    write("u.csv", np.eye(3), [0, 1, 2], id=["q1", "q2", "q3"])
    write("v.csv", np.eye(3), [2, 0, 1], id=["d1", "d2", "d3"])
    assert program.json("compare u.csv v.csv t.npz")["loss"] == pytest.approx(np.log(1 + 2 / np.e))


def test_a_matrix_of_two_towers_keeps_the_names_of_its_rows_and_columns(program):
    pd.DataFrame(np.eye(3), [*"abc"], [*"pqr"]).to_csv("w.csv")
    program.text("realize w.csv --scheme two-tower,matrix --temperature 1 --out t.npz")
    pd.DataFrame(np.eye(3), [*"abc"])[::-1].to_csv("u.csv")
    pd.DataFrame(np.eye(3), [*"pqr"]).to_csv("v.csv")
    assert program.json("compare u.csv v.csv t.npz")["loss"] == pytest.approx(np.log(1 + 2 / np.e))


def test_a_file_of_class_vectors_is_matched_by_its_names(tmp_path):
    (tmp_path / "names.csv").write_text("dog,0,2\noak tree,3,4\n")
    found = class_name_embeddings(["oak_tree", "dog"], tmp_path / "names.csv")
    assert found == pytest.approx(np.array([[0.6, 0.8], [0, 1]]))


def test_bytes_are_scored_once_the_user_says_what_they_are(loss, program):
    packed, quantised = np.packbits(Z > 0, axis=1), (128 + 60 * Z).astype(np.uint8)
    for stored, meaning, points in [
        (packed, "bits", np.sign(Z)),
        ((packed - 128.0).astype(np.int8), "bits", np.sign(Z)),
        (quantised, "centred", quantised - 128.0),
        (quantised, "values", quantised),
    ]:
        np.save("z.npy", stored)
        assert f"--bytes {meaning}" in program.error("compare z.npy g.npz")
        assert loss("z.npy", f"--bytes {meaning}") == loss_of(points)
    np.save("z.npy", Z)
    assert "not bytes" in program.error("compare z.npy g.npz --bytes bits")


def test_held_out_samples_that_are_the_training_ones_are_refused(loss, program):
    pd.DataFrame(Z).add_prefix("z").assign(id=IDS, kind=KINDS).to_csv("z.csv", index=False)
    error = program.error("compare z.csv g.npz --held-out z.csv z.csv")
    assert "12 of the 12 held-out samples are training ones" in error


def with_attribute(tensor):
    tensor.note = "made by a model"
    return tensor


@pytest.mark.parametrize("kind", [np.uint32, np.uint64])
@pytest.mark.parametrize(
    "wrap", [torch.nn.Buffer, with_attribute, lambda z: with_attribute(torch.nn.Parameter(z))]
)
def test_unsigned_ids_and_tensors_with_attributes(kind, wrap, loss):
    arrays = {"embeddings": Z[::-1].copy(), "id": IDS[::-1].astype(kind)}
    safetensors.numpy.save_file(arrays, "z.safetensors")
    torch.save(
        {"z": wrap(torch.tensor(arrays["embeddings"])), "id": torch.tensor(arrays["id"])}, "z.pt"
    )
    assert loss("z.safetensors") == loss("z.pt") == loss_of(Z)


def test_arrays_that_pandas_printed_over_several_lines(loss):
    pd.DataFrame({"label": KINDS, "embedding": list(Z)}).to_csv("z.csv", index=False)
    assert loss("z.csv") == loss_of(Z)


@pytest.mark.parametrize("width", [3, 32, 256])
def test_fvecs_is_refused_by_name(width, loss, program):
    rows = np.resize(Z, (12, width)).astype("<f4")
    np.c_[np.full(12, width, "<i4").view("<f4"), rows].tofile("z.fvecs")
    assert "the layout of .fvecs" in program.error("compare z.fvecs g.npz")


def test_a_folder_of_shards_is_joined_by_their_numbers(loss, program):
    for name in "arrays", "tables":
        Path(name).mkdir()
        Path(name, "README.md").write_text("Shards of one row each.")
    for row in range(12):
        np.save(f"arrays/emb_{row}.npy", Z[[row]])
        pd.DataFrame({"id": IDS[[row]], "z": [Z[row]]}).to_parquet(f"tables/{11 - row}.parquet")
    assert loss("arrays") == loss("tables") == loss_of(Z)
    np.save("arrays/emb_3.npy", Z[[3], :5])
    assert "one width and type" in program.error("compare arrays g.npz")
    np.save("arrays/ids_0.npy", IDS)
    assert "'emb_*.npy', 'ids_*.npy'" in program.error("compare arrays g.npz")


@pytest.mark.slow
def test_shards_are_never_all_in_memory(program):
    np.save("y.npy", np.arange(100_000) % 3)
    program.text("realize y.npy --scheme supcon --out g.npz")
    Path("shards").mkdir()
    for k in range(20):
        np.save(f"shards/{k}.npy", np.random.default_rng(k).normal(size=(5_000, 512)))
    tracemalloc.start()
    try:
        assert main(["compare", "shards", "g.npz"]) == 0
        assert tracemalloc.get_traced_memory()[1] < 100_000 * 512 * 8
    finally:
        tracemalloc.stop()


def test_a_decimal_mark_reaches_every_file_that_does_not_show_its_own(program):
    Path("y.csv").write_text("kind\na\na\nb\nb\n")
    Path("chances.csv").write_text("chance\n1,500\n1,500\n2\n2\n")
    line = "loss-range y.csv --scheme supcon --batch-size 4 --sampler chances.csv"
    assert "--decimal" in program.error(line)
    found = program.json(f"{line} --decimal ,")["floor"]
    Path("chances.csv").write_text("chance\n1.500\n1.5\n2\n2\n")
    assert found == program.json(line)["floor"] == program.json(f"{line} --decimal ,")["floor"]
    Path("vectors.csv").write_text("kind;x;y\na;1,000;1\nb;0;1\n")
    line = "realize y.csv --scheme xclr --label-embeddings vectors.csv --decimal , --label kind"
    weights = np.exp(10 * (0.5**0.5 + (1 - 0.5**0.5) * np.kron(np.eye(2), np.ones((2, 2)))))
    assert program.json(line)["entropic_bound"] == pytest.approx(oracle.bound(weights))
