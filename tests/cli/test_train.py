import inspect
import json
import subprocess
import sys

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.cli import train
from cl_geometry.cli.main import main
from cl_geometry.training import vision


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


@pytest.mark.parametrize("experiment", ["mnist", "cifar100"])
def test_the_options_are_the_arguments_of_the_function(experiment):
    options = {name.replace("-", "_") for name in train._OWN[experiment] | train._SHARED}
    arguments = inspect.signature(getattr(vision, f"train_{experiment}")).parameters
    assert options == arguments.keys() - {"progress", "full"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mnist --data-dir nowhere", "train-images-idx3-ubyte.gz is missing"),
        ("cifar100 --data-dir nowhere", "cifar-100-binary.tar.gz is missing"),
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
