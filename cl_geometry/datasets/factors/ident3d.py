"""3DIdent (Zimmermann et al., 2021): rendered teapots, whose pictures are read as they are used."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_choice, as_integer, as_numbers, as_positive, as_rows
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.datasets.factors.rejection import nearby
from cl_geometry.datasets.files import Folder, require
from cl_geometry.io.numpy_files import read_npy, size_of
from cl_geometry.io.refusal import parsing, reading, require_shape

_ORIGIN = "https://zenodo.org/record/4502485"
_PICTURE_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Ident3D:
    """One split of 3DIdent: the factors of rendered teapots, whose pictures are read on demand."""

    factors: Floats
    """The factors of each picture, of shape (pictures, 10), as in ``raw_latents.npy``."""
    folder: Path
    """The folder that holds the pictures."""

    def images(self, rows: Any) -> NDArray[np.uint8]:
        """Read some of the pictures.

        Args:
            rows: Indices into ``factors``.

        Returns:
            The pictures, as RGB bytes of shape (len(rows), height, width, 3).
        """
        rows, count = as_numbers(rows, "rows").ravel(), len(self.factors)
        if not len(rows) or (rows % 1).any() or rows.min() < 0 or rows.max() >= count:
            raise ValueError(f"rows must be one or more integers from 0 to {count - 1:,}")
        digits = math.ceil(math.log10(count))
        return np.stack([_picture(self.folder / f"{int(row):0{digits}}.png") for row in rows])

    def pairs(
        self, count: int, seed: Any = 0, beta: float = 1.0, sigma: float = 0.1
    ) -> tuple[Indices, Indices]:
        """Draw pictures uniformly, and pair each with one whose factors are near its own.

            p(s̃ | s) ∝ exp(-Σᵢ (|sᵢ - s̃ᵢ| / σ)^β)

        The partner is the nearest other picture to a draw s̃ within the range of the factors.

        Args:
            count: The number of pairs.
            seed: A seed or a NumPy generator.
            beta: The exponent β of the distance.
            sigma: The width σ of the distance.

        Returns:
            The indices of the pictures and of their partners, each of shape (count,).
        """
        beta, widths = as_positive(beta, "beta"), np.array(as_positive(sigma, "sigma"))
        rng, low, high = np.random.default_rng(seed), self.factors.min(), self.factors.max()
        first = rng.integers(len(self.factors), size=as_integer(count, "count"))
        drawn = nearby(self.factors[first], beta, widths, lambda s: (low <= s) & (s <= high), rng)
        nearest, second = self._tree.query(drawn, k=2)[1].T
        return first, np.where(nearest == first, second, nearest)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.factors)


def load_3dident(split: str = "train", data_dir: Folder = None) -> Ident3D:
    """Read the factors of 3DIdent (Zimmermann et al., 2021), which is never downloaded for you.

    Args:
        split: ``"train"`` or ``"test"``, which is read from that folder under ``3dident/``.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.

    Returns:
        An ``Ident3D``, with ``factors``, ``images(rows)`` and ``pairs(count)``.

    Examples:
        >>> from cl_geometry.datasets import load_3dident
        >>> teapots = load_3dident("test")  # doctest: +SKIP
        >>> first, second = map(teapots.images, teapots.pairs(64))  # doctest: +SKIP
    """
    as_choice(split, "split", ("train", "test"))
    path = require(data_dir, _ORIGIN, f"3dident/{split}/raw_latents.npy")
    with reading(path, _ORIGIN), path.open("rb") as file:
        stored = read_npy(file, size_of(file))
        if stored.ndim != 2 or len(stored) < 2 or stored.dtype.kind != "f":
            raise ValueError(f"it has {stored.dtype} of shape {stored.shape}, not rows of factors")
        return Ident3D(np.array(as_rows(stored, "it"), np.float64), path.with_name("images"))


def _picture(path: Path) -> NDArray[np.uint8]:
    from PIL import Image

    with reading(path, _ORIGIN), parsing("PNG file"), Image.open(path, formats=["PNG"]) as picture:
        require_shape((*picture.size, 4), 1, _PICTURE_BYTES)
        return np.asarray(picture.convert("RGB"))
