"""Results where stdout is not UTF-8, as when Windows sends it to a file or a pipe."""

import importlib
import io
import pkgutil
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import pytest

import cl_geometry as clg
from cl_geometry.base import printing
from cl_geometry.cli.main import main
from cl_geometry.datasets import load_interactions
from cl_geometry.io.notes import Message

LABELS = ["猫", "猫", "é", "é", "c", "c"]


def printed(encoding, write):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream), suppress(SystemExit):
        write()
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_results_print_in_words_what_stdout_cannot_encode(encoding):
    geometry = clg.realize(clg.weights.soft_supcon(LABELS), temperature=0.5)
    pairs = load_interactions([(1, 2, 5)]).filtered(min_rating=4)
    results = geometry, geometry.advice, clg.compare(geometry.embedding, geometry), pairs
    text = printed(encoding, lambda: print(*results))
    has_them = encoding == "cp437"
    assert ("need τ ≤ 0." if has_them else "need tau <= 0.") in text
    assert ("ratings ≥ 4" if has_them else "ratings >= 4") in text
    assert ("r^2" if encoding == "ascii" else "r²") in text
    assert "need τ ≤ 0." in printed("utf-8", lambda: print(geometry))


def test_commands_spell_out_their_results_help_and_errors_but_not_their_files(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("y.csv").write_text("\n".join(["y", *LABELS]), "utf-8")
    line = ["realize", "y.csv", "--scheme", "soft-supcon", "--temperature", "0.5"]
    text = printed("cp1252", lambda: main([*line, "--prototypes", "p.csv"]))
    assert "(epsilon = 0.01); cosine, tau = 0.5" in text
    assert "\\u" not in text
    assert "猫" in Path("p.csv").read_text("utf-8")
    assert "named '\\u72ac'" in printed("cp1252", lambda: main([*line, "--label", "犬"]))
    assert "tau" in printed("cp1252", lambda: main(["realize", "--help"]))


def test_a_diagnosis_prints_too_and_keeps_its_symbols():
    geometry = clg.realize(clg.weights.soft_supcon(LABELS), temperature=0.5)
    assert type(geometry.reason) is str
    assert isinstance(clg.compare(geometry.embedding, geometry).diagnosis, Message)
    assert printed("cp1252", lambda: print(Message("at ", Message("τ")))) == "at tau\n"
    assert printed("cp1252", lambda: print(Message("at ", Message("τ")) == "at τ")) == "True\n"


def test_exponents_and_indices_stay_readable():
    text = "10⁻⁶ Σᵢ λ τ′".encode("ascii", printing._SPELL_OUT)
    assert text == b"10^-6 Sigma_i lambda tau'"


def test_every_result_that_writes_its_own_text_is_covered():
    """A new public package with results of its own must call ``make_results_printable``."""
    for found in pkgutil.walk_packages(clg.__path__, "cl_geometry."):
        if found.ispkg:
            importlib.import_module(found.name)
    rooms = tuple(f"cl_geometry.{room}." for room in ("core", "datasets", "training"))
    texts = [
        vars(kind)["__repr__"].__code__.co_filename
        for name, module in sys.modules.items()
        for kind in vars(module).values()
        if name.startswith(rooms) and isinstance(kind, type) and kind.__module__ == name
        if "__repr__" in vars(kind)
    ]
    own = {file for file in texts if file.startswith(clg.__path__[0])}
    assert own == {printing.__file__}
