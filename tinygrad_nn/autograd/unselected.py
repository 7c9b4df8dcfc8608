"""Keeps a NaN that the result never used out of the gradient.

In `where(x < 2, 3 * x, sqrt(x - 2))` the square root gets a gradient of 0 where it was not
selected, but its rule then computes 0 / NaN. Treating every 0 * NaN as 0 would hide real faults.
So we work out which elements were selected, and zero the shares of the others alone.
"""

import functools
import math

import numpy as np

from . import ops
from .graph import Node, Pull, backpropagate
from .modes import no_grad
from .ops import Array


def _any_selection(nodes: list[Node]) -> bool:
    for node in nodes:  # noqa: SIM110 (every pass asks this, and a loop is quicker than any)
        if node.parents and node.op.selects:
            return True
    return False


def may_have_leaked(nodes: list[Node], grads: dict[Node, Array]) -> bool:
    """Whether a pass that was run with no masks has to be run again with them."""
    if _any_selection(nodes):
        for node, g in grads.items():
            is_last = grads.keys().isdisjoint(node.parents)  # a NaN ends up in a leaf
            if is_last and math.isnan(np.vdot(g, g)):  # the quickest way to find one
                return True
    return False


def _uses_by_lane(node: Node, uses: Array) -> Array:
    """For each element of the input, the uses of the results along its lane."""
    a, axes = node.inputs[0], (1,) if node.op is ops.cross_entropy else node.inputs[1]
    return ops.spread(ops.sum(uses, axes, True) if uses.shape == a.shape else uses, a, axes)


def _has_index_or_mask(node: Node) -> bool:
    return any(isinstance(x, np.ndarray | np.generic) and x.dtype.kind != "f" for x in node.inputs)


def masking(nodes: list[Node], seed: Array, pull: Pull, move: Pull) -> Pull:
    """`pull`, changed to pass on nothing from unselected elements.

    `move` runs a rule on counts that an index array or a mask decides.
    """
    if not _any_selection(nodes):
        return pull
    has_index_or_mask = functools.lru_cache(1)(_has_index_or_mask)  # not once for each input

    def count_uses(node: Node, position: int, uses: Array) -> Array:
        if node.op.by_lane:
            return _uses_by_lane(node, uses)
        if node.op.moves:
            is_fixed = not (isinstance(uses, ops.Operand) or has_index_or_mask(node))
            return node.pull(position, uses) if is_fixed else move(node, position, uses)
        seen = node.inputs[position]
        if node.op.elementwise:
            return ops.unbroadcast(uses, seen)
        return ops.broadcast_to(seen.dtype.type(1), seen.shape)

    with no_grad():
        uses = backpropagate(nodes, np.ones(seed.shape, seed.dtype), count_uses)

    def masked_pull(node: Node, position: int, g: Array) -> Array:
        op = node.op
        if op.moves or op is ops.add or not (op.elementwise or op.by_lane):
            return pull(node, position, g)
        used = (uses[node] if op.elementwise else _uses_by_lane(node, uses[node])) > 0
        if not isinstance(used, ops.Operand) and used.all():
            return pull(node, position, g)
        return pull(node, position, g, used)

    return masked_pull
