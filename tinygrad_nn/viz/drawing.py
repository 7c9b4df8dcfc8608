"""A finished picture, and the forms in which it is shown and saved."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphviz

from ..files import write_whole
from ..nn.checks import whole
from . import colors, layout
from .page import framed
from .text import FONT, FONT_SIZE

_SHARP_DPI, _LEGIBLE_DPI = 192, 48
_MOST_PIXELS, _LONGEST_SIDE = 64e6, 32000  # Cairo's limit is 32,767


def layouts(direction: str | None) -> list[str]:
    """The directions in which a page holds its picture. Left free, it also suits a phone."""
    return ["LR", "TB"] if direction is None else [direction]


def new_dot(name: str) -> Any:
    """An empty graph with the paper and the font that all drawings share."""
    font = {"fontname": FONT, "fontsize": str(FONT_SIZE), "fontcolor": colors.INK}
    paper = {"bgcolor": colors.PAPER, "pad": "0.15", "class": name}
    return graphviz.Digraph(name, graph_attr=font | paper, node_attr=font, edge_attr=font)


class Drawing:
    """What `tn.draw` returns. It shows itself in a notebook.

    `dot` is a `graphviz.Digraph`. Changes to it appear in the SVG, PNG and PDF.
    """

    def __init__(self, dot: Any, about: str, page: Callable[[], str]) -> None:
        self.dot = dot
        self._about, self._page = about, functools.cache(page)
        self._rendered = ("", "")

    @property
    def svg(self) -> str:
        """The picture as an SVG document."""
        source = self.dot.source
        if self._rendered[0] != source:
            self._rendered = source, layout.svg(source)
        return self._rendered[1]

    @property
    def html(self) -> str:
        """A page that needs no other file, and steps through the forward and backward passes."""
        return self._page()

    def replay(self, height: int = 600) -> Replay:
        """That page, to show in a notebook: end a cell with it. `height` is in pixels."""
        return Replay(self.html, self._about, whole("height", height))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .svg, .png, .pdf, .dot or .html file. On an error, nothing is written."""
        formats: dict[str, Callable[[], bytes]] = {
            ".svg": lambda: self.svg.encode(),
            ".png": self._png,
            ".pdf": lambda: layout.render(self.dot.source, "pdf"),
            ".dot": lambda: self.dot.source.encode(),
            ".html": lambda: self.html.encode(),
        }
        suffix = Path(path).suffix.lower()
        if suffix not in formats:
            raise ValueError(
                f"cannot tell the format of {os.fspath(path)!r}; end the name in one of "
                + ", ".join(formats)
            )
        write_whole(path, formats[suffix]())

    def _png(self) -> bytes:
        size = re.search(r'width="([\d.]+)pt" height="([\d.]+)pt"', self.svg)
        assert size is not None
        width, height = (float(points) / 72 for points in size.groups())
        most = min(_LONGEST_SIDE / max(width, height), math.sqrt(_MOST_PIXELS / (width * height)))
        if most < _LEGIBLE_DPI:
            raise ValueError(
                f"the picture is {width:.0f} by {height:.0f} inches, too large for a legible PNG. "
                "Save it as .svg, .pdf or .html, or draw less of it with depth= or last="
            )
        return layout.render(self.dot.source, "png", f"dpi={min(_SHARP_DPI, int(most))}")

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Drawing of {self._about}; write it to a file with .save('picture.svg')>"


class Replay:
    """What `Drawing.replay` returns. It shows itself in a notebook."""

    def __init__(self, html: str, about: str, height: int) -> None:
        self._html, self._about, self._height = html, about, height

    def _repr_html_(self) -> str:
        return framed(self._html, f"Replay of {self._about}", self._height)

    def __repr__(self) -> str:
        return f"<Replay of {self._about}; outside a notebook, use drawing.save('replay.html')>"
