import json

import numpy as np
import pandas as pd
import pytest

from cl_geometry.cli.main import main


class Program:
    """``cl-geometry``, run in this process and in a folder of its own."""

    def __init__(self, capsys):
        self.capsys = capsys

    def text(self, line):
        status = main(line.split() if isinstance(line, str) else line)
        printed = self.capsys.readouterr()
        assert status == 0, printed.err
        self.stderr = printed.err
        return printed.out

    def json(self, line):
        text = self.text([*(line.split() if isinstance(line, str) else line), "--json"])
        return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    def error(self, line):
        status = main(line.split() if isinstance(line, str) else line)
        printed = self.capsys.readouterr()
        assert (status, printed.out, printed.err.count("\n")) == (2, "", 1), printed
        return printed.err


@pytest.fixture
def program(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Program(capsys)


@pytest.fixture
def people(tmp_path):
    """24 participants, who are also in people.csv."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{row:02}" for row in range(24)],
            "site": rng.permutation(np.repeat(["Zürich", "São Paulo", "Oslo"], [12, 8, 4])),
            "age": rng.uniform(20, 80, 24).round(3),
            "sex": rng.integers(2, size=24),
        }
    )
    table.to_csv(tmp_path / "people.csv", index=False)
    return table
