"""The ways in which a batch's samples are drawn. ``loss_range`` and training share them."""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arguments import as_array, as_choice, as_integer, as_numbers, as_scalar
from cl_geometry.base.arrays import Floats, Indices, sums_by
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.wording import brief, counted, name_rows
from cl_geometry.core.weights.lazy import Weights

# An iterable may be endless, so it is read only this far past what is needed.
_READ_INDICES, _READ_BATCHES = 4 * 10**6, 50_000
_MOST_INDICES = 10**8
_LONGEST_BATCH = 10**6


class Steps(NamedTuple):
    """The steps whose batches an optimum is fitted on, and those that it is reported on."""

    fitted: Indices
    reported: Indices
    are_all: bool  # whether the reported batches are all that the sampler can give


@dataclass(frozen=True, eq=False)
class Sampler(ABC):
    weights: Weights
    batch_size: int

    @property
    @abstractmethod
    def description(self) -> str:
        """How the batches are drawn, in words."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, step: int) -> Indices:
        """Draw the samples of one batch."""

    @abstractmethod
    def class_chances(self) -> Floats:
        """Return numbers in proportion to how often each class's samples are drawn."""

    def draw_with_queue(
        self, rng: np.random.Generator, step: int, more: int
    ) -> tuple[Indices, Indices]:
        """Draw a batch, and ``more`` samples from the batches before it."""
        batch, count = self.draw(rng, step), 0
        earlier: list[Indices] = []
        while count < more:
            earlier.append(self.draw(rng, step - 1 - len(earlier)))
            count += len(earlier[-1])
        return batch, np.concatenate([batch[:0], *earlier])[:more]

    def steps(self, wanted: int, queue: int, rng: np.random.Generator) -> Steps:
        """Choose the steps to draw. Any will do, as a rule gives a fresh batch at every step."""
        return Steps(np.arange(wanted), np.arange(wanted), False)


class Uniform(Sampler):
    description = "drawn uniformly, without replacement"

    def draw(self, rng: np.random.Generator, step: int) -> Indices:
        return rng.choice(len(self.weights), self.batch_size, replace=False)

    def class_chances(self) -> Floats:
        return self.weights.class_sizes.astype(np.float64)

    def draw_with_queue(
        self, rng: np.random.Generator, step: int, more: int
    ) -> tuple[Indices, Indices]:
        """No sample comes twice until every one has come."""
        samples, total = len(self.weights), self.batch_size + more
        sizes = [min(total - drawn, samples) for drawn in range(0, total, samples)]
        drawn = np.concatenate([rng.choice(samples, size, replace=False) for size in sizes])
        return drawn[: self.batch_size], drawn[self.batch_size :]

    def steps(self, wanted: int, queue: int, rng: np.random.Generator) -> Steps:
        if queue or self.batch_size < len(self.weights):
            return super().steps(wanted, queue, rng)
        return Steps(np.arange(0), np.arange(1), True)


@dataclass(frozen=True, eq=False)
class Weighted(Sampler):
    chances: Floats  # of each sample, in any unit
    balanced: bool

    @property
    def description(self) -> str:
        rule = "each class as often" if self.balanced else "by the given weights"
        return f"drawn with replacement, {rule}"

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.chances)

    def draw(self, rng: np.random.Generator, step: int) -> Indices:
        places = rng.random(self.batch_size) * self._cumulative[-1]
        rows: Indices = np.searchsorted(self._cumulative, places, side="right")
        return rows

    def class_chances(self) -> Floats:
        return sums_by(self.weights.class_index, self.chances)


@dataclass(frozen=True, eq=False)
class PerClass(Sampler):
    per_class: int

    @property
    def description(self) -> str:
        classes = self.batch_size // self.per_class
        return f"{counted(self.per_class, 'sample')} from each of {classes:,} random classes"

    @cached_property
    def _by_class(self) -> tuple[Indices, Indices]:
        sizes = self.weights.class_sizes
        return np.argsort(self.weights.class_index, kind="stable"), np.cumsum(sizes) - sizes

    def draw(self, rng: np.random.Generator, step: int) -> Indices:
        """A class with too few samples is drawn from with replacement."""
        classes = rng.choice(
            self.weights.class_count, self.batch_size // self.per_class, replace=False
        )
        (order, starts), sizes = self._by_class, self.weights.class_sizes[classes]
        places = rng.integers(sizes[:, None], size=(len(classes), self.per_class))
        repeats = (np.diff(np.sort(places)) == 0).any(axis=1)
        for row in np.flatnonzero(repeats & (sizes >= self.per_class)):
            places[row] = rng.choice(sizes[row], self.per_class, replace=False)
        return np.take(order, starts[classes, None] + places).ravel()

    def class_chances(self) -> Floats:
        return np.ones(self.weights.class_count)


@dataclass(frozen=True, eq=False)
class Listed(Sampler):
    batches: list[Indices]
    complete: bool  # whether the sampler has no other batches

    @property
    def description(self) -> str:
        return f"{len(self.batches):,} that the sampler gave" + ", and no others" * self.complete

    def draw(self, rng: np.random.Generator, step: int) -> Indices:
        return self.batches[step % len(self.batches)]

    def class_chances(self) -> Floats:
        drawn = self.weights.class_index[np.concatenate(self.batches)]
        return np.bincount(drawn, minlength=self.weights.class_count).astype(np.float64)

    def steps(self, wanted: int, queue: int, rng: np.random.Generator) -> Steps:
        order = rng.permutation(len(self.batches))
        if self.complete:
            return Steps(order[:wanted], order, True)
        return Steps(order[1::2][:wanted], order[0::2], False)


def as_sampler(
    sampler: Any, per_class: Any, weights: Weights, batch_size: int, wanted: int
) -> Sampler:
    """Check a user's ``sampler`` and ``per_class``. An iterable is read for ``wanted`` batches."""
    if per_class is not None:
        if sampler is not None:
            raise ValueError("give sampler or per_class, not both")
        return _per_class(weights, batch_size, as_integer(per_class, "per_class"))
    if sampler is None:
        return Uniform(weights, batch_size)
    if isinstance(sampler, str):
        as_choice(sampler, "sampler", ["balanced"])
        return Weighted(weights, batch_size, 1 / weights.class_sizes[weights.class_index], True)
    if isinstance(sampler, Set | Mapping) or not np.iterable(sampler):
        raise TypeError(
            "sampler must be 'balanced', a weight for each sample, or an iterable of batches, "
            f"got {type(sampler).__name__}"
        )
    items = iter(sampler := in_order_of(sampler, weights.source, "sampler", "the labels"))
    if (first := next(items, None)) is None:
        raise ValueError("sampler is empty")
    epoch: Iterator[Any] = itertools.chain([first], items)
    data = sys.modules.get("torch.utils.data")  # whoever holds its Sampler has imported it
    singles = not np.iterable(first)
    if singles and not (data and isinstance(sampler, data.Sampler)):
        numbers = (
            sampler
            if hasattr(sampler, "shape")
            else [*map(as_scalar, itertools.islice(epoch, len(weights) + 1))]
        )
        return Weighted(weights, batch_size, _as_chances(numbers, len(weights)), False)
    epochs = itertools.chain([epoch], itertools.repeat(sampler))
    batches = (_cut(epoch, batch_size) if singles else epoch for epoch in epochs)
    return Listed(weights, batch_size, *_read(batches, len(weights), wanted))


def _per_class(weights: Weights, batch_size: int, per_class: int) -> PerClass:
    classes, rest = divmod(batch_size, per_class)
    if rest:
        raise ValueError(
            f"per_class is {per_class}, which does not divide batch_size {batch_size}; "
            f"use batch_size={(classes + 1) * per_class}"
        )
    if classes > weights.class_count:
        raise ValueError(
            f"a batch needs {classes:,} classes of {per_class}, but W has {weights.class_count:,}; "
            f"raise per_class, or use batch_size={weights.class_count * per_class}"
        )
    return PerClass(weights, batch_size, per_class)


def _as_chances(numbers: Any, samples: int) -> Floats:
    chances = as_numbers(numbers, "sampler").astype(np.float64)
    if len(chances) != samples:
        has = f"more than {samples:,}" if len(chances) > samples else f"{len(chances):,}"
        raise ValueError(
            f"sampler has {has} numbers, but needs a weight for each of the {samples:,} samples; "
            "if they are indices, pass a list of batches"
        )
    if (bad := ~(np.isfinite(chances) & (chances >= 0))).any():
        raise ValueError(f"sampler has a negative, NaN or infinite weight in {name_rows(bad)}")
    if not chances.any():
        raise ValueError("sampler's weights are all zero, so no sample can be drawn")
    return chances / float(chances.max())


def _cut(indices: Iterable[Any], batch_size: int) -> Iterator[list[Any]]:
    """Cut an epoch into batches, and leave out the indices that fill none."""
    remaining = iter(indices)
    while len(batch := list(itertools.islice(remaining, batch_size))) == batch_size:
        yield batch


def _read(epochs: Iterator[Iterable[Any]], samples: int, wanted: int) -> tuple[list[Indices], bool]:
    """Read whole epochs until there are enough batches, and say whether no others exist."""
    batches: list[Indices] = []
    indices = 0
    for number, epoch in enumerate(epochs):
        before = len(batches)
        for batch in epoch:
            batches.append(_as_batch(batch, samples, len(batches)))
            indices += len(batches[-1])
            plenty = indices >= _READ_INDICES or len(batches) >= _READ_BATCHES
            if indices >= _MOST_INDICES or (len(batches) >= wanted and (number or plenty)):
                return batches, False
        if not batches:
            raise ValueError("sampler gave too few indices to fill one batch; lower batch_size")
        again = batches[before:]
        if not again or (
            number == 1 and len(again) == before and all(map(np.array_equal, batches, again))
        ):
            return batches[:before], True
    raise AssertionError("there is always another epoch")


def _as_batch(batch: Any, samples: int, number: int) -> Indices:
    name = f"batch {number} of sampler"
    if not np.iterable(batch):
        raise TypeError(f"{name} must be a list of indices, got {brief(batch)}")
    if not hasattr(batch, "shape"):
        batch = list(itertools.islice(batch, _LONGEST_BATCH + 1))
    rows = as_array(batch, name)
    if not 0 < rows.size <= _LONGEST_BATCH:
        raise ValueError(f"{name} must have between 1 and {_LONGEST_BATCH:,} indices")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must be a list of integers, got {rows.dtype} of shape {rows.shape}"
        )
    if (outside := (rows < 0) | (rows >= samples)).any():
        raise ValueError(
            f"{name} has the index {rows[outside][0]}, outside the samples 0 to {samples - 1:,}"
        )
    return rows.astype(np.intp)
