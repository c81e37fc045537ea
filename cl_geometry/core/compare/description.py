"""What a ``Comparison`` says of itself, in print, in a notebook and in the report."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from cl_geometry.base import limits, tolerances
from cl_geometry.base.display import Block, Code, Table, number
from cl_geometry.base.wording import short_label
from cl_geometry.core.compare.excess import ClassExcess, QueryExcess, RangeExcess, SampleExcess
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.description import IF_ALL_WERE_MET, free_points_text, interval_text
from cl_geometry.core.scoring.evaluation.description import meaning_of
from cl_geometry.core.weights.other_labels import has_classes, label_namer

if TYPE_CHECKING:
    from cl_geometry.core.compare.comparison import Comparison

_PRINTED_ROWS = 5
_VISIBLE = 5e-5  # A smaller excess would print as 0.


def describe_comparison(found: "Comparison", diagnosis: str) -> Iterator[Block]:
    """``diagnosis`` is the comparison's, with its settings as the reader would write them."""
    yield from diagnosis_blocks(diagnosis)
    yield score_table(found)
    yield loss_table(found)
    yield shape_table(found)
    yield from caveats(found)
    yield from listings(found, _PRINTED_ROWS)


def diagnosis_blocks(diagnosis: str) -> list[Block]:
    sentences, *calls = diagnosis.split("\n")
    return [sentences, *map(Code, calls)]


def _cells(found: "Comparison", field: str, style: str = ".4f") -> list[str]:
    return [number(getattr(one, field), style) for one in found.sets.values()]


def _by_set(found: "Comparison", title: str, rows: list[tuple[str, ...]]) -> Table:
    """Each row has a name, a cell for Z and one for any held-out set, and a remark."""
    header = ("", *found.sets, "") if found.held_out else ()
    return Table(rows, range(1, 1 + len(found.sets)), header, title)


def score_table(found: "Comparison") -> Table:
    """The scores of the task. The loss and the rank are in the other tables."""
    names = [name for name in found.scores if name not in ("loss", "effective_rank")]
    rows = [
        (name, *(number(one.scores.get(name)) for one in found.sets.values()), meaning_of(name))
        for name in names
    ]
    return _by_set(found, "The scores of the task", rows)


def loss_table(found: "Comparison") -> Table:
    """The loss and its parts. Each row has the name of its field."""
    culprit = "due to the encoder"
    if not found.optimum.certified_in_dim:
        culprit += ", against an uncertified optimum"
    meanings = {
        "loss": "",
        "entropic_bound": IF_ALL_WERE_MET,
        "entropic_gap": "their difference, which the next three add up to",
        "gap": "due to the objective",
        "dimension_cost": f"due to the width, with the optimum in {dimensions(found.optimum.dim)}",
        "excess": culprit,
    }
    if found.batches:
        meanings["entropic_bound"] = "the floor of a batch"
    if found.excess_from_spread is not None and found.evaluation.task == "views":
        meanings["excess_from_spread"] = "due to the spread of each sample's views"
        meanings["excess_from_placement"] = "due to where the samples lie"
    elif found.excess_from_spread is not None:
        meanings["excess_from_spread"] = "due to the spread within each class"
        meanings["excess_from_placement"] = "due to where the class means lie"
    rows = [
        (field.replace("_", " "), *_cells(found, field), why) for field, why in meanings.items()
    ]
    if found.held_out:
        meaning = "the held-out excess less the training excess"
        rows.append(("generalisation", "", number(found.generalisation), meaning))
    return _by_set(found, "The loss and its parts, in nats", rows)


def shape_table(found: "Comparison") -> Table:
    """The measures of shape. Those that would mislead are None, and are left out."""
    rows = []
    for name, field, style, reference in [
        ("similarity r²", "similarity_r2", ".4f", "chance"),
        ("Procrustes r²", "procrustes_r2", ".4f", "chance"),
        ("class mean r²", "class_mean_r2", ".4f", "chance"),
        ("modality gap", "modality_gap", ".4f", "predicted"),
        ("within-class spread", "within_class_spread", ".4f", "predicted"),
        ("effective rank", "effective_rank", ".2f", "predicted"),
    ]:
        is_moot = field == "within_class_spread" and not has_classes(found.target.weights)
        if getattr(found, field) is None or is_moot:
            continue
        if found.evaluation.task == "views":
            name = name.replace("within-class", "within-sample").replace("class", "sample")
        if hasattr(found, level := f"{reference}_{field}"):
            levels = " and ".join(_cells(found, level, style))
            reference = "" if getattr(found, level) is None else f"{reference} {levels}"
        rows.append((name, *_cells(found, field, style), reference))
    best = [one.best_temperature for one in found.sets.values()]
    ends = {0.0: "the lower the better", math.inf: "the higher the better", None: ""}
    rows.append(("best temperature", *(number(tau, ".3g") for tau in best), ends.get(best[0], "")))
    return _by_set(found, "The shape, against the optimum's", rows)


def caveats(found: "Comparison") -> Iterator[str]:
    """What a reader must know of the numbers, in sentences."""
    if found.batches:
        yield f"The losses of Z are means over batches: {found.batches}."
    elif not found.optimum.certified:
        yield interval_text(found.optimum)
    if found.optimum.solution.limited and found.dimension_cost <= found.negligible:
        yield free_points_text(found.optimum.dim)
    if not found.predicted_effective_rank:
        yield "Each r² is undefined, as the optimum is constant."
    elif found.procrustes_r2 is None and found.similarity_r2 is not None:
        yield (
            "The modality gap and the Procrustes r² have no target, as only the cosines between "
            "the towers are fixed."
        )
    elif found.procrustes_r2 is None:
        yield (
            "The shape is not pinned: many unlike shapes may be as good as this optimum, so an r² "
            "against it says nothing. Judge by the scores."
        )
    elif found.procrustes_r2 < tolerances.ALIKE and found.excess < found.negligible / 5:
        yield (
            "The loss is flat here: Z is nearly as good as the optimum with another shape, so "
            "the low r² is no fault."
        )
    # Only a pinned shape has needed that descent already, and printing must not start it.
    if found.shape_is_pinned and None not in (
        found.nearest_procrustes_r2,
        found.nearest_similarity_r2,
    ):
        yield (
            f"Against the nearest optimum, which descent reaches from Z, the two r² are "
            f"{found.nearest_similarity_r2:.4f} and {found.nearest_procrustes_r2:.4f}."
        )
    if not (found.worst_samples or found.worst_queries):
        yield (
            "There are too many pairs to score each sample. To list the worst, compare up to "
            f"{math.isqrt(limits.EXACT_PAIRS):,} samples."
        )
    elif found.by_sample is None:
        yield "The excess of each class or range is estimated from some of its samples."


def listings(found: "Comparison", most: int) -> Iterator[Table]:
    """The classes, ranges and samples that carry the excess, of the held-out set if any."""
    last, which = found.held_out or found, "held-out " * bool(found.held_out)
    named, has_views = label_namer(found.optimum.weights), found.evaluation.task == "views"
    if last.by_class and (last.by_class[0].excess or 0) >= _VISIBLE and not has_views:
        yield _classes(last.by_class[:most], found.by_class if which else None, named)
    if last.by_range and max(abs(part.excess or 0) for part in last.by_range) >= _VISIBLE:
        yield _ranges(last.by_range, which, most)
    for one, name in ((found, "training " * bool(which)), (found.held_out, which)):
        if one and (samples := _outliers(one)[:most]):
            yield _samples(samples, name, None if has_views else named)
    if queries := [one for one in found.worst_queries or () if one.excess >= _VISIBLE][:most]:
        yield _queries(queries, found.optimum.weights.sides[0].anchors.number > 0)


def _classes(
    classes: Sequence[ClassExcess],
    trained: Sequence[ClassExcess] | None,
    named: Callable[[Any], Any],
) -> Table:
    """``trained`` has the classes of the first set, if these are of the held-out one."""
    before = {_key(row): row.excess for row in trained or ()}
    columns = {
        "class": [short_label(named(row.label)) for row in classes],
        "samples": [f"{row.samples:,}" for row in classes],
        "accuracy": [number(row.accuracy, ".2f") for row in classes],
        "excess": [number(row.excess) for row in classes],
        "in training": [number(before.get(_key(row))) for row in classes],
        "spread": [number(row.spread) for row in classes],
        "cosine": [number(row.rival_cosine, ".2f") for row in classes],
        "predicted": [number(row.predicted_cosine, ".2f") for row in classes],
        "rival": ["-" if r.rival_cosine is None else short_label(named(r.rival)) for r in classes],
    }
    shown = {name: cells for name, cells in columns.items() if name == "class" or {*cells} != {"-"}}
    title = f"The {'held-out ' * bool(trained)}classes with the largest excess"
    numeric = [place for place, name in enumerate(shown) if name not in ("class", "rival")]
    return Table([*zip(*shown.values(), strict=True)], numeric, [*shown], title)


def _key(row: ClassExcess) -> str:
    return repr(row.label)  # A label that is a vector is a list, which has no hash.


def _ranges(ranges: Sequence[RangeExcess], which: str, most: int) -> Table:
    several = ranges[-1].column > 0
    if several:
        ranges = sorted(ranges, key=lambda part: -(part.excess or 0))[: 2 * most]
    rows: list[tuple[str, ...]] = [
        (
            f"column {part.column}: " * several + f"{part.low:.6g} to {part.high:.6g}",
            f"{part.samples:,}",
            number(part.excess),
        )
        for part in ranges
    ]
    title = "ranges of the labels with the largest excess" if several else "excess along the label"
    return Table(rows, {1, 2}, ("label", "samples", "excess"), f"The {which}{title}")


def _outliers(found: "Comparison") -> list[SampleExcess]:
    least = max(found.excess, 0) + found.negligible
    return [sample for sample in found.worst_samples or () if sample.excess > least]


def _samples(
    samples: Sequence[SampleExcess], which: str, named: Callable[[Any], Any] | None
) -> Table:
    """Views have no labels to name, so their ``named`` is None."""
    header = "row" if samples[0].id is None else "id", "excess", "label", "nearest class"
    columns = 2 if named is None else 3 if samples[0].nearest is None else 4
    rows = [
        (
            short_label(one.id or one.row),
            number(one.excess),
            *(short_label(named(label)) for label in one[2::2][: columns - 2] if named),
        )
        for one in samples
    ]
    title = f"The {which}samples with the largest excess, whose labels are worth checking"
    title = title if named else f"The {which}views that lie furthest from their sample's others"
    return Table(rows, {1}, header[:columns], title)


def _queries(queries: Sequence[QueryExcess], are_columns: bool) -> Table:
    own, other = ("document", "query") if are_columns else ("query", "document")
    rows: list[tuple[str, ...]] = [
        (
            short_label(one.id or one.row),
            number(one.excess),
            short_label(one.rival_id or one.rival),
        )
        for one in queries
    ]
    title = f"The {'documents' if are_columns else 'queries'} with the largest excess"
    by = "row" if queries[0].id is None else "id"
    return Table(rows, {1}, (f"{own} {by}", "excess", f"most overrated {other}"), title)
