"""KITTI Masks (Klindt et al., 2021): pedestrians' outlines, paired across nearby frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.datasets.files import Folder, require
from cl_geometry.io.refusal import reading
from cl_geometry.io.tables.pickles import read_pickled_arrays

_FILE, _ORIGIN = "kitti/kitti_peds_v2.pickle", "https://zenodo.org/record/3931823"
_KEYS = "pedestrians", "pedestrians_latents"
_FACTORS = 3


@dataclass(frozen=True, eq=False)
class KittiMasks:
    """The outlines of pedestrians in video frames, with their positions and areas."""

    images: NDArray[np.bool_]
    """The masks, of shape (frames, 64, 64): one pedestrian's frames in order, then the next's."""
    factors: Floats
    """Each mask's vertical position, horizontal position and area, of shape (frames, 3)."""
    tracks: Indices
    """The index of each frame's pedestrian, of shape (frames,)."""

    def pairs(self, count: int, seed: Any = 0, max_gap: int = 5) -> tuple[Indices, Indices]:
        """Draw frames, and pair each with a later frame of the same pedestrian.

        Args:
            count: The number of pairs.
            seed: A seed or a NumPy generator.
            max_gap: The most frames between the two. The gap is uniform from 1 to this, and is
                cut short at the pedestrian's last frame.

        Returns:
            The indices of the earlier frames and of the later ones, each of shape (count,).
        """
        count, max_gap = as_integer(count, "count"), as_integer(max_gap, "max_gap")
        rng = np.random.default_rng(seed)
        first = rng.choice(np.flatnonzero(np.diff(self.tracks) == 0), count)
        last = np.searchsorted(self.tracks, self.tracks[first], side="right") - 1
        return first, np.minimum(first + rng.integers(1, max_gap + 1, count), last)


def load_kitti_masks(data_dir: Folder = None) -> KittiMasks:
    """Read KITTI Masks (Klindt et al., 2021), which is never downloaded for you.

    The file is ``kitti/kitti_peds_v2.pickle``. Nothing that it names is imported or run.

    Args:
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.

    Returns:
        ``KittiMasks``, with ``images``, ``factors``, ``tracks`` and ``pairs(count)``.

    Examples:
        >>> from cl_geometry.datasets import load_kitti_masks
        >>> first, second = load_kitti_masks().pairs(64)  # doctest: +SKIP
    """
    path = require(data_dir, _ORIGIN, _FILE)
    with reading(path, _ORIGIN), path.open("rb") as file:
        content = read_pickled_arrays(file)
        lists = [content.get(key) if isinstance(content, dict) else None for key in _KEYS]
        if not all(isinstance(tracks, list) for tracks in lists):
            raise ValueError(f"it must be a dict with the lists {' and '.join(_KEYS)}")
        masks, factors = ([np.asarray(track) for track in content[key]] for key in _KEYS)
        _check_tracks(masks, factors)
        return KittiMasks(
            np.concatenate([track != 0 for track in masks]),
            np.concatenate(factors).astype(np.float64),
            np.repeat(np.arange(len(masks)), [len(track) for track in masks]),
        )


def _check_tracks(masks: list[Any], factors: list[Any]) -> None:
    if len(masks) != len(factors):
        raise ValueError(f"it has masks of {len(masks)} pedestrians and factors of {len(factors)}")
    for number, (images, rows) in enumerate(zip(masks, factors, strict=True)):
        numeric = {images.dtype.kind, rows.dtype.kind} <= set("biuf")
        if not numeric or images.ndim != 3 or rows.shape != (len(images), _FACTORS):
            raise ValueError(
                f"pedestrian {number} has masks of shape {images.shape} and factors of shape "
                f"{rows.shape}, not numbers of shapes (frames, height, width) and (frames, 3)"
            )
    if all(len(images) < 2 for images in masks):
        raise ValueError("no pedestrian has two frames to pair")
