"""``leaderboard``: several models on the same samples, with paired intervals for their gaps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.display import Block, Result, Table, number, signed
from cl_geometry.base.wording import listed, short_label
from cl_geometry.core.scoring.evaluation import variants
from cl_geometry.core.scoring.evaluation.description import (
    LOWER_IS_BETTER,
    interval_text,
    remarks,
    size_of,
)
from cl_geometry.core.scoring.evaluation.evaluate import Settings, findings
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.subject import METRICS, Subject

_LONGEST_NAME, _ROUNDING = 60, 1e-12


class LeaderboardRow(NamedTuple):
    """One model beside the best."""

    name: Any
    """The model's name."""
    dim: int
    """Its width."""
    score: float
    """Its value of the score that the models are ranked by."""
    difference: float
    """That value less the best model's."""
    interval: tuple[float, float] | None
    """The 95% interval of that difference, paired by sample. None if the score has no interval."""
    within_noise: bool | None
    """Whether that interval holds 0, so that these samples do not tell it from the best model."""


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(Result):
    """Models in the order of their scores. ``board[name]`` is a model's ``Evaluation``."""

    by: str
    """The name of the score that the models are ranked by."""
    rows: tuple[LeaderboardRow, ...]
    """A named tuple for each model, with the best first."""
    evaluations: Mapping[Any, Evaluation]

    @property
    def names(self) -> list[Any]:
        """The names of the models, with the best first."""
        return [row.name for row in self.rows]

    def __getitem__(self, name: Any) -> Evaluation:
        if name not in self.evaluations:
            raise KeyError(f"the leaderboard has no model {name!r}; it has {listed(self.names)}")
        return self.evaluations[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.rows)

    def _blocks(self) -> Iterator[Block]:
        yield self.headline()
        yield self.table()
        yield from remarks(self[self.names[0]])

    def headline(self) -> str:
        best, *others = self.rows
        text = f"{_shown(best.name)} has the best {self.by} on {size_of(self[best.name])}"
        if not others or others[0].within_noise is None:
            return text + (
                "; that score has no interval, so its lead may be noise." if others else "."
            )
        if tied := [_shown(row.name) for row in others if row.within_noise]:
            return f"{text}, but {listed(tied)} {'are' if tied[1:] else 'is'} within noise of it."
        return f"{text}, and its lead is beyond noise."

    def table(self) -> Table:
        first = self[self.names[0]]
        more = [
            n
            for n in dict.fromkeys([first.main, "explained", "group_leakage"])
            if n != self.by and n in first.scores
        ]
        rows = []
        for row in self.rows:
            is_best, found = row is self.rows[0], self[row.name]
            behind = (
                ("", "", "")
                if is_best
                else (
                    signed(row.difference),
                    interval_text(row.interval),
                    "within noise" * bool(row.within_noise),
                )
            )
            others = (number(found.scores[name]) for name in more)
            rows.append((_shown(row.name), f"{row.dim:,}", *others, number(row.score), *behind))
        header = "model", "width", *more, self.by, "difference", "95% interval", ""
        return Table(rows, range(1, len(header) - 1), header)


def _shown(name: Any) -> str:
    return short_label(name, _LONGEST_NAME)


def leaderboard(
    models: Mapping[Any, Any],
    W: Any = None,
    metric: str = "cosine",
    *,
    temperature: float | None = None,
    gallery: Mapping[Any, tuple[Any, Any]] | None = None,
    groups: Any = None,
    k: int = 10,
    by: str | None = None,
    dims: Any = None,
    precisions: Any = None,
    progress: bool = True,
) -> Leaderboard:
    """Rank several embeddings of the same samples, and say which differences are only noise.

    The intervals are paired: they compare two models sample by sample, and so are far narrower
    than either model's own. Embeddings of views must be of the very same augmented inputs.

    Args:
        models: Each model's embedding by its name, as ``evaluate`` takes it. Widths may differ.
        W: The weights of those samples, as for ``evaluate``.
        metric: ``"cosine"``, ``"euclidean"`` or ``"dot"``.
        temperature: The τ of ``loss`` and ``explained``. None gives each model its best one.
        gallery: Each model's ``(Z_train, labels)`` by the same names, or None.
        groups: The group of each sample or query, such as its site.
        k: The length of the lists for NDCG, recall and MRR.
        by: The name of the score to rank by. None takes the main one.
        dims: Widths at which to score the leading columns of each wider model too, as for
            Matryoshka. Such a model is named as in ``"e5 (first 64)"``.
        precisions: Any of ``"float16"``, ``"int8"`` and ``"binary"``, at which to score each model
            and width too. Bytes span the model's largest coordinate, and bits keep each sign.
        progress: Whether to show a progress bar on stderr once a model has taken two seconds.

    Returns:
        The ranking, with each model's ``Evaluation`` and its difference from the best.

    Examples:
        >>> labels, rng = np.arange(300) % 3, np.random.default_rng(0)
        >>> Z = np.eye(8)[labels] + rng.normal(0, 0.4, (300, 8))
        >>> noisy = Z + rng.normal(0, 1, Z.shape)
        >>> board = clg.leaderboard({"before": noisy, "after": Z}, clg.weights.supcon(labels))
        >>> board.names, board.rows[1].within_noise
        (['after', 'before'], False)
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError("models must be a dict from each model's name to its embedding")
    if gallery is not None and (
        not isinstance(gallery, Mapping) or gallery.keys() != models.keys()
    ):
        raise ValueError(
            f"gallery must be a dict with a (Z_train, labels) for each of {listed([*models])}"
        )
    metric = as_choice(metric, "metric", METRICS)
    settings = Settings.checked(temperature, k, progress)
    subjects = {
        name: Subject.checked(Z, W, metric, gallery and gallery[name], f"model {name!r}")
        for name, Z in models.items()
    }
    return ranked(subjects, settings, groups, by, dims, precisions)


def ranked(
    subjects: Mapping[Any, Subject],
    settings: Settings,
    groups: Any,
    by: Any,
    dims: Any,
    precisions: Any,
) -> Leaderboard:
    """``leaderboard`` for checked embeddings."""
    (first_name, first), widths = next(iter(subjects.items())), {}
    for name, subject in subjects.items():
        if (subject.sample_count, subject.views) != (first.sample_count, first.views):
            raise ValueError(
                f"model {name!r} has {_size(subject)}, but {first_name!r} has {_size(first)}; "
                "models can be ranked only on the same views of the same samples"
            )
    dims, precisions = variants.as_dims(dims), variants.as_precisions(precisions)
    if dims and dims[0] > (
        widest := max(own.embedding.towers[0].shape[1] for own in subjects.values())
    ):
        raise ValueError(f"dims has {dims[0]:,}, but the widest model has {widest:,} columns")
    if (
        settings.temperature
        and {*precisions} - {"float16"}
        and not first.embedding.similarity.spherical
    ):
        raise ValueError("bytes and bits have no scale, so leave temperature out, or use cosine")
    checked_groups, found = None if groups is None else Groups.checked(groups, first), {}
    for model, subject in subjects.items():
        for name, variant in variants.variants(model, subject, dims, precisions):
            if name != model and name in subjects:
                raise ValueError(
                    f"a variant of {model!r} would also be named {name!r}; rename that model"
                )
            found[name] = findings(variant, settings, checked_groups).evaluation
            widths[name] = variant.embedding.towers[0].shape[1]
            by = as_choice(by or found[name].main, "score", [*found[name].scores])
    sign = 1 if by in LOWER_IS_BETTER else -1
    names = sorted(
        found, key=lambda name: (math.isnan(found[name].scores[by]), sign * found[name].scores[by])
    )
    best, rows = found[names[0]].details[by], []
    for name in names:
        own = found[name].details[by]
        difference, ends = own.less(best)
        is_noise = None if ends is None else ends[0] <= _ROUNDING and ends[1] >= -_ROUNDING
        rows.append(LeaderboardRow(name, widths[name], own.value, difference, ends, is_noise))
    return Leaderboard(by, tuple(rows), found)


def _size(subject: Subject) -> str:
    return f"{subject.sample_count:,} samples" + f" in {subject.views} views" * (subject.views > 1)
