"""A formula of several ops as one node, with one kernel for its value and one for its gradient.

The second works the formula out again as it goes, but for its sums and extremes, which the first
has kept. Whatever needs more, such as a second derivative or a drawing, gets the ops back, as from
`recompute`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...autograd import ops, passes
from ...autograd.fast.large import in_one_pass
from ...autograd.graph import Node, backpropagate, history
from ...autograd.modes import call_in_mode, current_mode, current_scope
from ...autograd.op import Array
from ...autograd.safety.unselected import any_selection
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...transforms.control import bundles
from ...transforms.control.recomputing import Recomputed, Run
from ...transforms.trace import Step

_OPERAND = object()  # among a formula's settings, the place of a tensor
_REDUCTIONS = (ops.sum, ops.max, ops.min)


def run(formula: Callable[..., Any], args: Sequence[Any]) -> Any:
    """`formula(*args)`, or None if there is no kernel for it."""
    values, nodes, fixed, sources = [], [], [], {}
    for x in args:
        if isinstance(x, Tensor):
            values.append(value := x._value)
            nodes.append(parent := x._node)
            if parent is not None and parent.requires_grad:
                sources[parent] = value
            x = _OPERAND
        fixed.append(x)
    settings = formula, tuple(fixed)
    if (found := in_one_pass(_forward, values, settings)) is None:
        return None
    (out, *asides), reduced, selections = found
    result = wrap(out)
    if sources and current_mode().recording:
        piece = _Fused(settings, values, nodes, sources, (out, *reduced))
        piece.selects = bool(selections)
        node: Any = bundles.bundle(piece, [*sources], [*sources.values()])
        result._node = bundles.result(node, 0, out)
    return (result, *map(wrap, asides)) if asides else result


def _results(operands: Sequence[Tensor], formula: Callable[..., Any], args: Any) -> Any:
    tensors = iter(operands)
    found = formula(*(next(tensors) if x is _OPERAND else x for x in args))
    return found if isinstance(found, tuple) else (found,)


def _reductions(tracer: Any) -> list[tuple[int, Step]]:
    steps = enumerate(tracer.steps)
    return [(k, x) for k, x in steps if x.op in _REDUCTIONS and x.out.dtype.kind == "f"]


def _forward(*given: Any) -> tuple[Any, ...]:
    """The results, what was reduced on the way, and a tuple that is empty unless any op selects."""
    *arrays, formula, args = given
    operands = [wrap(x._value, Node() if x.dtype.kind == "f" else None) for x in arrays]
    results, tracer = _results(operands, formula, args), current_mode().interpreter
    reduced = [step.out for _, step in _reductions(tracer)]
    kept = tuple(wrap(tracer.named(np.ones(x.shape, x.dtype), x)) for x in reduced)
    return results, kept, ((),) * any_selection(history([results[0]._node]))


def _backward(g: Tensor, *given: Any) -> tuple[Array, ...]:
    """The gradient at each source. `places` says which source each operand is, if any."""
    *arrays, formula, args, places = given
    (out, *reduced), tracer = arrays[len(places) :], current_mode().interpreter
    sources = {k: Node() for k in places if k is not None}
    operands = [wrap(x._value, sources.get(k)) for x, k in zip(arrays, places, strict=False)]
    root = _results(operands, formula, args)[0]._node
    root.value = out._value
    for (k, step), kept in zip(_reductions(tracer), reduced, strict=True):
        tracer.steps[k] = Step(ops.reshape, (tracer.var_of(kept._value), kept.shape), step.out)

    def pull(node: Node, position: int, g: Array) -> Array:
        return passes.on_tensors(node).pull(position, as_tensor(g))

    grads = call_in_mode(backpropagate, history([root]), g, pull, recording=False)
    return tuple(grads[node] for node in sources.values())


class _Fused(bundles.Piece):
    name = "fused"

    def __init__(
        self, settings: Any, values: list[Array], nodes: list[Any], sources: Any, kept: Any
    ) -> None:
        self._settings, self._values, self._nodes = settings, values, nodes
        self._sources, self._kept, self._scope = sources, kept, current_scope()

    def _in_python(self) -> Recomputed:
        def again(*tensors: Tensor) -> Any:
            return _results(tensors, *self._settings)[0]

        tensors = tuple(map(wrap, self._values, self._nodes))
        return Recomputed(Run(again, (tensors, {}), [], []), None, self._sources)

    def reopened(self) -> tuple[list[Any], list[Node]]:
        ends, nodes = self._in_python().reopened()
        for node in nodes:
            node.scope = self._scope
        return ends, nodes

    def push(self, moved: dict[int, Array]) -> bundles.Parcel:
        return self._in_python().push(moved)

    def pull(self, given: bundles.Parcel) -> dict[int, Array]:
        shares = None
        if given.results and current_mode().interpreter is None:
            numbers = {node: k for k, node in enumerate(self._sources)}
            settings = *self._settings, tuple(map(numbers.get, self._nodes))
            operands = [given.results[0], *self._values, *self._kept]
            shares = in_one_pass(_backward, operands, settings)
        return self._in_python().pull(given) if shares is None else dict(enumerate(shares))
