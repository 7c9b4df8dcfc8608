"""A formula of several ops as one node, with one kernel for its value and one for its gradient.

Whatever needs more, such as a second derivative or a drawing, gets the ops back, as from
`recompute`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...autograd import ops, passes
from ...autograd.fast.large import in_one_pass
from ...autograd.graph import Node, backpropagate, history
from ...autograd.modes import call_in_mode, current_mode, current_scope
from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...transforms.control import bundles
from ...transforms.control.recomputing import Recomputed, Run

_OPERAND = object()  # among a formula's settings, the place of a tensor


def run(formula: Callable[..., Tensor], args: Sequence[Any]) -> Tensor | None:
    """`formula(*args)`, or None if there is no kernel for it."""
    tensors = [x for x in args if isinstance(x, Tensor)]
    settings = formula, tuple([_OPERAND if isinstance(x, Tensor) else x for x in args])
    values, nodes = [x._value for x in tensors], [x._node for x in tensors]
    out = in_one_pass(_value, values, settings)
    if out is None:
        return None
    sources = {k: x for k, x in zip(nodes, values, strict=True) if bundles.needs_gradient(k)}
    if not (sources and current_mode().recording):
        return wrap(out)
    piece = _Fused(settings, values, nodes, sources, out)
    node: Any = bundles.bundle(piece, [*sources], [*sources.values()])
    return wrap(out, bundles.result(node, 0, out))


def _value(*given: Any) -> Tensor:
    *operands, formula, args = given
    tensors = iter(operands)
    return formula(*(next(tensors) if x is _OPERAND else x for x in args))  # type: ignore[no-any-return]


def _shares(g: Tensor, out: Tensor, *given: Any) -> tuple[Array, ...]:
    """The gradient at each source. `places` says which source each operand is, if any."""
    *operands, formula, args, places = given
    sources = {k: Node() for k in places if k is not None}
    tensors = [wrap(x._value, sources.get(k)) for x, k in zip(operands, places, strict=True)]
    root: Any = _value(*tensors, formula, args)._node
    root.value = out._value  # so that it is read, and not found again

    def pull(node: Node, position: int, g: Array) -> Array:
        return passes.on_tensors(node).pull(position, as_tensor(g))

    grads = call_in_mode(backpropagate, history([root]), g, pull, recording=False)
    return tuple(ops.identity(grads[node]) for node in sources.values())


class _Fused(bundles.Piece):
    name = "fused"

    def __init__(
        self, settings: Any, values: list[Array], nodes: list[Any], sources: Any, out: Array
    ) -> None:
        self._settings, self._values, self._nodes = settings, values, nodes
        self._sources, self._out, self._scope = sources, out, current_scope()

    def _in_python(self) -> Recomputed:
        def again(*tensors: Tensor) -> Tensor:
            return _value(*tensors, *self._settings)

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
            shares = in_one_pass(_shares, [given.results[0], self._out, *self._values], settings)
        return self._in_python().pull(given) if shares is None else dict(enumerate(shares))
