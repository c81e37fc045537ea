"""A loss module for each weighting scheme."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_choice, as_real, as_scalar
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.scheme import LabelKind, Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.base_module import QueueingLoss
from cl_geometry.training.losses.batch import Batch, Rivalry
from cl_geometry.training.losses.embeddings import as_views
from cl_geometry.training.losses.labels import Classes, LabelReader, LabelRows
from cl_geometry.training.losses.log_weights import labels_name, moved
from cl_geometry.training.losses.queue import QueuedRows
from cl_geometry.training.losses.step import step_of

_NO_LABELS = object()  # It stands in for labels where a sample's views are its only positives.


class ContrastiveLoss(QueueingLoss):
    """The weighted InfoNCE loss of any scheme, and the base class of the named losses.

    Call it as ``loss(z, labels)``. ``Objective.loss`` returns one.
    """

    scheme_name: ClassVar[str | None] = None  # Objective returns this class for that name.

    def __init__(
        self,
        scheme: Scheme,
        temperature: float | Tensor,
        metric: str,
        gather_distributed: bool,
        learn_temperature: bool,
        queue: int = 0,
        ignore_label: Any = None,
        verbatim: bool = False,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature, queue)
        self.metric = as_choice(metric, "metric", METRICS)
        """The similarity, which is ``"cosine"`` or ``"euclidean"``."""
        self._scheme, self._verbatim = scheme, bool(verbatim)
        kind = scheme.label_kind
        self._ignore_label = None if ignore_label is None else _as_ignored(ignore_label, kind)

    def forward(self, z: Tensor, labels: Any, *, within: Any = None) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            labels: A label for each sample. Classes are any hashable values, of shape (batch,) or
                (batch, 1).
            within: The group of each sample, such as its site, of shape (batch,). An anchor's
                candidates are then those of its own group.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), labels, within)

    def _settings(self) -> dict[str, object]:
        settings = {name: value for name, value in vars(self._scheme).items() if value}
        settings |= {"temperature": self.temperature, "metric": self.metric} | super()._settings()
        if self._ignore_label is not None:
            settings["ignore_label"] = self._ignore_label
        return settings | ({"verbatim": True} if self._verbatim else {})

    def _loss(self, views: tuple[Tensor, ...], labels: Any, within: Any) -> Tensor:
        temperature, share, others_need_gradient = self._temperature_for_a_step(), None, False
        of_groups = LabelReader(LabelKind.CLASS, "within", number=self._numbering())
        if self._gathers():
            gathered = ranks.gather(
                lambda: self._local_batch(views, labels, within, of_groups), [temperature]
            )
            z, read = gathered.parts[0], self._gathered_labels(gathered)
            groups = of_groups.gathered([note[1] for note in gathered.notes])
            share, others_need_gradient = gathered.share(z.shape[1]), gathered.needs_gradient
        else:
            z = as_views(*views)
            read = None if labels is _NO_LABELS else self._read(labels, len(z))
            groups = None if within is None else of_groups.rows(within, len(z)).rows
        rows, present = read or (torch.arange(len(z), device=z.device)[:, None], None)
        if present is not None:
            present = moved(present, z).repeat_interleave(z.shape[1])
        if groups is not None:
            groups = groups.repeat_interleave(z.shape[1], dim=0)

        parts, own = [z.flatten(0, 1)], None
        if self._queue is not None:
            present = z.new_ones(len(parts[0]), dtype=torch.bool) if present is None else present
            rows = rows.repeat_interleave(z.shape[1], dim=0)
            # A row with no label is nobody's positive once its batch is over.
            own = QueuedRows(parts[0], rows if read else torch.full_like(rows, -1), present, groups)
            if (queued := self._queue.beside(own)) is not None:
                parts.append(queued.z)
                rows = torch.cat([rows, queued.labels])
                present = torch.cat([present, queued.present])
                if groups is not None and queued.within is not None:
                    groups = torch.cat([groups, queued.within])

        batch = Batch(parts, self.metric, temperature, rivalry=Rivalry(present, groups))
        loss = step_of(batch, self._monitor, share, others_need_gradient).loss(self._scheme, rows)
        if self._queue is not None and own is not None and self.training:
            self._queue.push(own, loss)
        return loss

    def _reader(self) -> LabelReader:
        kind, number = self._scheme.label_kind, self._numbering()
        monitor = None if self._verbatim else self._monitor
        return LabelReader(kind, labels_name(kind), self._ignore_label, number, monitor)

    def _read(self, labels: Any, samples: int) -> LabelRows:
        read = self._reader().rows(labels, samples)
        if samples and hasattr(self._scheme, "require_columns"):
            self._scheme.require_columns(read.rows.shape[1])
        return read

    def _local_batch(
        self, views: tuple[Tensor, ...], labels: Any, within: Any, of_groups: LabelReader
    ) -> ranks.LocalBatch:
        z = as_views(*views)
        classes, constants = None, {}
        if labels is not _NO_LABELS and self._scheme.label_kind is LabelKind.CLASS:
            classes = self._reader().classes(labels, len(z))
        elif labels is not _NO_LABELS:
            rows, present = self._read(labels, len(z))
            constants = {"the labels": rows} | ({} if present is None else {"the mask": present})
        return ranks.LocalBatch({"z": z}, constants, (classes, of_groups.offered(within, len(z))))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _gathered_labels(self, gathered: ranks.GatheredBatch) -> LabelRows | None:
        if gathered.constants:
            return LabelRows(*gathered.constants)
        classes = [note[0] for note in gathered.notes]
        return None if classes[0] is None else self._reader().numbered(Classes.joined(classes))


def _as_ignored(label: Any, kind: LabelKind) -> Any:
    label = label.item() if isinstance(label, np.generic) else as_scalar(label)
    if kind is not LabelKind.CLASS:
        as_real(label, "ignore_label")
    elif isinstance(label, Tensor) or not isinstance(label, Hashable):
        raise TypeError(f"ignore_label must be one label, got a {type(label).__name__}")
    return label


class SupConLoss(ContrastiveLoss):
    """The supervised contrastive loss (SupCon), with the weights of ``weights.supcon``.

        w_ij = 1 if samples i and j have the same label, and 0 otherwise

    Call it as ``loss(z, labels)``. It is ``weighted_infonce`` with these weights.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        queue: How many of the last rows that the module saw in training mode are candidates too.
            They are detached, and are no anchors.
        ignore_label: The label of samples to leave out altogether, such as -1 for unlabelled
            ones. ``float("nan")`` leaves out the missing labels.
        verbatim: Whether a label such as -1 or -100 is a class. By default such a label is
            refused, as it often means unlabelled, unless it is the ``ignore_label``. Labels of
            just -1 and 1 are always two classes.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SupConLoss
        >>> loss = SupConLoss(temperature=1)
        >>> loss(torch.eye(2)[[0, 0, 1, 1]], ["cat", "cat", "dog", "dog"])
        tensor(0.5514)
        >>> round(loss.last_batch.collapsed, 4)
        1.0986
    """

    scheme_name = "supcon"

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
        queue: int = 0,
        ignore_label: Any = None,
        verbatim: bool = False,
    ) -> None:
        super().__init__(
            SameClass(0.0),
            temperature,
            metric,
            gather_distributed,
            learn_temperature,
            queue,
            ignore_label,
            verbatim,
        )


class SoftSupConLoss(ContrastiveLoss):
    """SupCon with a little attraction between classes, as in ``weights.soft_supcon``.

        w_ij = 1 if samples i and j have the same label, and ε otherwise

    Call it as ``loss(z, labels)``. It is ``weighted_infonce`` with these weights.

    Args:
        epsilon: The weight ε between classes, strictly between 0 and 1.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        queue: How many of the last rows that the module saw in training mode are candidates too.
            They are detached, and are no anchors.
        ignore_label: The label of samples to leave out altogether, such as -1 for unlabelled
            ones. ``float("nan")`` leaves out the missing labels.
        verbatim: Whether a label such as -1 or -100 is a class. By default such a label is
            refused, as it often means unlabelled, unless it is the ``ignore_label``. Labels of
            just -1 and 1 are always two classes.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SoftSupConLoss
        >>> SoftSupConLoss(0.1, temperature=1)(torch.eye(2)[[0, 0, 1, 1]], [0, 0, 1, 1])
        tensor(0.7181)
    """

    scheme_name = "soft-supcon"

    def __init__(
        self,
        epsilon: float = 0.01,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
        queue: int = 0,
        ignore_label: Any = None,
        verbatim: bool = False,
    ) -> None:
        scheme = SameClass.checked(epsilon=epsilon)
        super().__init__(
            scheme,
            temperature,
            metric,
            gather_distributed,
            learn_temperature,
            queue,
            ignore_label,
            verbatim,
        )


class NTXentLoss(ContrastiveLoss):
    """NT-Xent, the loss of SimCLR, with the weights of ``weights.ntxent``.

        w_ij = 1 if rows i and j are views of the same sample, and 0 otherwise

    Call it as ``loss(z1, z2, *more)``. It is ``weighted_infonce`` with these weights.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        queue: How many of the last rows that the module saw in training mode are candidates too.
            They are detached, and serve only as negatives.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import NTXentLoss
        >>> NTXentLoss(temperature=1)(torch.eye(2), torch.eye(2))
        tensor(0.5514)
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
        queue: int = 0,
    ) -> None:
        super().__init__(
            SameClass(0.0), temperature, metric, gather_distributed, learn_temperature, queue
        )

    def forward(
        self, z1: Tensor, z2: Tensor | None = None, *more: Tensor, within: Any = None
    ) -> Tensor:
        """Compute the loss of two or more views of a batch.

        Args:
            z1: The first view, of shape (batch, d), or all views, of shape (batch, views, d).
            z2: The second view, of shape (batch, d), unless ``z1`` holds them all.
            *more: Any further views, each of shape (batch, d).
            within: The group of each sample, such as its site, of shape (batch,). An anchor's
                candidates are then those of its own group.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        if z2 is None and isinstance(z1, Tensor) and (z1.ndim != 3 or z1.shape[1] < 2):
            raise ValueError(
                "NT-Xent needs two views or more: pass z1 and z2, or one (batch, views, d) "
                f"tensor, got one of shape {tuple(z1.shape)}"
            )
        return self._loss((z1,) if z2 is None else (z1, z2, *more), _NO_LABELS, within)


class YAwareLoss(ContrastiveLoss):
    """The y-Aware loss for continuous labels, with the weights of ``weights.y_aware``.

        w_ij = kernel(u),   where u = ‖(y_i - y_j) / σ‖

    Call it as ``loss(z, y)``. It is ``weighted_infonce`` with these weights.

    Args:
        sigma: The kernel's width σ: one number, or one for each column of ``y``.
        kernel: ``"gaussian"``, ``"exponential"``, ``"cauchy"``, ``"epanechnikov"``, or a function
            from a tensor of distances u to a tensor of weights.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        queue: How many of the last rows that the module saw in training mode are candidates too.
            They are detached, and are no anchors.
        ignore_label: The value, such as NaN, that marks an unknown label. A sample that has it in
            any column is left out altogether.
        verbatim: Whether -999 and -9999 are measures. By default they are refused, as they often
            mean unlabelled, unless they are the ``ignore_label``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import YAwareLoss
        >>> YAwareLoss(sigma=5, temperature=1)(torch.eye(2)[[0, 0, 1, 1]], [20, 22, 60, 61])
        tensor(0.5514)
    """

    scheme_name = "y-aware"

    def __init__(
        self,
        sigma: Any = 1.0,
        kernel: str | Callable[[Tensor], Tensor] = "gaussian",
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
        queue: int = 0,
        ignore_label: Any = None,
        verbatim: bool = False,
    ) -> None:
        scheme = YAware.checked(sigma=sigma, kernel=kernel)
        super().__init__(
            scheme,
            temperature,
            metric,
            gather_distributed,
            learn_temperature,
            queue,
            ignore_label,
            verbatim,
        )

    def forward(self, z: Tensor, y: Any, *, within: Any = None) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            y: The labels, of shape (batch,) or (batch, m).
            within: The group of each sample, such as its site, of shape (batch,). An anchor's
                candidates are then those of its own group.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), y, within)


class XCLRLoss(ContrastiveLoss):
    """The X-CLR loss for an embedding y of each label or caption, as in ``weights.xclr``.

        w_ij = exp(cos(y_i, y_j) / τ′)

    Call it as ``loss(z, label_embeddings)``. It is ``weighted_infonce`` with these weights.

    Args:
        label_temperature: The temperature τ′ that divides the labels' cosines.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        queue: How many of the last rows that the module saw in training mode are candidates too.
            They are detached, and are no anchors.
        ignore_label: A value such as 0. A sample whose label embedding holds nothing else is left
            out altogether; with NaN, so is one that holds any NaN.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import XCLRLoss
        >>> z = torch.eye(2)[[0, 0, 1, 1]]
        >>> loss = XCLRLoss(label_temperature=1, temperature=1)
        >>> loss(z, z)
        tensor(0.9753)
        >>> round(loss.last_batch.gap, 4)
        0.0
    """

    scheme_name = "xclr"

    def __init__(
        self,
        label_temperature: float = 0.1,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
        queue: int = 0,
        ignore_label: Any = None,
    ) -> None:
        scheme = XCLR.checked(label_temperature=label_temperature)
        super().__init__(
            scheme, temperature, metric, gather_distributed, learn_temperature, queue, ignore_label
        )

    def forward(self, z: Tensor, label_embeddings: Any, *, within: Any = None) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            label_embeddings: A non-zero row for each sample, of shape (batch, m). If you have a
                row for each class, pass ``table[labels]``.
            within: The group of each sample, such as its site, of shape (batch,). An anchor's
                candidates are then those of its own group.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), label_embeddings, within)
