"""One node that stands for a whole piece of graph: a compiled loop, or a recomputed function.

Its results are nodes of their own. Their gradients meet in a `Parcel`, so that the piece is
differentiated once, and only for the results that were used.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeGuard

import numpy as np

from ...autograd import backward, ops, passes
from ...autograd.graph import Node
from ...autograd.modes import is_replayed
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor, as_tensor, wrap
from .. import forward
from ..trace import Structural, escaped

NOTHING = np.float64(0)  # the value of a bundle's node


class Parcel(Tensor):
    """Derivatives that travel as one: of `results`, by number, and of a loop's `inner` nodes.

    The latter differ from turn to turn, so they can be added up only inside a loop.
    """

    __slots__ = ("inner", "results", "shares")
    _is_internal = True

    def __init__(self, results: dict[int, Array], inner: Sequence[tuple[Node, Array]] = ()) -> None:
        self._value, self._node, self.results, self.inner = NOTHING, None, results, inner
        self.shares: dict[int, Array] | None = None

    def __add__(self, other: Any) -> Parcel:
        results = dict(self.results)
        for number, g in other.results.items():
            results[number] = results[number] + g if number in results else g
        return Parcel(results, [*self.inner, *other.inner])


class Piece:
    """What a bundle stands for. It is the first input of the bundle's node."""

    name: str  # in drawings and errors
    selects = True  # a NaN in its gradient may come from an element that it never used

    def pull(self, given: Parcel) -> dict[int, Array]:
        """The gradient for each parent that any reaches, given those of some results."""
        raise NotImplementedError

    def push(self, moved: dict[int, Array]) -> Parcel:
        """The change of each result that any reaches, given those of some parents."""
        raise NotImplementedError

    def reopened(self) -> tuple[list[Any], list[Node]]:
        """The node of each result in a graph that is made anew, and all that graph's nodes."""
        raise NotImplementedError

    def checked(self, derivative: Array) -> Array:
        """A derivative that is about to be used.

        A turn or an element that the result never used gives 0 * inf. Only eager code can tell.
        """
        if type(derivative) is not Parcel and is_replayed():
            ops.require(derivative == derivative, derivative, FloatingPointError, "{}")
        return derivative


def zeros(like: Array) -> Array:
    return np.broadcast_to(like.dtype.type(0), like.shape)[()]


def _bundle_rule(g: Parcel, position: int, inputs: tuple[Any, ...]) -> Array:
    if g.shares is None:
        g.shares, g.results = inputs[0].pull(g), {}
    if position - 1 in g.shares:
        return inputs[0].checked(g.shares.pop(position - 1))
    seen = inputs[position]
    return Parcel({}) if getattr(seen, "_value", seen) is NOTHING else zeros(seen)


def _change_of_result(node: Node, moved: dict[int, Array]) -> Array:
    _, piece, number = node.inputs
    change = moved[0].results.get(number)
    if change is None:
        return as_tensor(zeros(node.value)) if isinstance(node.value, Tensor) else zeros(node.value)
    return piece.checked(change)


RESULT = Structural("result", escaped, lambda g, out, bundle, piece, number: Parcel({number: g}))
ENTRY = Structural("entry", escaped, lambda g, out, x: g, elementwise=True, copies_or_sums=True)
forward.RULES[RESULT] = _change_of_result


@functools.cache
def _bundle_op(name: str, can_open: bool, selects: bool) -> Op:
    op = Structural(name, escaped, _bundle_rule, variadic=True)
    if can_open:
        op.selects, op.opened = selects, _opened
    forward.RULES[op] = lambda node, moved: node.inputs[0].push(
        {position - 1: change for position, change in moved.items()}
    )
    return op


def bundle(piece: Piece, parents: Sequence[Node], values: Sequence[Array]) -> Node | None:
    """The node for a piece of graph, unless nothing that it reads needs a gradient."""
    op = _bundle_op(piece.name, type(piece).reopened is not Piece.reopened, piece.selects)
    return Node(op, (piece, *values), (None, *parents), NOTHING) if parents else None


def result(node: Node, number: int, value: Array) -> Node:
    """The node for one result of a bundle."""
    return Node(RESULT, (NOTHING, node.inputs[0], number), (node, None, None), value)


def copies_of(nodes: list[Node], copies: dict[Any, Any]) -> dict[Any, Any]:
    """Copy some nodes, with the graph of each function made anew in place of its bundle."""
    for node in reversed(nodes):
        parents: list[Any] = [copies.get(parent, parent) for parent in node.parents]
        if not parents:
            copies[node] = node
        elif node.op.opened:
            ends, inner = node.inputs[0].reopened()
            copies[node] = tuple(map(copies_of(inner, copies).get, ends))
        else:
            op, inputs = node.op, node.inputs
            if op is RESULT and type(parents[0]) is tuple:
                op, parents, inputs = ENTRY, [parents[0][inputs[2]]], [node.value]
            copy = Node(ops.identity if op is ENTRY else op, inputs, tuple(parents), node.value)
            copy.grad, copy.name, copy.scope = node.grad, node.name, node.scope
            copy.requires_grad, copies[node] = node.requires_grad, copy
    return copies


def _opened(nodes: list[Node]) -> tuple[dict[Any, Any], list[Node]]:
    copies = copies_of(nodes, {})
    return copies, newest_first(behind([copies[nodes[0]]], set(copies.values()), ()))


class Border:
    """Where the nodes made since `start` meet older ones. Each older one gets an entry node."""

    def __init__(self, start: int) -> None:
        self.start = start
        self._entries: dict[Node, Node] = {}

    def enclosed(self, roots: Iterable[Node], is_edge: Callable[[Node], bool]) -> list[Node]:
        """The nodes behind `roots`, newest first, as far as the entries and the other edges."""
        found = list(seen := dict.fromkeys(roots))
        for node in found:
            if is_edge(node) or self.is_entry(node):
                continue
            pairs = zip(node.parents, node.inputs, strict=True)
            node.parents = tuple(self._inside(*pair) for pair in pairs)
            for parent in filter(needs_gradient, node.parents):
                if parent not in seen and parent.parents:
                    seen[parent] = None
                    found.append(parent)
        return newest_first(found)

    def is_entry(self, node: Node) -> bool:
        return node.op is ENTRY and node.number == self.start

    def _inside(self, parent: Any, value: Array) -> Any:
        if parent is None or not parent.requires_grad or maker(parent).number >= self.start:
            return parent
        while parent.op is ENTRY:  # that of another piece
            parent = parent.parents[0]
        if parent not in self._entries:
            self._entries[parent] = Node(ENTRY, (value,), (parent,), value)
            self._entries[parent].number = self.start
        return self._entries[parent]


def needs_gradient(node: Node | None) -> TypeGuard[Node]:
    return node is not None and node.requires_grad


def maker(node: Node) -> Node:
    """The node of the op that made a value, which for one of several results is the parent."""
    return node.parents[0] if node.op is ops.result else node  # type: ignore[return-value]


def newest_first(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.number, reverse=True)


def behind(roots: Iterable[Node], members: set[Node], edges: Iterable[Node]) -> set[Node]:
    """`roots`, and those of a piece's nodes that they come from."""
    found, stops = list(seen := set(roots)), set(edges)
    for node in found:
        for parent in () if node in stops else node.parents:
            if parent in members and parent not in seen:
                seen.add(parent)
                found.append(parent)
    return seen


def gradients(nodes: list[Node], seeds: Sequence[tuple[Node, Array]]) -> dict[Node, Array]:
    """The gradient at each of `nodes`, given those at several. They are tensors if these are."""
    parents, shares = zip(*seeds, strict=True)
    seeding = Op("seeds", escaped, lambda g, k, inputs: shares[k], variadic=True)
    nodes = [Node(seeding, [node.value for node in parents], parents, NOTHING), *nodes]
    if any(isinstance(share, Tensor) for share in shares):
        return passes.gradients_as_tensors(nodes, wrap(NOTHING))
    return backward.gradients(nodes, NOTHING)


def changes(nodes: list[Node], known: dict[Node, Array], on_tensors: bool) -> dict[Node, Array]:
    """The change of each of `nodes` that any reaches, given those at some of the oldest."""
    known = dict(known)
    for node in reversed(nodes):
        moved = {k: known[parent] for k, parent in enumerate(node.parents) if parent in known}
        if moved and node not in known:
            seen = passes.on_tensors(node) if on_tensors else node
            known[node] = forward.change_of(seen, moved, {})
    return known
