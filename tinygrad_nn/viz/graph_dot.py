"""The look of a computation graph, in Graphviz's DOT language."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any, TypeAlias

import graphviz
import numpy as np

from ..autograd.ops import Array, flat_results
from . import colors, text
from .arrange import Arrangement
from .calls import Call
from .diagram import Box, Diagram, Item, Kind
from .drawing import new_dot
from .text import cell

_BLOCK = {"style": "filled", "shape": "box3d", "margin": "0.14,0.1"}
# For each kind of box: its words in the legend, its fill, its line and its outline.
_LOOKS: dict[Kind, tuple[str, str, str, dict[str, str]]] = {
    "input": ("input", colors.PALE_BLUE, colors.BLUE, {"style": "filled,rounded"}),
    "parameter": ("parameter", colors.PALE_GREEN, colors.GREEN, {"style": "filled"}),
    "constant": ("constant", colors.PALE_GREY, colors.LINE, {"style": "filled,dashed"}),
    "earlier": ("graph not shown", colors.PAPER, colors.LINE, {"style": "filled,rounded,dashed"}),
    "op": ("op", colors.PAPER, colors.LINE, {"style": "filled,rounded"}),
    "module": ("module", colors.PALE_PURPLE, colors.INK, _BLOCK),
    "result": ("result", colors.PALE_ORANGE, colors.GRADIENT, {"style": "filled,rounded,bold"}),
}
_MOST_OUTPUTS = 4  # shown in the box of a folded module
LARGE = 150  # boxes; beyond this, the layout trades polish for speed
Running: TypeAlias = Mapping[Item, list[list[str]]]


def graph_dot(
    diagram: Diagram,
    gradients: Mapping[Item, Array],
    direction: str,
    running: Running | None = None,
) -> Any:
    """The picture of `diagram`, showing `gradients`, with room for a replay's `running` totals."""
    arrangement = Arrangement(diagram)
    dot = new_dot("computation")
    dot.attr(rankdir=direction, nodesep="0.28", ranksep="0.36", newrank="true")
    dot.attr(label=_legend(diagram, bool(arrangement.tagged)), labelloc="b")
    dot.attr("node", shape="box", margin="0.09,0.05", width="0", height="0")
    dot.attr("edge", color=colors.LINE, arrowsize="0.7", penwidth="1.2")
    if len(diagram.boxes) > LARGE:
        dot.attr(nslimit="1", nslimit1="4", mclimit="0.2", remincross="false", splines="polyline")

    frames = _Frames(dot, direction)
    for box in diagram.boxes:
        _, fill, line, outline = _LOOKS[box.kind]
        content = _content(box, gradients, running or {})
        frames[box.call].node(box.id, content, id=box.id, fillcolor=fill, color=line, **outline)
    beside = arrangement.beside
    for index, (item, box) in enumerate(diagram.edges()):
        source = diagram.box_of[item]
        tail = source.id
        if index in arrangement.tagged:
            tail, (_, fill, line, _) = f"again{index}", _LOOKS[source.kind]
            content = text.label([cell(f"↪ {item.name}", size=10)], padding=0)
            frames[box.call].node(
                tail, content, id=tail, style="filled", fillcolor=fill, color=line
            )
        look = {"id": edge_id(index), "style": "solid" if item.needs_gradient else "dashed"}
        if source.is_computed and tail == source.id:
            look["weight"] = "4"  # keeps the main line straight; leaves make way for it
        if index in arrangement.stretched:
            look["minlen"] = "2"
        if index not in beside:
            dot.edge(tail, box.id, **look)
        elif beside[index]:  # within a column, Graphviz puts every tail on the first side
            dot.edge(box.id, tail, minlen="0", dir="back", **look)
        else:
            dot.edge(tail, box.id, minlen="0", **look)
    frames.close()
    return dot


def edge_id(index: int) -> str:
    """The id in the SVG of an edge, by its place in `Diagram.edges()`."""
    return f"edge{index}"


class _Frames:
    """A nested cluster for each call of a module."""

    def __init__(self, dot: Any, direction: str) -> None:
        self.dot = dot
        self.justify = "c" if direction in ("LR", "RL") else "l"  # away from where edges enter
        self.clusters: dict[Call, Any] = {}

    def __getitem__(self, call: Call) -> Any:
        for inner in call.chain[1:]:
            if inner not in self.clusters:
                cluster = self.clusters[inner] = graphviz.Digraph(f"cluster{len(self.clusters)}")
                cluster.attr(
                    id=cluster.name,
                    label=text.label([cell(inner.title, colors.FAINT, "b")]),
                    labelloc="t",
                    labeljust=self.justify,
                    style="filled,rounded",
                    fillcolor=colors.PANELS[(inner.level - 1) % 2],
                    color=colors.FRAME,
                    margin="10",
                )
        return self.clusters.get(call, self.dot)

    def close(self) -> None:
        """Put each cluster into its outer one. A subgraph is copied, so the deepest go first."""
        for call in sorted(self.clusters, key=lambda call: -call.level):
            assert call.outer is not None
            self[call.outer].subgraph(self.clusters[call])


def _content(box: Box, gradients: Mapping[Item, Array], running: Running) -> str:
    title, items = box.title(), box.items[:_MOST_OUTPUTS]
    notes = textwrap.wrap(text.printable(box.note, 400), 44)
    if len(box.items) > len(items):
        notes.append(f"{len(items)} of {len(box.items):,} outputs shown")
    rows = [cell(title, style="b", colspan=2)]
    if notes:
        rows.append(cell(notes, colors.FAINT, "i", 10, colspan=2))
    # The numbers take all the spare width, so that they stay beside their headings.
    margin = text.room(["value ", *(f"{item.name} " for item in items if box.folded)])
    spare = text.room([title, *notes]) - margin

    def add(heading: str, lines: list[str], look: dict[str, Any], **more: Any) -> None:
        content = cell(lines, **{"least": spare, **look, **more})
        rows.append(cell(heading, colors.FAINT, least=margin) + content)

    for item in items:
        if shape := text.shape(item.value):
            add("shape" if np.ndim(item.value) else "dtype", [shape], {"color": colors.FAINT})
        heading = item.name if box.folded else "value"
        add(heading, *_numbers(item.value, colors.INK), id=f"value_{item.id}")
        if item.needs_gradient:
            lines, look = _gradient(flat_results(gradients.get(item)))
            if totals := running.get(item):
                look["least"] = max(spare, *map(text.room, totals))
                lines += [" "] * (max(map(len, totals)) - len(lines))
            add("grad", lines, look, id=f"grad_{item.id}")
    return text.label(rows, padding=1)


def _numbers(value: Array, color: str) -> tuple[list[str], dict[str, Any]]:
    """The lines of a value and their look, which stands out if any number is NaN or infinite."""
    alarm = {"color": colors.PAPER, "style": "b", "bgcolor": colors.ALARM}
    return text.numbers(value), {"color": color} if np.isfinite(value).all() else alarm


def _gradient(gradient: Array) -> tuple[list[str], dict[str, Any]]:
    if gradient is None:
        return ["not computed"], {"color": colors.FAINT, "style": "i"}
    if np.size(gradient) and not np.any(gradient):
        look = {"color": colors.INK, "style": "b", "bgcolor": colors.ZERO}
        return ["all 0" if np.ndim(gradient) else "0"], look
    return _numbers(gradient, colors.GRADIENT)


def _legend(diagram: Diagram, has_tags: bool) -> str:
    present = {box.kind for box in diagram.boxes}
    keys = []
    for kind, (words, fill, line, outline) in _LOOKS.items():
        if kind in present:
            style = "dashed" if "dashed" in outline["style"] else "solid"
            keys.append(
                f'<td bgcolor="{fill}" color="{line}" style="{style}" border="1" width="14"></td>'
            )
            keys.append(cell(f"{words} ", colors.FAINT, size=10))
    if not all(item.needs_gradient for item, _ in diagram.edges()):
        keys.append(cell("╌╌ carries no gradient ", colors.FAINT, size=10))
    if has_tags:
        keys.append(cell("↪ drawn elsewhere ", colors.FAINT, size=10))
    keys += [cell(diagram.note, colors.INK, "i", 10)] * bool(diagram.note)
    return text.label(['<td height="4"></td>', "".join(keys)], spacing=4, padding=1)
