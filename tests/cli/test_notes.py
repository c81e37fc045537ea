"""A reader's advice is a flag on the command line, and an argument in Python."""

import warnings
from pathlib import Path

import pandas as pd
import pytest

from cl_geometry.cli.main import main
from cl_geometry.cli.notes import printing_notes
from cl_geometry.datasets import load_interactions
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions

DOUBTFUL = "Plays\nuser;item;plays\n1;2;1,234\n"
SKIPPED = "skipped line 1, above the table"


def test_a_refusal_gives_the_callers_own_spelling_and_the_notes(program, capsys, caplog):
    Path("log.csv").write_text(DOUBTFUL)
    error = program.error("realize log.csv --label plays --scheme y-aware")
    assert error.endswith(f"as --decimal , or --decimal . (note: {SKIPPED})\n")
    assert main(["train", "recommend", "--data", "log.csv", "--rating", "plays"]) == 2
    note, error = capsys.readouterr().err.splitlines()
    assert (note, error.endswith("as --decimal , or --decimal .")) == (f"note: {SKIPPED}", True)
    caplog.clear()
    with caplog.at_level("INFO"), pytest.raises(ValueError, match=r'decimal="," or decimal="\."'):
        load_interactions("log.csv", rating="plays")
    assert caplog.messages == [SKIPPED]


def test_a_note_gives_the_callers_own_spelling(program, capsys, caplog):
    with pd.ExcelWriter("log.xlsx") as book:
        for name in "AB":
            pd.DataFrame({"user": [1], "item": [2]}).to_excel(book, sheet_name=name, index=False)
    with caplog.at_level("INFO"):
        load_interactions("log.xlsx")
    assert caplog.messages == ["read the sheet 'A' of 'A', 'B'; sheet= chooses another"]
    with printing_notes():
        load_interactions("log.xlsx")
        assert capsys.readouterr().err.endswith("'B'; --sheet chooses another\n")


def test_a_table_returns_its_notes_and_logs_none(program, caplog):
    Path("log.csv").write_text(DOUBTFUL)
    with caplog.at_level("INFO"), open_table(Path("log.csv"), ReadOptions()) as table:
        assert (table.notes, caplog.messages) == ([SKIPPED], [])


def test_a_warning_is_a_note_in_its_place_among_the_readers(program):
    Path("y.csv").write_text("Title\nid,e0,e1,e2\na,1,0,0\na,0,1,0\nb,0,0,1\n")
    first, second, third = program.json("realize y.csv --scheme xclr --out g.npz")["notes"]
    assert (first, "'a' in lines" in second, "affinely independent" in third) == (SKIPPED, 1, 1)


def test_long_work_prints_a_warning_at_once_and_only_once(capsys):
    with printing_notes():
        for expected in "note: it is 50%: too few\n", "":
            warnings.warn("it is 50%: too few", stacklevel=1)
            assert capsys.readouterr().err == expected
