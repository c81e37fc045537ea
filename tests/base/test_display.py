"""Results as text and as HTML, and where stdout is not UTF-8, as on Windows in a pipe."""

import io
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import spelling
from cl_geometry.base.display import Code, Result, Table, as_text
from cl_geometry.cli.main import main
from cl_geometry.datasets import load_interactions
from cl_geometry.io.notes import Message
from cl_geometry.training.recommend.tuning import Tuning
from cl_geometry.training.run import Run
from cl_geometry.training.summary import summarise

LABELS = ["猫", "猫", "é", "é", "c", "c"]
MARKUP = "<b>$x$</b>"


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
    text = "10⁻⁶ Σᵢ λ τ′".encode("ascii", spelling._SPELL_OUT)
    assert text == b"10^-6 Sigma_i lambda tau'"


@pytest.fixture(scope="module")
def results():
    """One of each result, with a label that would be markup in a page and TeX in a notebook."""
    W = clg.weights.soft_supcon([MARKUP, MARKUP, "é", "é", "c", "c", "c"])
    geometry = clg.realize(W, temperature=0.5)
    run = Run({"temperature": 0.5, "data": MARKUP}, {"test": {"r²": None, "loss": 1.0}}, {}, {}, {})
    labels = np.array([MARKUP, "é"] * 9)
    X = np.random.default_rng(0).normal(size=(18, 3)) + 3 * (labels == MARKUP)[:, None]
    classes = clg.weights.supcon(labels)
    return [
        geometry,
        clg.evaluate(X, classes, groups=labels[::-1]),
        clg.leaderboard({MARKUP: X, "é": X[::-1]}, classes),
        clg.ContrastiveHead().fit(X, labels).summary_,
        clg.audit(X, classes),
        clg.compare(np.random.default_rng(0).normal(size=(7, 3)), geometry),
        clg.gap_breakdown(geometry),
        clg.loss_range(W, 7),
        clg.sweep(W, temperature=[0.1, 0.5], epsilon=[0.1, 0.2]),
        clg.calibrate(W, 3, 7),
        run,
        summarise({MARKUP: [run, run]}, ["loss"]),
        Tuning([({"ridge": MARKUP}, 0.5)], {}, []),
    ]


def test_every_result_prints_in_ascii(results):
    assert {type(one) for one in results} == set(Result.__subclasses__())
    others = clg.weights.clip(3), clg.Estimate(1.0, 0.1), results[0].advice[0]
    text = printed("ascii", lambda: print(*results, *others))
    assert "3 rows x 3 columns" in text
    assert "1 +/- 0.1" in text


def test_a_notebook_shows_the_printed_words_and_keeps_labels_as_text(results):
    for result in results:
        page = ElementTree.fromstring(result._repr_html_())
        assert {part.tag for part in page.iter()} <= {
            *["div", "p", "code", "strong", "table", "tr", "th", "td"]
        }
        assert "tex2jax_ignore" in page.get("class")
        shown, text = " ".join(page.itertext()), repr(result).replace("| ---", "").replace("|", "")
        assert shown.replace(":", "").split() == text.replace(":", "").split()
    assert MARKUP in ElementTree.fromstring(results[2]._repr_html_()).itertext()


def test_a_table_aligns_its_numbers_and_code_is_never_wrapped():
    table = Table([("a", "1.5", "x"), ("long", "10.5", "")], {1}, ("name", "n", ""), "Title")
    assert as_text([table]) == "Title:\n  name     n\n  a      1.5  x\n  long  10.5"
    call, sentence = "f(" + "x, " * 50 + ")", "word " * 19 + "at τ ≤ 0.5"
    assert as_text([sentence, Code(call)]).split("\n")[1:] == ["  τ ≤ 0.5", f"  {call}"]
