"""A batch of pairs with its negatives, ids and masks: checked, gathered, and given its queue."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.towers.pair_ids import are_lists
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.batch import Rivalry
from cl_geometry.training.losses.embeddings import as_mask, as_pairs
from cl_geometry.training.losses.labels import Classes, LabelReader
from cl_geometry.training.losses.log_weights import moved
from cl_geometry.training.losses.queue import QueuedRows
from cl_geometry.training.losses.relevance import NO_ID
from cl_geometry.training.losses.report import Monitor


class PairArguments(NamedTuple):
    """What a user passed to a loss of two towers."""

    u: Tensor
    v: Tensor | None
    ids: Any
    negatives: Tensor | None
    query_ids: Any
    negative_ids: Any
    exclude: Any = None
    log_q: Any = None


class PairBatch(NamedTuple):
    """Each kind of id is a column, and has a row for each of the first rows of the second tower."""

    parts: list[Tensor]
    documents: Tensor | None
    queries: Tensor | None
    rivalry: Rivalry

    def ids(self) -> Tensor | None:
        """Return the ids as ``relevance_of`` takes them."""
        given = [own for own in (self.documents, self.queries) if own is not None]
        if not given or (len(given) == 1 and len(given[0]) == len(self.parts[0])):
            return given[0] if given else None
        return torch.cat([self._for_every_column(own) for own in given], dim=1)

    def for_queue(self, direction: str) -> QueuedRows:
        """Return the pairs, each with only those of its two rows that are ever a candidate."""
        (u, v, *_), log_q = self.parts, self.rivalry.log_q
        z = torch.stack({"rows": [v], "columns": [u], "both": [v, u]}[direction], dim=1)
        ids = [self._for_every_column(own)[: len(u)] for own in (self.documents, self.queries)]
        present = u.new_ones(len(u), dtype=torch.bool)
        own_log_q = None if log_q is None else moved(log_q[: len(u)], u, u.dtype)
        return QueuedRows(z, torch.cat(ids, dim=1), present, None, own_log_q)

    def with_queue(self, queued: QueuedRows, direction: str) -> "PairBatch":
        """Under ``"columns"`` no row ranks the queue's rows of v, so any rows stand in for them."""
        (u, v, *negatives), (_, _, exclude, log_q) = self.parts, self.rivalry
        earlier = [queued.z[:, 0]] if direction == "rows" else [queued.z[:, 0], queued.z[:, -1]]
        parts = [u, v, negatives[0] if negatives else v[:0], *earlier]
        labels = queued.labels.masked_fill(~queued.present[:, None], NO_ID)
        documents, queries = [
            None if own is None else torch.cat([self._for_every_column(own), labels[:, k, None]])
            for k, own in enumerate((self.documents, self.queries))
        ]
        own = u.new_ones(sum([len(part) for part in self.parts]), dtype=torch.bool)
        present = torch.cat([own, *[queued.present] * len(earlier)])
        if log_q is not None and queued.log_q is not None:
            log_q = torch.cat([moved(log_q, u, u.dtype), queued.log_q])
        return PairBatch(parts, documents, queries, Rivalry(present, None, exclude, log_q))

    def _for_every_column(self, ids: Tensor | None) -> Tensor:
        u, columns = self.parts[0], sum([len(part) for part in self.parts[1:4]])
        given = [] if ids is None else [moved(ids, u, torch.int64)]
        lacking = columns - (0 if ids is None else len(ids))
        return torch.cat([*given, u.new_full((lacking, 1), NO_ID, dtype=torch.int64)])


class PairReader(NamedTuple):
    monitor: Monitor
    number: Callable[[list[Any]], list[int]] | None

    def read(self, given: PairArguments) -> PairBatch:
        parts, negative_ids, rivalry = _checked(given)
        pairs, negatives = len(parts[0]), len(parts[2]) if parts[2:] else 0
        ids, query_ids, documents, queries = given.ids, given.query_ids, None, None
        # Only integers can be joined with other ids on their device.
        is_alone = self.number is None and rivalry.exclude is None and negative_ids is None
        is_alone = is_alone and (ids is None or query_ids is None)
        if ids is not None and (negative_ids is None or _are_integers(ids, negative_ids)):
            documents = self._column("ids", ids, pairs, is_alone)
            if negative_ids is not None:
                further = self._column("negative_ids", negative_ids, negatives, False)
                documents = torch.cat(
                    [moved(own, parts[0], torch.int64) for own in (documents, further)]
                )
        elif ids is not None:
            documents = self._on_host(
                [("ids", ids, pairs), ("negative_ids", negative_ids, negatives)]
            )
        if query_ids is not None:
            queries = self._column(
                "query_ids", query_ids, pairs, is_alone and _are_integers(query_ids)
            )
        return PairBatch(parts, documents, queries, rivalry)

    def gather(
        self, given: PairArguments, settings: Sequence[object]
    ) -> tuple[PairBatch, ranks.GatheredBatch]:
        """Each rank keeps its own ``exclude``, as it alone scores the anchors that it is about."""
        masks: list[Tensor | None] = []

        def read() -> ranks.LocalBatch:
            (u, v, *rest), negative_ids, (_, _, exclude, log_q) = _checked(given)
            negatives = rest[0] if rest else v.detach()[:0]
            masks.append(exclude)
            offers = [
                self._reader("ids").offered(given.ids, len(u)),
                self._reader("negative_ids").offered(negative_ids, len(negatives)),
                self._reader("query_ids").offered(given.query_ids, len(u)),
            ]
            own = u.new_zeros(0) if log_q is None else log_q
            lacks_log_q = log_q is None and len(u) + len(negatives) > 0
            return ranks.LocalBatch(
                {"u": u, "v": v, "negatives": negatives},
                {"log_q": own[: len(u)], "the negatives' log_q": own[len(u) :]},
                _Note(offers, exclude is not None, lacks_log_q),
            )

        gathered = ranks.gather(read, settings)
        return self._joined(gathered, masks[0]), gathered

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _joined(self, gathered: ranks.GatheredBatch, exclude: Tensor | None) -> PairBatch:
        notes: list[_Note] = gathered.notes
        ids, negative_ids, query_ids = zip(*(note.offers for note in notes), strict=True)
        documents = self._reader("ids").gathered(ids)
        if self._reader("negative_ids").gathered(negative_ids) is not None:
            documents = self._reader("ids").gathered([*ids, *negative_ids])
        log_q = torch.cat(gathered.constants)
        if len(log_q) and (lacking := [k for k, note in enumerate(notes) if note.lacks_log_q]):
            raise ValueError(
                f"log_q must be given on all ranks or on none, but rank {lacking[0]} has none"
            )
        if exclude is None and any(note.has_mask for note in notes):
            exclude = log_q.new_zeros(0, 0, dtype=torch.bool)  # All ranks must take the same steps.
        rivalry = Rivalry(None, None, exclude, log_q if len(log_q) else None)
        queries = self._reader("query_ids").gathered(query_ids)
        return PairBatch(gathered.parts, documents, queries, rivalry)

    def _reader(self, name: str) -> LabelReader:
        return LabelReader(LabelKind.CLASS, name, None, self.number, self.monitor)

    def _column(self, name: str, ids: Any, count: int, takes_floats: bool) -> Tensor:
        if isinstance(ids, Tensor) and (takes_floats or _are_integers(ids)):
            return self._reader(name).rows(ids, count).rows
        return self._on_host([(name, ids, count)])  # type: ignore[no-any-return]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _on_host(self, lists: list[tuple[str, Any, int]]) -> Tensor:
        """Number several lists of ids alike."""
        parts = [self._reader(name).classes(ids, count) for name, ids, count in lists]
        classes = Classes.joined(parts) if parts[1:] else parts[0]
        return self._reader("ids").numbered(classes).rows  # type: ignore[no-any-return]


class _Note(NamedTuple):
    offers: list[Classes | None]
    has_mask: bool
    lacks_log_q: bool


def _are_integers(*ids: Any) -> bool:
    return all([isinstance(own, Tensor) and not own.is_floating_point() for own in ids])  # noqa: C419


def _checked(given: PairArguments) -> tuple[list[Tensor], Any, Rivalry]:
    """Return the embeddings, the negatives' ids as one list, and the mask with log q."""
    parts = as_pairs(given.u, given.v, given.negatives)
    pairs, columns = len(parts[0]), sum([len(part) for part in parts[1:]])
    negative_ids, exclude, log_q = given.negative_ids, given.exclude, given.log_q
    if negative_ids is not None:
        if given.negatives is None or given.ids is None:
            lacking = "negatives" if given.negatives is None else "ids"
            raise ValueError(
                f"negative_ids says which of the negatives are documents of ids, but {lacking} "
                "is missing"
            )
        negative_ids = _flattened(negative_ids, tuple(given.negatives.shape[:-1]))
    if exclude is not None:
        meaning = "a row for each pair, and a column for each pair and then each negative"
        exclude = as_mask(exclude, (pairs, columns), meaning, parts[0])
    if log_q is not None:
        log_q = (
            log_q.detach() if isinstance(log_q, Tensor) else torch.tensor(np.array(log_q, float))
        )
        if tuple(log_q.shape) != (columns,):
            raise ValueError(
                f"log_q must have shape ({columns},), an entry for each pair and then each "
                f"negative, got {tuple(log_q.shape)}"
            )
    return parts, negative_ids, Rivalry(None, None, exclude, log_q)


def _flattened(ids: Any, shape: tuple[int, ...]) -> Any:
    """Negatives of shape (batch, k, d) may have a row of k ids for each pair."""
    if not isinstance(ids, Tensor) and are_lists(ids):
        rows = [list(row) for row in np.asarray(ids, object)]
        found, flat = (len(rows), *{len(row) for row in rows}), [one for row in rows for one in row]
    elif getattr(ids, "ndim", 1) == 2:
        found, flat = tuple(ids.shape), ids.flatten()
    else:
        return ids
    if len(shape) == 2 and found != shape:  # Transposed ids would name the wrong negatives.
        raise ValueError(f"negative_ids must have shape {shape}, as negatives do, got {found}")
    return flat
