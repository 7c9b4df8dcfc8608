"""The equations of a graph's replay: each op and each share of a gradient, worked out."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from ..autograd import ops
from ..autograd.graph import Node
from ..autograd.ops import Array
from . import formulas, mathml, text
from .diagram import Box
from .mathml import array, equation, factor, formula


def forward(box: Box) -> tuple[list[str], list[str]]:
    """The equations and the notes for an op, or for a folded module."""
    node, out = box.op, box.items[0] if box.items else None
    given = dict.fromkeys(item for item in box.operands if item is not None)
    if node is not None and out is not None:
        rows, kind = _has_rows(node), formulas.built_in(node)
        fields = {"name": mathml.name(out.name), "value": array(out.value, rows)}
        if kind in ("linear", "matmul") and all(np.ndim(value) < 3 for value in node.inputs):
            return [equation("{name} = {0} = {1} = {value}", *_product(box), **fields)], []
        if kind in formulas.FORMS and kind not in ("matmul", "floor_divide"):
            form = _with_signs(formulas.FORMS[kind], _values(node))
            terms = [factor(value, rows) for value in node.inputs]
            is_each = np.ndim(out.value) and kind in ("power", "divide")
            notes = ["This is done element by element."] if is_each else []
            return [equation(f"{{name}} = {form} = {{value}}", *terms, **fields)], notes
        if not any(np.ndim(item.value) for item in given):
            worked = formulas.expression(node, list(map(formulas.setting, node.inputs)))
            return [equation("{name} = {0} = {value}", mathml.words(worked), **fields)], []
    rows = node is not None and _has_rows(node)
    shown = [(mathml.name(item.name), array(item.value, rows)) for item in (*given, *box.items)]
    return [equation("{0} = {1}", *pair) for pair in shown], []


def _product(box: Box) -> tuple[str, str]:
    """A matrix product in symbols and in numbers, with each vector as a column."""
    assert box.op is not None
    terms = [*zip(_names(box), box.op.inputs, strict=True)]
    left, right, *bias = terms
    if formulas.built_in(box.op) == "linear":
        left, right = (right, left) if left[1].ndim == 1 else (left, _transposed(right))
    elif left[1].ndim == 1:
        left, right = (
            (_transposed(left), right) if right[1].ndim == 1 else (_transposed(right), left)
        )
    bias = [term for term in bias if term[1] is not ops.NO_BIAS]
    form, rows = "{0} · {1}" + " + {2}" * len(bias), _has_rows(box.op)
    numbers = [array(left[1]), array(right[1]), *(array(term[1], rows) for term in bias)]
    return formula(form, left[0], right[0], *(term[0] for term in bias)), formula(form, *numbers)


def role(box: Box, position: int) -> str:
    """Which operand of an op a use is."""
    assert box.op is not None
    if formulas.built_in(box.op) == "power":
        return ("as the base", "as the exponent")[position]
    if formulas.built_in(box.op) in formulas.FORMS and len(box.operands) == 2:
        return ("as the left operand", "as the right operand")[position]
    if sum(item is not None for item in box.operands) == 1:
        return f"in {box.items[0].name}"
    return f"as argument {sum(item is not None for item in box.operands[: position + 1])}"


def total(name: str, cost: str, value: Array, is_whole: bool, added: tuple[Array, ...] = ()) -> str:
    """What a gradient now holds, as the sum of what was `added` if that is given."""
    whole = "(∂ {cost})/(∂ {name}) =" * (is_whole and not np.iscomplexobj(value))
    sides = f"{whole} {{grad}} = {'{0} + {1} =' * bool(added)} {{value}}"
    names = {"cost": mathml.name(cost), "name": mathml.name(name), "grad": _grad(name)}
    template = sides if is_whole else f'{sides} "so far"'
    return equation(template, *map(factor, added), value=array(value), **names)


class Rule:
    """The chain rule for one operand of an op. `use` numbers it, if its tensor has several."""

    def __init__(self, box: Box, position: int, name: str, use: int | None) -> None:
        assert box.op is not None
        self.node, self.position, self.kind = box.op, position, formulas.built_in(box.op) or ""
        self.names, self.rows = _names(box), _has_rows(box.op)
        out, operand = box.items[0].name, mathml.name(name)
        if use is not None:
            operand = formula(f'{{0}}_("use {use}")', operand)
        self.fields = {"target": _grad(name), "g": _grad(out), "out": mathml.name(out)}
        self.fields["operand"] = operand
        self.fields["local"] = formula("(∂ {0})/(∂ {1})", mathml.name(out), operand)

    def written(self, g: Array, share: Array) -> str:
        """The way from the op's gradient `g` to the operand's `share`."""
        node, fields = self.node, self.fields
        fields |= {"G": factor(g, self.rows), "share": array(share, self.rows)}
        has_slope = node.op.elementwise or not np.ndim(ops.flat_results(node.value))
        is_product = self.kind in ("linear", "matmul") and max(map(np.ndim, node.inputs)) < 3
        is_complex = np.iscomplexobj(g) or np.iscomplexobj(share)
        sides = []
        if has_slope:
            sides = (self._by_complex_slope if is_complex else self._by_slope)(g, share)
        elif is_product:
            sides = self._by_product(g)
        if not sides:
            fields["op"] = mathml.name(text.printable(node.op.name))
            sides = ['{g} "taken back through " {op}']
            if self.kind in formulas.SHARES and self.position == 0:
                sides = [formulas.SHARES[self.kind]]
        if np.iscomplexobj(g) and not np.iscomplexobj(share):
            sides = [f"Re({side})" for side in sides]
        return equation(f"{{target}} += {' = '.join(sides)} = {{share}}", *self.names, **fields)

    def _by_slope(self, g: Array, share: Array) -> list[str]:
        node, slope = self.node, _local_slope(self.node, self.position)
        times = "⊙" if np.ndim(g) and np.ndim(slope) else "×"
        sides = ["{local}"]
        self.fields["slope"] = factor(slope, self.rows)
        if self.kind in formulas.SLOPES:
            form = formulas.SLOPES[self.kind][self.position]
            sides.append(_with_signs(form, _values(node)))
        sides = [f"{{g}} {times} {side}" for side in sides]
        # Putting in the numbers is a step of its own only if there is something to work out.
        is_worked = len(sides) > 1 and not re.fullmatch(r"\(?−?(1|\{\w+\})\)?", form)
        if is_worked and not any(map(np.ndim, node.inputs)):
            self.fields["worked"] = formula(form, *map(factor, node.inputs), out=factor(node.value))
            sides.append("{G} × {worked}")
        sides.append(f"{{G}} {times} {{slope}}")
        if np.ndim(g) and np.shape(g) != np.shape(share):
            sides = [f'{side} "summed over the copies"' for side in (sides[-2], sides[-1])]
        if np.isfinite(share).all() and not np.isfinite(slope).all():
            sides[-1] += ' "for the elements that the result uses"'
        return sides

    def _by_complex_slope(self, g: Array, share: Array) -> list[str]:
        """Nothing, if the op has no complex derivative, as `conj` has none."""
        slope = _local_slope(self.node, self.position)
        product = g * np.conj(slope)
        product = product if np.iscomplexobj(share) else product.real
        if np.shape(product) != np.shape(share) or not np.allclose(product, share, 1e-4, 0):
            return []
        times = "⊙" if np.ndim(g) and np.ndim(slope) else "×"
        local, worked = "conj({local})", "conj({slope})"
        if not np.iscomplexobj(g):
            local = "((∂ {out})/(∂ Re({operand})) + i (∂ {out})/(∂ Im({operand})))"
            slope, worked = np.conj(slope), "({slope})" if not np.ndim(slope) else "{slope}"
        elif self.kind in ("conj", "from_parts"):
            return []
        self.fields["slope"] = array(slope, self.rows)
        return [f"{{g}} {times} {local}", f"{{G}} {times} {worked}"]

    def _by_product(self, g: Array) -> list[str]:
        position = self.position
        if position == 2:
            return (
                [f'{term} "summed over the rows"' for term in ("{g}", "{G}")]
                if g.ndim > 1
                else ["{g}"]
            )
        gradient = self.fields["g"], g
        other = self.names[1 - position], self.node.inputs[1 - position]
        if np.iscomplexobj(other[1]):
            other = formula("conj({0})", other[0]), np.conj(other[1])
        is_vector = np.ndim(self.node.inputs[position]) == 1
        if is_vector:  # its gradient is a column too
            is_plain = (self.kind, position) == ("matmul", 0)
            left, right = other if is_plain else _transposed(other), gradient
        elif other[1].ndim == 1:  # an outer product
            is_second = (self.kind, position) == ("matmul", 1)
            left, right = (
                (other, _transposed(gradient)) if is_second else (gradient, _transposed(other))
            )
        elif self.kind == "linear":
            left, right = _transposed(gradient) if position else gradient, other
        else:
            left, right = (
                (_transposed(other), gradient) if position else (gradient, _transposed(other))
            )
        self.fields |= {"a": left[0], "b": right[0], "A": array(left[1]), "B": array(right[1])}
        return ["{a} · {b}", "{A} · {B}"]


def _grad(name: str) -> str:
    return f"<mrow>{mathml.name(name)}<mtext>.grad</mtext></mrow>"


def _names(box: Box) -> list[str]:
    return [
        mathml.name(name)
        if item
        else formula("{0}" if text.is_one_term(name) else "({0})", mathml.words(name))
        for item, name in zip(box.operands, box.operand_names(in_full=True), strict=True)
    ]


def _transposed(term: tuple[str, Array]) -> tuple[str, Array]:
    name, value = term
    return formula("{0}ᵀ", name), value[None] if value.ndim == 1 else value.T


def _has_rows(node: Node) -> bool:
    """Whether vectors lie flat: beside a matrix, NumPy treats one as a row."""
    if np.ndim(ops.flat_results(node.value)) > 1:
        return True
    is_product = formulas.built_in(node) in ("linear", "matmul")
    return not is_product and any(getattr(value, "ndim", 0) > 1 for value in node.inputs)


def _values(node: Node) -> dict[str, Array]:
    return {"out": node.value} | {str(place): value for place, value in enumerate(node.inputs)}


def _with_signs(form: str, values: Mapping[str, Array]) -> str:
    """`form`, with ⊙ where it multiplies two arrays."""

    def sign(found: re.Match[str]) -> str:
        are_arrays = all(np.ndim(values[name]) for name in found.groups())
        return found[0].replace("×", "⊙") if are_arrays else found[0]

    return re.sub(r"\{(\w+)\} ×(?=[^{Σ]*\{(\w+)\})", sign, form)


def _local_slope(node: Node, position: int) -> Array:
    """The derivative of an elementwise op, or of a scalar one: its rule applied to 1."""
    ones = np.ones_like(node.value)[()]
    if node.op.elementwise:  # `pull` would add up the slopes of an input that was broadcast
        return node.op.rules[position](ones, node.value, *node.inputs)
    return ops.whole(node.pull(position, ones))
