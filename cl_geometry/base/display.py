"""The one renderer: a result's sentences and tables as text, as Markdown and as HTML."""

import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, SubElement, tostring

from cl_geometry.base.spelling import printable

_LINE_WIDTH = 100


class Code(NamedTuple):
    """A call or a command. It has a line to itself and is never wrapped, so it can be pasted."""

    text: str


class Table(NamedTuple):
    """Rows of cells that are already text."""

    rows: Sequence[Sequence[str]]
    numeric: Container[int]  # the columns that are aligned to the right
    header: Sequence[str] = ()
    title: str = ""


Block: TypeAlias = str | Code | Table
"""A part of a result's description. A string is a paragraph."""


class Result(ABC):
    """A result that describes itself in blocks. It prints as text, and in a notebook as HTML."""

    @abstractmethod
    def _blocks(self) -> Iterable[Block]: ...

    def __repr__(self) -> str:
        return printable(as_text(self._blocks()))

    def _repr_html_(self) -> str:
        # Without these classes, a notebook would typeset a label with two dollar signs as TeX.
        root = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
        add_html(root, self._blocks(), heading="strong")
        return tostring(root, "unicode", method="html")


def as_text(blocks: Iterable[Block]) -> str:
    lines = []
    for block in blocks:
        if isinstance(block, Table):
            lines += [f"{block.title}:"] * bool(block.title) + _aligned(block)
        elif isinstance(block, Code):
            lines.append(f"  {block.text}")
        else:
            lines += _wrapped(block)
    return "\n".join(lines)


def _wrapped(paragraph: str) -> list[str]:
    """A relation such as τ ≤ 0.1 stays on one line, as its spaces are hidden from the wrapping."""
    joined = re.sub(" ([≤≥=]) ", "\0\\1\0", paragraph)
    lines = textwrap.wrap(joined, _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _aligned(table: Table) -> list[str]:
    rows = [table.header, *table.rows] if table.header else table.rows
    columns = []
    for place, column in enumerate(zip(*rows, strict=True)):
        pad, width = str.rjust if place in table.numeric else str.ljust, max(map(len, column))
        columns.append([pad(cell, width) for cell in column])
    return ["  ".join(["", *row]).rstrip() for row in zip(*columns, strict=True)]


def as_markdown(table: Table) -> str:
    rows = table.header, ["---"] * len(table.header), *table.rows
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )


def add_html(parent: Element, blocks: Iterable[Block], heading: str) -> None:
    """Add the blocks to a tree, in which a user's text stays text. ``heading`` tags a title."""
    for block in blocks:
        if isinstance(block, Table):
            if block.title:
                add(parent, heading, block.title)
            table = add(add(parent, "div", kind="scroll"), "table")
            rows = [("th", block.header)] * bool(block.header) + [("td", row) for row in block.rows]
            for tag, cells in rows:
                row = add(table, "tr")
                for place, text in enumerate(cells):
                    side = "right" if place in block.numeric else "left"
                    add(row, tag, text, side).set("style", f"text-align: {side}")
        elif isinstance(block, Code):
            add(add(parent, "p"), "code", block.text)
        else:
            add(parent, "p", block)


def add(parent: Element, tag: str, text: str = "", kind: str | None = None) -> Element:
    child = SubElement(parent, tag, {"class": kind} if kind else {})
    child.text = text
    return child


def number(value: float | None, style: str = ".4f") -> str:
    """Write a cell, with its standard error if it is an estimate, and with no sign on a zero."""
    if value is None or math.isnan(value):
        return "-"
    error = getattr(value, "standard_error", None)
    return f"{value:z{style}}" + ("" if error is None else f" ± {error:{style}}")


def signed(value: float) -> str:
    """Write a difference, whose sign shows either way."""
    return "-" if math.isnan(value) else f"{value:+z.4f}"
