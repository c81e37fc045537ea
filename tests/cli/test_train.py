import inspect
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.cli import train, train_options
from cl_geometry.cli.main import main
from cl_geometry.metrics import mcc
from cl_geometry.training.recommend.settings import MODELS
from tests.training.recommend.cases import ranking_metrics


def test_a_run_writes_what_its_metrics_can_be_recomputed_from(mnist, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CL_GEOMETRY_DATA", str(mnist.resolve()))
    monkeypatch.chdir(tmp_path)
    options = "--objective y-aware --label thickness,slant --metric euclidean --sigma 1,2"
    assert main(["train", "mnist", *options.split(), "--samples=300", "--steps=5"]) == 0
    (folder,) = tmp_path.glob("runs/mnist-*")
    result = json.loads((folder / "result.json").read_text())
    with np.load(folder / "arrays.npz") as arrays:
        W = clg.weights.y_aware(arrays["test_labels"], result["settings"]["sigma"])
        geometry = clg.realize(W, "euclidean", result["settings"]["temperature"])
        comparison = clg.compare(arrays["test_embeddings"], geometry)
    for name in "loss", "entropic_gap", "excess", "similarity_r2", "procrustes_r2":
        assert result["metrics"]["test"][name] == pytest.approx(getattr(comparison, name))
    assert result["versions"]["cl_geometry"] == clg.__version__
    assert f"{comparison.procrustes_r2:.4f}" in capsys.readouterr().out


def test_a_recommender_trains_on_a_file_and_its_recall_can_be_recomputed(tmp_path, capsys):
    rows = [f"u{u};{i};{1 + u * i % 5}" for u in range(20) for i in range(30) if (u + i) % 3]
    (tmp_path / "log.csv").write_text("\n".join(["who;what;stars", *rows]))
    options = "--user who --item 1 --min-rating 2 --model protoau --prototypes 4 --steps 5 --k 3,5"
    places = ["--data", str(tmp_path / "log.csv"), "--out", str(tmp_path)]
    assert main(["train", "recommend", *options.split(), *places]) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    with np.load(tmp_path / "arrays.npz") as arrays:
        scores = arrays["user_embeddings"] @ arrays["item_embeddings"].T
        seen = np.concatenate([arrays["train_pairs"], arrays["validation_pairs"]])
        expected = ranking_metrics(scores, seen, arrays["test_pairs"], 5)
        assert arrays["user_ids"][0] == "u1"  # u0 rates everything 1
    assert {name: result["metrics"]["test"][name] for name in expected} == pytest.approx(expected)
    assert f"{expected['recall@5']:.4f}" in capsys.readouterr().out


def test_identify_writes_the_true_factors_beside_the_learned_ones(tmp_path, capsys):
    options = "--scenario hollow-ball --beta 3 --loss nce --factors 2 --no-offsets --steps 5"
    assert main(["train", "identify", *options.split(), "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "result.json").read_text())["settings"]["offsets"] is False
    with np.load(tmp_path / "arrays.npz") as arrays:
        assert np.linalg.norm(arrays["test_labels"], axis=1).min() == pytest.approx(0.5, abs=1e-3)
        score = mcc(arrays["test_embeddings"], arrays["test_labels"])
    assert f"{score:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize("name", train.EXPERIMENTS)
def test_the_options_are_the_arguments_of_the_function(name):
    experiment = train.EXPERIMENTS[name]
    arguments = set(inspect.signature(experiment.load()).parameters) - {"progress", "settings"}
    if name == "recommend":
        arguments |= {field.name for kind in MODELS.values() for field in fields(kind)}
        arguments |= {option.replace("-", "_") for option in train_options.OWN_FILE}
    assert {option.replace("-", "_") for option in experiment.options} == arguments


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mnist --data-dir nowhere", "train-images-idx3-ubyte.gz is missing"),
        ("cifar100 --data-dir nowhere", "cifar-100-binary.tar.gz is missing"),
        ("recommend --data-dir nowhere", "ml-100k.zip is missing"),
        ("recommend --data ml-2m", "neither a file nor one of ml-100k"),
        ("identify --beta 0", "beta must be"),
        ("identify --loss scl --mixture 0 --learning-rate 30", "diverged"),
        ("mnist --imbalance 0.5", "imbalance"),
        ("mnist --temperature -1", "temperature"),
        ("mnist --samples 100 --device abacus", "abacus"),
        ("mnist --samples 100 --metric euclidean --learning-rate 1e12", "diverged"),
    ],
)
def test_bad_input_exits_2_with_one_message(options, message, mnist, tmp_path, capsys):
    assert main(["train", *options.split(), "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.split("\r")[-1].splitlines()  # after any progress bar
    assert message in line
    assert not (tmp_path / "result.json").exists()


def test_options_are_parsed_without_torch():
    code = "import sys; sys.modules['torch'] = None\n"
    code += "from cl_geometry.cli.main import main; main(['train', 'mnist', '--steps', 'many'])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "--steps" in line) == (2, True)


def test_day_first_settles_the_dates_of_a_split_by_time(program):
    rows = (f"u{u},i{(u + k) % 12},{k + 1}/{10 - k}/2024" for u in range(8) for k in range(10))
    Path("log.csv").write_text("user,item,time\n" + "\n".join(rows))
    line = "train recommend --data log.csv --model popularity --split time --k 2"
    assert main(line.split()) == 2
    assert "--day-first" in program.capsys.readouterr().err
    assert "recall@2" in program.text(f"{line} --day-first")
