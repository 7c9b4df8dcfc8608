"""Keeps a NaN that the result never used out of the gradient.

In `where(x < 2, 3 * x, sqrt(x - 2))` the square root gets a gradient of 0 where it was not
selected, but its rule then computes 0 / NaN. Treating every 0 * NaN as 0 would hide real faults.
So we work out which elements were selected, and zero the shares of the others alone.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import ops
from ..graph import Node, Pull, backpropagate
from ..modes import call_in_mode, is_tracing
from ..op import Array, Operand

Lift: TypeAlias = Callable[[Node, Array], tuple[Node, Array]]  # a node and its g, as tensors
_WRAPPED = (Operand, ops.Standin)


def any_selection(nodes: list[Node]) -> bool:
    """Whether a rule that computes something may meet elements that were not selected."""
    behind: set[Node | None] = set()
    for node in nodes:
        if node.parents and (node.op.selects or (behind and node in behind)):
            if not node.op.copies_or_sums:
                return True
            behind.update(node.parents)
    return False


def may_have_leaked(nodes: list[Node], grads: dict[Node, Array]) -> bool:
    """Whether a pass that was run with no masks has to be run again with them."""
    return any_selection(nodes) and has_nan(grads)


def has_nan(grads: dict[Node, Array]) -> bool:
    """Whether a NaN came out of a pass. It would end up in a leaf."""
    for node, g in grads.items():
        if not node.parents or grads.keys().isdisjoint(node.parents):
            while type(g) is not np.ndarray and isinstance(g, _WRAPPED):
                g = g._value
            if holds_nan(g):
                return True
    return False


def holds_nan(g: Array) -> bool:
    return bool(np.isnan(g).any())


def share_of_used(node: Node, position: int, g: Array, used: Array) -> Array:
    """`node.pull(position, g)`, with nothing from the elements that are not `used`."""
    share = node.op.rules[position](g, node.value, *node.inputs)
    return ops.unbroadcast(ops.where(used, share, 0), node.inputs[position])


def _uses_along_axes(node: Node, uses: Array) -> Array:
    """For each element of the input, the uses of the results of its row."""
    a, axes = node.inputs[0], (1,) if node.op is ops.cross_entropy else node.inputs[1]
    return ops.spread(ops.sum(uses, axes, True) if uses.ndim == a.ndim else uses, a, axes)


def _has_index_or_mask(node: Node) -> bool:
    return any(
        isinstance(x, ops.VALUES) and getattr(x.dtype, "kind", "O") not in "fc" for x in node.inputs
    )


def _holds_tensors(g: Array) -> bool:
    return any(map(_holds_tensors, g)) if type(g) is ops.Results else isinstance(g, Operand)


def _ones_like(g: Array) -> Array:
    return ops.Results(map(_ones_like, g)) if type(g) is ops.Results else np.ones(g.shape, g.dtype)


def masked_pull(nodes: list[Node], seed: Array, lift: Lift | None = None) -> Pull:
    """`Node.pull`, changed to pass on nothing from unselected elements, and to `lift` first."""

    def pull(node: Node, position: int, g: Array, used: Array = None) -> Array:
        if lift is not None:
            node, g = lift(node, g)
        return node.pull(position, g) if used is None else share_of_used(node, position, g, used)

    if not any_selection(nodes):
        return pull
    has_index_or_mask = functools.lru_cache(1)(_has_index_or_mask)  # not once for each input
    may_change = lift is not None and is_tracing()  # an index or a mask, from call to call

    def count_uses(node: Node, position: int, uses: Array) -> Array:
        op, seen = node.op, node.inputs[position]
        if op.along_axes:
            return _uses_along_axes(node, uses)
        if op.copies_or_sums:
            is_fixed = not (may_change and (_holds_tensors(uses) or has_index_or_mask(node)))
            return node.pull(position, uses) if is_fixed else pull(node, position, uses)
        if op.elementwise:
            return ops.unbroadcast(uses, seen)
        if op is ops.result:
            return node.pull(position, uses)
        return ops.broadcast_to(seen.dtype.type(1), seen.shape)

    ones = _ones_like(seed)
    uses = call_in_mode(backpropagate, nodes, ones, count_uses, recording=False)

    def masked(node: Node, position: int, g: Array) -> Array:
        op = node.op
        if op.copies_or_sums or op is ops.add or not (op.elementwise or op.along_axes):
            return pull(node, position, g)
        used = (uses[node] if op.elementwise else _uses_along_axes(node, uses[node])) != 0
        is_all_used = not isinstance(used, Operand) and used.all()
        return pull(node, position, g, None if is_all_used else used)

    return masked
