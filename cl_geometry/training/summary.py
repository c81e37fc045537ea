"""The mean and spread of metrics over seeds, as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.display import Result, Table, as_markdown
from cl_geometry.base.spelling import printable
from cl_geometry.training.run import VIEWS_DIGEST, Run


@dataclass(frozen=True, repr=False)
class Summary(Result):
    """The metrics of several experiments, which print as a Markdown table to paste."""

    metrics: tuple[str, ...]
    """The names of the metrics, in the order of the table's columns."""
    cells: dict[tuple[str, str], dict[str, tuple[float, float]]]
    """``cells[name, split][metric]`` is the mean over the runs, and the sample standard deviation.

    The deviation of a single run is NaN.
    """

    def _blocks(self) -> list[Table]:
        rows = [
            [*key, *(_cell(*found[name]) if name in found else "" for name in self.metrics)]
            for key, found in self.cells.items()
        ]
        header = "experiment", "split", *self.metrics
        return [Table(rows, range(2, len(header)), header)]

    def __repr__(self) -> str:
        return printable(as_markdown(*self._blocks()))


def summarise(
    experiments: Mapping[str, Sequence[Run]], metrics: Sequence[str], split: str | None = None
) -> Summary:
    """Tabulate the mean and standard deviation of metrics over runs, such as several seeds.

    Args:
        experiments: The runs of each experiment, by its name.
        metrics: The names of the metrics to show. A cell is blank if any of its runs lacks one.
        split: The one split to show, or None for a row for each split.

    Returns:
        A ``Summary``, which prints as a Markdown table. Its ``cells[name, split][metric]`` is a
        mean and a standard deviation.

    Examples:
        >>> from cl_geometry.training import Run, summarise
        >>> runs = [Run({}, {"test": {"loss": loss}}, {}, {}, {}) for loss in (1.0, 2.0, 3.0)]
        >>> summarise({"SupCon": runs}, ["loss"])
        | experiment | split | loss |
        | --- | --- | --- |
        | SupCon | test | 2.0000 ± 1.0000 |
    """
    runs = [run for group in experiments.values() for run in group]
    if not experiments or not all(experiments.values()):
        raise ValueError("each experiment needs at least one run")
    known = {name: None for run in runs for found in run.metrics.values() for name in found}
    names = (metrics,) if isinstance(metrics, str) else tuple(metrics)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"no run has the metric {unknown[0]!r}: choose from {', '.join(known)}")
    if split is not None:
        as_choice(split, "split", list({name: None for run in runs for name in run.metrics}))
    _require_same_views(runs, names, split)
    cells: dict[tuple[str, str], dict[str, tuple[float, float]]] = {}
    for experiment, group in experiments.items():
        for part in group[0].metrics if split is None else [split]:
            cells[experiment, part] = {}
            for name in names:
                values = np.array([run.metrics.get(part, {}).get(name) for run in group], float)
                if not np.isnan(values).any():
                    spread = values.std(ddof=1) if len(values) > 1 else np.nan
                    cells[experiment, part][name] = float(values.mean()), float(spread)
    return Summary(names, cells)


def _require_same_views(runs: Sequence[Run], metrics: Sequence[str], split: str | None) -> None:
    """Gentler views are easier to match, so their scores would make a worse encoder look better."""
    of_views = [name for name in metrics if name != "probe_accuracy"]
    for part in {part for run in runs for part in run.metrics} if split is None else [split]:
        key = f"{part}_{VIEWS_DIGEST}"
        if of_views and len({str(run.arrays[key]) for run in runs if key in run.arrays}) > 1:
            raise ValueError(
                f"these runs were scored on different views of {part}, so their {of_views[0]} "
                "cannot be compared; give them all the same samples and the same test_augment"
            )


def _cell(mean: float, spread: float) -> str:
    return f"{mean:.4f}" if np.isnan(spread) else f"{mean:.4f} ± {spread:.4f}"
