"""Showing the ops of a recomputed or compiled function, in place of the one node that it left."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..autograd import ops
from ..autograd.graph import Node, history
from ..autograd.tensor import wrap
from ..transforms.control import bundles
from .collect import Roots


def opened(roots: Roots) -> Roots:
    """The same tensors on a copy of their graph, in which each such function has run again."""
    nodes = history(filter(bundles.needs_gradient, (tensor._node for _, tensor in roots)))
    if not any(node.op is bundles.RESULT for node in nodes):
        return roots
    copies: dict[Any, Any] = {}
    _copy(reversed(nodes), copies)
    return [(name, wrap(x._value, copies.get(x._node, x._node))) for name, x in roots]


def _copy(nodes: Iterable[Node], copies: dict[Any, Any]) -> None:
    for node in nodes:
        parents: list[Any] = [copies.get(parent, parent) for parent in node.parents]
        if node.inputs and isinstance(node.inputs[0], bundles.Piece):
            ends, inner = node.inputs[0].reopened()
            _copy(reversed(inner), copies)
            copies[node] = [copies.get(end) for end in ends]
        elif node.op is bundles.ENTRY:
            copies[node] = parents[0]
        elif node.op is bundles.RESULT:
            copy = copies[node] = parents[0][node.inputs[2]]
            copy.grad, copy.name = node.grad, node.name or copy.name
        elif parents:
            source = copies.get(node.parents[0]) if node.op is ops.identity else None
            if source is not None and node.name is None and node.grad is None:
                copies[node] = source
                continue
            copy = copies[node] = Node(node.op, node.inputs, tuple(parents), node.value)
            copy.grad, copy.name, copy.scope = node.grad, node.name, node.scope
