"""What a ``Geometry`` says of itself, in print, in a notebook and in the report."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.display import Block, Code, Table, number
from cl_geometry.core.distance.verdict import dimensions

if TYPE_CHECKING:
    from cl_geometry.core.geometry.result import Geometry

IF_ALL_WERE_MET = "the loss if every weight were met"


def describe_geometry(geometry: "Geometry", suggestion: str | None) -> Iterator[Block]:
    """``suggestion`` is the geometry's, as the reader would write it."""
    yield f"{geometry.verdict}: {geometry.reason}"
    yield optimum_table(geometry)
    yield from remarks(geometry)
    yield from advice(geometry, suggestion)


def optimum_table(geometry: "Geometry") -> Table:
    proof = "certified" if geometry.certified else "not certified"
    if geometry.certified_in_dim and not geometry.certified:
        proof = "certified at this width"
    rows = [("optimum", geometry.loss, f"in {dimensions(geometry.dim)}, {proof}")]
    if not geometry.certified and geometry.solution.gap_bound > tolerances.CERTIFIED:
        rows.append(("lower bound", geometry.lower_bound, "no embedding of any width is below it"))
    rows.append(("entropic bound", geometry.entropic_bound, IF_ALL_WERE_MET))
    if share := geometry.relative_gap:
        size = (
            "small enough to ignore" if share < tolerances.SMALL_GAP else "large enough to matter"
        )
        percent = f"{share:.1%}" if share >= 5e-4 else "under 0.1%"
        size = (
            "small for free points"
            if geometry.solution.limited and share < tolerances.SMALL_GAP
            else size
        )
        rows.append(("gap", geometry.gap, f"a relative gap of {percent}, {size}"))
    return Table([(name, number(value), meaning) for name, value, meaning in rows], {1})


def remarks(geometry: "Geometry") -> Iterator[str]:
    yield f"Method: {geometry.method}."
    if not geometry.certified:
        yield interval_text(geometry)
    if geometry.solution.limited and geometry.relative_gap < tolerances.SMALL_GAP:
        yield free_points_text(geometry.dim)
    is_supcon = [factor.name for factor in geometry.weights.factors] == ["supcon"]
    is_uneven = np.ptp(geometry.weights.class_sizes) > 0  # as in the trials of docs/experiments.md
    if is_supcon and is_uneven and geometry.relative_gap >= tolerances.SMALL_GAP:
        yield "In trials with unequal classes, a lower τ gained as much accuracy as an epsilon did."


def free_points_text(dim: int) -> str:
    return (
        f"Free points lose little by having {dimensions(dim)}, but a real encoder may need more. "
        "Compare widths by their held-out scores."
    )


def advice(geometry: "Geometry", suggestion: str | None) -> Iterator[Block]:
    if geometry.advice:
        *others, last = (remedy.text for remedy in geometry.advice)
        options = f"{', '.join(others)}, or {last}" if others else last
        yield f"To make it realizable, use {options}. For example:"
        yield Code(suggestion or "")


def interval_text(geometry: "Geometry") -> str:
    """Describe the interval that the optimum lies in, with each proved end rounded outwards."""
    low = math.floor(1e4 * geometry.lower_bound_in_dim + 1e-6) / 1e4
    high = math.ceil(1e4 * geometry.upper_bound_in_dim - 1e-6) / 1e4
    ends = f"{low:.4f} and {high:.4f} (proved)"
    if geometry.upper_bound_in_dim >= geometry.problem.collapsed_loss and geometry.standard_error:
        ends = f"{low:.4f} and {geometry.loss:.4f} (estimated)"  # only collapse is proved
    return f"In {dimensions(geometry.dim)} the optimum lies between {ends}."
