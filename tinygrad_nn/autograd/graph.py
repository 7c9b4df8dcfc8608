"""The computation graph, and backpropagation over it.

Each op that runs leaves a `Node`. To differentiate, visit the nodes from the newest to the
oldest. When a node's turn comes, everything that used it has had its turn, so its gradient is
complete. The op's rules then pass a share of that gradient to each parent: the chain rule.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

from .modes import current_scope
from .op import Array, Op
from .ops import Patches, add_shares, unbroadcast

next_number = itertools.count().__next__
_number_of = attrgetter("number")


class Node:
    """A record of one op: what went in, what came out, and where each input came from.

    A leaf, such as a parameter, has no op. Its value changes with training, so it is the nodes
    that used the leaf that keep the values they saw.
    """

    __slots__ = (
        "grad", "inputs", "name", "number", "op", "parents", "requires_grad", "scope", "source",
        "value", "was_argument",
    )  # fmt: skip
    # Other parts of the library leave these notes on a few nodes.
    source: str  # the user's line of code, under detect_anomaly
    was_argument: bool  # of a function that was differentiated

    def __init__(
        self,
        op: Any = None,
        inputs: Sequence[Any] = (),
        parents: Sequence[Node | None] = (),
        value: Array = None,
    ) -> None:
        self.op: Op = op
        self.inputs = inputs
        self.parents = parents  # one per input; None for a constant or a setting
        self.value = value
        self.number = next_number()
        self.requires_grad = True
        self.grad: Array = None
        self.name: str | None = None
        self.scope = current_scope()  # the module that is running, for drawings

    def pull(self, position: int, g: Array) -> Array:
        """The share of this node's gradient `g` that belongs to the input at `position`."""
        op, seen = self.op, self.inputs[position]
        if op.variadic:
            share = op.rules[0](g, position, self.inputs)
        else:
            share = op.rules[position](g, self.value, *self.inputs)
        if share.shape == seen.shape and share.dtype is seen.dtype:
            return share
        return unbroadcast(share, seen)


Pull: TypeAlias = Callable[[Node, int, Array], Array]  # Node.pull, or something in its place


def history(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """The nodes behind `roots` that need a gradient, newest first, back to number `since`."""
    seen = set(roots)
    found = list(seen)
    for node in found:  # the list grows as we go, so there is no recursion to run out of
        for parent in node.parents:
            if parent is not None and parent not in seen:
                seen.add(parent)
                if parent.requires_grad and parent.number >= since:
                    found.append(parent)
    # A node is always newer than its parents, so this is a topological order.
    found.sort(key=_number_of, reverse=True)
    return found


def backpropagate(
    nodes: list[Node], seed: Array, pull: Pull = Node.pull, wanted: Container[Node] | None = None
) -> dict[Node, Array]:
    """The gradient at each of `nodes`, newest first, given the gradient `seed` at the first.

    If only some are `wanted`, each of the others is freed once it has been passed on.
    """
    grads: dict[Any, Array] = dict.fromkeys(nodes)
    grads[nodes[0]], count = seed, len(nodes)
    for node in nodes:
        g = grads[node]
        if type(g) is Patches:  # x[i] passes back one element, and not a whole array of zeros
            g = grads[node] = g.whole()
        for position, parent in enumerate(node.parents):
            if parent in grads:
                share = pull(node, position, g)
                # A value that was used several times gets the sum of the shares.
                if (total := grads[parent]) is not None:
                    share = add_shares(total, share, among=count + position)
                grads[parent] = share
        if wanted is not None and node not in wanted:
            del grads[node]
    return grads


def depending_on(sources: Iterable[Node | None], nodes: list[Node]) -> list[Node]:
    """Those of `nodes`, newest first, that are among `sources` or were computed from one."""
    dependent = set(sources)
    for node in reversed(nodes):
        if not dependent.isdisjoint(node.parents):
            dependent.add(node)
    return list(filter(dependent.__contains__, nodes))
