"""The computation graph, and backpropagation over it.

Each op that runs leaves a `Node`. To differentiate, visit the nodes from the newest to the
oldest. When a node's turn comes, everything that used it has had its turn, so its gradient is
complete. The op's rules then pass a share of that gradient to each parent: the chain rule.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

from .modes import Scope
from .ops import Array, Op, Patch, add_patches, unbroadcast, where

next_number = itertools.count().__next__
_number = attrgetter("number")


class Node:
    """A record of one op: what went in, what came out, and where each input came from.

    A leaf, such as a parameter, has no op. Its value changes with training, so it is the nodes
    that used the leaf that keep the values they saw.
    """

    __slots__ = (
        "grad", "inputs", "name", "number", "op", "parents", "requires_grad", "scope", "source",
        "value", "was_argument",
    )  # fmt: skip
    source: str  # the user's line of code; set only under detect_anomaly
    was_argument: bool  # set only on a transform's argument, and on the node that stands for it

    def __init__(
        self,
        op: Any = None,
        inputs: Sequence[Any] = (),
        parents: Sequence[Node | None] = (),
        value: Array = None,
        scope: Scope | None = None,
    ) -> None:
        self.op: Op = op
        self.inputs = inputs
        self.parents = parents  # one per input; None for a constant or a setting
        self.value = value
        self.scope = scope
        self.number = next_number()
        self.requires_grad = True
        self.grad: Array = None
        self.name: str | None = None

    def pull(self, position: int, g: Array, used: Array = None) -> Array:
        """The share of this node's gradient `g` that belongs to the input at `position`."""
        op, inputs = self.op, self.inputs
        if op.variadic:
            share = op.vjps[0](g, position, inputs)
        else:
            share = op.vjps[position](g, self.value, *inputs)
        if used is not None:  # see unselected.py
            share = where(used, share, 0)
        if position not in op.exact:
            seen = inputs[position]
            if share.shape != seen.shape or share.dtype is not seen.dtype:
                return unbroadcast(share, seen)
        return share


Pull: TypeAlias = Callable[..., Array]  # Node.pull, or something that stands in for it


def history(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """The nodes behind `roots` that need a gradient, newest first, back to number `since`."""
    seen: set[Any] = set(roots)
    found: list[Node] = list(seen)
    seen.add(None)
    for node in found:  # the list grows as we go, so there is no recursion to run out of
        for parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                if parent.requires_grad and parent.number >= since:  # type: ignore[union-attr]
                    found.append(parent)  # type: ignore[arg-type]
    # A node is always newer than its parents, so this is a topological order.
    found.sort(key=_number, reverse=True)
    return found


def depending_on(sources: Iterable[Node | None], nodes: list[Node]) -> list[Node]:
    """Those of `nodes`, newest first, that are among `sources` or were computed from one."""
    dependent = set(sources)
    for node in reversed(nodes):
        if not dependent.isdisjoint(node.parents):
            dependent.add(node)
    return [node for node in nodes if node in dependent]


def backpropagate(nodes: list[Node], seed: Array, pull: Pull = Node.pull) -> dict[Node, Array]:
    """The gradient at each of `nodes`, newest first, given the gradient `seed` at the first."""
    grads: dict[Any, Array] = dict.fromkeys(nodes)
    grads[nodes[0]] = seed
    patches: dict[Node | None, list[Patch]] = {}
    for node in nodes:
        if patches and node in patches:
            dense, g = add_patches(patches.pop(node)), grads[node]
            grads[node] = dense if g is None else g + dense
        position = -1
        for parent in node.parents:
            position += 1  # quicker than enumerate
            if parent in grads:
                share = pull(node, position, grads[node])
                if type(share) is Patch:
                    patches.setdefault(parent, []).append(share)
                else:
                    # A value that was used several times gets the sum of the shares.
                    total = grads[parent]
                    grads[parent] = share if total is None else total + share
    return grads
