"""Where the samples of a geometry came from, so that embeddings can be matched to them."""

from dataclasses import dataclass, field

import numpy as np

from cl_geometry.base.arrays import Indices


@dataclass(frozen=True, eq=False)
class Source:
    """The rows of a user's file."""

    rows: int
    dropped: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The rows that are no samples, as they had no label."""
    columns: tuple[str, ...] = ()
    """The names of its label columns."""
    ids: list[str] | None = None
    """One for each row, dropped or not. They may repeat."""
    id_column: str = ""

    @property
    def kept(self) -> Indices:
        """The row of each sample."""
        return np.delete(np.arange(self.rows), self.dropped)
