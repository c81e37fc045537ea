"""Each notebook runs top to bottom in its short setting, and is stored with a full run's output."""

import os
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
DATA = {"tour": None, "identify": None, "cifar100": "cifar", "recommenders": "movielens"}
DATA["retrieval"] = "cranfield"
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.slow
@each_notebook
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # Jupyter's
def test_the_short_setting_draws_every_picture(path, request, tmp_path, monkeypatch):
    if fixture := DATA.get(path.stem.partition("_")[0], "mnist"):
        monkeypatch.setenv("CL_GEOMETRY_DATA", str(request.getfixturevalue(fixture).resolve()))
    shutil.copy(path.with_name("recommender_trials.toml"), tmp_path)
    monkeypatch.setenv("CL_GEOMETRY_SHORT", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    stored = nbformat.read(path, as_version=4)
    client = NotebookClient(nbformat.read(path, as_version=4), timeout=300)
    assert pictures(client.execute(cwd=tmp_path)) == pictures(stored) > 0


@each_notebook
def test_the_stored_run_is_whole_small_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert [
        o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"
    ] == []
    assert path.stat().st_size < 400_000
