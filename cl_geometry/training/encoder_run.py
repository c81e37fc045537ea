"""What ``train_encoder`` gives the loop: its batches, its loss and its evaluation."""

import contextlib
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.evaluation.description import LOWER_IS_BETTER
from cl_geometry.training import identity, processes
from cl_geometry.training.batches import Batches, batch_rows
from cl_geometry.training.checkpoint import History
from cl_geometry.training.evaluation import Metrics, Prediction, linear_probe, points
from cl_geometry.training.feeds import Feed
from cl_geometry.training.loop import EarlyStopping, Readings
from cl_geometry.training.objective import VIEWS, Objective
from cl_geometry.training.run import VIEWS_DIGEST, Run, as_series, verdict_of
from cl_geometry.training.scorer import Scorer
from cl_geometry.training.split import Split, embedded, in_mode

_WATCHED_SAMPLES = 500  # This many are embedded at each pause, for the metrics over time.
_WATCHED_HELD_OUT = {"validation": 5_000, "test": 1_000}  # The first of these that exists is.
_OPTIMUM_BATCHES = 50


@dataclass(frozen=True)
class BatchOptions:
    """The options that say how samples reach the encoder."""

    batches: Batches
    augment: Callable[[Tensor], Tensor] | None
    test_augment: Callable[[Tensor], Tensor] | None
    mixed_precision: bool


class EncoderRun:
    """The batches, loss and evaluation that the loop is given."""

    def __init__(
        self,
        encoder: nn.Module,
        objective: Objective,
        splits: dict[str, Split],
        batching: BatchOptions,
        progress: bool,
    ) -> None:
        self.encoder, self.objective, self.progress = encoder, objective, progress
        self.splits, self.train = splits, splits["train"]
        self.batching, self.rows_at = batching, batching.batches.rows_at
        # The labels were checked as a whole, so no batch is to be refused for them.
        self.loss = replace(objective, verbatim=True).loss(gather_distributed=True)
        self.like = next(encoder.parameters(), torch.empty(0))
        self.feed = Feed.of(self.train, objective)
        self.scorer = Scorer(objective, self._embed, batching.test_augment, self.like)
        self._prediction: Prediction | None = None
        with in_mode(encoder, training=False):
            self.dim = self._embed(self.train, np.arange(2)).shape[1]
        if len({split.inputs.shape[1:] for split in splits.values()}) > 1:
            shapes = " and ".join(str(split.inputs.shape) for split in splits.values())
            raise ValueError(f"the splits must have inputs of one shape, got {shapes}")

    def settings(self) -> dict[str, Any]:
        layers = [type(layer).__name__ for layer in self.encoder.modules()]
        shapes = [tuple(parameter.shape) for parameter in self.encoder.parameters()]
        digest = hashlib.sha256(repr((layers, shapes)).encode()).hexdigest()[:12]
        augment, start = self.batching.augment, identity.weights_digest(self.encoder.state_dict())
        own_repr = augment is None or " at 0x" not in repr(augment)  # an address varies by run
        settings = {
            "batch_size": self.batching.batches.sampler.batch_size,
            "dim": self.dim,
            "encoder": f"{sum(map(math.prod, shapes))} parameters, {digest}",
            "augment": repr(augment) if own_repr else getattr(augment, "__name__", "a function"),
            "mixed_precision": self.batching.mixed_precision,
            "sampler": self.batching.batches.name,
            identity.STARTING_WEIGHTS: processes.of_first(start, self.like.device),
        }
        return settings | {name: split.fingerprint() for name, split in self.splits.items()}

    def probe(self) -> identity.Probe:
        batches, samples = self.batching.batches, len(self.train)
        rows = batch_rows(samples, batches.sampler.batch_size, seed=0, step=0)
        inputs = self.train.inputs_at(rows, self.like)
        return identity.Probe(self.encoder, self.batching.augment, inputs, batches.digest())

    def solve(self) -> Prediction | None:
        """Return the optimum of the training split, unless it has views or two towers."""
        is_solved = self.objective.name != VIEWS and self.train.weights.tower_count == 1
        if self._prediction is None and is_solved:
            whole = Prediction.solve(self.objective, self.train, self.dim, self.progress)
            self._prediction = whole.for_batches(self.batching.batches.sampler)
        return self._prediction

    def loss_at(self, step: int) -> tuple[Tensor, Readings]:
        loss = self.loss(*self.feed.arguments(self.rows_at(step), self._embed_for_training))
        report = self.loss.last_batch
        assert report is not None
        return loss, {"floor": report.floor, "gap": report.gap}

    def _embed_for_training(self, rows: Indices) -> Tensor:
        inputs = self.train.inputs_at(rows, self.like)
        inputs = inputs if self.batching.augment is None else self.batching.augment(inputs)
        with contextlib.ExitStack() as precision:
            if self.batching.mixed_precision:
                precision.enter_context(torch.autocast(inputs.device.type, torch.bfloat16))
            z: Tensor = self.encoder(inputs)
        return z

    def watch(self) -> Readings:
        found = {}
        if prediction := self.solve():
            rows = prediction.sample(_WATCHED_SAMPLES)
            found = prediction.agreement(self._embed(self.train, rows), rows)
        if name := next((name for name in _WATCHED_HELD_OUT if name in self.splits), None):
            score, value = self.scorer.main_score(self.splits[name], _WATCHED_HELD_OUT[name])
            found[f"{name}_{score}"] = value
        return {name: math.nan if value is None else value for name, value in found.items()}

    def choosing(self) -> EarlyStopping:
        """Keep the state with the best main score on the validation samples, and never stop."""
        with in_mode(self.encoder, training=False):
            score, _ = self.scorer.main_score(
                self.splits["validation"], _WATCHED_HELD_OUT["validation"]
            )
        return EarlyStopping(f"validation_{score}", math.inf, -1 if score in LOWER_IS_BETTER else 1)

    def result(self, settings: dict[str, Any], history: History) -> Run:
        arrays: dict[str, Any] = {}
        metrics: dict[str, Metrics] = {}
        probe, trained = None, self.solve()
        for name, split in self.splits.items():
            held_out = split is not self.train
            embeddings = arrays[f"{name}_embeddings"] = self._embed(split, np.arange(len(split)))
            if not np.isfinite(embeddings).all():
                raise FloatingPointError(f"the trained encoder gives NaN or inf on {name}'s inputs")
            metrics[name] = {}
            if held_out or not trained:
                gallery = (self.train, arrays["train_embeddings"]) if held_out else None
                metrics[name] = self.scorer.scores(split, embeddings, gallery)
            if trained:
                prediction = trained.for_held_out(split, self.progress) if held_out else trained
                metrics[name] |= prediction.metrics(embeddings)
                arrays[f"{name}_optimum"] = prediction.optimum.astype(embeddings.dtype, copy=False)
            if split.labels is not None:
                arrays[f"{name}_labels"] = split.labels
            if self.objective.name == VIEWS:
                arrays[f"{name}_{VIEWS_DIGEST}"] = np.array(self.scorer.views_digest(split))
            if split.classes is not None:
                arrays[f"{name}_classes"], z = split.classes, points(embeddings, self.objective)
                if not held_out and len(np.unique(split.classes)) > 1:
                    probe = linear_probe(z, split.classes)
                metrics[name]["probe_accuracy"] = probe(z, split.classes) if probe else None

        series = as_series(history)
        for name in [name for name in series if name.startswith((*_WATCHED_HELD_OUT,))]:
            # A checkpoint of an earlier release has no held-out scores for its first pauses.
            series[name] = np.append(
                [np.nan] * (len(series["evaluated"]) - len(series[name])), series[name]
            )
        if trained:
            batches = [self.rows_at(step) for step in range(_OPTIMUM_BATCHES)]
            gaps = [trained.entropic_gap(trained.optimum, rows) for rows in batches]
            series["optimum"] = series["floor"] + np.mean(gaps)
        verdict = verdict_of(trained.geometry) if trained else {}
        return Run(settings, metrics, arrays, series, verdict, encoder=self.encoder)

    def _embed(
        self, split: Split, rows: Indices, augment: Callable[[Tensor], Tensor] | None = None
    ) -> Floats:
        def checked(block: Indices) -> Tensor:
            inputs, count = split.inputs_at(block, self.like), len(block)
            z = self.encoder(augment(inputs) if augment else inputs)
            if not isinstance(z, Tensor) or z.ndim != 2 or len(z) != count:
                got = tuple(z.shape) if isinstance(z, Tensor) else type(z).__name__
                raise ValueError(f"encoder must map {count} inputs to ({count}, d), got {got}")
            return z

        return embedded(checked, rows)
