"""The page that replays a computation step by step."""

from __future__ import annotations

import html
import json
from dataclasses import asdict, dataclass, field
from importlib import resources
from string import Template
from typing import TypeAlias

import numpy as np

from ..autograd.ops import Array
from . import text

HOW_TO_STEP = "Step with the buttons or the arrow keys. Drag to pan, and scroll to zoom."

Term: TypeAlias = str | list[str]  # a list is the lines of an array, and is drawn in brackets


def block(value: Array) -> Term:
    """A value as one term of an equation."""
    if not np.ndim(value):
        return text.number(value)
    if not text.is_small(value):
        return [f"shape {np.shape(value)}", *text.numbers(value)]
    if np.ndim(value) > 2:
        return "\n".join(text.numbers(value))
    return ["  ".join(row) for row in text.aligned(np.atleast_2d(value))]


@dataclass
class Step:
    """One step of a replay. Parts of the picture are named by their ids in the SVG."""

    phase: str  # "start", "forward" or "backward"
    title: str
    equations: list[list[Term]] = field(default_factory=list)  # each is a row of terms
    lit: list[str] = field(default_factory=list)  # the middle one is kept in view
    near: list[str] = field(default_factory=list)  # what else takes part
    reveals: list[str] = field(default_factory=list)  # cells that are blank until this step


def page(title: str, svg: str, steps: list[Step]) -> str:
    """The whole page, with its picture and its script inside."""
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    # With no < in it, the data cannot close its script element.
    data = json.dumps(list(map(asdict, steps)), ensure_ascii=False).replace("<", "\\u003c")
    return template.substitute(title=html.escape(title), svg=svg, steps=data)
