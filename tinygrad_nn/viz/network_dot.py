"""The textbook picture of a net: neurons in columns, at places that we fix ourselves.

Each edge ends at a tag that holds its weight. A neuron's tags stand in a stack before it, in the
order of its row of W, so no other edge passes under one. Lengths are in points.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autograd.ops import Array
from . import colors, text
from .drawing import new_dot
from .network import Network
from .text import cell, input_name, number, shown

MOST_WEIGHTS = 20_000
MOST_TAGS = 40  # a net with no more weights than this in any layer has them written in
_PORTS = {"LR": ("e", "w"), "RL": ("w", "e"), "TB": ("s", "n"), "BT": ("n", "s")}
_TYPE, _LINE = 12, 14.5  # the size of the text, and the height of a line of it
_LONGEST = len("-0.000123")
_RULE: dict[str, Any] = {"border": 1, "sides": "R"}
_STUB = 24  # from a tag to its neuron

Factor: TypeAlias = tuple[int, str, tuple[int, ...]]  # a layer, one of its arrays, and an index


class Entry(NamedTuple):
    """A number in the picture: the product of some elements of the net's arrays."""

    id: str
    symbol: str
    color: str
    factors: list[Factor]


def array_of(network: Network, layer: int, field: str) -> Array:
    """A field of a layer, counted from 1. Layer 0 has only `a`, the sample."""
    return getattr(network.layers[layer - 1], field) if layer else network.x


def neuron_id(layer: int, index: int) -> str:
    """The id in the SVG of a neuron. Layer 0 holds the inputs."""
    return f"neuron{layer}_{index}"


class Plan:
    """What the picture of a net shows, with at most `most` neurons of each layer."""

    def __init__(self, network: Network, most: int, is_symbolic: bool = False) -> None:
        self.network, self.most, self.is_symbolic = network, most, is_symbolic
        if is_symbolic and max(self._counts()) > 16:
            self.most = min(most, 4)  # symbols are the whole point, so neurons make way for them
        if (total := sum(self._counts())) > MOST_WEIGHTS:
            raise ValueError(
                f"the diagram would have {total:,} weights, and holds at most {MOST_WEIGHTS:,}. "
                f"Pass a smaller number than neurons={most}"
            )
        self.has_tags = max(self._counts()) <= MOST_TAGS

    def _counts(self) -> list[int]:
        drawn = [min(width, self.most) for width in self.network.widths]
        return [a * b for a, b in itertools.pairwise(drawn)]

    def neurons(self, layer: int) -> list[int]:
        """The neurons of a layer that are drawn."""
        return [j for j in shown(self.network.widths[layer], self.most) if j is not None]

    def weights(self, layer: int) -> Iterator[tuple[str, int, int]]:
        """The id, row and column of each weight that is drawn into a layer."""
        for j, k in itertools.product(self.neurons(layer), self.neurons(layer - 1)):
            yield f"weight{layer}_{j}_{k}", j, k

    def edges(self, weight: str) -> list[str]:
        """The ids of a weight's edge, and of its part from the tag to the neuron."""
        return [weight, f"{weight}_end"][: 1 + self.has_tags]

    def in_neuron(self, layer: int, j: int) -> list[Entry]:
        """The numbers that a neuron shows."""
        fields = [(input_name(j), "a", colors.INK)]
        if layer:
            fields = [("b", "bias", colors.FAINT), ("θ", "threshold", colors.INK)] * self.has_tags
            fields += [("z", "z", colors.INK), ("a", "a", colors.INK)]
            fields += [("δ", "delta", colors.GRADIENT)]
        return [
            Entry(f"{field}{layer}_{j}", f"{symbol} = ", color, [(layer, field, (j,))])
            for symbol, field, color in fields
            if array_of(self.network, layer, field) is not None
        ]

    def in_tag(self, layer: int, j: int, k: int) -> list[Entry]:
        """A weight, and its gradient if there is a target."""
        weight = Entry(f"w{layer}_{j}_{k}", "", colors.INK, [(layer, "weight", (j, k))])
        return [weight] if self.network.y is None else [weight, self.gradient(layer, j, k)]

    def gradient(self, layer: int, j: int, k: int) -> Entry:
        """The gradient of a weight, by BP4."""
        factors: list[Factor] = [(layer, "delta", (j,)), (layer - 1, "a", (k,))]
        return Entry(f"gradient{layer}_{j}_{k}", "", colors.GRADIENT, factors)

    def value(self, entry: Entry) -> float:
        """An entry's number."""
        return math.prod(float(array_of(self.network, n, key)[at]) for n, key, at in entry.factors)


def network_dot(plan: Plan, direction: str, is_live: bool = False) -> Any:
    """The picture of a net. One that `is_live` has room for any numbers, which a page writes in."""
    return _Sheet(plan, direction, is_live).dot


class _Part(NamedTuple):
    label: str
    width: float
    height: float

    @property
    def in_cell(self) -> str:
        """The label as a cell of another."""
        return f"<td>{self.label[1:-1]}</td>"


class _Sheet:
    """A place is given along the flow of the data, and across it from the middle."""

    def __init__(self, plan: Plan, direction: str, is_live: bool) -> None:
        self.plan, self.network = plan, plan.network
        self.direction, self.is_live = direction, is_live
        self.is_upright = direction in ("LR", "RL")
        self.align = "left" if is_live else "center"  # Graphviz fixes where a text starts
        self.dot = new_dot("network")
        self.dot.attr(layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
        self.dot.attr("node", shape="plain")
        # Edges fan out from one point, so that none runs under a neighbouring neuron.
        tail, head = _PORTS[direction]
        self.dot.attr("edge", arrowhead="none", tailport=tail, headport=head)

        layers = range(len(self.network.widths))
        drawn = np.array([self._weight(n, j, k) for n in layers[1:] for _, j, k in plan.weights(n)])
        self.largest = float(abs(drawn).max(initial=0, where=np.isfinite(drawn)))
        self.neurons = [self._neurons(layer) for layer in layers]
        self.tags = [self._tags(layer) for layer in layers]
        self.breadth = max(self._pitch(layer) * len(self._rows(layer)) for layer in layers)
        along = 0.0
        for layer in layers:
            along = self._add_layer(layer, along)
            along += max(64, 0.26 * self.breadth)
        if not is_live:  # a page explains itself
            self.dot.attr(label=self._legend(), labelloc="b")

    def _weight(self, layer: int, j: int, k: int) -> float:
        return float(self.network.layers[layer - 1].weight[j, k])

    def _rows(self, layer: int) -> list[int | None]:
        return shown(self.network.widths[layer], self.plan.most)

    def _extent(self, parts: dict[Any, _Part]) -> tuple[float, float]:
        """The room that the largest of some parts takes, along and across."""
        width = max((part.width for part in parts.values()), default=0)
        height = max((part.height for part in parts.values()), default=0)
        return (width, height) if self.is_upright else (height, width)

    def _stack(self, layer: int) -> list[int | None]:
        """The inputs that have a tag before each neuron. None is the bias, as a symbol."""
        first = self.plan.neurons(layer)[0]
        return [k for j, k in self.tags[layer] if j == first]

    def _pitch(self, layer: int) -> float:
        """The least distance between the neurons of a layer."""
        stack = len(self._stack(layer)) * (self._extent(self.tags[layer])[1] + 3)
        return max(self._extent(self.neurons[layer])[1], stack) + (12 if stack else 7)

    def _node(self, name: str, label: str, along: float, across: float, **look: str) -> None:
        along = -along if self.direction in ("RL", "TB") else along
        x, y = (along, -across) if self.is_upright else (across, along)
        self.dot.node(name, label, id=name, pos=f"{x:.1f},{y:.1f}!", **look)

    def _outline(self, parts: dict[Any, _Part], is_round: bool = False) -> dict[str, str]:
        along, across = self._extent(parts)
        width, height = (along, across) if self.is_upright else (across, along)
        look = {"shape": "box", "style": "filled,rounded", "fixedsize": "true", "margin": "0"}
        look |= {"shape": "circle", "style": "filled"} if is_round else {}
        return look | {"width": f"{width / 72:.3f}", "height": f"{height / 72:.3f}"}

    def _add_layer(self, layer: int, start: float) -> float:
        """Draw a layer from `start` on, and say where it ends."""
        plan, rows, stack = self.plan, self._rows(layer), self._stack(layer)
        tag_length, tag_breadth = self._extent(self.tags[layer])
        length, breadth = self._extent(self.neurons[layer])
        stub = max(_STUB, 0.3 * len(stack) * tag_breadth) if stack else 0
        middle = start + tag_length + stub + length / 2
        pitch = max(self._pitch(layer), min(self.breadth / len(rows), 1.6 * self._pitch(layer)))

        fill, line = (colors.PAPER, colors.INK) if layer else (colors.PALE_BLUE, colors.BLUE)
        if layer == len(self.network.layers):
            fill, line = colors.PALE_ORANGE, colors.GRADIENT
        look = self._outline(self.neurons[layer], length == breadth)
        look |= {"penwidth": "1.3", "fillcolor": fill, "color": line}
        frame = self._outline(self.tags[layer]) | {"class": "tag", "penwidth": "0.7"}
        frame |= {"fillcolor": colors.PAPER, "color": colors.LINE}
        for row, j in enumerate(rows):
            across = (row - (len(rows) - 1) / 2) * pitch
            if j is None:
                dots = _centred("⋮" if self.is_upright else "…", style="b", size=20)
                self._node(f"gap{layer}", text.label([dots], padding=0), middle, across)
                continue
            self._node(neuron_id(layer, j), self.neurons[layer][j].label, middle, across, **look)
            for place, k in enumerate(stack):
                name = f"bias{layer}_{j}_tag" if k is None else f"weight{layer}_{j}_{k}_tag"
                offset = (place - (len(stack) - 1) / 2) * (tag_breadth + 3)
                label = self.tags[layer][j, k].label
                self._node(name, label, start + tag_length / 2, across + offset, **frame)
                if k is None:
                    self.dot.edge(name, neuron_id(layer, j), color=colors.LINE)
        for name, j, k in plan.weights(layer) if layer else ():
            stops = [neuron_id(layer - 1, k), *[f"{name}_tag"] * plan.has_tags, neuron_id(layer, j)]
            for part, ends in zip(plan.edges(name), itertools.pairwise(stops), strict=True):
                self.dot.edge(*ends, id=part, **self._stroke(self._weight(layer, j, k)))

        heading = self._heading(layer)
        clearance = (heading.height if self.is_upright else heading.width) / 2 + 2
        edge = (
            (len(rows) - 1) / 2 * pitch + self._pitch(layer) / 2
            if self.is_live
            else self.breadth / 2
        )
        self._node(f"heading{layer}", heading.label, middle, -edge - clearance)
        if stack and not plan.is_symbolic:
            entries = plan.in_tag(layer, 0, 0)
            width = text.room([" " * self._digits(layer)], _TYPE)
            cells = [
                _centred(words, entry.color, least=width, align=self.align)
                for words, entry in zip(("w", "∂C/∂w"), entries, strict=False)
            ]
            label = text.label(["".join(cells)] if self.is_upright else cells, padding=0)
            edge = (len(rows) - 1) / 2 * pitch + len(stack) / 2 * (tag_breadth + 3)
            edge += 9 if self.is_upright else width / 2 + 4
            self._node(f"key{layer}", label, start + tag_length / 2, -edge)
        return middle + length / 2

    def _stroke(self, weight: float) -> dict[str, str]:
        if self.plan.is_symbolic:
            return {"color": colors.LINE}
        color, style = (colors.BLUE, "solid") if weight > 0 else (colors.VERMILION, "dashed")
        if weight == 0 or not np.isfinite(weight):
            color, style = (colors.ALARM, "dotted") if weight else (colors.LINE, "solid")
        size = abs(weight) / (self.largest or 1) if np.isfinite(weight) else 1
        color = f"{color}{round(130 + 125 * size):02x}"
        return {"color": color, "style": style, "penwidth": f"{0.7 + 2.8 * size:.2f}"}

    def _heading(self, layer: int) -> _Part:
        lines = ["input", str(self.network.widths[0])]
        if layer:
            phi = text.printable(self.network.layers[layer - 1].phi_name, 14)
            lines = [f"layer {layer}", f"{self.network.widths[layer]} × {phi}"]
        rows = [_centred(lines[0], style="b"), _centred(lines[1], colors.FAINT)]
        return _Part(text.label(rows, padding=0), text.room(lines, _TYPE), 2 * _LINE + 4)

    def _digits(self, layer: int) -> int:
        """The length of the longest number in a layer's tags."""
        if self.is_live:
            return _LONGEST
        entries = [e for _, j, k in self.plan.weights(layer) for e in self.plan.in_tag(layer, j, k)]
        return max(5 * (self.network.y is not None), *(len(self._words(e)) for e in entries))

    def _words(self, entry: Entry) -> str:
        return entry.symbol + number(self.plan.value(entry), 3)

    def _cell(self, entry: Entry, width: int, align: str) -> str:
        color, look = entry.color, dict[str, Any](id=entry.id, least=width, align=align)
        if not (self.is_live or np.isfinite(self.plan.value(entry))):
            color, look["bgcolor"] = colors.PAPER, colors.ALARM
        return cell(self._words(entry), color, size=_TYPE, **look)

    def _tags(self, layer: int) -> dict[tuple[int, int | None], _Part]:
        plan, tags = self.plan, dict[tuple[int, int | None], _Part]()
        if not (layer and plan.has_tags):
            return tags
        width = text.room([" " * self._digits(layer)], _TYPE)
        for _, j, k in plan.weights(layer):
            if plan.is_symbolic:
                comma = ", " * (max(self.network.widths) > 9)
                tags[j, k] = _symbols([("w", layer, f"{j + 1}{comma}{k + 1}")])
                has_bias = self.network.layers[layer - 1].bias is not None
                if has_bias and k == plan.neurons(layer - 1)[-1]:
                    tags[j, None] = _symbols([("b", layer, str(j + 1))])
                continue
            cells = [self._cell(entry, width, self.align) for entry in plan.in_tag(layer, j, k)]
            rows = ["".join(cells)] if self.is_upright else cells
            size = width * len(cells) / len(rows) + 9, _LINE * len(rows) + 3
            tags[j, k] = _Part(text.label(rows, padding=0), *size)
        return tags

    def _neurons(self, layer: int) -> dict[int, _Part]:
        plan, names = self.plan, None if layer else self.network.inputs
        entries = {j: plan.in_neuron(layer, j) for j in plan.neurons(layer)}
        if plan.is_symbolic:
            return {j: self._symbolic_neuron(layer, j) for j in entries}
        titles = {j: self._titles(layer, j) for j in entries}
        lines = [line for j in entries for line in (*titles[j], *map(self._words, entries[j]))]
        if self.is_live:
            lines += [e.symbol + " " * _LONGEST for j in entries for e in entries[j]]
        width = text.room(lines, _TYPE)
        is_round = self.network.x is None and not names
        parts = {}
        for j in entries:
            cells = [self._cell(e, width, self.align if is_round else "left") for e in entries[j]]
            heads = [_centred(title, style="b", least=width) for title in titles[j]]
            rows = heads + cells
            size = width + 10.0, _LINE * len(rows) + 8
            if is_round:
                size = (max(34, math.hypot(width, _LINE * len(rows)) + 4),) * 2
            elif not plan.has_tags and layer:  # among so many, each needs its number
                place = _centred(
                    str(j + 1), colors.FAINT, valign="middle", least=_room(entries), **_RULE
                )
                rows = [f'{place}<td width="4"></td>' + f"<td>{text.table(rows, padding=0)}</td>"]
                size = size[0] + _room(entries) + 4, size[1] - 2
            parts[j] = _Part(text.label(rows, padding=0), *size)
        return parts

    def _titles(self, layer: int, j: int) -> list[str]:
        """What a neuron says besides its entries."""
        if not layer and self.network.inputs:
            return [text.printable(self.network.inputs[j], 24)]
        return [] if self.plan.in_neuron(layer, j) else [str(j + 1) if layer else input_name(j)]

    def _symbolic_neuron(self, layer: int, j: int) -> _Part:
        if layer:
            values = _symbols([("z", layer, str(j + 1)), ("a", layer, str(j + 1))], gap=8)
            rows = [_centred("Σ → φ", size=16), values.in_cell]
            return _Part(text.label(rows, padding=1), *[max(86, values.width + 18)] * 2)
        if self.network.inputs:
            words = f"{input_name(j)}: {text.printable(self.network.inputs[j], 24)}"
            return _Part(text.label([_centred(words, size=14)]), text.room([words], 14) + 14, 34)
        size = max(44, text.room([input_name(j)], 16) + 12)
        return _Part(text.label([_centred(input_name(j), style="i", size=16)]), size, size)

    def _legend(self) -> str:
        network = self.network
        if self.plan.is_symbolic:
            z, w, a, b = ("z", "l", "j"), ("w", "l", "jk"), ("a", "l", "j"), ("b", "l", "j")
            total, earlier = ("Σ", "", "k"), ("a", "l−1", "k")
            law = _symbols([z, "=", total, w, earlier, "+", b, "  ", a, "=", "φ(", z, ")"])
            meaning = _symbols([w, " joins neuron k of layer l−1 to neuron j of layer l"], size=12)
            return text.label([_centred(" ", size=6), law.in_cell, meaning.in_cell], spacing=2)
        keys = cell("━━ positive ", colors.BLUE) + cell("╍╍ negative ", colors.GRADIENT)
        keys += cell(f"widest |w| = {number(self.largest, 3)}", colors.FAINT)
        notes = []
        if self.plan.has_tags and any(layer.kind == "step" for layer in network.layers):
            notes.append("a step unit gives 1 if Σ w·a ≥ θ, its threshold; θ = −b")
        if network.y is not None:
            target = " ".join(text.numbers(network.y))
            target = target if len(target) <= 40 else "the target"
            notes.append(f"δ = ∂C/∂z, with C = {number(network.cost)} for y = {target}")
        rows = [_centred(" ", size=6), f"<td>{text.table([keys])}</td>"]
        return text.label(rows + [_centred(note, size=11) for note in notes])


def _room(neurons: dict[int, Any]) -> int:
    return text.room([str(max(neurons) + 1)], _TYPE) + 6


def _symbols(terms: Sequence[str | tuple[str, Any, str]], gap: int = 0, size: int = 16) -> _Part:
    """A row of words, and of letters that have a layer above and an index below."""
    cells, width = [], 0
    for term in terms:
        letter, above, below = (term, "", "") if isinstance(term, str) else term
        style = "i" if above else ""
        cells.append(cell(letter, style=style, size=size, valign="middle"))
        width += text.room([letter], size)
        if below:
            scripts = [f"[{above}]" if above else " ", below]
            least = text.room(scripts, 10) + gap * (term is not terms[-1])
            cells.append(cell(scripts, size=10, least=least))
            width += least
    return _Part(text.label(["".join(cells)], padding=0), width + 8, 28)


def _centred(words: str, color: str = colors.INK, style: str = "", **attributes: Any) -> str:
    return cell(words, color, style, **{"size": _TYPE, "align": "center", **attributes})
