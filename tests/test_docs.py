"""Every example in the README and the manual runs, and prints what its page shows."""

import argparse
import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from inspect import isfunction, ismodule, signature
from pathlib import Path
from typing import get_args

import pytest

import cl_geometry as clg
from cl_geometry import datasets, plot, training
from cl_geometry.cli.main import build_parser, main
from cl_geometry.training import identify, recommend, vision
from tests.training.two_ranks import torchrun

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = training, clg, clg.weights, clg.metrics, datasets, plot, vision, recommend, identify
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not ismodule(getattr(module, name))
}
DATA = {"mnist": "mnist", "cifar100": "cifar", "ml-100k": "movielens"}
SAMPLES = {"mnist": 1_000, "cifar100": 200}


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def uses_real_data(page, kind):
    return not DATA.keys().isdisjoint("".join(blocks(page, kind)).split())


def pages_with(kind, but=()):
    pages = [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * uses_real_data(page, kind))
        for page in PAGES
        if blocks(page, kind) and page.name not in but
    ]
    return pytest.mark.parametrize("page", pages)


@pytest.fixture
def in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/examples", tmp_path / "examples"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_of_a_kind_that_is_run(page):
    fences = re.findall(r"^ *```(.*)", page.read_text("utf-8"), re.MULTILINE)
    assert set(fences[::2]) <= {"pycon", "console", "sh", "python"}


@pytest.mark.slow
@pages_with("pycon")
def test_python_sessions_print_what_the_page_shows(page, in_examples):
    session = "\n".join(blocks(page, "pycon"))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0)
    )
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.slow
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


@pytest.mark.slow
@pages_with("python", but={"recipes.md"})  # tests/training/losses/test_recipes.py runs those
def test_scripts_run_in_two_processes(page, in_examples):
    for script in blocks(page, "python"):
        Path("script.py").write_text(f"{script}print('finished')")
        assert torchrun("script", cwd=".").stdout.count("finished") == 2


def options_of(parser, command=()):
    """Each option of a parser and of the commands under it, with the words of its command."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, own in action.choices.items():
                yield from options_of(own, (*command, name))
        elif action.option_strings:
            names = [name for name in action.option_strings if name.startswith("--")]
            is_switch = isinstance(action, argparse.BooleanOptionalAction)  # --x brings --no-x
            yield from ((command, name) for name in (names[:1] if is_switch else names))


def test_every_option_is_documented():
    """The options of ``train`` may be documented as the Python arguments that they name."""
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    written = set(re.findall(r"--[\w-]+", manual))
    arguments = re.findall(r"`(\w+)[`=]", manual)
    for function in filter(isfunction, PUBLIC.values()):
        arguments += signature(function).parameters
    for_train = written | {f"--{name.replace('_', '-')}" for name in arguments}
    options = list(options_of(build_parser()))
    assert {(("realize",), "--id"), (("train", "mnist"), "--steps")} <= set(options)
    assert [
        (command, name)
        for command, name in options
        if name not in (for_train if "train" in command else written)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The HTML of each page. The build is strict, so a broken link or anchor fails it."""
    folder = tmp_path_factory.mktemp("site")
    command = sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pages = folder.rglob("*.html")
    return {page.relative_to(folder).as_posix(): page.read_text("utf-8") for page in pages}


@pytest.fixture(scope="module")
def entries(site):
    """The dotted path of each heading in the API reference."""
    return set(re.findall(r'<h[23] id="(cl_geometry\.[\w.]+)"', "".join(site.values())))


def test_the_manual_builds_and_loads_nothing_from_the_network(site):
    assert "What shape does my objective ask for" in site["index.html"]
    remote = r'<(?:script|link|img)[^>]*(?:src|href)="(?:https?:)?//'
    assert [name for name, page in site.items() if re.search(remote, page)] == []


def test_every_formula_is_typeset(site):
    assert "<mfrac>" in site["theory.html"]
    formulas = re.findall(r'(?s)class="arithmatex">(.*?)</(?:span|div)>', "".join(site.values()))
    assert [one for one in formulas if not one.startswith("<math") or "\\" in one] == []


def test_the_reference_has_every_public_name(entries):
    shown = [  # once each, though two modules may export it
        item
        for path, item in PUBLIC.items()
        if {path, f"{item.__module__}.{item.__name__}"} & entries
    ]
    assert [path for path, item in PUBLIC.items() if item not in shown] == []


def types_in(annotation):
    if isinstance(annotation, type) and annotation.__module__.startswith("cl_geometry."):
        yield annotation
    for part in get_args(annotation):
        yield from types_in(part)


def test_every_type_that_users_are_handed_can_be_imported(entries):
    handed = set()
    for item in PUBLIC.values():
        if isfunction(item):
            handed.update(types_in(item.__annotations__["return"]))
            continue
        for name, member in (vars(item) | getattr(item, "__annotations__", {})).items():
            if any(path.endswith(f".{item.__name__}.{name}") for path in entries):
                function = getattr(member, "fget", getattr(member, "func", member))
                kind = function.__annotations__.get("return") if isfunction(function) else member
                handed.update(types_in(kind))
    assert {clg.LossRange, clg.Remedy, clg.SweepRow, clg.ClassExcess} <= handed
    assert handed - set(PUBLIC.values()) == set()


def test_the_reference_promises_no_internal_member(entries):
    def members(name):
        return {path.split(".")[-1] for path in entries if path.split(".")[-2] == name}

    assert members("Weights") <= {"shape", "classes", "class_sizes", "class_index", "class_count"}
    assert "embedding" in members("Geometry")
    assert not members("Geometry") & {"problem", "solution", "source"}
