"""What the last batch's loss means, and what was wrong with a batch."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from cl_geometry.training.losses.late_checks import LateChecks
from cl_geometry.training.losses.layout import Layout


class BatchReport(NamedTuple):
    """One batch's loss beside the values that it could take, in nats.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SupConLoss
        >>> loss = SupConLoss(temperature=1)
        >>> _ = loss(torch.eye(2)[[0, 0, 0, 1, 1]], [0, 0, 0, 1, 1])
        >>> {name: round(value, 3) for name, value in loss.last_batch._asdict().items()}
        {'loss': 0.901, 'floor': 0.416, 'gap': 0.485, 'collapsed': 1.386, 'anchors': 5}
    """

    loss: float
    """The value that the loss module returned."""
    floor: float
    """The batch's entropic bound, which no embedding goes below."""
    gap: float
    """The batch's entropic gap, ``loss - floor``. It compares across batch sizes."""
    collapsed: float
    """The loss if every row were the same point, which is log(rows - 1) for one tower. For the
    sigmoid loss it is taken at the best bias."""
    anchors: int
    """The number of rows that the loss is a mean over. With ``direction="both"``, it counts the
    rows of both towers."""


class Monitor:
    """A monitor keeps the kernel's summary on its device, and reads it when that takes no wait."""

    def __init__(self, checks: LateChecks | None = None) -> None:
        self.last: tuple[Tensor, Layout, bool] | None = None
        """The last summary, its batch's layout, and whether its loss was the sigmoid loss."""
        self.checks = LateChecks() if checks is None else checks
        self.label_fault: Tensor | None = None
        """Under the compiler, a 0 or a NaN that this batch's labels add to its loss."""
        self._warned = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"last": None, "checks": LateChecks()}

    def report(self) -> BatchReport | None:
        self.checks.run(wait=True)
        if self.last is None:
            return None
        summary, layout, sigmoid = self.last
        loss, floor, *further, anchors = summary.tolist()
        if sigmoid:  # The best bias spreads a row's mean weight evenly over its candidates.
            weight, *missing = further
            candidates = layout.second - sum(missing)
            share = min(weight / candidates, 1.0) if candidates > 0 else 0.0
            collapsed = candidates * sum(-p * math.log(p) for p in (share, 1 - share) if p)
        else:
            collapsed = max(layout.log_candidates() - sum(further), 0.0) if anchors else 0.0
        return BatchReport(loss, floor, max(loss - floor, 0.0), collapsed, round(anchors))

    def watch(self, summary: Tensor, *checks: Callable[[], None]) -> None:
        """Raise for bad input, whose fault the checks name, and warn of a batch without pairs."""
        self.checks.add(summary, lambda on_host: self._inspect(on_host, checks))

    def _inspect(self, summary: Tensor, checks: Sequence[Callable[[], None]]) -> None:
        floor, anchors = float(summary[1]), float(summary[-1])
        if math.isnan(floor):
            for check in checks:
                check()
            raise ValueError("the weights must be finite and non-negative, but the batch's are NaN")
        if not self._warned and not anchors:
            self._warned = True
            warnings.warn(
                "the batch has no positive pair, so its loss is 0; repeat a label within each "
                "batch, or add a second view",
                stacklevel=1,
            )
