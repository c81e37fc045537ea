"""Whatever is done to a file, the commands give a result or one clear message."""

import contextlib
import functools
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.cli.main import build_parser, main
from cl_geometry.datasets import load_interactions
from tests.io.tables.cases import FILES, Z
from tests.mangling import mangled

STORED = Path(__file__).parents[1] / "core/storage"
GEOMETRY = STORED / "format_1_with_ids/geometry.npz"


@pytest.fixture(scope="module", autouse=True)
def _one_parser():
    """Building the parser takes longer than refusing a file, and there are thousands of those."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cl_geometry.cli.main.build_parser", functools.cache(build_parser))
        yield


def assert_clear(*line, path):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*map(str, line), "--json"])
    if status == 0:
        assert '"nan"' not in out.getvalue().partition('"classes"')[0]
    else:
        assert (status, err.getvalue().count("\n")) == (2, 1), err.getvalue()
        is_of_the_result = (
            "cl-geometry: W " in err.getvalue() or "cl-geometry: Z " in err.getvalue()
        )
        assert path.name in err.getvalue() or is_of_the_result, err.getvalue()


def lines(kind, path):
    """Commands that take the file for classes, numbers, weights and embeddings."""
    classes, flat = "id" if kind == "pt" else "site", ("--metric", "euclidean")
    yield "realize", path, "--label", classes, "--scheme", "soft-supcon"
    yield "realize", path, "--label", "2", "--scheme", "y-aware", *flat
    yield "realize", path, *flat
    yield "compare", path, GEOMETRY


@pytest.mark.parametrize("kind", FILES)
def test_each_file_gives_a_result_before_it_is_mangled(kind, tmp_path):
    (path := tmp_path / "sound").write_bytes(FILES[kind])
    assert 0 in [main([*map(str, line)]) for line in lines(kind, path)]


@pytest.mark.parametrize("kind", FILES)
@given(data=st.data())
@pytest.mark.slow
def test_a_mangled_file_of_labels_weights_embeddings_or_pairs(kind, data, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "mangled"
    path.write_bytes(data.draw(mangled(FILES[kind])))
    for line in lines(kind, path):
        assert_clear(*line, path=path)
    try:
        outcome = repr(load_interactions(path, user=0, item=1))
    except ValueError as error:
        outcome = str(error)
    assert "mangled" in outcome


@pytest.fixture(
    scope="module", params=["format_1_with_ids/geometry", "format_1/product", "format_1/sparse"]
)
def sound_pair(request, tmp_path_factory):
    """The paths of embeddings and of a geometry, which ``compare`` accepts."""
    z, geometry = tmp_path_factory.mktemp("pair") / "z.npy", STORED / f"{request.param}.npz"
    with np.load(geometry) as arrays:
        np.save(z, np.resize(Z, (len(arrays["class_index"]), 16)))
    assert main(["compare", str(z), str(geometry)]) == 0
    return z, geometry


@given(data=st.data())
def test_a_mangled_geometry(sound_pair, data):
    z, geometry = sound_pair
    (path := z.with_name("mangled.npz")).write_bytes(data.draw(mangled(geometry.read_bytes())))
    assert_clear("compare", z, path, path=path)


@pytest.mark.parametrize("kind", sorted(set(FILES) - {"csv", "utf16", "jsonl"}))
def test_a_binary_file_that_is_cut_short_is_never_taken_for_whole(kind, program):
    for length in np.linspace(12, len(FILES[kind]) - 1, 25).astype(int):
        Path("cut").write_bytes(FILES[kind][:length])
        assert "truncated" in program.error(["compare", "cut", str(GEOMETRY)])


@pytest.mark.parametrize("kind", ["npz", "xlsx", "pt"])
def test_an_archive_writes_nothing_wherever_its_members_point(kind, program, tmp_path):
    (folder := tmp_path / "inner").mkdir()
    (path := folder / "archive").write_bytes(FILES[kind])
    with zipfile.ZipFile(path, "a") as archive:
        for name in "../escaped", str(tmp_path / "absolute"), "inner/../../escaped":
            archive.writestr(zipfile.ZipInfo(name), "x")
    program.text(f"realize {path} --label id --scheme soft-supcon")
    assert sorted(tmp_path.rglob("*")) == [folder, path]
