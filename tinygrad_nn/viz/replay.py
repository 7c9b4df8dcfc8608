"""The steps of a graph's forward and backward passes.

The backward pass is the engine's own, run afresh and watched. It stores no gradient. Each share
that an op passes back is a step, so that a tensor with several uses is seen to add them up.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from ..autograd import ops
from ..autograd.backward import gradients
from ..autograd.graph import Node, Pull, history
from ..autograd.interpreter import Interpreter
from ..autograd.ops import Array, Op
from . import layout, mathml, text, working
from .collect import original
from .diagram import Box, Diagram, Item, has_lost_graph
from .drawing import layouts
from .graph_dot import LARGE, edge_id, graph_dot
from .mathml import equation
from .page import Step, page

_MOST_EQUATIONS = 40  # in one step
# The sum of all the roots' elements: what several roots, or an array, are differentiated as.
_TOTAL = Op("total", sum, lambda g, k, roots: np.ones_like(roots[k])[()], variadic=True)


class _Share(NamedTuple):
    node: Node  # the op that passes it back
    position: int
    g: Array  # that op's own gradient
    value: Array
    item: Item  # the tensor that gets it
    before: Array  # that tensor's total until now, or None
    total: Array


class BackwardPass(Interpreter):
    """Writes down each share of the gradient as the engine passes it on."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.roots = [item for item in diagram.roots if item.needs_gradient]
        self.shares: list[_Share] = []
        self.totals: dict[Item, Array] = {}
        if not self.roots:
            return
        values, parents = zip(*((item.value, item.node) for item in self.roots), strict=True)
        self.start = Node(_TOTAL, values, parents, np.float64(0))
        with self.running():
            nodes = history([self.start])
            beyond = {node.parents[0] for node in nodes if has_lost_graph(node)}
            gradients([node for node in nodes if node not in beyond], np.float64(1))

    def around(self, pull: Pull) -> Pull:
        return functools.partial(self._pull, pull)

    def _pull(self, pull: Pull, node: Node, position: int, g: Array) -> Array:
        share, parent = pull(node, position, g), node.parents[position]
        if node not in self.diagram.ran_in and original(node) is not node:
            return share  # a copy is drawn as its original, which has had this share already
        item = self.diagram.item_of.get(parent if node is self.start else original(parent))  # type: ignore[arg-type]
        if item is not None and item.needs_gradient:
            # A complex .grad is the conjugate of what the rules pass on.
            value, g = (np.conj(ops.flat_results(x)) for x in (ops.whole(share), g))
            before = self.totals.get(item)
            total = self.totals[item] = value if before is None else before + value
            self.shares.append(_Share(node, position, g, value, item, before, total))
        return share


class GraphReplay:
    """The steps that fill in the picture of a graph."""

    def __init__(self, diagram: Diagram) -> None:
        self._diagram, self._pass = diagram, BackwardPass(diagram)
        self._edges: dict[Box, dict[int, tuple[Item, str]]] = defaultdict(dict)
        uses = [(box, *use) for box in diagram.boxes for use in enumerate(box.operands) if use[1]]
        for index, (box, position, item) in enumerate(uses):
            assert item is not None
            self._edges[box][position] = item, edge_id(index)
        roots = self._pass.roots
        is_complex = any(np.iscomplexobj(item.value) for item in roots)
        self._summed = "the real parts" if is_complex else "all the elements"
        self._is_sum = len(roots) != 1 or np.size(roots[0].value) != 1 or is_complex
        self._cost = "Σ" if self._is_sum else roots[0].name
        self._running: dict[Item, list[list[str]]] = defaultdict(list)

        leaves = [box.id for box in diagram.boxes if not box.is_computed]
        start = Step("start", "the values that are given", near=leaves)
        start.notes = ["The forward pass finds each value."]
        if roots:
            start.notes.append(
                f"The backward pass finds each grad: the derivative of {self._cost} by that value."
            )
        forward = [self._forward(box) for box in diagram.boxes if box.is_computed]
        self.steps = [start, *forward, *self._backward()]
        for step in self.steps:
            if (rest := len(step.equations) - _MOST_EQUATIONS) > 0:
                step.equations[_MOST_EQUATIONS:] = [equation(f'"… and {rest:,} more"')]
            if any("⊙</mo>" in line for line in step.equations):
                step.notes.append(mathml.HADAMARD)

    def html(self, direction: str | None) -> str:
        """The page. A large graph is laid out only once."""
        diagram = self._diagram
        ways = layouts(direction)[: 1 if len(diagram.boxes) > LARGE else None]
        dots = [graph_dot(diagram, self._pass.totals, way, self._running) for way in ways]
        return page(diagram.about, [layout.svg(dot.source) for dot in dots], self.steps)

    def _step(self, phase: str, box: Box, used: list[tuple[Item, str]]) -> Step:
        near = [name for item, edge in used for name in (self._diagram.box_of[item].id, edge)]
        return Step(phase, box.title(in_full=True), lit=[box.id], near=near)

    def _forward(self, box: Box) -> Step:
        step = self._step("forward", box, list(self._edges[box].values()))
        step.reveals = [f"value_{item.id}" for item in box.items]
        step.equations, step.notes = working.forward(box)
        return step

    def _backward(self) -> list[Step]:
        # A step is one share of an op, or all the shares of the start, of a folded module, or of
        # the ops that are not drawn.
        groups: dict[object, dict[Item, _Share]] = defaultdict(dict)
        last: dict[Item, object] = {}
        for share in self._pass.shares:
            box = self._diagram.ran_in.get(share.node)
            source = box or share.node is self._pass.start
            groups[(box, share.position) if box and box.op else source][share.item] = share
        for key, group in groups.items():
            last |= dict.fromkeys(group, key)
        uses = Counter(item for group in groups.values() for item in group)
        done: Counter[Item] = Counter()
        steps = []
        for key, group in groups.items():
            done.update(list(group))
            first = next(iter(group.values()))
            if isinstance(key, tuple):
                step = self._share(key[0], first, done[first.item], uses[first.item])
            else:
                step = self._unexplained(key, list(group))
            for item, share in group.items():
                is_whole = last[item] is key
                total = self._pass.totals[item] if is_whole else share.total
                if is_whole:
                    step.reveals.append(f"grad_{item.id}")
                else:
                    lines = text.numbers(total)
                    step.running[f"grad_{item.id}"] = [*lines[:-1], f"{lines[-1]} so far"]
                    self._running[item].append(step.running[f"grad_{item.id}"])
                if not isinstance(key, tuple):
                    step.equations.append(working.total(item.name, self._cost, total, is_whole))
                elif uses[item] > 1:
                    added = (0 if share.before is None else share.before, share.value)
                    line = working.total(item.name, self._cost, total, is_whole, added)
                    step.equations.append(line)
            steps.append(step)
        return steps

    def _share(self, box: Box, share: _Share, use: int, uses: int) -> Step:
        name, edge = share.item.name, self._edges[box].get(share.position)
        step = self._step("backward", box, [edge] if edge else [])
        step.lead = f"The share for {name}."
        if uses > 1:
            step.lead = (
                f"The share for use {use} of {uses} of {name}, {working.role(box, share.position)}."
            )
        rule = working.Rule(box, share.position, name, use if uses > 1 else None)
        step.equations = [rule.written(share.g, share.value)]
        cost, term = text.term(self._cost), text.term(name)
        whole = f"∂{cost}/∂{term}"
        if np.iscomplexobj(share.value):
            whole = f"∂{cost}/∂Re {term} + i ∂{cost}/∂Im {term}"
        step.notes = [
            f"{term}.grad starts at 0, and += adds a share to it. With "
            + {1: "its one share", 2: "both shares"}.get(uses, f"all {uses} shares")
            + f" in, it is {whole}."
        ]
        if uses > 1:
            step.notes.append("The slope for one use holds the other uses fixed.")
        return step

    def _unexplained(self, source: object, items: list[Item]) -> Step:
        if isinstance(source, Box):
            used = [use for use in self._edges[source].values() if use[0].needs_gradient]
            return self._step("backward", source, used)
        lit = [self._diagram.box_of[item].id for item in items]
        if not source:
            return Step("backward", "the ops that are not drawn pass on their shares", lit=lit)
        step = Step("backward", "the gradient starts at 1", lit=lit)
        step.notes = [f"A box's grad is how fast {self._cost} changes as that box's value does."]
        if self._is_sum:
            names = ", ".join(item.name for item in items[:8]) + ", …" * (len(items) > 8)
            step.lead = f"Σ is the sum of {self._summed} of {names}."
        return step
