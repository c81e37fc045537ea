"""Choose among settings on validation, and repeat the choice over seeds."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.display import Block, Result, Table, number
from cl_geometry.datasets.interactions.splits import InteractionSplit
from cl_geometry.training.headers import differences
from cl_geometry.training.recommend.experiment import train_recommender
from cl_geometry.training.recommend.recommender import Recommender
from cl_geometry.training.recommend.settings import settings_for
from cl_geometry.training.run import stored_settings


@dataclass(frozen=True, repr=False)
class Tuning(Result):
    """The result of ``tune_recommender``. It prints each trial's score, and stars the best."""

    trials: list[tuple[dict[str, Any], float]]
    """Each trial's settings and validation NDCG. It has no test scores, which must not choose."""
    best: dict[str, Any]
    """The settings of the trial with the highest validation NDCG."""
    runs: list[Recommender]
    """A run with the ``best`` settings for each seed."""

    def _blocks(self) -> Iterator[Block]:
        rows = [
            ("*" * (own is self.best), number(score), ", ".join(f"{k}={v}" for k, v in own.items()))
            for own, score in self.trials
        ]
        yield Table(rows, {1}, ("", "validation NDCG", "settings"))


def tune_recommender(
    split: InteractionSplit,
    model: str,
    trials: Sequence[Mapping[str, Any]],
    *,
    seeds: Sequence[int] = (0, 1, 2),
    k: int = 20,
    device: Any = "auto",
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **shared: Any,
) -> Tuning:
    """Train each trial with the first seed, and the best by validation NDCG@k with the others.

    Args:
        split: What ``split_interactions`` returns. All runs use it, so that none is tested on
            pairs that chose its settings.
        model: The model's name, as in ``train_recommender``.
        trials: The settings of each trial. ``{}`` is the model's defaults.
        seeds: The seeds of the training.
        k: The length of the list that is scored.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        out: A folder in which each run keeps a folder of its own, or None to keep nothing.
        progress: Whether to show a progress bar on stderr.
        **shared: Settings of every trial, which a trial's own settings override.

    Returns:
        A ``Tuning``: the ``trials`` with their scores, the ``best`` settings, and their ``runs``.

    Examples:
        >>> from cl_geometry.datasets import load_interactions, split_interactions
        >>> from cl_geometry.training.recommend import tune_recommender
        >>> pairs = [(u, 100 * (u % 3) + i) for u in range(30) for i in range(12) if (u + i) % 4]
        >>> split = split_interactions(load_interactions(pairs))
        >>> tuning = tune_recommender(split, "ease", [{"ridge": 1}, {"ridge": 100}], seeds=[0, 1])
        >>> len(tuning.trials), len(tuning.runs)
        (2, 2)
    """
    if not isinstance(split, InteractionSplit):
        raise TypeError(f"split must come from split_interactions, got {type(split).__name__}")
    own, k = [dict(trial) for trial in trials], as_integer(k, "k")
    seeds = [as_integer(seed, "each seed", least=0) for seed in seeds]
    if not own or not seeds:
        raise ValueError("trials and seeds must each have an entry; {} is the model's defaults")
    complete = [settings_for(model, split, shared | trial) for trial in own]

    def run(trial: int, seed: int) -> Recommender:
        settings = vars(complete[trial]) | split.fingerprints() | {"data": split.description}
        folder = None if out is None else _folder_for(Path(out), model, seed, settings | {"k": [k]})
        options: dict[str, Any] = {"k": k, "seed": seed, "device": device, "progress": progress}
        return train_recommender(split, model, out=folder, **options, **vars(complete[trial]))

    scores: list[float] = []
    for trial in range(len(own)):
        fitted = run(trial, seeds[0])
        scores.append(fitted.metrics["validation"][f"ndcg@{k}"] or 0.0)
        if scores.index(max(scores)) == trial:
            best, first = trial, fitted
    runs = [first, *(run(best, seed) for seed in seeds[1:])]
    return Tuning(list(zip(own, scores, strict=True)), own[best], runs)


def _folder_for(out: Path, model: str, seed: int, settings: dict[str, Any]) -> Path:
    """Find the folder whose run has these settings, or else name a new one after them."""
    named = out / f"{model}-{hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]}-{seed}"
    folders = [named] if named.exists() else sorted(out.glob(f"{model}-{'?' * 8}-{seed}"))
    same = (own for own in folders if not differences(stored_settings(own) or {}, settings))
    return next(same, named)
