import itertools

import numpy as np
import pytest
import torch

from cl_geometry.training.vision import ShiftAndFlip


@pytest.mark.parametrize("flip", [False, True])
def test_each_image_gets_its_own_shift_and_flip_and_all_occur(flip):
    image = np.arange(2 * 4 * 5.0).reshape(2, 4, 5)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], mode="edge")
    shifts = [padded[:, i : i + 4, j : j + 5] for i, j in itertools.product(range(3), repeat=2)]
    expected = shifts + [shifted[:, :, ::-1] for shifted in shifts if flip]
    torch.manual_seed(0)
    batch = ShiftAndFlip(1, flip)(torch.tensor(image).expand(400, -1, -1, -1))
    assert {one.tobytes() for one in batch.numpy()} == {one.tobytes() for one in expected}
