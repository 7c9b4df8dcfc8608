"""The steps of a graph's forward and backward passes, with the numbers of each.

The backward pass is the engine's own, run afresh and watched. It stores no gradient.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.backward import gradients
from ..autograd.graph import Node, Pull, history
from ..autograd.interpreter import Interpreter
from ..autograd.ops import Array, Op
from . import formulas, text
from .collect import original
from .diagram import Box, Diagram, Item, has_lost_graph
from .graph_dot import edge_id, graph_dot
from .page import HOW_TO_STEP, Step, Term, block

_MOST_EQUATIONS = 40  # in one step
# The sum of all the roots' elements: what several roots, or an array, are differentiated as.
_TOTAL = Op("total", sum, lambda g, k, roots: np.ones_like(roots[k])[()], variadic=True)


def replay(diagram: Diagram, direction: str) -> tuple[Any, list[Step]]:
    """The picture with the gradients of a fresh pass, and the steps that fill it in."""
    edges: dict[Box, list[tuple[Item, str]]] = defaultdict(list)
    for index, (item, box) in enumerate(diagram.edges()):
        edges[box].append((item, edge_id(index)))

    def step(phase: str, box: Box) -> Step:
        used = [pair for pair in edges[box] if phase == "forward" or pair[0].needs_gradient]
        near = [name for item, edge in used for name in (diagram.box_of[item].id, edge)]
        return Step(phase, box.title, lit=[box.id], near=near)

    computed = [box for box in diagram.boxes if box.is_computed]
    forward = [_forward(box, step("forward", box)) for box in computed]
    backward = _Backward(diagram, {box: step("backward", box) for box in reversed(computed)})
    leaves = [box.id for box in diagram.boxes if not box.is_computed]
    start = Step("start", "the values that are given", [[HOW_TO_STEP]], near=leaves)
    steps = [start, *forward, *backward.explain()]
    for each in steps:
        if len(each.equations) > _MOST_EQUATIONS:
            rest = len(each.equations) - _MOST_EQUATIONS
            each.equations[_MOST_EQUATIONS:] = [[f"… and {rest:,} more"]]
    return graph_dot(diagram, backward.totals, direction), steps


def _factor(value: Array) -> Term:
    return block(value) if np.ndim(value) else formulas.term(text.number(value))


def _forward(box: Box, step: Step) -> Step:
    step.reveals = [f"value_{item.id}" for item in box.items]
    if box.op is not None and not any(np.ndim(item.value) for item in box.operands if item):
        worked = formulas.expression(box.op, list(map(formulas.setting, box.op.inputs)))
        step.equations = [[box.items[0].name, "=", worked, "=", block(box.items[0].value)]]
    else:
        given = dict.fromkeys(item for item in box.operands if item is not None)
        step.equations = [[item.name, "=", block(item.value)] for item in (*box.items, *given)]
    return step


class _Backward(Interpreter):
    """Writes down each share of the gradient as the engine passes it on."""

    def __init__(self, diagram: Diagram, steps: dict[Box, Step]) -> None:
        self.diagram, self.steps = diagram, steps
        self.roots = [item for item in diagram.roots if item.needs_gradient]
        self.is_sum = len(self.roots) != 1 or np.size(self.roots[0].value) != 1
        self.cost = "Σ" if self.is_sum else self.roots[0].name
        self.seed = Step("backward", "the gradient starts at 1")
        self.rest = Step("backward", "the ops that are not drawn pass on their shares")
        self.totals: dict[Item, Array] = {}
        self.last_step: dict[Item, Step] = {}  # the one that completes each gradient
        self.unexplained: dict[int, dict[Item, Array]] = defaultdict(dict)  # totals, by step

    def explain(self) -> list[Step]:
        """The steps of the backward pass."""
        if not self.roots:
            return []
        values, parents = zip(*((item.value, item.node) for item in self.roots), strict=True)
        self.total = Node(_TOTAL, values, parents, np.float64(0))
        with self.running():
            nodes = history([self.total])
            beyond = {node.parents[0] for node in nodes if has_lost_graph(node)}
            path = [node for node in nodes if node not in beyond]
            gradients(path, np.float64(1))
        self.seed.lit = [self.diagram.box_of[item].id for item in self.roots]
        if self.is_sum:
            names = ", ".join(item.name for item in self.roots[:8]) + ", …" * (len(self.roots) > 8)
            self.seed.equations.insert(0, [f"Σ is the sum of all the elements of {names}"])
        for item, step in self.last_step.items():
            step.reveals.append(f"grad_{item.id}")
        steps = [self.seed, *self.steps.values(), self.rest]
        for step in steps:
            for item, total in self.unexplained[id(step)].items():
                sign = "=" if self.last_step[item] is step else "so far ="
                step.equations.append([self._slope(item.name), sign, block(total)])
        return [step for step in steps if step.equations]

    def around(self, pull: Pull) -> Pull:
        return functools.partial(self._pull, pull)

    def _slope(self, name: str) -> str:
        return _derivative(self.cost, name)

    def _pull(self, pull: Pull, node: Node, position: int, g: Array) -> Array:
        share = pull(node, position, g)
        parent = node.parents[position]
        box = self.diagram.ran_in.get(node)
        if box is None and original(node) is not node:
            return share  # a copy is drawn as its original, which has had this share already
        item = self.diagram.item_of.get(parent if node is self.total else original(parent))  # type: ignore[arg-type]
        if item is None or not item.needs_gradient:
            return share
        dense, g = ops.flat_results(ops.whole(share)), ops.flat_results(g)
        before = self.totals.get(item)
        self.totals[item] = dense if before is None else before + dense
        step = self.seed if node is self.total else self.rest if box is None else self.steps[box]
        self.last_step[item] = step
        if box is not None and box.op is not None:
            step.equations += self._chain_rule(box, position, g, dense, item, before)
        else:
            self.unexplained[id(step)][item] = self.totals[item]
        return share

    def _chain_rule(
        self, box: Box, position: int, g: Array, share: Array, item: Item, before: Array
    ) -> list[list[Term]]:
        """The rule in symbols and then in numbers, and the sum if there was an earlier share."""
        assert box.op is not None
        node, names, out = box.op, box.operand_names(), box.items[0].name
        name = names[position] if box.operands[position] else item.name
        target, upstream = self._slope(name), self._slope(out)
        sides = _rule(node, position, g, share, names, out, upstream)
        law = f"{target} += {upstream} × {_derivative(out, name)}"
        equations: list[list[Term]] = [[law, *sides, "=", block(share)]]
        if before is not None:
            total = block(self.totals[item])
            equations.append([f"so {target} =", _factor(before), "+", _factor(share), "=", total])
        return equations


def _derivative(top: str, bottom: str) -> str:
    return f"∂{formulas.term(top)}/∂{formulas.term(bottom)}"


def _rule(
    node: Node, position: int, g: Array, share: Array, names: list[str], out: str, upstream: str
) -> list[Term]:
    """The steps from the gradient `g`, called `upstream`, to one input's `share` of it."""
    kind = formulas.built_in(node) or ""
    if node.op.elementwise or not np.ndim(ops.flat_results(node.value)):
        slope, terms = _local_slope(node, position), list[Term]()
        if kind in formulas.SLOPES:
            form = formulas.SLOPES[kind][position]
            terms.append(f"= {upstream} × {formulas.filled(form, names, out)}")
            if not any(map(np.ndim, node.inputs)):
                given = list(map(formulas.setting, node.inputs))
                worked = formulas.filled(form, given, text.number(node.value))
                terms += [f"= {_factor(g)} × {worked}"] * (
                    worked.replace("−", "-") != _factor(slope)
                )
        terms += ["=", _factor(g), "×", _factor(slope)]
        if np.ndim(g) and np.shape(g) != np.shape(share):
            terms.append("summed over the copies")
        if np.isfinite(share).all() and not np.isfinite(slope).all():
            terms.append("for the elements that the result uses")
        return terms
    if product := _product(node, position, g, upstream, names):
        return [f"= {product[0]}", "=", *product[1]]
    terms = ["=", block(g), f"taken back through {text.printable(node.op.name)}"]
    if kind in formulas.SHARES and position == 0:
        terms.insert(0, f"= {formulas.filled(formulas.SHARES[kind], names, out, upstream)}")
    return terms


def _local_slope(node: Node, position: int) -> Array:
    """The derivative of an elementwise op, or of a scalar one: its rule applied to 1."""
    ones = np.ones_like(node.value)[()]
    if node.op.elementwise:  # `pull` would add up the slopes of an input that was broadcast
        return node.op.rules[position](ones, node.value, *node.inputs)
    return ops.whole(node.pull(position, ones))


def _product(
    node: Node, position: int, g: Array, upstream: str, names: list[str]
) -> tuple[str, list[Term]] | None:
    """The rule of a matrix product in symbols, and its terms in numbers."""
    kind = formulas.built_in(node)
    if kind not in ("linear", "matmul") or any(np.ndim(value) > 2 for value in node.inputs):
        return None
    if position == 2:
        rows = ["summed over the rows"] * (g.ndim > 1)
        return " ".join([upstream, *rows]), [block(g), *rows]
    gradient, other = (upstream, g), (formulas.term(names[1 - position]), node.inputs[1 - position])

    def transposed(term: tuple[str, Array]) -> tuple[str, Array]:
        return (f"({term[0]})ᵀ" if term is gradient else f"{term[0]}ᵀ", term[1].T)

    if other[1].ndim == 1:
        sign = "⊗"  # the outer product
        left, right = (other, gradient) if (kind, position) == ("matmul", 1) else (gradient, other)
    elif kind == "linear":
        sign, left, right = "@", transposed(gradient) if position else gradient, other
    else:
        sign = "@"
        left, right = (transposed(other), gradient) if position else (gradient, transposed(other))
    return f"{left[0]} {sign} {right[0]}", [block(left[1]), sign, block(right[1])]
