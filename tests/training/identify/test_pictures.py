"""KITTI Masks and 3DIdent, on drawn sets in their layouts."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.rendered import write_3dident, write_kitti_masks
from cl_geometry.cli.main import main
from cl_geometry.datasets import Ident3D, KittiMasks, load_3dident, load_kitti_masks
from cl_geometry.training import load_run
from cl_geometry.training.identify import train_identify
from cl_geometry.training.identify.encoder import PictureUnmixer

BOTH = pytest.mark.parametrize("scenario", ["kitti-masks", "3dident"])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_kitti_masks(folder, pedestrians=20, frames=5)
    write_3dident(folder, train=40, test=24)
    return folder


def train(scenario, data_dir, **options):
    quick = {"steps": 4, "batch_size": 8, "width": 8, "device": "cpu", "progress": False}
    return train_identify(scenario, data_dir=data_dir, **quick | options)


@pytest.mark.slow
def test_the_factors_of_drawn_masks_are_recovered(tmp_path):
    write_kitti_masks(tmp_path)
    run = train("kitti-masks", tmp_path, steps=800, batch_size=128, width=32)
    assert run.metrics["test"]["mcc"] >= 0.95


def test_no_tested_pedestrian_is_trained_on(small, monkeypatch):
    pairs, trained = KittiMasks.pairs, set()

    def recording(masks, *arguments):
        trained.update(masks.tracks.tolist())
        return pairs(masks, *arguments)

    monkeypatch.setattr(KittiMasks, "pairs", recording)
    run, masks = train("kitti-masks", small), load_kitti_masks(small)
    assert trained == set(range(20)) - {9, 19}
    assert np.array_equal(run.arrays["test_labels"], masks.factors[np.isin(masks.tracks, [9, 19])])


def test_teapots_are_read_a_batch_at_a_time_and_scored_on_the_test_split(small, monkeypatch):
    images, reads = Ident3D.images, []

    def recording(split, rows):
        reads.append(len(rows))
        return images(split, rows)

    monkeypatch.setattr(Ident3D, "images", recording)
    monkeypatch.setattr("cl_geometry.training.split._EMBEDDED_AT_ONCE", 16)
    run = train("3dident", small)
    assert max(reads[5:]) == 16  # the first five check the files, and find the mean colour
    assert np.array_equal(run.arrays["test_labels"], load_3dident("test", small).factors)


@BOTH
def test_the_command_resumes_to_the_result_of_one_run(scenario, small, tmp_path, monkeypatch):
    kind = Ident3D if scenario == "3dident" else KittiMasks
    pairs = kind.pairs

    def until_step_2(data, count, seed, *others):
        if seed[-1] == 2:
            raise KeyboardInterrupt
        return pairs(data, count, seed, *others)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "pairs", until_step_2)
        with pytest.raises(KeyboardInterrupt):
            train(scenario, small, out=tmp_path)
    flags = f"--scenario {scenario} --steps 4 --batch-size 8 --width 8 --device cpu".split()
    assert main(["train", "identify", *flags, f"--data-dir={small}", f"--out={tmp_path}"]) == 0
    resumed, whole = load_run(tmp_path), train(scenario, small)
    assert np.array_equal(resumed.arrays["test_embeddings"], whole.arrays["test_embeddings"])


@BOTH
def test_a_run_on_other_files_is_refused(scenario, small, tmp_path):
    write_kitti_masks(tmp_path, pedestrians=21, frames=5)
    write_3dident(tmp_path, train=41, test=24)
    train(scenario, small, out=tmp_path / "run")
    with pytest.raises(ValueError, match="other settings"):
        train(scenario, tmp_path, out=tmp_path / "run")


@pytest.mark.parametrize("shape", [(3, 224, 224), (1, 64, 64), (1, 37, 5), (3, 2, 2)])
def test_the_encoder_takes_pictures_of_any_size(shape):
    pictures = torch.rand(2, *shape)
    assert PictureUnmixer(pictures, 10, 16)(pictures).shape == (2, 10)


@pytest.mark.parametrize(
    ("scenario", "options", "cause"),
    [
        ("kitti", {}, "kitti-masks"),
        ("kitti-masks", {"sigma": 0.2}, "max_gap and not sigma"),
        ("kitti-masks", {"max_gap": 0}, "max_gap"),
        ("3dident", {"max_gap": 2}, "belongs to 'kitti-masks'"),
        ("3dident", {"factors": 4}, "has 10 factors"),
        ("3dident", {"sigma": [0.1, 0.2]}, "sigma"),
    ],
)
def test_bad_options_are_named(scenario, options, cause, small):
    with pytest.raises((ValueError, TypeError), match=cause):
        train(scenario, small, **options)


def test_unfit_files_are_refused_before_training(small, tmp_path):
    with pytest.raises(FileNotFoundError, match="zenodo"):
        train("kitti-masks", tmp_path)
    write_kitti_masks(tmp_path, pedestrians=9)
    with pytest.raises(ValueError, match="has 9 pedestrians"):
        train("kitti-masks", tmp_path)
    write_kitti_masks(tmp_path, pedestrians=10, frames=5)
    with pytest.raises(ValueError, match="a split of 5 pictures, and a score needs 10"):
        train("kitti-masks", tmp_path)
    shutil.copytree(small / "3dident", tmp_path / "3dident")
    last = tmp_path / "3dident/test/images/23.png"
    Image.new("RGB", (5, 5)).save(last)
    with pytest.raises(ValueError, match="one picture size"):
        train("3dident", tmp_path, steps=10**9)
    last.unlink()
    with pytest.raises(ValueError, match=r"23\.png"):
        train("3dident", tmp_path, steps=10**9)
