"""Running the body of a compiled loop once for all its turns, and differentiating such a loop.

The gradient of a loop is another loop, which goes through the same turns backwards and runs the
rules of the body's nodes. Those rules read values from the first loop, and the compiler saves just
these on a tape. A gradient's loop is recorded like any other, and so it has a gradient too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...autograd import ops, trees
from ...autograd.graph import Node, next_number
from ...autograd.modes import current_mode, interpreters
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor, apply, as_tensor
from ...autograd.writes import drafts
from .. import batch_rules
from ..trace import BEGIN, CARRIED, END, FINAL, ROW, STACKED, SUMMED, Loop, UnstagedError
from . import bundles, levels
from .bundles import NOTHING, Border, Parcel, needs_gradient, zeros

for _op in (ROW, STACKED):  # the batch's axis comes before the loop's
    batch_rules.RULES[_op] = lambda batch: apply(batch.op, *batch.args[:2], batch.args[2] + 1)
for _op in (CARRIED, FINAL, SUMMED):
    batch_rules.RULES[_op] = lambda batch: apply(batch.op, *batch.args)


class Output(NamedTuple):
    """A value of each turn, which the loop stacks along an axis, or adds up."""

    op: Op
    value: Tensor
    axis: int = 0


class Turn(NamedTuple):
    """What a body gives. `kept` are further values, which later loops of its family may read."""

    carry: Sequence[Any]
    outputs: Sequence[Output] = ()
    kept: Sequence[Any] = ()


Body = Callable[[Loop, list[Tensor]], Turn]


def run(plan: Loop, init: Sequence[Tensor], body: Body, pred: Any = None) -> list[Tensor]:
    """The last carry and the outputs of a loop. With `pred`, it runs only if that is true.

    A carry that turns out to be batched, or to need a gradient, must be so from the start. The
    body is then run again.
    """
    for interpreter in interpreters():
        drafts.finish_all(interpreter.drafts)
    init = list(map(own, init))
    anchor = Tensor(0.0, requires_grad=True)  # gives a carry a node, though its start has none
    is_tracked = [x.requires_grad for x in init]
    while True:
        loop, border, is_settled = plan.another(), Border(next_number()), False
        apply(BEGIN, loop, pred)
        try:
            pairs = zip(init, is_tracked, strict=True)
            ins = [apply(CARRIED, x, loop, anchor if tracked else None) for x, tracked in pairs]
            turn = body(loop, ins)
            outs = [
                levels.spread(own(new), levels.batches_of(old))
                for new, old in zip(turn.carry, ins, strict=True)
            ]
            outputs = [output._replace(value=own(output.value)) for output in turn.outputs]
            is_settled = all(
                levels.batches_of(new) == levels.batches_of(old)
                and new.requires_grad <= old.requires_grad
                for new, old in zip(outs, ins, strict=True)
            )
        finally:
            apply(END, loop, is_settled)
        if is_settled:
            break
        init = [levels.spread(x, levels.batches_of(y)) for x, y in zip(init, outs, strict=True)]
        is_tracked = [x.requires_grad or y.requires_grad for x, y in zip(ins, outs, strict=True)]
    results = [apply(FINAL, old, loop, new) for old, new in zip(ins, outs, strict=True)]
    results += [apply(op, value, loop, axis) for op, value, axis in outputs]
    if current_mode().recording:
        ends = [Output(FINAL, x) for x in outs] + outputs
        _record(loop, border, ins, ends, trees.leaves(list(turn.kept)), results)
    return results


def own(x: Any) -> Tensor:
    """A value with a node of its own, made here, where every interpreter has seen it."""
    return apply(ops.identity, as_tensor(x))


def _record(
    loop: Loop, border: Border, ins: list[Tensor], ends: list[Output], kept: list[Any],
    results: list[Tensor],
) -> None:  # fmt: skip
    """Give the results their nodes, at each level of `vmap`."""
    running = levels.running()
    for level in running:

        def seen(x: Tensor, level: levels.Level = level) -> Tensor:
            return levels.seen_from(level, running, x)

        own_ends = [_End(op, seen(x)._node, axis + seen(x).ndim - x.ndim) for op, x, axis in ends]
        roots = [end.node for end in own_ends] + [seen(x)._node for x in kept]
        roots += [child.pieces[level].node for child in loop.children if level in child.pieces]
        piece = _Recorded(loop, border, [seen(x)._node for x in ins], own_ends, roots)
        loop.pieces[level] = piece
        for number, (end, tensor) in enumerate(zip(own_ends, map(seen, results), strict=True)):
            is_tracked = needs_gradient(end.node) or (
                number < len(ins) and needs_gradient(piece.carried[number])
            )
            if piece.node is not None and is_tracked and levels.level_of(tensor) is level:
                tensor._node = bundles.result(piece.node, number, tensor._value)
    loop.family.append(loop)


class _End(NamedTuple):
    op: Op
    node: Any
    axis: int


class _Recorded(bundles.Piece):
    """The graph of a loop's body. Its edges are the carry, the rows, and the entries."""

    name = "loop"

    def __init__(
        self, loop: Loop, border: Border, carried: list[Any], ends: list[_End], roots: list[Any]
    ) -> None:
        self.loop, self.carried, self.ends = loop, carried, ends

        def is_edge(node: Node) -> bool:
            return node.op in (CARRIED, ROW) and node.inputs[1] is loop

        roots = [node for node in (*roots, *carried) if needs_gradient(node)]
        self.nodes = border.enclosed([x for x in roots if x.number >= border.start], is_edge)
        self.members = set(self.nodes)
        self.edges = [node for node in self.nodes if is_edge(node) or border.is_entry(node)]
        # The edges that lead to a parent of the bundle, and if so to which inner node of it.
        self.sources: list[tuple[Node, Node | None]] = []
        parents: list[Any] = []
        values = []
        for edge in self.edges:
            parent: Any = edge.parents[0]
            owner = self._owner(parent) if edge.op is bundles.ENTRY else None
            if needs_gradient(parent if owner is None else owner.node):
                self.sources.append((edge, None if owner is None else parent))
                parents.append(parent if owner is None else owner.node)
                values.append(edge.inputs[0] if owner is None else NOTHING)
        self.node: Node | None = bundles.bundle(self, parents, values)

    def _owner(self, node: Node) -> _Recorded | None:
        """The earlier loop of this family in whose body a node is."""
        pieces = (piece for loop in self.loop.family for piece in loop.pieces.values())
        return next((piece for piece in pieces if bundles.maker(node) in piece.members), None)

    def pull(self, parcel: Parcel) -> dict[int, Array]:
        count, given = len(self.carried), {k: own(g) for k, g in parcel.results.items()}
        roots = {self.ends[k].node for k in given} | {node for node, _ in parcel.inner}
        live: list[int] = []
        while True:
            reached = bundles.behind(filter(needs_gradient, roots), self.members, self.edges)
            found = [k for k in range(count) if k in given or self.carried[k] in reached]
            if found == live:
                break
            live = found
            roots.update(self.ends[k].node for k in live)
        sources = {n: pair for n, pair in enumerate(self.sources) if pair[0] in reached}
        gathered = [
            n for n, (edge, inner) in sources.items() if edge.op is not CARRIED and not inner
        ]
        grads: dict[Node, Array] = {}

        def body(loop: Loop, carry: list[Tensor]) -> Turn:
            seeds = [(self.ends[k].node, g) for k, g in zip(live, carry, strict=True)]
            for k, g in given.items():
                if (end := self.ends[k]).op is not FINAL:
                    seeds.append(
                        (end.node, apply(ROW, g, loop, end.axis) if end.op is STACKED else g)
                    )
            seeds = [(node, g) for node, g in (*seeds, *parcel.inner) if needs_gradient(node)]
            grads.update(bundles.gradients(bundles.newest_first(reached), seeds) if seeds else {})
            pairs = zip(live, carry, strict=True)
            return Turn(
                [grads.get(self.carried[k], zeros(g)) for k, g in pairs],
                [_gathering(sources[n][0], grads[sources[n][0]]) for n in gathered],
                [_tensors(grads[edge]) for edge, inner in sources.values() if inner],
            )

        init = [as_tensor(given[k] if k in given else zeros(self.carried[k].value)) for k in live]
        results = run(self.loop.another(backwards=True), init, body)
        shares: dict[int, Array] = dict(zip(gathered, results[len(live) :], strict=True))
        firsts = {self.carried[k]: g for k, g in zip(live, results, strict=False)}
        for n, (edge, inner) in enumerate(self.sources):
            if edge in firsts:
                shares[n] = firsts[edge]
            elif inner and edge in reached:
                shares[n] = Parcel({}, [(inner, grads[edge])])
        return shares

    def push(self, moved: dict[int, Array]) -> Parcel:
        given: dict[Node, Array] = {}
        known_in = functools.cache(lambda parcel: dict(parcel.inner))
        for n, change in moved.items():
            edge, inner = self.sources[n]
            if inner is None:
                given[edge] = change if type(change) is Parcel else own(change)
            elif (found := known_in(change).get(bundles.maker(inner))) is not None:
                given[edge] = found[inner.inputs[1]] if inner.op is ops.result else found
        reached, edges, live = set(given), set(self.edges), list[int]()
        while True:
            for node in reversed(self.nodes):
                if node not in edges and not reached.isdisjoint(node.parents):
                    reached.add(node)
            pairs = enumerate(zip(self.carried, self.ends, strict=False))
            found = [k for k, (old, new) in pairs if old in reached or new.node in reached]
            if found == live:
                break
            live = found
            reached.update(self.carried[k] for k in live)
        gathered = [k for k, e in enumerate(self.ends) if e.op is not FINAL and e.node in reached]
        changes: dict[Node, Array] = {}

        def body(loop: Loop, carry: list[Tensor]) -> Turn:
            known = {
                edge: apply(ROW, change, loop, edge.inputs[2]) if edge.op is ROW else change
                for edge, change in given.items()
            }
            known.update(zip((self.carried[k] for k in live), carry, strict=True))
            changes.update(bundles.changes([x for x in self.nodes if x not in edges], known, True))
            pairs = zip(live, carry, strict=True)
            return Turn(
                [changes.get(self.ends[k].node, zeros(change)) for k, change in pairs],
                [
                    Output(op, changes[node], axis)
                    for op, node, axis in map(self.ends.__getitem__, gathered)
                ],
                list(map(_tensors, changes.values())),
            )

        init = [as_tensor(given.get(x, zeros(x.value))) for x in (self.carried[k] for k in live)]
        results = run(self.loop, init, body)
        return Parcel(dict(zip(live + gathered, results, strict=True)), list(changes.items()))


def _gathering(edge: Node, g: Array) -> Output:
    """How the gradients of all the turns at an edge make that of its parent."""
    if type(g) is Parcel:
        what = "the gradient of a loop or a branch that calls the pullback of an earlier loop"
        raise UnstagedError(what, "Call tn.vjp inside the body")
    return Output(STACKED, g, edge.inputs[2]) if edge.op is ROW else Output(SUMMED, g)


def _tensors(derivative: Array) -> list[Tensor]:
    """Those in a derivative. A parcel's belong to a loop within this one."""
    found = trees.leaves(derivative)
    return [x for x in found if isinstance(x, Tensor) and type(x) is not Parcel]
