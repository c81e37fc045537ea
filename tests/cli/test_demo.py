import re

import pytest

from cl_geometry.cli.main import main


@pytest.mark.slow
def test_trained_encoders_reach_the_predicted_geometry(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "demo.png")]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"^(saturated|realizable):", printed, re.MULTILINE) == [
        "saturated",
        "saturated",
        "realizable",
    ]
    assert [float(r2) > 0.99 for r2 in re.findall(r"Procrustes r² +(\S+)", printed)] == [True] * 2
    assert "head has the best balanced_accuracy" in printed
    cosines = re.findall(r"learned (\S+), predicted (\S+)", printed)
    assert [abs(float(a) - float(b)) < 0.02 for a, b in cosines] == [True] * 4
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "absent/demo.png"], "folder"),
        (["--out", "demo.txt"], "format"),
        (["--seed", "-1"], "seed"),
    ],
)
def test_bad_options_exit_2_with_one_message(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_picture_of_the_users_own_is_not_replaced(program, tmp_path):
    (tmp_path / "demo.png").write_bytes(b"\x89PNG of a photograph")
    assert "or pass --overwrite" in program.error("demo")
