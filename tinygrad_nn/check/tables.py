"""Reports that show themselves as text in a terminal and as HTML in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import NamedTuple

from .spelling import printable


class Table(NamedTuple):
    """Rows of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    def __str__(self) -> str:
        header, *body = ([*map(printable, row)] for row in (self.header, *self.rows))
        widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
        rows = (header, ["-" * width for width in widths], *body)
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *lines] if self.title else lines)

    def as_html(self) -> str:
        """The table as an HTML element."""

        def line(tag: str, cells: Sequence[str]) -> str:
            inner = "".join(
                f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells
            )
            return f"<tr>{inner}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        head = (
            f"<caption>{html.escape(self.title)}</caption><thead>{line('th', self.header)}</thead>"
        )
        return f"<table>{head}<tbody>{body}</tbody></table>"


class Printable:
    """A report made of paragraphs and tables."""

    def blocks(self) -> list[str | Table]:
        """The paragraphs and tables, in order."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable("\n\n".join(map(str, self.blocks())))

    def _repr_html_(self) -> str:
        parts = (
            block.as_html()
            if isinstance(block, Table)
            else f'<p style="white-space:pre-wrap">{html.escape(block)}</p>'
            for block in self.blocks()
        )
        return f"<div>{''.join(parts)}</div>"


def subscript(index: Sequence[int] | None) -> str:
    """An index as it is written after a name; nothing for a scalar."""
    return str(list(index)) if index else ""
