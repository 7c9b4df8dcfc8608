"""The page that replays a computation step by step."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from string import Template
from typing import Any

from . import colors


@dataclass
class Step:
    """One step of a replay. Parts of the picture are named by their ids in the SVG."""

    phase: str  # "start", "forward" or "backward"
    title: str
    equations: list[str] = field(default_factory=list)  # from `mathml.equation`
    notes: list[str] = field(default_factory=list)  # plain sentences, which follow the equations
    lead: str = ""  # and one that comes before them
    lit: list[str] = field(default_factory=list)  # kept in view
    near: list[str] = field(default_factory=list)  # what else takes part
    reveals: list[str] = field(default_factory=list)  # cells that are blank until this step
    running: dict[str, list[str]] = field(default_factory=dict)  # what such a cell holds meanwhile
    gradients: int = 0  # the layer of a net whose edges show ∂C/∂w in place of w


def page(title: str, pictures: Sequence[str], steps: list[Step], **more: Any) -> str:
    """The whole page. Of `pictures`, layouts of one drawing, it shows the one that fits best."""
    files = resources.files(__package__)
    inks = {name: getattr(colors, name) for name in ("BLUE", "VERMILION", "LINE", "ALARM")}
    filled = [{key: value for key, value in vars(step).items() if value} for step in steps]
    return Template(files.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        picture=pictures[0],
        others="".join(pictures[1:]),
        data=as_script({"steps": filled, "colors": inks, **more}),
        script=files.joinpath("page.js").read_text("utf-8"),
    )


def as_script(data: Any) -> str:
    """JSON that cannot close the script element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return text.replace("</", "<\\/").replace("<!", "\\u003c!")


def framed(page: str, title: str, height: int = 600) -> str:
    """`page` for a notebook, in a frame that keeps its styles and its keys to itself."""
    return (
        f'<div><iframe srcdoc="{html.escape(page)}" title="{html.escape(title)}" width="100%" '
        f'height="{height}" allow="fullscreen" style="border: 1px solid {colors.FRAME}; '
        'box-sizing: border-box"></iframe></div>'
    )
