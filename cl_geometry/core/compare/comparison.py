"""``Comparison``: what ``compare`` found, and how it prints."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.wording import short_label
from cl_geometry.core.compare.excess import ClassExcess, QueryExcess, RangeExcess, SampleExcess
from cl_geometry.core.compare.shape import fixes_cosines
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.result import Geometry, interval_text, nats
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.weights.other_labels import has_classes

_PRINTED_ROWS = 5
_VISIBLE = 5e-5  # A smaller excess would print as 0.


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A learned embedding beside the optimum: ``entropic_gap = gap + dimension_cost + excess``.

    An r² against the optimum is None where that has no variance to explain, or where its shape is
    not pinned. A field about classes is None for continuous labels, and past the sizes in the
    manual's page of limits.
    """

    loss: float
    """The loss of the embedding, in nats."""
    entropic_bound: float
    """H, which no embedding goes below."""
    entropic_gap: float
    """The loss less the entropic bound."""
    gap: float
    """The objective's own gap, which is left even at its optimum."""
    dimension_cost: float
    """What the optimum loses by being no wider than the embedding."""
    excess: float
    """The loss less that of ``optimum``'s points, which is what the encoder is to blame for.

    It can be negative if ``optimum`` is not certified, is narrower, or is that of other samples.
    """
    standard_error: float
    """The standard error of ``excess``, which is 0 unless the losses were estimated."""
    similarity_r2: float | None
    """The r² of the pairwise similarities against those of ``optimum``.

    For two towers it is that of the cosines between them, less any shift that the loss ignores.
    Those cosines may be fixed even where the shape is not pinned, and then it is given.
    """
    procrustes_r2: float | None
    """The r² against ``optimum`` after the best rigid motion.

    Two towers take one rotation and no shift. It is None for them unless ``optimum`` is unique.
    """
    nearest_similarity_r2: float | None
    """The similarity r² against the optimum that descent reaches from Z.

    It is None if the optimum is unique, if Z has other samples than the geometry, or if there are
    more than 10,000 distinct labels.
    """
    nearest_procrustes_r2: float | None
    """The Procrustes r² against that nearest optimum."""
    within_class_spread: float
    """The share of the variance that lies among samples with equal labels."""
    predicted_within_class_spread: float
    """That share at the optimum."""
    effective_rank: float
    """The effective rank of the embedding."""
    predicted_effective_rank: float
    """The effective rank of the optimum."""
    collapsed: bool
    """Whether the embedding has less than 1% of the optimum's variance."""
    optimum: Geometry
    """What the r² and ``excess`` are against: the geometry, or the one at the embedding's width."""
    diagnosis: str = ""
    """What limits this model most and what to change, in one or two sentences."""
    limited_by: str = ""
    """The subject of ``diagnosis``, for programs.

    It is ``"objective"``, ``"dimension"``, ``"training"``, ``"generalisation"``, ``"temperature"``,
    ``"classes"``, ``"collapse"`` or ``"nothing"``. For other samples than the geometry's, with no
    second set to tell training from generalisation, ``"encoder"`` stands for the two.
    """
    excess_from_spread: float | None = None
    """The loss that goes when each class is moved onto its mean."""
    excess_from_placement: float | None = None
    """The rest of ``excess``, which is due to where the class means lie."""
    by_class: tuple[ClassExcess, ...] | None = None
    """A named tuple for each class, with the largest excess first."""
    by_range: tuple[RangeExcess, ...] | None = None
    """For y-Aware labels of up to eight columns, the excess in each tenth of each column."""
    by_sample: Floats | None = None
    """Each row's loss less its loss at the optimum, or NaN if it is no anchor.

    A DataFrame that was matched to the geometry by its index has its rows in the geometry's order.
    It is None past 65,536 samples, where ``by_class`` and ``by_range`` are estimates. For two
    towers it has the rows of U and then those of V, and is None past 400 million pairs.
    """
    worst_samples: tuple[SampleExcess, ...] | None = None
    """The 20 samples with the largest excess. They are often mislabelled."""
    accuracy: float | None = None
    """The share of the samples that lie nearest to their own class's mean in Z."""
    class_mean_r2: float | None = None
    """The Procrustes r² of the class means, in which every class counts the same."""
    chance_similarity_r2: float | None = None
    """The similarity r² that Z scores with its rows shuffled."""
    chance_procrustes_r2: float | None = None
    """The Procrustes r² that Z scores with its rows shuffled. It is often far below 0."""
    chance_class_mean_r2: float | None = None
    """What the class means score when the rows of Z are shuffled."""
    shape_is_pinned: bool = True
    """False if an unlike shape was found to be as good, so that neither r² is given."""
    best_temperature: float | None = None
    """The τ at which Z has its least loss, estimated from up to 1,000 anchors.

    It is 0 or inf if the loss keeps falling towards that end, and None if Z is one point.
    """
    held_out: "Comparison | None" = None
    """The comparison of the second set. Its ``accuracy`` is by the class means of Z."""
    placed: Geometry | None = None
    """The points of ``optimum`` for the rows of Z, if those are other samples than its own."""
    class_means: ClassMeans | None = None
    modality_gap: float | None = None
    """The distance between the means of two towers' unit vectors; None for one tower."""
    predicted_modality_gap: float | None = None
    """That distance at the optimum, or None unless the optimum is known to be unique."""
    worst_queries: tuple[QueryExcess, ...] | None = None
    """For two towers, the 20 queries with the largest excess, in place of ``worst_samples``."""

    @property
    def generalisation(self) -> float | None:
        """The held-out excess less the excess of Z, or None if there is no second set."""
        return None if self.held_out is None else self.held_out.excess - self.excess

    @property
    def target(self) -> Geometry:
        """The geometry that has a point for each row of Z."""
        return self.placed or self.optimum

    def __repr__(self) -> str:
        return self.described(self.diagnosis)

    def described(self, diagnosis: str) -> str:
        """The text of the result, with the diagnosis as its reader would write its settings."""
        sentences = diagnosis.split("\n")  # A call has a line to itself, so that it can be pasted.
        lines = [*map(_wrapped, sentences[:1]), *(f"  {call}" for call in sentences[1:])]
        lines.append(
            f"loss {nats(self.loss)} = entropic bound {nats(self.entropic_bound)}"
            f" + gap {nats(self.entropic_gap)}"
        )
        header = [Measure("", ["training", "held out"])] if self.held_out else []
        measures = [*header, *blame(self), *agreement(self)]
        for line, one in zip(
            _aligned([(m.name, *m.cells) for m in measures]), measures, strict=True
        ):
            lines.append(f"{line} ({one.remark})" if one.remark else line)
        lines += [_wrapped(f"  {remark}") for remark in caveats(self)]
        for listing in listings(self, _PRINTED_ROWS):
            lines += [f"{listing.title}:", *_aligned([listing.header, *listing.rows])]
        return "\n".join(lines)


class Measure(NamedTuple):
    """A line of a table, with a cell for Z and one for the held-out set if there is one."""

    name: str
    cells: list[str]
    remark: str = ""


class Listing(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    numeric: range  # the columns that hold numbers


def _measure(
    found: Comparison, name: str, cell: Callable[[Comparison], str], remark: str = ""
) -> Measure:
    return Measure(name, [cell(one) for one in (found, found.held_out) if one], remark)


def _number(value: float | None, style: str = ".4f") -> str:
    return "-" if value is None else f"{value:z{style}}"


def blame(found: Comparison) -> Iterator[Measure]:
    """The parts of the gap, and then those of the excess."""
    width = f"optimum in {dimensions(found.optimum.dim)}"
    proof = "" if found.optimum.certified_in_dim else "against an uncertified optimum"
    culprit = "the encoder" if found.placed and not found.held_out else "training"
    yield _measure(found, "from the objective", lambda one: nats(one.gap))
    yield _measure(found, "from the dimension", lambda one: nats(one.dimension_cost), width)
    yield _measure(found, f"from {culprit}", lambda _: nats(found.excess), proof)
    if found.generalisation is not None:
        yield Measure("from generalisation", ["-", nats(found.generalisation)])
    if found.excess_from_spread is not None:
        yield _measure(found, "excess from spread", lambda one: _number(one.excess_from_spread))
        placement = "excess from placement"
        yield _measure(found, placement, lambda one: _number(one.excess_from_placement))


def agreement(found: Comparison) -> Iterator[Measure]:
    """The measures of shape. Those that would mislead are left out."""

    def beside(name: str, field: str, other: str, style: str = ".4f") -> Measure:
        def cell(one: Comparison) -> str:
            value, level = getattr(one, field), getattr(one, f"{other}_{field}")
            return "-" if value is None else f"{value:z{style}} ({other} {_number(level, style)})"

        return _measure(found, name, cell)

    if found.accuracy is not None:
        rule = "by the nearest class mean"
        yield _measure(found, "accuracy", lambda one: _number(one.accuracy, ".1%"), rule)
    if found.modality_gap is not None:
        if found.similarity_r2 is not None:
            yield beside("similarity r²", "similarity_r2", "chance")
        if found.shape_is_pinned:
            yield Measure("Procrustes r²", [_number(found.procrustes_r2)], "one rotation for both")
            yield beside("modality gap", "modality_gap", "predicted")
        else:
            yield Measure("modality gap", [_number(found.modality_gap)])
    elif found.procrustes_r2 is not None:
        yield beside("similarity r²", "similarity_r2", "chance")
        yield beside("Procrustes r²", "procrustes_r2", "chance")
        if found.class_mean_r2 is not None:
            yield beside("class means' r²", "class_mean_r2", "chance")
    if found.modality_gap is None and has_classes(found.target.weights):
        yield beside("within-class spread", "within_class_spread", "predicted")
    yield beside("effective rank", "effective_rank", "predicted", ".2f")
    yield _measure(found, "best temperature", lambda one: _temperature(one.best_temperature))


def _temperature(value: float | None) -> str:
    words = {None: "-", 0.0: "the lower the better", math.inf: "the higher the better"}
    return words.get(value) or f"{value:.3g}"


def caveats(found: Comparison) -> Iterator[str]:
    """What a reader must know of the numbers, in sentences."""
    optimum = found.optimum
    if not optimum.certified:
        yield f"{interval_text(optimum).capitalize()}."
    if found.modality_gap is not None:
        yield from _tower_caveats(found)
        return
    if not found.predicted_effective_rank:
        yield "Each r² is undefined, as the optimum is constant."
    elif found.procrustes_r2 is None:
        yield (
            "The shape is not pinned: many unlike shapes are as good as this optimum, so an r² "
            "against it says nothing. Judge by the excess."
        )
    elif found.procrustes_r2 < tolerances.ALIKE and found.excess < negligible(found) / 5:
        yield (
            "The loss is flat here: Z is nearly as good as the optimum with another shape, so "
            "the low r² is no fault."
        )
    if found.nearest_procrustes_r2 is not None and found.nearest_similarity_r2 is not None:
        yield (
            f"Against the nearest optimum, which descent reaches from Z, the two r² are "
            f"{found.nearest_similarity_r2:.4f} and {found.nearest_procrustes_r2:.4f}."
        )
    if found.worst_samples is None:
        yield (
            "There are too many samples to score each one. To list the worst, compare up to "
            f"{math.isqrt(limits.EXACT_PAIRS):,} of them, with their labels."
        )
    elif found.by_sample is None:
        yield "The excess of each class or range is estimated from some of its samples."


def _tower_caveats(found: Comparison) -> Iterator[str]:
    if not fixes_cosines(found.optimum):
        yield "The modality gap and both r² have no target, as unlike shapes may be as good here."
    elif not found.shape_is_pinned:
        yield (
            "The modality gap and the Procrustes r² have no target, as only the cosines between "
            "the towers are fixed."
        )
    if found.worst_queries is None:
        yield "There are too many pairs to score each query. To list the worst, compare a part."


def listings(found: Comparison, most: int) -> Iterator[Listing]:
    """The classes, ranges and samples that carry the excess, of the held-out set if any."""
    last, which = found.held_out or found, "held-out " * bool(found.held_out)
    if last.by_class and (last.by_class[0].excess or 0) >= _VISIBLE:
        trained = {_key(row): row.excess for row in found.by_class or ()}
        header = "class", "samples", "excess", "in training", "spread", "cosine", "predicted"
        rows = [
            (
                short_label(row.label),
                f"{row.samples:,}",
                *map(_number, (row.excess, trained.get(_key(row)), row.spread)),
                *(_number(cosine, ".2f") for cosine in (row.rival_cosine, row.predicted_cosine)),
                "-" if row.rival_cosine is None else short_label(row.rival),
            )
            for row in last.by_class[:most]
        ]
        table = [row if which else row[:3] + row[4:] for row in [(*header, "rival"), *rows]]
        title = f"{which}classes with the largest excess"
        yield Listing(title, table[0], table[1:], range(1, len(table[0]) - 1))
    if last.by_range and max(abs(part.excess or 0) for part in last.by_range) >= _VISIBLE:
        yield _ranges(last.by_range, which, most)
    for one, name in ((found, "training " * bool(which)), (found.held_out, which)):
        if one and (samples := _outliers(one)[:most]):
            yield _samples(samples, name)
    if queries := [one for one in found.worst_queries or () if one.excess >= _VISIBLE][:most]:
        yield _queries(queries, found.optimum.problem.tower_weights.direction == "columns")


def _key(row: ClassExcess) -> str:
    return repr(row.label)  # A label that is a vector is a list, which has no hash.


def _ranges(ranges: Sequence[RangeExcess], which: str, most: int) -> Listing:
    several = ranges[-1].column > 0
    if several:
        ranges = sorted(ranges, key=lambda part: -(part.excess or 0))[: 2 * most]
    rows: list[tuple[str, ...]] = [
        (
            f"column {part.column}: " * several + f"{part.low:.6g} to {part.high:.6g}",
            f"{part.samples:,}",
            _number(part.excess),
        )
        for part in ranges
    ]
    title = "ranges of the labels with the largest excess" if several else "excess along the label"
    return Listing(which + title, ("label", "samples", "excess"), rows, range(1, 3))


def negligible(found: Comparison) -> float:
    """The nats up to which a part of this loss is too small to act on."""
    return tolerances.SMALL_GAP * found.target.collapsed_gap + tolerances.CERTIFIED


def _outliers(found: Comparison) -> list[SampleExcess]:
    least = max(found.excess, 0) + negligible(found)
    return [sample for sample in found.worst_samples or () if sample.excess > least]


def _samples(samples: Sequence[SampleExcess], which: str) -> Listing:
    header = "row" if samples[0].id is None else "id", "excess", "label", "nearest class"
    rows = [
        (short_label(one.id or one.row), _number(one.excess), *map(short_label, one[2::2]))
        for one in samples
    ]
    columns = 3 if samples[0].nearest is None else 4
    title = f"{which}samples with the largest excess, whose labels are worth checking"
    return Listing(title, header[:columns], [row[:columns] for row in rows], range(1, 2))


def _queries(queries: Sequence[QueryExcess], are_columns: bool) -> Listing:
    own, other = ("document", "query") if are_columns else ("query", "document")
    rows: list[tuple[str, ...]] = [
        (
            short_label(one.id or one.row),
            _number(one.excess),
            short_label(one.rival_id or one.rival),
        )
        for one in queries
    ]
    title = f"{'documents' if are_columns else 'queries'} with the largest excess"
    by = "row" if queries[0].id is None else "id"
    return Listing(title, (f"{own} {by}", "excess", f"most overrated {other}"), rows, range(1, 2))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
