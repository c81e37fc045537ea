"""The kernel's large buffers."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cl_geometry.training.losses.tiles import WIDE, Tile

_CACHE_BYTES = 30 * 2**20
_WIDE_CACHE_BYTES = 64 * 2**20  # Wide embeddings make a tile dearer to build again.
_HUGE_BYTES = 4 * 2**20  # From this size on, NumPy asks Linux for huge pages.
_CACHE_LINE = 64


def on_huge_pages(like: Tensor, *shape: int) -> Tensor | None:
    """Return an empty tensor from NumPy's allocator, or None where torch's is as good.

    Torch maps fresh memory 4 KiB at a time, which would take a tenth of a large step.
    """
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or size < _HUGE_BYTES:
        return None
    memory = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
    return torch.from_numpy(aligned.view(f"f{like.element_size()}").reshape(shape))


class TileCache:
    """Memory of a fixed size, where the first pass keeps tiles that the second need not rebuild."""

    def __init__(self, tiles: list[Tile], like: Tensor) -> None:
        budget = _CACHE_BYTES if like.shape[1] < WIDE else _WIDE_CACHE_BYTES
        needed = 2 * sum(math.prod(tile.shape) for tile in tiles)  # for weights and for logits
        self._like, self._size = like, min(budget // like.element_size(), needed)
        self._memory: Tensor | None = None
        self._used = 0

    def reserve(self, rows: int, columns: int) -> Tensor | None:
        """Return a buffer of this shape, or None if the cache is full."""
        start, stop = self._used, self._used + rows * columns
        if stop > self._size:
            return None
        if self._memory is None:
            huge = on_huge_pages(self._like, self._size)
            self._memory = self._like.new_empty(self._size) if huge is None else huge
        self._used = stop
        return self._memory[start:stop].view(rows, columns)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Free the buffers that are reserved in this context when it ends."""
        used = self._used
        yield
        self._used = used
