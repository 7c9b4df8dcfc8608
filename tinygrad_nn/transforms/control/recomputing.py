"""`recompute`: trading time for memory in the backward pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...autograd import ops, trees
from ...autograd.graph import Node, next_number
from ...autograd.interpreter import Interpreter
from ...autograd.modes import call_in_mode, current_mode, interpreters
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor, apply, constant, wrap
from ...autograd.writes import drafts, views
from ..batching import Batching
from ..trace import AFRESH, BEGIN, END
from . import bundles, levels
from .bundles import Border, Parcel, needs_gradient
from .masking import Masking
from .watching import Found, Watcher

_DRAWS = (ops.uniform, ops.normal)
_DIFFERENT = (
    "the function given to recompute did something else when the backward pass ran it again. Its "
    "variables and modes must still be what they were, and it must draw with tn.rand or tn.randn. "
    "In a loop, give it the loop's variable as an argument"
)


def recompute(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function like `f` that keeps its inputs and not its graph.

    The backward pass runs `f` again, on the same values and with the same random draws.
    """

    @functools.wraps(f, updated=())
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        if not current_mode().recording:
            return f(*args, **kwargs)
        return _Run(f, (args, kwargs)).result((args, kwargs))

    return forgetful


class _Noting(Watcher):
    """Also notes how to get each draw again."""

    def __init__(self) -> None:
        super().__init__()
        self.draws: list[Any] = []
        self.can_repeat = True
        self._depth = 0

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        self._depth += (op is BEGIN) - (op is END)
        state = ops.generator().bit_generator.state if op in _DRAWS else None
        out = super().apply(op, args)
        if state is not None:
            self.draws.append(wrap(out._value) if self.tracing else state)
            self.can_repeat &= not self._depth  # a compiled loop has no one draw to note
        return out


class _Redrawing(Interpreter):
    def __init__(self, draws: Iterator[Any]) -> None:
        self._draws = draws

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        if op not in _DRAWS:
            return super().apply(op, args)
        if (draw := next(self._draws, None)) is None:
            raise RuntimeError(_DIFFERENT)
        if isinstance(draw, Tensor):
            return wrap(draw._value)
        bits = np.random.PCG64()
        bits.state = draw
        generator = np.random.Generator(bits)
        return constant(
            (generator.random if op is ops.uniform else generator.standard_normal)(*args)[()]
        )


class _Run:
    """One call of the function, and all that it takes to repeat it."""

    def __init__(self, f: Callable[..., Any], arguments: Any) -> None:
        for interpreter in interpreters():
            drafts.finish_all(interpreter.drafts)
        self._f, self._arguments = f, trees.map_leaves(_kept, arguments)
        self._around = [x for x in interpreters() if isinstance(x, Batching | Masking)]
        self.levels = levels.running()

    def result(self, arguments: Any) -> Any:
        """Make the call, and give each result a node that stands for its graph."""
        noting = _Noting()
        tree = noting.call(self._call, arguments)
        if not noting.can_repeat:
            return tree
        self._found, self._draws = noting.found(), noting.draws
        outputs, border = _tensors(tree), Border(noting.start)
        self._values = list(map(views.array_in, outputs))
        pieces = [_Recomputed(self, level, border, outputs) for level in self.levels]
        for piece in pieces:
            piece.take_over(outputs)
        return tree

    def _call(self, arguments: Any) -> Any:
        args, kwargs = arguments
        return trees.map_leaves(
            lambda x: apply(ops.identity, x) if isinstance(x, Tensor) else x,
            self._f(*args, **kwargs),
        )

    def again(self, parents: list[Node]) -> list[Tensor]:
        """The outputs with a graph, from the tensors as they were."""
        arguments = trees.map_leaves(_kept, self._arguments)
        call: Any = functools.partial(_Redrawing(iter(self._draws)).call, self._call, arguments)
        for interpreter in self._around:
            if interpreter not in interpreters():
                call = functools.partial(interpreter.call, call)
        now = [Found.now(found.tensor) for found in self._found]
        retired = [node for node in parents if not node.requires_grad]
        try:
            for found in self._found:
                found.restore()
            for node in retired:
                node.requires_grad = True
            apply(AFRESH)
            outputs = _tensors(call_in_mode(call, recording=True))
            if len(outputs) != len(self._values) or not all(map(_agree, outputs, self._values)):
                raise RuntimeError(_DIFFERENT)
            return outputs
        finally:
            for found in now:
                found.restore()


class _Recomputed(bundles.Piece):
    """The function's graph at one level of `vmap`."""

    def __init__(self, run: _Run, level: levels.Level, border: Border, outputs: list[Tensor]):
        self._run, self._level = run, level
        entries = filter(border.is_entry, self._graph(border, outputs)[1])
        sources = {entry.parents[0]: entry.value for entry in entries}
        self._parents: list[Any] = list(sources)
        self._values = list(sources.values())

    def _graph(self, border: Border, outputs: list[Tensor]) -> tuple[list[Any], list[Node]]:
        ends = [levels.seen_from(self._level, self._run.levels, x)._node for x in outputs]
        return ends, border.enclosed(filter(needs_gradient, ends), lambda node: False)

    def take_over(self, outputs: list[Tensor]) -> None:
        node = bundles.bundle(self, self._parents, self._values)
        for number, output in enumerate(outputs):
            seen = levels.seen_from(self._level, self._run.levels, output)
            if node is not None and seen.requires_grad and levels.level_of(seen) is self._level:
                seen._node = bundles.result(node, number, seen._value)

    def _again(self, use: Callable[..., Any]) -> Any:
        """Call `use` on the ends of a new graph, its nodes, and the entry for each parent."""
        flags = [(node, node.requires_grad) for node in self._parents]
        border = Border(next_number())
        try:
            ends, nodes = self._graph(border, self._run.again(self._parents))
        finally:
            for node, flag in flags:
                node.requires_grad = flag
        entries = {node.parents[0]: node for node in nodes if border.is_entry(node)}
        if not entries.keys() >= set(self._parents):
            raise RuntimeError(_DIFFERENT)
        return use(ends, nodes, [entries[parent] for parent in self._parents])

    def pull(self, given: Parcel) -> dict[int, Array]:
        def use(ends: list[Any], nodes: list[Node], entries: list[Node]) -> Any:
            seeds = [(ends[k], g) for k, g in given.results.items() if needs_gradient(ends[k])]
            reached = bundles.behind([node for node, _ in seeds], set(nodes), entries)
            grads = bundles.gradients(bundles.newest_first(reached), seeds) if seeds else {}
            return {k: grads[entry] for k, entry in enumerate(entries) if entry in grads}

        return self._again(use)  # type: ignore[no-any-return]

    def push(self, moved: dict[int, Array]) -> Parcel:
        def use(ends: list[Any], nodes: list[Node], entries: list[Node]) -> Any:
            known = {entries[k]: change for k, change in moved.items()}
            on_tensors = any(isinstance(change, Tensor) for change in moved.values())
            changes = bundles.changes(nodes, known, on_tensors)
            return Parcel({k: changes[node] for k, node in enumerate(ends) if node in changes})

        return self._again(use)  # type: ignore[no-any-return]


def _kept(argument: Any) -> Any:
    return argument.copy() if type(argument) is np.ndarray else argument


def _tensors(tree: Any) -> list[Tensor]:
    return [x for x in trees.leaves(tree) if isinstance(x, Tensor)]


def _agree(output: Tensor, before: Array) -> bool:
    """Whether a value is what it was. A matrix product may round in another way."""
    now = views.array_in(output)
    if now.shape != before.shape or now.dtype != before.dtype:
        return False
    if np.array_equal(now, before) or now.dtype.kind != "f":
        return np.array_equal(now, before)
    slack = 64 * np.finfo(now.dtype).eps * np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.allclose(now, before, 0, slack, equal_nan=True)
