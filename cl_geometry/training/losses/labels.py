"""Convert a batch's labels, in any form that a user may hold them, to a tensor of rows."""

from collections.abc import Callable, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_numbers, is_missing
from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import as_label_vector, encode_labels, object_array
from cl_geometry.core.weights.placeholders import unlabelled_class
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.training.losses.log_weights import read_labels
from cl_geometry.training.losses.report import Monitor
from cl_geometry.training.losses.unlabelled import refuse_code, watch_labels

_IGNORED = -1
_NOT_IDS = "pass hard negatives as negatives=, and a logit scale as 1 / temperature to the module"


class LabelRows(NamedTuple):
    rows: Tensor
    """A row for each sample. That of an ignored sample holds a harmless stand-in."""
    present: Tensor | None = None
    """A mask of the samples that are not ignored, or None if no label is."""


class Classes(NamedTuple):
    """Class labels on the host."""

    names: list[Any]
    codes: Indices
    """Each sample's place among the names, or -1 if it is ignored."""

    @classmethod
    def joined(cls, parts: Sequence["Classes"]) -> "Classes":
        """Join the labels of several ranks, each of which has numbered its own classes."""
        every = [name for part in parts for name in part.names]
        names, ids = (
            encode_labels(object_array(every)) if every else (np.empty(0), np.empty(0, int))
        )
        own = np.split(ids, np.cumsum([len(part.names) for part in parts])[:-1])
        index = [np.append(new, _IGNORED)[part.codes] for new, part in zip(own, parts, strict=True)]
        return cls(names.tolist(), np.concatenate(index))


class LabelReader(NamedTuple):
    """How one loss reads its labels."""

    kind: LabelKind
    name: str
    """The argument that holds the labels, which messages call them by."""
    ignored: Any = None
    """The label of the samples to leave out, if there is one."""
    number: Callable[[list[Any]], list[int]] | None = None
    """A function that gives classes their numbers, if these have to last beyond one batch."""
    monitor: Monitor | None = None
    """What watches for a label that means unlabelled, or None if all labels are taken verbatim."""

    def rows(self, labels: Any, samples: int) -> LabelRows:
        """Read the labels. A tensor stays on its device, and only its shape is checked."""
        if isinstance(labels, Tensor):
            rows = labels.detach()
        elif self.kind is LabelKind.CLASS:
            return self.numbered(self.classes(labels, samples))  # type: ignore[no-any-return]
        else:
            rows = self._from_host(labels)
        rows = self._shaped(rows, samples)
        read = LabelRows(rows) if self.ignored is None else self._set_aside(rows)
        if self.monitor is not None and self.kind in (LabelKind.CLASS, LabelKind.MEASURES):
            watch_labels(read.rows, self.name, self.kind is LabelKind.CLASS, self.monitor)
        return read

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def classes(self, labels: Any, samples: int) -> Classes:
        """Read class labels on the host."""
        values = np.empty(0) if _is_empty(labels) else as_label_vector(labels, self.name)
        self._require_length(len(values), samples)
        present = self._present_on_host(values, isinstance(labels, Tensor))
        if not present.any():
            return Classes([], np.full(samples, _IGNORED))
        stand_ins = np.where(present, np.arange(samples), present.argmax())
        names, index = encode_labels(values[stand_ins], self.name)
        if self.monitor is not None:
            refuse_code(unlabelled_class(names), self.name)
        return Classes(names.tolist(), np.where(present, index, _IGNORED))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def numbered(self, classes: Classes) -> LabelRows:
        ids = classes.codes
        if self.number is not None:
            ids = np.array([*self.number(classes.names), 0], dtype=np.int64)[ids]
        present = None if self.ignored is None else torch.from_numpy(classes.codes != _IGNORED)
        return LabelRows(torch.from_numpy(ids)[:, None], present)

    def offered(self, labels: Any, samples: int) -> Classes | None:
        """Read optional class labels for the other ranks. A rank with no samples needs none."""
        if labels is None and samples:
            return None
        return self.classes(() if labels is None else labels, samples)  # type: ignore[no-any-return]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def gathered(self, offers: Sequence[Classes | None]) -> Tensor | None:
        """Number what all the ranks offered as one column, or return None if none had labels."""
        given = [offer for offer in offers if offer is not None]
        if not any(len(offer.codes) for offer in given):
            return None
        if lacking := [rank for rank, offer in enumerate(offers) if offer is None]:
            raise ValueError(
                f"{self.name} must be given on all ranks or on none, but rank {lacking[0]} has none"
            )
        return self.numbered(Classes.joined(given)).rows  # type: ignore[no-any-return]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _from_host(self, labels: Any) -> Tensor:
        if _is_empty(labels):
            return torch.empty(0, 1)
        if self.ignored is None:
            rows = read_labels(labels, self.kind)
        else:  # An ignored label may be NaN, so the others are checked once it is set aside.
            rows = as_numbers(labels, self.name)
        copy = np.array(rows, dtype=np.float32 if rows.dtype == np.float32 else np.float64)
        return torch.from_numpy(copy.reshape(-1) if np.ndim(labels) == 1 else copy)

    def _shaped(self, labels: Tensor, samples: int) -> Tensor:
        shape, rows = tuple(labels.shape), labels[:, None] if labels.ndim == 1 else labels
        if rows.is_complex():
            raise TypeError(f"{self.name} must hold real numbers, got {rows.dtype}")
        if self.kind is LabelKind.CLASS and rows.shape[1:] != (1,):
            raise ValueError(
                f"{self.name} must have shape ({samples},) or ({samples}, 1), got {shape}; "
                + (_NOT_IDS if self.name == "ids" else "for one-hot rows pass their argmax")
            )
        class_ids = self.kind is LabelKind.DIRECTION and len(shape) == 1 and samples > 0
        if rows.ndim != 2 or not rows.shape[1] or class_ids:
            vector = f"({samples},) or " if self.kind is LabelKind.MEASURES else ""
            raise ValueError(f"{self.name} must have shape {vector}({samples}, m), got {shape}")
        self._require_length(len(rows), samples)
        return rows

    def _require_length(self, length: int, samples: int) -> None:
        if length == samples:
            return
        if self.name == "negative_ids":
            raise ValueError(f"there are {samples} negatives, but negative_ids has {length}")
        if self.name in ("ids", "query_ids"):
            raise ValueError(f"u and v hold {samples} pairs, but {self.name} has {length}")
        hint = ""
        if 0 < length < samples and samples % length == 0:
            hint = "; for several views of each sample, pass z as (batch, views, d)"
        raise ValueError(f"z has {samples} samples, but {self.name} has {length}{hint}")

    def _present_on_host(self, values: Labels, from_tensor: bool) -> Labels:
        if self.ignored is None:
            return np.ones(len(values), dtype=bool)
        if from_tensor:
            self._require_a_number()
        labels = values.tolist()
        if is_missing(self.ignored):
            return np.array([not is_missing(label) for label in labels], dtype=bool)
        return np.array([is_missing(label) or label != self.ignored for label in labels], bool)

    def _set_aside(self, rows: Tensor) -> LabelRows:
        """Mark the ignored samples, and give them the label of another so that none is NaN."""
        self._require_a_number()
        rows = rows if rows.is_floating_point() else rows.long()  # As a byte, -1 would equal 255.
        missing = self.ignored != self.ignored
        equal = rows.isnan() if missing else rows == self.ignored
        # One unknown measure leaves a distance unknown, but a vector may hold any number.
        whole_row = self.kind is not LabelKind.MEASURES and not missing
        present = ~(equal.all(dim=1) if whole_row else equal.any(dim=1))
        if not len(rows):
            return LabelRows(rows, present)
        first = present.byte().argmax()[None]
        stand_in = torch.where(present[first], rows[first], 1)
        return LabelRows(torch.where(present[:, None], rows, stand_in), present)

    def _require_a_number(self) -> None:
        if not isinstance(self.ignored, (int, float)):
            raise TypeError(
                f"ignore_label is {self.ignored!r}, but {self.name} holds only numbers, "
                "so none could match it"
            )


def _is_empty(labels: Any) -> bool:
    return isinstance(labels, Sized) and getattr(labels, "ndim", 1) > 0 and not len(labels)
