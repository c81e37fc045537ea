"""KITTI Masks and 3DIdent, on small files in their published layouts."""

import contextlib
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_geometry.datasets import load_3dident, load_kitti_masks
from cl_geometry.io.tables.pickles import read_pickled_arrays

RNG = np.random.default_rng(0)
LENGTHS = 9, 1, 4
KITTI = {
    "pedestrians": [RNG.random((frames, 64, 64)) < 0.2 for frames in LENGTHS],
    "pedestrians_latents": [RNG.random((frames, 3)) for frames in LENGTHS],
}


def write_kitti(folder, content):
    path = folder / "kitti/kitti_peds_v2.pickle"
    path.parent.mkdir()
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))


def as_lists(tracks):
    return [[list(row) if row.ndim == 1 else row for row in track] for track in tracks]


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("form", [list, as_lists])
def test_kitti_gives_every_frame_with_its_factors(protocol, form, tmp_path):
    write_kitti(tmp_path, pickle.dumps({key: form(KITTI[key]) for key in KITTI}, protocol))
    masks = load_kitti_masks(tmp_path)
    assert np.array_equal(masks.images, np.concatenate(KITTI["pedestrians"]))
    assert np.array_equal(masks.factors, np.concatenate(KITTI["pedestrians_latents"]))
    assert masks.tracks.tolist() == [0] * 9 + [1] + [2] * 4


def test_kitti_pairs_are_later_frames_of_the_same_pedestrian(tmp_path):
    write_kitti(tmp_path, KITTI)
    masks = load_kitti_masks(tmp_path)
    expected = {(i, j) for i in range(14) for j in range(i + 1, min(i + 4, 14))}
    expected = {(i, j) for i, j in expected if masks.tracks[i] == masks.tracks[j]}
    assert set(zip(*masks.pairs(2_000, max_gap=3), strict=True)) == expected


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("dtype", ["u1", "<u4", ">f8", "f4", "?"])
@pytest.mark.parametrize("order", "CF")
def test_a_pickled_array_is_read_as_pickle_reads_it(protocol, dtype, order):
    array = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    assert np.array_equal(read_pickled_arrays(io.BytesIO(pickle.dumps(array, protocol))), array)


def test_a_call_in_a_pickle_is_not_made_and_blocks_nothing(tmp_path, capsys):
    class Prints:
        def __reduce__(self):
            return print, ("called",)

    write_kitti(tmp_path, KITTI | {"note": Prints()})
    assert len(load_kitti_masks(tmp_path).images) == sum(LENGTHS)
    assert capsys.readouterr().out == ""


@given(st.data(), st.sampled_from([3, 4, 5]))
def test_a_mangled_pickle_is_read_or_refused_with_a_value_error(data, protocol):
    content = bytearray(pickle.dumps({"a": [np.eye(2), [np.float32(1), 2]]}, protocol))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ValueError):  # any other error fails the test
        read_pickled_arrays(io.BytesIO(content))


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_a_pickle_that_is_cut_anywhere_is_refused(protocol):
    content = pickle.dumps({"a": [np.eye(2)]}, protocol)
    for length in range(len(content)):
        with pytest.raises(ValueError, match="truncated"):
            read_pickled_arrays(io.BytesIO(content[:length]))


@pytest.mark.parametrize(
    "instructions",
    [
        b"Nr\xff\xff\xff\xff",  # a memo with four billion places
        b"})" + b"2\x86" * 64 + b"Ns",  # a key with 2⁶⁴ items
        b"})" + b"\x85" * 100_000 + b"Ns",  # a key that is nested past the stack of C
    ],
    ids=["memo", "wide key", "deep key"],
)
def test_a_few_bytes_of_a_pickle_cannot_ask_for_much(instructions):
    assert read_pickled_arrays(io.BytesIO(b"\x80\4" + instructions + b"K\7.")) == 7
    with pytest.raises(ValueError, match="truncated"):
        read_pickled_arrays(io.BytesIO(b"\x80\5\x96" + (2**40).to_bytes(8, "little")))


def endless():
    tracks = []
    tracks.append(tracks)
    return KITTI | {"pedestrians": tracks}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(KITTI)[:5_000], "truncated"),
        (b"<html>", "no pickle"),
        ([1, 2], "must be a dict"),
        (endless(), "repeat"),
        (KITTI | {"pedestrians": [np.array([None])]}, "not of numbers"),
        (KITTI | {"pedestrians": KITTI["pedestrians"][:2]}, "2 pedestrians and factors of 3"),
        (KITTI | {"pedestrians": KITTI["pedestrians"][::-1]}, "pedestrian 0 has masks of shape"),
        ({key: KITTI[key][1:2] for key in KITTI}, "two frames"),
    ],
    ids=range(8),
)
def test_a_wrong_kitti_file_is_named_with_its_cause_and_origin(content, message, tmp_path):
    write_kitti(tmp_path, content)
    with pytest.raises(ValueError, match=rf"kitti_peds_v2\.pickle: .*{message}.*zenodo"):
        load_kitti_masks(tmp_path)


@pytest.fixture
def teapots(tmp_path):
    """100 pictures along a line, each as red as its number."""
    folder = tmp_path / "3dident/test"
    (folder / "images").mkdir(parents=True)
    np.save(folder / "raw_latents.npy", np.outer(np.linspace(-1, 1, 100), np.ones(10)))
    for row in range(100):
        Image.new("RGBA", (6, 4), (row, 7, 9, 255)).save(folder / f"images/{row:02}.png")
    return folder


def test_3dident_gives_the_pictures_of_its_rows_and_pairs_neighbours(teapots, tmp_path):
    data = load_3dident("test", tmp_path)
    pictures = data.images([3, 99])
    assert pictures.shape == (2, 4, 6, 3)
    assert pictures[:, 0, 0].tolist() == [[3, 7, 9], [99, 7, 9]]
    assert set(np.subtract(*data.pairs(500, sigma=1e-4))) == {-1, 1}
    assert np.abs(np.subtract(*data.pairs(500, sigma=0.3))).mean() > 4


def test_wrong_3dident_files_and_rows_are_named(teapots, tmp_path):
    data = load_3dident("test", tmp_path)
    (teapots / "images/05.png").write_bytes((teapots / "images/05.png").read_bytes()[:45])
    (teapots / "images/06.png").unlink()
    for rows, message in ([5], r"05\.png.*zenodo"), ([6], r"06\.png.*zenodo"), ([-1], "0 to 99"):
        with pytest.raises(ValueError, match=message):
            data.images(rows)
    (teapots / "raw_latents.npy").write_bytes((teapots / "raw_latents.npy").read_bytes()[:500])
    with pytest.raises(ValueError, match=r"raw_latents\.npy.*zenodo"):
        load_3dident("test", tmp_path)


@pytest.mark.parametrize("load", [load_kitti_masks, load_3dident])
def test_a_missing_file_says_where_to_get_it(load, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"is missing\. Get it from https://zenodo"):
        load(data_dir=tmp_path)
