import datetime
import enum
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry import weights
from cl_geometry.base import limits
from tests import oracle
from tests.strategies import any_weights, metrics

LABELS = oracle.labels_of([4, 3, 2, 1])
Y = np.array([0, 0, 0.5, 1, 1.5, 1.5, 2, 3, 3.5, 4])
DENSE = np.random.default_rng(0).random((10, 10))
FIELDS = "verdict reason advice dim min_dim max_temperature metric temperature seed method loss"
FIELDS += " entropic_bound gap lower_bound certified converged unique standard_error"

WEIGHTS = {
    "supcon": weights.supcon(np.array(["cat", "dog", "é", "owl"])[LABELS]),
    "soft_supcon": weights.soft_supcon(LABELS + 2**60, 0.1),
    "ntxent": weights.ntxent(5),
    "y_aware": weights.y_aware(np.column_stack([Y, LABELS]), [1, 2], "cauchy"),
    "callable": weights.y_aware(Y, kernel=lambda u: 1 / (1 + u)),
    "xclr": weights.xclr(DENSE[:4, :3], 0.2, LABELS),
    "jaccard": weights.jaccard(DENSE[LABELS] < 0.5),
    "product": 3 * weights.soft_supcon([("a", k) for k in LABELS.tolist()]) * weights.y_aware(Y),
    "dense": DENSE,
    "subset": weights.from_log(np.kron(DENSE, np.ones((2, 2))))[::2],
    "sparse": scipy.sparse.csr_array(DENSE * (DENSE > 0.6)),
}


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("W", WEIGHTS.values(), ids=WEIGHTS)
def test_a_saved_geometry_opens_whole(W, metric, tmp_path):
    geometry = clg.realize(W, metric, 0.6, seed=4)
    geometry.save(tmp_path / "g.npz")
    loaded = clg.load(str(tmp_path / "g.npz"))
    for name in FIELDS.split():
        assert getattr(loaded, name) == getattr(geometry, name), name
    for name in ("embedding", "prototypes", "classes", "within_cosine", "weights"):
        assert np.array_equal(getattr(loaded, name), getattr(geometry, name)), name
    Z = np.random.default_rng(0).normal(size=(10, 12))
    assert str(clg.compare(Z, loaded)) == str(clg.compare(Z, geometry))
    with np.load(tmp_path / "g.npz", allow_pickle=False) as archive:
        assert dict(archive)["format_version"] == 3


@pytest.mark.parametrize("name", WEIGHTS)
def test_files_of_format_1_still_open(name):
    """These files were written once, and are never regenerated."""
    folder = Path(__file__).with_name("format_1")
    loaded = clg.load(folder / f"{name}.npz")
    expected = json.loads((folder / "expected.json").read_text())[name]
    assert [loaded.verdict, loaded.dim, loaded.loss, str(loaded.classes.tolist())] == expected
    assert oracle.loss(loaded.embedding, loaded.weights, "cosine", 0.6) == pytest.approx(
        loaded.loss
    )
    assert clg.compare(loaded.embedding, loaded).excess == pytest.approx(0, abs=1e-12)


def test_labels_of_mixed_types_keep_their_types(tmp_path):
    classes = [
        1,
        "1",
        2**70,
        1.5,
        b"x",
        ("a", (2, False)),
        frozenset([3]),
        datetime.date(2020, 1, 2),
    ]
    clg.realize(weights.supcon(classes * 2)).save(tmp_path / "g.npz")
    loaded = clg.load(tmp_path / "g.npz").classes.tolist()
    assert [(type(label), label) for label in loaded] == [(type(label), label) for label in classes]


def test_labels_that_need_a_pickle_become_text_with_a_warning(tmp_path):
    geometry = clg.realize(weights.supcon(list(enum.Enum("Pet", "CAT DOG")) * 2))
    with pytest.warns(UserWarning, match="saved as text"):
        geometry.save(tmp_path / "g.npz")
    assert clg.load(tmp_path / "g.npz").classes.tolist() == ["Pet.CAT", "Pet.DOG"]


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "g.npz"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        clg.realize(WEIGHTS["supcon"]).save(path, overwrite=True)
    monkeypatch.setattr(limits, "STORED_KERNEL_CLASSES", 5)
    with pytest.raises(ValueError, match="callable kernel"):
        clg.realize(WEIGHTS["callable"]).save(path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_missing_places_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        clg.realize(WEIGHTS["supcon"]).save(tmp_path / "absent" / "g.npz")
    with pytest.raises(FileNotFoundError, match="absent"):
        clg.load(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embedding": np.eye(3)}, "no format version"),
        ({"format_version": 4}, "format version 4.*upgrade"),
        ({"format_version": 1}, "lacks 'header'"),
        ({"format_version": 1, "header": np.array([{}])}, "not a readable geometry"),
    ],
)
def test_other_archives_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        clg.load(tmp_path / "other.npz")


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_a_damaged_file_is_refused_or_read_right(place, cut, tmp_path_factory):
    original = Path(__file__).with_name("format_1") / "product.npz"
    data, path = bytearray(original.read_bytes()), tmp_path_factory.mktemp("damaged") / "g.npz"
    data[int(place * len(data))] ^= 0xFF
    path.write_bytes(data[: int(place * len(data))] if cut else data)
    try:
        outcome = str(clg.load(path))
    except ValueError as error:
        outcome = str(error)
    assert outcome == str(clg.load(original)) or outcome.startswith(f"{path} is not a readable")


@given(any_weights(), metrics, st.sampled_from([0.05, 0.5]), st.sampled_from([None, 1, 3]))
def test_the_result_of_every_route_can_be_saved(tmp_path_factory, W, metric, tau, dim):
    geometry, path = clg.realize(W, metric, tau, dim), tmp_path_factory.mktemp("any") / "g.npz"
    geometry.save(path)
    assert str(clg.load(path)) == str(geometry)
    assert {type(geometry.certified), type(geometry.converged)} == {bool}


def test_saving_replaces_only_a_geometry_unless_the_user_insists(tmp_path):
    geometry, path = clg.realize(clg.weights.supcon([0, 0, 1, 1])), tmp_path / "embeddings.npz"
    np.savez(path, embeddings=np.eye(3))
    with pytest.raises(FileExistsError, match=r"no saved geometry.*overwrite=True"):
        geometry.save(path)
    geometry.save(path, overwrite=True)
    geometry.save(path)
    assert clg.load(path).loss == geometry.loss


def test_flags_that_a_solver_computed_with_numpy_are_saved(tmp_path):
    geometry = clg.realize(weights.supcon([0, 0, 1, 1]))
    solution = replace(geometry.solution, converged=np.False_, unique=np.True_)
    replace(geometry, solution=solution).save(tmp_path / "g.npz")
    assert clg.load(tmp_path / "g.npz").converged is solution.converged is False


@pytest.mark.parametrize("has_key", [True, False])
def test_a_loaded_geometry_still_tells_its_width_from_its_objective(has_key, tmp_path):
    geometry = clg.realize(weights.supcon(np.arange(40) % 10), dim=2)
    geometry.save(path := tmp_path / "g.npz")
    with np.load(path) as stored:
        arrays, header = dict(stored), json.loads(stored["header"].tobytes())
    header = {key: value for key, value in header.items() if has_key or key != "limited"}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    found = clg.compare(geometry.embedding, clg.load(path))
    assert found.gap < 0.001 < 0.2 < found.dimension_cost
