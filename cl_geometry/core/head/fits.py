"""The heads that one set of training samples gives, for each choice of settings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats
from cl_geometry.base.budget import Budget
from cl_geometry.core.head.blocks import Block, mixed_rows, queries_with_documents
from cl_geometry.core.head.descent import Batch, HeadLandscape
from cl_geometry.core.head.examples import embedded
from cl_geometry.core.head.linear_head import Affine, LinearHead, principal_axes
from cl_geometry.core.head.start import Scatter, Start
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.sweep import Sweep
from cl_geometry.core.scoring.temperature import BestTemperature, LossCurve
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
USUAL_TEMPERATURE = 0.1
_STEPS, _ROUGH = 8, 1e-3  # Descent for one tower stops after these steps, or this near in nats.
_TOWER_STEPS, _FINAL_TOWER_STEPS, _TOWER_ROUGH = 40, 500, 1e-4
_CONSTANT = 0.1  # A further input has this value, so that the map has an intercept.
_SHARPER = 2 / 3  # A τ below the best one weighs the top of a ranking more, as NDCG does.
_ROWS_FOR_AXES = 10_000


class Setting(NamedTuple):
    """One way to fit a head. Two towers have only the last two fields."""

    scaling: int = 0  # 1 if the columns are standardised
    shrinkage: float = 0.3
    saturation: float = 0.01
    lift: float = 0.0
    temperature: float | None = None
    penalty: float = math.inf  # which leaves the start as it is


@dataclass(eq=False)
class Fits(ABC):
    training: Embedding
    share: float
    """Of all the samples. Fewer need more restraint, so a setting is adapted to their number."""
    dim: int | None
    budget: Budget
    _descended: dict[Setting, tuple[Floats, float]] = field(default_factory=dict, init=False)

    def head(self, setting: Setting | None) -> LinearHead:
        """A setting of None stands for the untouched features."""
        self.budget.step("fitting heads")
        return self.untouched if setting is None else self._fitted(setting)

    @cached_property
    def untouched(self) -> LinearHead:
        """The features as they are, or their leading principal axes at a smaller width."""
        towers = self.training.towers
        whole, width = LinearHead((Affine(),) * len(towers)), towers[-1].shape[1]
        if towers[0].shape[1] != width:  # Such towers cannot meet untouched, so any axes will do.
            whole = LinearHead((Affine(principal_axes([_some(towers[0])], width)), Affine()))
        return whole if self.dim in (None, width) else self.narrowed(whole, self.dim or width)

    def narrowed(self, head: LinearHead, width: int) -> LinearHead:
        """Keep the leading principal axes of a head's output."""
        some = replace(self.training, towers=tuple(map(_some, self.training.towers)))
        points, is_spherical = list(embedded(head, some).towers), some.similarity.spherical
        # A fitted head has placed its origin with care, and two towers share theirs.
        if len(points) > 1 or (is_spherical and head.maps[0].matrix is not None):
            units = [directions(own) for own in points] if is_spherical else points
            return head.narrowed(principal_axes(units, width))
        mean = points[0].mean(axis=0, dtype=np.float64)
        matrix, offset = head.maps[0].then(axes := principal_axes([points[0] - mean], width))
        return LinearHead((Affine(matrix, (0 if offset is None else offset) - mean @ axes),))

    @abstractmethod
    def _fitted(self, setting: Setting) -> LinearHead: ...

    def _descend(
        self, landscape: HeadLandscape, setting: Setting, steps: int
    ) -> tuple[Floats, float]:
        """Pass through the stronger penalties, each of which is the start of the next."""
        first = landscape.start
        for penalty in [*(one for one in PENALTIES if one > setting.penalty), setting.penalty]:
            if (key := setting._replace(penalty=penalty)) not in self._descended:
                own = replace(landscape, penalty=penalty / self.share)
                self._descended[key] = own.minimised(first, steps, self.budget)
            first = self._descended[key][0]
        return self._descended[setting]

    def _affordable(self, width: int) -> int:
        """Return how many blocks descent visits, for a head of this width."""
        return max(limits.HEAD_WORK // (limits.HEAD_BLOCK**2 * (width + 100)), 1)


@dataclass(eq=False)
class OneTowerFits(Fits):
    scales: list[Floats]
    is_balanced: bool
    _scatters: dict[int, Scatter | None] = field(default_factory=dict, init=False)
    _starts: dict[tuple[int, float], Start] = field(default_factory=dict, init=False)
    _blocks: list[Block] = field(default_factory=list, init=False)

    def start(self, setting: Setting) -> Start | None:
        """Return None if these samples have no positive pair, or are all alike."""
        key, (features,) = (setting.scaling, setting.shrinkage), self.training.towers
        if setting.scaling not in self._scatters:
            scales = self.scales[setting.scaling]
            self._scatters[setting.scaling] = Scatter.of(features, self.training.weights, scales)
        if (scatter := self._scatters[setting.scaling]) and key not in self._starts:
            odds = setting.shrinkage / (1 - setting.shrinkage) / self.share
            self._starts[key] = scatter.start(odds / (1 + odds))
        return self._starts.get(key)

    def _fitted(self, setting: Setting) -> LinearHead:
        if (start := self.start(setting)) is None:
            return self.untouched
        # The penalty measures the map from inputs of a mean length of 1 to outputs of the same.
        length = math.sqrt(np.abs(start.variances).sum())
        matrix = start.weighing(setting.saturation, setting.lift, self.dim)
        matrix[:-1] *= length
        matrix[-1] /= _CONSTANT
        whitening = Affine(start.axes / length, -start.mean @ start.axes / length)
        if setting.penalty < math.inf:
            matrix = self._descend(self._landscape(whitening, matrix, setting), setting, _STEPS)[0]
        used = np.flatnonzero(matrix[:-1].any(axis=1))
        found = start.axes[:, used] / length @ matrix[used]
        affine = Affine(found, _CONSTANT * matrix[-1] - start.mean @ found)
        return LinearHead((affine,), setting.temperature)

    def _landscape(self, whitening: Affine, start: Floats, setting: Setting) -> HeadLandscape:
        weights, batches = self.training.weights, []
        for k, rows in enumerate(islice(mixed_rows(weights), self._affordable(start.shape[1]))):
            if k == len(self._blocks):
                self._blocks.append(Block.of(weights, rows, rows, self.is_balanced, np.float32))
            inputs = whitening(self.training.towers[0][rows]).astype(np.float32)
            inputs = np.pad(inputs, [(0, 0), (0, 1)], constant_values=_CONSTANT)
            batches.append(Batch(self._blocks[k], inputs))
        temperature = setting.temperature or USUAL_TEMPERATURE
        return HeadLandscape(
            batches, start, temperature, self.training.similarity.spherical, _ROUGH
        )


@dataclass(eq=False)
class TwoTowerFits(Fits):
    """Only the queries move. Their logits are then linear in the map, so the loss is convex."""

    is_final: bool = False  # whether to go on to a proof

    def _fitted(self, setting: Setting) -> LinearHead:
        if setting.penalty == math.inf:
            return self.untouched
        queries, documents = self.training.towers
        is_spherical = self.training.similarity.spherical
        fixed = embedded(self.untouched, self.training).towers[1]
        first = self.untouched.maps[0].matrix
        first = np.eye(queries.shape[1]) if first is None else first
        first = first * (queries.shape[1] == documents.shape[1])
        unit = 1.0 if is_spherical else float(_some(fixed).var(axis=0, dtype=np.float64).sum()) or 1
        temperature, bias = self._logit_scale(setting.temperature, unit)

        def placed(rows: Array) -> Floats:
            return directions(rows) if is_spherical else rows / np.sqrt(unit)

        blocks = self._blocks(bias, fixed.shape[1])
        inputs, basis = [placed(queries[own.rows]) for own in blocks], np.eye(queries.shape[1])
        if sum(map(len, inputs)) < len(basis):  # The change lies in the span of the queries.
            basis = np.linalg.qr(np.vstack(inputs).T)[0]
        batches = [
            Batch(
                own, *(a.astype(own.targets.dtype) for a in (x @ basis, placed(fixed[own.columns])))
            )
            for own, x in zip(blocks, inputs, strict=True)
        ]
        tolerance = tolerances.CERTIFIED if self.is_final else _TOWER_ROUGH
        landscape = HeadLandscape(
            batches, basis.T @ first, temperature / unit, is_spherical, tolerance
        )
        steps = _FINAL_TOWER_STEPS if self.is_final else _TOWER_STEPS
        matrix, shortfall = self._descend(landscape, setting, steps)
        # A distance is not linear in the query, but a softmax along the row cancels the rest.
        is_convex = is_spherical or [*blocks[0].shares] == [1]
        is_whole = blocks[0].targets.shape == self.training.weights.shape
        maps = Affine(first + basis @ (matrix - landscape.start)), self.untouched.maps[1]
        return LinearHead(maps, temperature, shortfall if is_convex and is_whole else None)

    def _blocks(self, bias: float | None, width: int) -> list[Block]:
        weights, dtype = self.training.weights, np.float64 if self.is_final else np.float32
        assert isinstance(weights, TwoTowerWeights)
        chosen: Iterator[tuple[Array, Array]] = queries_with_documents(weights)
        return [
            Block.of(replace(weights, bias=bias), *own, False, dtype)
            for own in islice(chosen, self._affordable(width))
        ]

    def _logit_scale(self, given: float | None, unit: float) -> tuple[float, float | None]:
        """Return the τ and any bias that suit the untouched features, unless the user gave τ."""
        weights, best = self.training.weights, self._best
        if given is not None:
            return given, weights.bias
        if best and 0 < best.temperature < unit:
            return best.temperature * (_SHARPER if best.bias is None else 1), best.bias
        prior = None if weights.bias is None else -math.log(weights.shape[1])
        return USUAL_TEMPERATURE * unit, prior

    @cached_property
    def _best(self) -> BestTemperature | None:
        return best_temperature(embedded(self.untouched, self.training), self.budget)


def best_temperature(embedding: Embedding, budget: Budget) -> BestTemperature | None:
    weights = embedding.weights
    anchors = [np.arange(len(side.anchors.class_index)) for side in weights.sides]
    curve = LossCurve.of(weights, Sweep.of_sides(embedding), anchors, budget)
    return curve.best(fit_bias=True) if curve else None


def _some(rows: Array) -> Array:
    return rows[:: len(rows) // _ROWS_FOR_AXES + 1]
