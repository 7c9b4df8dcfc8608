"""Forward mode: carry a small change of the inputs through the graph, from the oldest op on.

An op needs no second set of rules for this. Most follow from what kind of op it is, and the rest
from its reverse rule: that gives uᵀJ, which is linear in u, so its gradient by u along v is Jv.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autograd import ops, passes, trees
from ..autograd.fast.products import linear_layers
from ..autograd.graph import Node
from ..autograd.modes import call_in_mode, current_mode
from ..autograd.op import Array, Op
from ..autograd.tensor import Tensor, as_tensor
from .calls import Call, Function, as_result, matched
from .reverse import grad

_LAYERS = (ops.linear, linear_layers)
_PRODUCTS = (ops.matmul, ops.convolve, ops.convolve_to_input, ops.convolve_to_weight)
_PARTS = frozenset((ops.real, ops.imag, ops.conj, ops.from_parts))  # linear, but not analytic
_FOURIER = frozenset((ops.fft, ops.ifft, ops.rfft, ops.irfft))
# For an op with a quicker way of its own: (node, the change of each input that has one) -> change.
RULES: dict[Op, Callable[[Node, dict[int, Array]], Array]] = {}


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative Jv in the direction of `tangents`.

    Both are tuples with one entry per argument, or each is the only argument's.
    """
    if type(primals) is not tuple:
        primals, tangents = (primals,), (tangents,)
    call = Call(f, primals)
    changes = push(call, matched(tangents, call.inputs, "the tangents"))
    return call.returned(call.output), trees.with_leaves(call.output, changes)


def push(call: Call, changes: Sequence[Tensor], is_sparse: bool = False) -> list[Tensor]:
    """The change of each output, given that of each input.

    If `is_sparse`, an input element whose change is 0 passes on nothing, even at an infinite slope.
    """
    is_recorded = call.has_graph(call.outputs) or any(change.requires_grad for change in changes)
    recording = is_recorded and current_mode().recording
    on_tensors = recording or current_mode().interpreter is not None
    start = dict(
        zip(call.nodes, changes if on_tensors else (t._value for t in changes), strict=True)
    )
    try:
        found = call_in_mode(_sweep, call, start, on_tensors, is_sparse, recording=recording)
    except np.linalg.LinAlgError:
        found = None
    if found is None:  # a repeated eigenvalue has no derivative, but what is made of it may
        return _transposed(call.pull, call.outputs, changes)
    return [as_result(found.get(output._node), output) for output in call.outputs]


@np.errstate(all="ignore")
def _sweep(call: Call, changes: dict[Any, Array], on_tensors: bool, is_sparse: bool) -> Any:
    reached = {node: ops.astype(t != 0, t.dtype) for node, t in changes.items() if is_sparse}
    last_user: dict[Any, Any] = {
        parent: node for node in reversed(call.path) for parent in node.parents
    }
    last_user.update(dict.fromkeys(output._node for output in call.outputs))
    for node in reversed(call.path):
        if node in changes:
            continue
        seen = passes.on_tensors(node) if on_tensors else node
        moved = {k: changes[parent] for k, parent in enumerate(node.parents) if parent in changes}
        masks = {k: reached[node.parents[k]] for k in moved if is_sparse}
        changes[node] = change_of(seen, moved, masks)
        if is_sparse:
            reached[node] = _reach(seen, masks)
        for parent in node.parents:
            if last_user[parent] is node:
                changes.pop(parent, None)
    return changes


def _total(terms: list[Array], like: Array) -> Array:
    total = ops.as_derivative(functools.reduce(operator.add, terms), like.dtype)
    return total if total.shape == like.shape else ops.broadcast_to(total, like.shape)


def change_of(node: Node, moved: dict[int, Array], masks: dict[int, Array]) -> Array:
    """The change of a node's value, given those of some inputs. Outside `masks` they are 0."""
    op, inputs, out = node.op, node.inputs, node.value
    if op in RULES:
        return RULES[op](node, moved)
    if op is ops.result:
        return moved[0][inputs[1]]
    if op in _PARTS:
        zero = np.zeros((), inputs[0].dtype)
        return _total([op(*(moved.get(k, zero) for k in range(len(inputs))))], out)
    if op is ops.modulus:  # its rule takes a real g, and the change is the real part of a product
        change = op.rules[0](np.ones((), out.dtype)[()], out, *inputs) * moved[0]
        return _total([ops.where(masks[0] != 0, change, 0) if masks else change], out)
    if op.elementwise:  # its Jacobian is diagonal, and so its own transpose
        shares = {k: op.rules[k](ops.astype(t, out.dtype), out, *inputs) for k, t in moved.items()}
        return _total(
            [ops.where(masks[k] != 0, x, 0) if masks else x for k, x in shares.items()], out
        )
    if op.copies_or_sums:
        return op(*(moved[k] if k in moved else _unmoved(op, k, x) for k, x in enumerate(inputs)))
    if op in _PRODUCTS or op in _LAYERS:
        factors = [*inputs[:2], *([ops.NO_BIAS] if op in _LAYERS else inputs[2:])]
        terms = [t if k == 2 else op(*factors[:k], t, *factors[k + 1 :]) for k, t in moved.items()]
        return _total(terms, out)
    change = op(moved[0], *inputs[1:]) if op in _FOURIER else _by_reverse_rule(node, moved)
    return ops.where(_reach(node, masks) != 0, change, 0) if masks and op.along_axes else change


def _unmoved(op: Op, position: int, x: Any) -> Any:
    """Zeros in place of data. An index or a setting stays."""
    if not hasattr(x, "shape") or isinstance(x, np.dtype):
        return 0 if not op.variadic and position < len(op.rules) else x
    is_setting = not op.variadic and position >= len(op.rules)
    is_index = x.dtype.kind not in "fc" if op is ops.scatter else is_setting
    return x if is_index else np.zeros(x.shape, x.dtype)


def _by_reverse_rule(node: Node, moved: dict[int, Array]) -> Array:
    is_bare = not isinstance(node.inputs[next(iter(moved))], Tensor)
    is_several = type(node.value) is ops.Results

    def pull(seeds: Sequence[Tensor]) -> list[Array]:
        seen = passes.on_tensors(node) if is_bare else node
        g = ops.Results(seeds) if is_several else seeds[0]
        return [ops.whole(seen.pull(k, g)) for k in moved]

    found = _transposed(pull, node.value if is_several else [node.value], [*moved.values()])
    parts = [x._value if is_bare else x for x in found]
    return tuple(parts) if is_several else parts[0]


def _transposed(pull: Function, outputs: Sequence[Array], changes: Sequence[Array]) -> list[Tensor]:
    """Jv for each output, given a function from u to uᵀJ."""

    def along(u: Sequence[Tensor]) -> Any:
        return ops.real_part(sum((g * v).sum() for g, v in zip(pull(u), changes, strict=True)))

    return [*map(ops.conjugated, grad(along)(tuple(map(_uneven, outputs))))]


def _uneven(like: Array) -> Tensor:
    """So that a user's rule that treats g = 0 apart takes its usual path."""
    dtype = like.dtype if like.dtype.kind in "fc" else np.float64
    return as_tensor(np.cos(np.arange(like.size)).reshape(like.shape) + 2, dtype)


def _reach(node: Node, masks: dict[int, Array]) -> Array:
    """For each element of the result, a count that is 0 only if no change can have reached it."""
    op, out = node.op, node.value
    if op.elementwise and op is not ops.where:
        return _total(list(masks.values()), out)
    if op.along_axes:
        axes = (1,) if op is ops.cross_entropy else node.inputs[1]
        return _total([ops.sum(masks[0], axes, out.ndim == masks[0].ndim)], out)
    if op.copies_or_sums:
        return change_of(node, masks, {})
    return None if type(out) is ops.Results else np.ones(out.shape, out.dtype)
