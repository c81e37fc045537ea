"""Two runs never share a folder."""

import filelock
import numpy as np
import pytest
import torch

from cl_geometry.training import load_run, train_encoder
from cl_geometry.training.identify import train_identify
from cl_geometry.training.recommend import train_recommender
from cl_geometry.training.run import LOCK, RunFolder

PAIRS = [(user, item) for user in range(4) for item in range(8) if (user + item) % 4]


def train(out, **options):
    data = np.eye(6), [0, 0, 1, 1, 2, 2]
    options |= {"steps": 2, "progress": False, "out": out}
    return train_encoder(torch.nn.Linear(6, 2), "supcon", data, **options)


@pytest.mark.parametrize(
    "second",
    [
        train,
        lambda out: train_recommender(PAIRS, "popularity", out=out),
        lambda out: train_identify(steps=1, width=4, out=out),
    ],
)
def test_a_folder_that_is_in_use_is_refused_and_left_as_it_is(second, tmp_path):
    with RunFolder.at(tmp_path, {}), pytest.raises(ValueError, match="in use by another run"):
        second(tmp_path)
    assert list(tmp_path.glob("[!.]*")) == []


def test_a_run_holds_its_folder_while_it_trains_and_frees_it_when_it_fails(tmp_path):
    def augment(batch):
        filelock.FileLock(tmp_path / LOCK).acquire(timeout=0)

    with pytest.raises(filelock.Timeout):
        train(tmp_path, augment=augment)
    assert train(tmp_path).metrics == load_run(tmp_path).metrics
