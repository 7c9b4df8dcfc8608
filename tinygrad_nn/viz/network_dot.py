"""The textbook picture of a net: neurons in columns, at places that we fix ourselves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..autograd.ops import Array
from . import colors, text
from .drawing import new_dot
from .network import Network
from .text import cell, number

MOST_WEIGHTS = 20_000
_PORTS = {"LR": ("e", "w"), "RL": ("w", "e"), "TB": ("s", "n"), "BT": ("n", "s")}
_ANNOTATED = 4  # a net with no layer wider than this has its weights and biases written in


def shown(width: int, most: int) -> list[int | None]:
    """The neurons of a layer that are drawn. None stands for those that are left out."""
    if width <= most:
        return list(range(width))
    return [*range((most + 1) // 2), None, *range(width - most // 2, width)]


def neuron_id(column: int, index: int) -> str:
    """The id in the SVG of a neuron. Column 0 holds the inputs."""
    return f"neuron{column}_{index}"


def weights(network: Network, column: int, most: int) -> Iterator[tuple[str, int, int]]:
    """The id, row and column of each weight that is drawn into a column of neurons."""
    before, width = network.widths[column - 1 : column + 1]
    for j in shown(width, most):
        for k in shown(before, most):
            if j is not None and k is not None:
                yield f"weight{column}_{j}_{k}", j, k


def network_dot(network: Network, most: int, direction: str) -> Any:
    """The picture of `network`, with at most `most` neurons of each layer."""
    drawn = np.minimum(network.widths, most)
    if (total := int(drawn[:-1] @ drawn[1:])) > MOST_WEIGHTS:
        raise ValueError(
            f"the diagram would have {total:,} weights, and holds at most {MOST_WEIGHTS:,}. "
            f"Pass a smaller number than neurons={most}"
        )
    sheet = _Sheet(network, most, direction)
    for column in range(len(network.widths)):
        sheet.add_neurons(column)
        if column:
            sheet.add_weights(column)
    return sheet.dot


class _Sheet:
    """Lengths are in points. A place is given by column, and by row from the middle."""

    def __init__(self, network: Network, most: int, direction: str) -> None:
        self.network, self.most, self.direction = network, most, direction
        self.is_annotated = max(network.widths) <= min(_ANNOTATED, most)
        self.is_upright = direction in ("LR", "RL")
        # A neuron's size, wide and high. In a wide layer, one with numbers is a
        # pill, which is flatter than the circle that would hold them.
        self.size = (34.0, 34.0)
        if self.is_annotated:
            self.size = (84, 84) if network.y is None else (98, 98)
        elif network.x is not None:
            self.size = (96 + 6 * len(str(max(network.widths))), 36)
        along, self.across = self.size if self.is_upright else self.size[::-1]
        self.row_gap = self.across + (22 if self.is_annotated else 10)
        self.rows = max(len(shown(width, most)) for width in network.widths)
        self.span = max(160, (0.6 if self.is_annotated else 0.3) * self.rows * self.row_gap)
        self.column_gap = along + self.span
        if self.is_annotated and not self.is_upright:
            # The weights then stand side by side, a fifth of a row apart.
            tags = [number(w, 2) for layer in network.layers for w in layer.weight.flat]
            self.row_gap = 5 * (text.room(tags, 10) + 8)
        sizes = [abs(self._drawn_weights(column)) for column in range(1, len(network.widths))]
        self.largest = max(float(w.max(initial=0, where=np.isfinite(w))) for w in sizes)

        self.dot = new_dot("network")
        self.dot.attr(layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
        self.dot.attr(label=self._legend(), labelloc="b")
        self.dot.attr("node", shape="plain")
        # Edges fan out from one point, so that none runs under a neighbouring neuron.
        tail, head = _PORTS[direction]
        self.dot.attr("edge", arrowhead="none", tailport=tail, headport=head)

    def _drawn_weights(self, column: int) -> Array:
        weight = self.network.layers[column - 1].weight
        return np.array([weight[j, k] for _, j, k in weights(self.network, column, self.most)])

    def _place(self, column: float, row: float) -> str:
        along, across = column * self.column_gap, row * self.row_gap
        along = -along if self.direction in ("RL", "TB") else along
        return f"{along:.1f},{-across:.1f}!" if self.is_upright else f"{across:.1f},{along:.1f}!"

    def _row(self, column: int, index: int | None) -> float:
        indices = shown(self.network.widths[column], self.most)
        return indices.index(index) - (len(indices) - 1) / 2

    def add_neurons(self, column: int) -> None:
        widths = self.network.widths
        layer = self.network.layers[column - 1]
        name = text.printable(layer.path, 18) if column else "input"
        kind = f" × {text.printable(layer.phi_name, 14)}" if column else ""
        heading = [_centred(name, style="b"), _centred(f"{widths[column]}{kind}", colors.FAINT)]
        clearance = (self.across / 2 + (26 if self.is_upright else 80)) / self.row_gap
        top = -(self.rows - 1) / 2 - clearance
        self.dot.node(
            f"heading{column}", text.label(heading, padding=0), pos=self._place(column, top)
        )

        fill, line = (colors.PAPER, colors.INK) if column else (colors.PALE_BLUE, colors.BLUE)
        if column == len(widths) - 1:
            fill, line = colors.PALE_ORANGE, colors.GRADIENT
        width, height = (f"{points / 72:.3f}" for points in self.size)
        look = {"shape": "circle", "style": "filled"}
        if width != height:
            look = {"shape": "box", "style": "filled,rounded"}
        look |= {"fixedsize": "true", "margin": "0", "width": width, "height": height}
        look |= {"penwidth": "1.3", "fillcolor": fill, "color": line}
        for index in shown(widths[column], self.most):
            place = self._place(column, self._row(column, index))
            if index is None:
                dots = _centred("⋮" if self.is_upright else "…", style="b", size=20)
                self.dot.node(f"gap{column}", text.label([dots], padding=0), pos=place)
            else:
                name = neuron_id(column, index)
                self.dot.node(name, self._content(column, index), id=name, pos=place, **look)

    def _content(self, column: int, index: int) -> str:
        network, layer = self.network, self.network.layers[column - 1]
        rows = []
        if self.is_annotated and not column and network.x is None:
            rows.append(_centred(f"x[{index}]"))
        elif self.is_annotated and column and layer.bias is not None:
            rows.append(_entry("b", layer.bias[index], colors.FAINT))
        if network.x is not None:
            symbol, values = ("a", layer.a) if column else ("x", network.x)
            rows.append(_entry(symbol, values[index], colors.INK, id=f"a{column}_{index}"))
        if column and layer.delta is not None:
            rows.append(_entry("δ", layer.delta[index], colors.GRADIENT, id=f"d{column}_{index}"))
        if not self.is_annotated:
            # Numbers take the same room in every pill, so that they line up.
            place = _centred(str(index), colors.FAINT, size=9, valign="middle")
            rows = [place + f'<td width="84">{text.table(rows, padding=0)}</td>' if rows else place]
        return text.label(rows, padding=0) if rows else ""

    def add_weights(self, column: int) -> None:
        for name, j, k in weights(self.network, column, self.most):
            weight = float(self.network.layers[column - 1].weight[j, k])
            color, style = (colors.BLUE, "solid") if weight > 0 else (colors.VERMILION, "dashed")
            if weight == 0 or not np.isfinite(weight):
                color, style = (colors.ALARM if weight else colors.LINE), "dotted"
            size = abs(weight) / (self.largest or 1) if np.isfinite(weight) else 1
            self.dot.edge(
                neuron_id(column - 1, k),
                neuron_id(column, j),
                id=name,
                color=f"{color}{round(130 + 125 * size):02x}",
                style=style,
                penwidth=f"{0.5 + (3.5 if self.is_annotated else 2.3) * size:.2f}",
            )
            if self.is_annotated:
                # A fifth of the way along, the edges from up to four neurons are evenly apart.
                row = 0.8 * self._row(column - 1, k) + 0.2 * self._row(column, j)
                ink = colors.GRADIENT if color == colors.VERMILION else color
                # The frame keeps a minus sign apart from the dashes of its edge.
                frame = {"shape": "box", "style": "filled,rounded", "fillcolor": colors.PAPER}
                frame |= {"color": color, "penwidth": "0.5", "margin": "0.03,0.015"}
                tag = text.label([_centred(number(weight, 2), ink, size=10)], padding=0)
                place = self._place(column - 0.5 - 0.3 * self.span / self.column_gap, row)
                frame |= {"id": f"{name}_tag", "width": "0", "height": "0"}
                self.dot.node(frame["id"], tag, pos=place, **frame)

    def _legend(self) -> str:
        keys = cell("━━ positive ", colors.BLUE, size=10) + cell(
            "╍╍ negative ", colors.GRADIENT, size=10
        )
        keys += cell(f"widest |w| = {number(self.largest, 3)}", colors.FAINT, size=10)
        rows = [_centred(" ", colspan=3, size=6), keys]
        if self.network.y is not None:
            target = " ".join(text.numbers(self.network.y))
            target = target if len(target) <= 40 else "the target"
            words = f"δ = ∂C/∂z, with C = {number(self.network.cost)} for y = {target}"
            rows.append(_centred(words, size=10, colspan=3))
        return text.label(rows, spacing=2)


def _centred(words: str, color: str = colors.INK, style: str = "", **attributes: Any) -> str:
    return cell(words, color, style, align="center", **attributes)


def _entry(symbol: str, value: Array, color: str, **attributes: Any) -> str:
    if not np.isfinite(value):
        color, attributes = colors.PAPER, {**attributes, "bgcolor": colors.ALARM}
    return _centred(f"{symbol} = {number(value, 3)}", color, size=10, **attributes)
