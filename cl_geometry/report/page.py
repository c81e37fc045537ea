"""An HTML page that needs no other file. It is built as a tree, so that text stays text."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Self
from xml.etree.ElementTree import Element, SubElement, tostring

from matplotlib import style
from matplotlib.figure import Figure

from cl_geometry.base.display import Block, add, add_html

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_DOTS_PER_INCH = 140


class Page:
    def __init__(self, title: str) -> None:
        self._root = Element("html", lang="en")
        head = add(self._root, "head")
        SubElement(head, "meta", charset="utf-8")
        SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
        SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        SubElement(head, "link", rel="icon", href="data:,")
        add(head, "title", title)
        add(head, "style", resources.files(__package__).joinpath("page.css").read_text("utf-8"))
        self.body = add(add(self._root, "body"), "main")

    @classmethod
    def titled(cls, title: str, about: str, gist: str) -> Self:
        """Start a page. ``gist`` follows the title in the browser's tab."""
        page = cls(f"{title}: {gist}")
        add(page.body, "h1", title)
        add(page.body, "p", about, "quiet")
        return page

    def heading(self, text: str) -> None:
        add(self.body, "h2", text)

    def show(self, *blocks: Block) -> None:
        add_html(self.body, blocks, heading="h2")

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.heading("Notes on the input")
            listing = add(self.body, "ul")
            for note in notes:
                add(listing, "li", note)

    def figure(
        self,
        caption: str,
        panels: int,
        draw: Callable[..., object],
        size: tuple[float, float] | None = None,
    ) -> None:
        """``draw`` is given one axes, or several in a row. The picture is pixels, not markup."""
        picture, size = io.BytesIO(), size or (5.4 if panels == 1 else 9.6, 4.2)
        with style.context("default"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|.*does not support|.*constrained_layout")
            figure = Figure(figsize=size, layout="constrained")
            draw(figure.subplots(1, panels))
            figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH)
        holder = add(self.body, "figure", kind="narrow" if size[0] < 6.5 else None)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        SubElement(holder, "img", src=source, alt=caption.partition(".")[0])
        add(holder, "figcaption", caption)

    def content(self) -> bytes:
        html = tostring(self._root, "unicode", method="html")
        return f"<!DOCTYPE html>\n{html}\n".encode(errors="backslashreplace")
