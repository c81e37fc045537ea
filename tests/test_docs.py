"""Every example in the README and the manual runs, and prints what its page shows."""

import ast
import doctest
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cl_geometry as clg
from cl_geometry import datasets, plot, training
from cl_geometry.cli import analysis_options
from cl_geometry.cli.main import main
from cl_geometry.training import identify, recommend, vision
from tests.training.two_ranks import torchrun

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
API = ROOT / "docs/api.md"
MODULES = training, clg, clg.weights, clg.metrics, datasets, plot, vision, recommend, identify
DATA = {"mnist": "mnist", "cifar100": "cifar", "ml-100k": "movielens"}
SAMPLES = {"mnist": 1_000, "cifar100": 200}


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(kind):
    pages = [page for page in PAGES if blocks(page, kind) and page != API]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/examples", tmp_path / "examples"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_of_a_kind_that_is_run(page):
    fences = re.findall(r"^ *```(.*)", page.read_text("utf-8"), re.MULTILINE)
    assert set(fences[::2]) <= ({"python"} if page == API else {"pycon", "console", "sh", "python"})


@pages_with("pycon")
def test_python_sessions_print_what_the_page_shows(page, in_examples):
    session = "\n".join(blocks(page, "pycon"))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0)
    )
    assert outcome.attempted
    assert not outcome.failed


@pages_with("console")
def test_shell_sessions_print_what_the_page_shows(page, in_examples):
    for step in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]:
        line, _, shown = step.partition("\n")
        done = subprocess.run(f"{line} 2>&1", shell=True, capture_output=True, encoding="utf-8")
        assert done.stdout == shown


@pages_with("sh")
def test_commands_succeed(page, in_examples, request, monkeypatch):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        for name in DATA.keys() & set(words):
            monkeypatch.setenv("CL_GEOMETRY_DATA", str(request.getfixturevalue(DATA[name])))
        words += ["--steps=2"] * ("train" in words)
        words += [f"--samples={SAMPLES[name]}" for name in SAMPLES.keys() & set(words)]
        if program == "make":  # one is running now, and the demo has tests of its own
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "torchrun":
            assert words[:3] == ["--nproc-per-node", "2", "-m"]
            torchrun(*words[3:], cwd=".")
        else:
            assert (program, main(words)) == ("cl-geometry", 0)


@pages_with("python")
def test_scripts_run_in_two_processes(page, in_examples):
    for script in blocks(page, "python"):
        Path("script.py").write_text(f"{script}print('finished')")
        assert torchrun("script", cwd=".").stdout.count("finished") == 2


def test_the_signatures_in_the_reference_are_those_of_the_code():
    shown = re.findall(r"(?m)^(\w+)\(([^{]*?)\)(?:$|\()", "".join(blocks(API, "python")))
    assert len(shown) > 20
    for name, parameters in shown:
        function = next(getattr(module, name) for module in MODULES if name in module.__all__)
        own = inspect.signature(function).parameters
        arguments = ast.parse(f"def f({parameters}): ...").body[0].args
        names = [argument.arg for argument in arguments.args]
        assert names == list(own)[: len(names)], name
        defaults = [*zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)]
        defaults += zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        for argument, default in defaults:
            assert own[argument.arg].default == ast.literal_eval(default), name


def test_every_public_name_and_option_is_documented():
    reference, manual = API.read_text("utf-8"), "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for module in MODULES for name in module.__all__ if name not in reference] == []
    options = analysis_options.REALIZE | analysis_options.COMPARE | analysis_options.LOSS_RANGE
    names = [f"--{own}" for name in options if name.islower() for own in name.split("|")]
    assert [name for name in names if name not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_builds_with_no_broken_link_or_anchor(tmp_path):
    command = sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "A contrastive loss asks for a shape" in (tmp_path / "index.html").read_text("utf-8")
