"""The thickness and slant of MNIST's digits, from Morpho-MNIST's tables or from the images.

Morpho-MNIST is by Castro, Tan, Kainz, Konukoglu and Glocker (JMLR 20(178), 2019).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice, as_numbers
from cl_geometry.base.arrays import Floats
from cl_geometry.base.wording import name_rows
from cl_geometry.datasets.files import Folder, find
from cl_geometry.datasets.images import SPLITS
from cl_geometry.datasets.mnist import PREFIXES, SIZES, load_mnist
from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions, Table

_ORIGIN = "https://github.com/dccastro/Morpho-MNIST (the 'original' set), or remove it"
_COLUMNS = "index", "thickness", "slant"
_ZOOM, _EDGE_SOFTNESS, _BLOCK = 2, 0.1, 256


@dataclass(frozen=True, eq=False)
class Morphometrics:
    """The thickness and slant of the stroke in each of n images."""

    thickness: Floats
    """The thickness of each stroke in pixels, of shape (n,)."""
    slant: Floats
    """Each stroke's slant in radians, of shape (n,). A lean to the right is positive."""
    source: str
    """The name of the table that was read, or ``"measured from the images"``."""


def load_morphometrics(split: str = "train", data_dir: Folder = None) -> Morphometrics:
    """Read the thickness and slant of MNIST's digits, in the order of ``load_mnist``.

    They come from Morpho-MNIST's table if the data folder has it, and otherwise from
    ``measure_strokes``.

    Args:
        split: ``"train"`` or ``"test"``.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.

    Returns:
        ``Morphometrics``, with ``thickness`` in pixels, ``slant`` in radians, and their ``source``.

    Examples:
        >>> from cl_geometry.datasets import load_morphometrics
        >>> load_morphometrics("test").thickness.shape  # doctest: +SKIP
        (10000,)
    """
    stem = f"morpho-mnist/{PREFIXES[as_choice(split, 'split', SPLITS)]}-morpho"
    path = find(data_dir, f"{stem}.csv", f"{stem}-recomputed.csv")
    if path is None:
        return measure_strokes(load_mnist(split, data_dir).images)
    with logging_notes(open_table(path, ReadOptions(), _ORIGIN)) as table:
        return _from_table(table, SIZES[split], path.name)


def measure_strokes(images: Any) -> Morphometrics:
    """Measure the thickness and slant of light strokes on a dark ground.

        area = t L + π t² / 4,   perimeter = 2 L + π t

    These hold for a stroke of thickness t and length L with round ends, and so they give t. The
    slant is the angle of the shear that makes the ink's moments upright.

    Args:
        images: Pixels on any scale, of shape (n, height, width) or (n, 1, height, width).

    Returns:
        ``Morphometrics``, with ``thickness`` in pixels and ``slant`` in radians.

    Examples:
        >>> from cl_geometry.datasets import measure_strokes
        >>> bar = np.zeros((1, 28, 28))
        >>> bar[0, 4:24, 12:15] = 1
        >>> measure_strokes(bar).thickness.round()
        array([3.])
    """
    pixels = as_numbers(images, "images")
    pixels = pixels[:, 0] if pixels.ndim == 4 and pixels.shape[1] == 1 else pixels
    if pixels.ndim != 3 or not len(pixels) or min(pixels.shape[1:]) < 2:
        raise ValueError(f"images must be (n, height, width) or of one channel, got {pixels.shape}")
    contrast = pixels.max(axis=(1, 2)).astype(float) - pixels.min(axis=(1, 2))
    if (blank := ~(np.isfinite(contrast) & (contrast > 0))).any():
        raise ValueError(f"images has a blank or non-finite image in {name_rows(blank)}")
    down, across = map(_enlarger, pixels.shape[1:])
    blocks = [
        _measure(down @ pixels[start : start + _BLOCK].astype(np.float32) @ across.T)
        for start in range(0, len(pixels), _BLOCK)
    ]
    thickness, slant = np.concatenate(blocks, axis=1, dtype=np.float64)
    return Morphometrics(thickness, slant, "measured from the images")


def _enlarger(size: int) -> Any:
    """Build the matrix that interpolates and smooths one axis."""
    from scipy import ndimage

    spline = ndimage.zoom(np.eye(size), (_ZOOM, 1), order=3, grid_mode=True, mode="reflect")
    return ndimage.gaussian_filter1d(spline, _ZOOM / 3, axis=0).astype(np.float32)


def _measure(large: Any) -> Any:
    low, high = large.min((1, 2), keepdims=True), large.max((1, 2), keepdims=True)
    level = (large - low) / (high - low)
    ink = np.clip((level - 0.5) / _EDGE_SOFTNESS + 0.5, 0, 1)
    area = ink.sum((1, 2))
    perimeter = np.hypot(*np.gradient(ink, axis=(1, 2))).sum((1, 2))
    thickness = (perimeter - np.sqrt(np.maximum(perimeter**2 - 4 * np.pi * area, 0))) / np.pi

    mass = np.maximum(large - np.maximum(low, 0), 0)  # this drops the spline's undershoot
    rows, columns, by_row = np.arange(mass.shape[1]), np.arange(mass.shape[2]), mass.sum(2)
    heights = rows - (by_row @ rows / by_row.sum(1))[:, None]
    shear = np.vecdot(heights, mass @ columns), np.vecdot(heights**2, by_row)
    return np.stack([thickness / _ZOOM, np.arctan2(-shear[0], shear[1])])


def _from_table(table: Table, size: int, source: str) -> Morphometrics:
    index, thickness, slant = (table.read(table.find(name)).numbers() for name in _COLUMNS)
    if len(index) != size:
        raise ValueError(f"it has {len(index):,} rows, and this split of MNIST has {size:,}")
    order = np.argsort(index)
    if not np.array_equal(index[order], np.arange(size)):
        raise ValueError(f"its index does not run from 0 to {size - 1:,}")
    return Morphometrics(thickness[order], slant[order], source)
