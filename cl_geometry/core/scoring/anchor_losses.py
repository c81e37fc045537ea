"""Each anchor's loss from a sweep, and what each candidate adds to the losses of the others."""

import threading

import numpy as np

from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks
from cl_geometry.core.scoring.sweep import LEFT_OUT, Strip

_LOWEST_LOGIT = -80.0  # The exponential of a lower one is subnormal in float32, and slow.


class AnchorLosses:
    """A reader that sums the softmax loss, or with a ``bias`` the sigmoid loss."""

    def __init__(
        self, anchors: int, width: int, bias: float | None, reach: float, owners: Indices | None
    ) -> None:
        """``owners`` has the sample of each row, if samples have several views."""
        self._owners, self._lock = owners, threading.Lock()
        self.bias, self._may_underflow = bias, -2 * reach < _LOWEST_LOGIT
        self.entropies, self.totals = np.zeros((2, anchors))
        self._attractions, self._sums = np.zeros((2, anchors))
        self._peaks = np.full(anchors, LEFT_OUT if self._may_underflow else 0.0)
        self.effects = np.zeros((2, width))
        """The slope of the summed losses, and of the summed entropies, by each candidate's count.

        It is found only for a softmax whose rows are read whole.
        """

    @property
    def losses(self) -> Floats:
        """A row of no weights has a loss of NaN under a softmax."""
        if self.bias is None:
            losses = (
                np.log(np.where(self.totals > 0, self._sums, 1)) + self._peaks - self._attractions
            )
            return np.where(self.totals > 0, np.maximum(losses, self.entropies), np.nan)
        return np.maximum(self._sums - self._attractions - self.bias * self.totals, self.entropies)

    def read(self, strip: Strip) -> None:
        places, logits, targets = strip.places, strip.logits, strip.targets
        assert targets is not None
        self.entropies[places], self.totals[places] = targets.entropies, targets.totals
        self._attractions[places] += targets.attraction(logits, strip.columns)
        has_effects = strip.is_whole and self.bias is None
        repulsion = np.zeros(logits.shape[1] * has_effects)
        for rows in row_blocks(len(logits), logits.shape[1] // 2):
            own = slice(places.start + rows.start, places.start + rows.stop)
            if self.bias is not None:
                self._sums[own] += _softplus(logits[rows] + self.bias).sum(axis=1)
                continue
            terms, sums = self._add_exponentials(logits[rows], own)
            if has_effects:
                if self._owners is not None:  # A sample's views come and go together.
                    terms *= self._owners != self._owners[strip.anchors[rows], None]
                repulsion += (self.totals[own] / np.where(sums > 0, sums, 1)).astype(
                    terms.dtype
                ) @ terms
        if has_effects:
            shares, by_logit, by_log = targets.column_sums(logits, self._attractions[places])
            with self._lock:
                self.effects += [repulsion - by_logit, shares - by_log]

    def _add_exponentials(self, logits: Array, own: slice) -> tuple[Array, Array]:
        """Return the exponentials and their sums, which may share a factor in each row."""
        if self._may_underflow:
            peaks = np.maximum(logits.max(axis=1), self._peaks[own].astype(logits.dtype))
            self._sums[own] *= np.exp(np.minimum(self._peaks[own] - peaks, 0))
            self._peaks[own], terms = peaks, logits - peaks[:, None]
            np.exp(np.maximum(terms, _LOWEST_LOGIT, out=terms), out=terms)
        else:  # Moderate logits need no shift, which saves two passes.
            terms = np.exp(logits)
        sums = terms @ np.ones(terms.shape[1], terms.dtype)
        self._sums[own] += sums
        return terms, sums


def _softplus(logits: Array) -> Array:
    return np.maximum(logits, 0) + np.log1p(np.exp(np.maximum(-np.abs(logits), _LOWEST_LOGIT)))
