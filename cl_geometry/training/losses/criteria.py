"""What a tile of logits costs: the softmax's cross-entropy, or the sigmoid's."""

from abc import ABC, abstractmethod

from torch import Tensor
from torch.nn.functional import softplus

from cl_geometry.training.losses.softmax import BITS_PER_NAT, Softmax, negligible
from cl_geometry.training.losses.targets import Target
from cl_geometry.training.losses.tiles import Tile

_LINEAR = 40  # From here on softplus(s) is s in float64. Torch's default of 20 would cost digits.


class Criterion(ABC):
    units_per_nat = 1.0
    """The unit in which it takes its logits."""
    losses: Tensor
    """Each row's loss times its importance, which is complete once every tile has been scored."""

    @abstractmethod
    def collapse(self) -> list[Tensor]:
        """Return what the collapsed loss needs of each row, beyond the shape of the batch."""

    @abstractmethod
    def score(self, tile: Tile, logits: Tensor, with_gradient: bool) -> Tensor | None:
        """Add the tile's loss. If asked, return minus its gradient in the logits, in nats."""


class SoftmaxCriterion(Criterion):
    """The cross-entropy between p and a softmax."""

    def __init__(self, target: Target, softmax: Softmax) -> None:
        self._target, self._softmax, self.units_per_nat = target, softmax, softmax.units_per_nat
        self._is_new = True

    def normalise(self, anchors: slice) -> None:
        """Get ready to score these anchors, whose softmax has had its first pass."""
        self._shares, losses = self._softmax.normalisers(self._target.importance)
        if self._is_new:
            self.losses, self._is_new = losses, False
        else:
            self.losses[anchors] = losses[anchors]

    def collapse(self) -> list[Tensor]:
        return [] if (narrowing := self._target.narrowing()) is None else [narrowing]

    def score(self, tile: Tile, logits: Tensor, with_gradient: bool) -> Tensor | None:
        targets = self._target.probabilities(tile)
        terms = self._softmax.terms(tile, self._target.by_side(tile, logits, self.units_per_nat))
        residual = None
        for side, p, (logs, exponentials) in zip(tile.sides, targets, terms, strict=True):
            if p is not None:
                side.of(self.losses).sub_(side.sums(p * logs), alpha=1 / self.units_per_nat)
            if not with_gradient:
                continue
            if p is not None:
                residual = p if residual is None else residual.add_(p)
            if residual is None:
                residual = exponentials * -side.of(self._shares)
            else:
                residual.addcmul_(exponentials, side.of(self._shares), value=-1)
        return residual


class SigmoidCriterion(Criterion):
    """The binary cross-entropy between p and σ(logit + bias), summed over each row."""

    def __init__(self, target: Target, bias: float | Tensor) -> None:
        self._target, self._bias = target, bias
        self.losses, self._totals = target.importance.new_zeros(2, len(target.importance))

    def collapse(self) -> list[Tensor]:
        return [self._totals] + ([] if (missing := self._target.missing()) is None else [missing])

    def score(self, tile: Tile, logits: Tensor, with_gradient: bool) -> Tensor | None:
        (side,), (p,) = tile.sides, self._target.probabilities(tile)
        logits += self._bias
        least = negligible(logits.dtype) / BITS_PER_NAT  # Denormals would slow a processor down.
        if p is None:
            losses = softplus(logits.clamp_(min=least), threshold=_LINEAR)
        else:  # Written so, the loss of a clear match or a clear mismatch keeps its digits.
            losses = logits.relu().addcmul_(p, logits, value=-1)
            losses += softplus(logits.clamp_(least, -least).abs().neg_())
            side.of(self._totals).add_(side.sums(p))
        side.of(self.losses).add_(side.sums(losses))
        if not with_gradient:
            return None
        return logits.sigmoid_().neg_() if p is None else p.sub_(logits.sigmoid_())
