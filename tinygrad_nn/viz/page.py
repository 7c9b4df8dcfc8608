"""The page that replays a computation step by step."""

from __future__ import annotations

import html
import json
from dataclasses import asdict, dataclass, field
from importlib import resources
from string import Template


@dataclass
class Step:
    """One step of a replay. Parts of the picture are named by their ids in the SVG."""

    phase: str  # "start", "forward" or "backward"
    title: str
    # Each equation is a row of terms. A term may have several lines, as a matrix does.
    equations: list[list[str]] = field(default_factory=list)
    lit: list[str] = field(default_factory=list)  # the first is kept in view
    near: list[str] = field(default_factory=list)  # what else takes part
    reveals: list[str] = field(default_factory=list)  # cells that are blank until this step


def page(title: str, svg: str, steps: list[Step]) -> str:
    """The whole page, with its picture and its script inside."""
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    # With no < in it, the data cannot close its script element.
    data = json.dumps(list(map(asdict, steps)), ensure_ascii=False).replace("<", "\\u003c")
    return template.substitute(title=html.escape(title), svg=svg, steps=data)
