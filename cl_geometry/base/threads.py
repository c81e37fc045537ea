"""Do independent pieces of NumPy work on as many threads as its matrix products may use."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")

_MOST_THREADS = 4  # Each holds a table of its own, and more would wait for Python's lock.


def side_by_side(
    work: Callable[[Piece], None], pieces: Sequence[Piece], is_large: bool
) -> Iterator[None]:
    """Yield as each piece is done.

    NumPy spreads only matrix products over the cores, and all its other passes use one.
    """
    if not is_large or len(pieces) < 2:
        yield from map(work, pieces)
        return
    from threadpoolctl import ThreadpoolController

    products = ThreadpoolController().select(user_api="blas")
    allowed = min((one["num_threads"] for one in products.info()), default=1)
    threads = min(allowed, _MOST_THREADS, len(pieces))
    with products.limit(limits=allowed // threads), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, pieces)
