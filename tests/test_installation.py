"""The package as a stranger installs it: in a fresh environment, outside the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
WITHOUT_TORCH = [
    "tests/cli/test_realize.py",
    "tests/cli/test_matrix.py",
    "tests/core/storage",
    "tests/core/compare/test_compare.py",
    "tests/core/test_checked_optima.py",
    "tests/core/solvers/test_class_sizes.py",
    "tests/datasets/test_files.py",
    "tests/plot/test_label_text.py",
]


def run(*command, cwd, status=0):
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed in a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "cl_geometry", folder / "cl_geometry")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]:
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, and gives the folder of its programs."""

    def into_environment(*requirements):
        venv.create(tmp_path / "venv", symlinks=True)
        programs = tmp_path / "venv/bin"
        pip = sys.executable, "-m", "pip", "--python", programs / "python", "install"
        pins = "--constraint", ROOT / "constraints.txt"
        run(*pip, "--no-compile", *pins, *requirements, cwd=tmp_path)
        return programs

    yield into_environment
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    if project["requires-python"] != ">={}.{}".format(*sys.version_info):
        return []  # they have no wheels for a later Python
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


def test_the_wheel_works_without_torch_at_the_lowest_versions(repository, install, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert "cl_geometry/py.typed" in zipfile.ZipFile(wheel).namelist()
    programs = install(wheel, *lowest_versions(), "pytest", "hypothesis", "pandas<3")
    assert 'pip install ".[train]"' in run(programs / "cl-geometry", "demo", cwd=tmp_path, status=2)
    shutil.copytree(ROOT / "tests", tmp_path / "tests", ignore=shutil.ignore_patterns("__py*"))
    assert " passed" in run(programs / "pytest", "-q", *WITHOUT_TORCH, cwd=tmp_path)


def test_the_demo_runs_from_a_git_url_with_the_train_extra(repository, install, tmp_path):
    programs = install(f"cl-geometry[train] @ git+file://localhost{repository}")
    assert "realizable: one shape" in run(programs / "cl-geometry", "demo", cwd=tmp_path)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
