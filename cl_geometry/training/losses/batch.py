"""``Batch``: what the kernel is given."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.labels import encode_labels
from cl_geometry.training.losses.layout import Layout

_TRAINED_TOWER_PARTS = 3


class Rivalry(NamedTuple):
    """Which pairs of a batch compete, and on what terms. By default all of them do, alike."""

    present: Tensor | None = None
    """A mask of the rows that count, if not all do."""
    within: Tensor | None = None
    """For one tower, a row of labels for each row. Only rows whose labels all agree compete."""
    exclude: Tensor | None = None
    """For two towers, a mask of this process's rows against its columns."""
    log_q: Tensor | None = None
    """For two towers, what is subtracted from the logits of each row of the second."""

    def check(self) -> None:
        """Read the tensors on the host, and raise an error that names what is wrong with them."""
        for column in () if self.within is None else self.within.T:
            encode_labels(column, "within")
        if self.log_q is not None:
            as_rows(self.log_q, "log_q")


class Batch(NamedTuple):
    """A batch's embeddings, and the rule by which they give its loss."""

    parts: Sequence[Tensor]
    """Matrices of one type. One tower has z and any queue. Two have u, v and any negatives, and
    after those perhaps a queue's rows of v and its rows of u."""
    metric: str
    temperature: float | Tensor
    direction: str | None = None
    """Which of two towers holds the anchors, or None for one tower."""
    bias: float | Tensor | None = None
    """The sigmoid loss's bias, or None for the softmax."""
    rivalry: Rivalry = Rivalry()

    def layout(self) -> Layout:
        first, *others = [part.shape[0] for part in self.parts]
        second, third = others[:_TRAINED_TOWER_PARTS], others[_TRAINED_TOWER_PARTS:]
        return Layout(first, sum(second), self.direction, sum(third))

    def trained_parts(self) -> Sequence[Tensor]:
        """Return the parts that get a gradient, which are all but a queue."""
        return self.parts[: 1 if self.direction is None else _TRAINED_TOWER_PARTS]
