"""`recompute`: trading time for memory in the backward pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...autograd import ops, trees
from ...autograd.graph import Node, next_number
from ...autograd.interpreter import Interpreter
from ...autograd.modes import call_in_mode, current_mode, interpreters
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor, apply, constant, wrap
from ...autograd.writes import drafts, views
from ...autograd.writes.assignment import State
from ...autograd.writes.private import privately
from ..batch_rules import DRAWS
from ..batching import Batching
from ..calls import Borrowed
from ..trace import AFRESH, BEGIN, END
from . import bundles
from .bundles import Border, Parcel, needs_gradient
from .levels import Level, level_of, seen_from
from .masking import Masking
from .watching import Found, Watcher

_DATA = (int, float, np.number, np.ndarray)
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
        if not current_mode().recording or any(x.inspects for x in interpreters()):
            return f(*args, **kwargs)
        return _first_run(f, (args, kwargs))

    return forgetful


def _first_run(f: Callable[..., Any], arguments: Any) -> Any:
    """Make the call, and give each result a node that stands for its graph."""
    for interpreter in interpreters():
        drafts.finish_all(interpreter.drafts)
    kept, noting = trees.map_leaves(_kept, arguments), _Noting()
    tree = noting.call(_call, f, arguments)
    if not noting.can_repeat:
        return tree
    run = Run(f, kept, interpreters(), noting.found())
    outputs, border, draws = _tensors(tree), Border(noting.start), noting.draws
    run.values = list(map(views.array_in, outputs))
    run.draws = lambda: (x if isinstance(x, Tensor) else generator_at(x) for x in draws)
    pieces = []
    for level in run.levels:
        nodes = run.graph(level, border, outputs)[1]
        entries = filter(border.is_entry, nodes)
        pieces.append(Recomputed(run, level, {x.parents[0]: x.value for x in entries}))
        pieces[-1].constants = _constants(nodes)
    for piece in pieces:
        piece.take_over(outputs)
    return tree


def _call(f: Callable[..., Any], arguments: Any) -> Any:
    args, kwargs = arguments
    result = f(*args, **kwargs)
    return trees.map_leaves(
        lambda x: apply(ops.identity, x) if isinstance(x, Tensor) else x, result
    )


def generator_at(state: Any) -> np.random.Generator:
    """A generator that draws what the library's did, from one of its states."""
    bits = np.random.PCG64()
    bits.state = state
    return np.random.Generator(bits)


class _Noting(Watcher):
    """Also notes how to get each draw again."""

    def __init__(self) -> None:
        super().__init__()
        self.draws: list[Any] = []
        self.can_repeat = True
        self._depth = 0

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        self._depth += (op is BEGIN) - (op is END)
        state = ops.generator().bit_generator.state if op in DRAWS else None
        out = super().apply(op, args)
        if state is not None:
            # Within a repeat, a draw does not come from the library's generator.
            is_kept = self.tracing or any(type(x) is _Redrawing for x in interpreters())
            self.draws.append(wrap(out._value) if is_kept else state)
            self.can_repeat &= not self._depth  # a compiled loop has no one draw to note
        return out


class _Redrawing(Interpreter):
    def __init__(self, draws: Iterator[Any]) -> None:
        self._draws = draws

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        if op not in DRAWS:
            return super().apply(op, args)
        if (draw := next(self._draws, None)) is None:
            raise RuntimeError(_DIFFERENT)
        if isinstance(draw, Tensor):
            return wrap(draw._value)
        return constant((draw.random if op is ops.uniform else draw.standard_normal)(*args)[()])


class Run:
    """One call of a function, and all that it takes to repeat it."""

    def __init__(self, f: Any, arguments: Any, around: list[Any], found: list[Found]) -> None:
        self._f, self._arguments, self._found = f, arguments, found
        self.values: list[Array] | None = None  # the outputs, if a repeat must give just these
        self.draws: Callable[[], Iterable[Any]] = tuple  # for each, its result or a generator
        self._around = [x for x in around if isinstance(x, Batching | Masking)]
        self.levels: list[Level] = [None, *(x for x in around[::-1] if isinstance(x, Batching))]

    def graph(self, level: Level, border: Border, outputs: list[Tensor]) -> tuple[Any, list[Node]]:
        """The nodes of the outputs at a level of `vmap`, and all that lead to them."""
        ends = [seen_from(level, self.levels, x)._node for x in outputs]
        return ends, border.enclosed(filter(needs_gradient, ends), lambda node: False)

    def again(self, parents: list[Node]) -> list[Tensor]:
        """The outputs with a graph, from the tensors as they were."""
        shared = (x for x, _, node in self._found if isinstance(x, State) or type(node) is Borrowed)
        return privately(shared, self._again, parents)

    def _again(self, parents: list[Node]) -> list[Tensor]:
        arguments = trees.map_leaves(_kept, self._arguments)
        call: Any = functools.partial(
            _Redrawing(iter(self.draws())).call, _call, self._f, arguments
        )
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
            if self.values is not None and not _all_agree(outputs, self.values):
                raise RuntimeError(_DIFFERENT)
            return outputs
        finally:
            for found in now:
                found.restore()


class Recomputed(bundles.Piece):
    """A function's graph at one level of `vmap`. `sources` has the value read from each parent."""

    name = "recompute"
    constants: list[complex] | None = None  # if a repeat must use just these

    def __init__(self, run: Run, level: Level, sources: dict[Any, Array]) -> None:
        self._run, self._level = run, level
        self._parents, self._values = list(sources), list(sources.values())

    def take_over(self, outputs: list[Tensor]) -> None:
        node = bundles.bundle(self, self._parents, self._values)
        for number, output in enumerate(outputs):
            seen = seen_from(self._level, self._run.levels, output)
            if node is not None and seen.requires_grad and level_of(seen) is self._level:
                seen._node = bundles.result(node, number, seen._value)

    def reopened(self) -> tuple[list[Any], list[Node]]:
        flags = [(node, node.requires_grad) for node in self._parents]
        border = Border(next_number())
        try:
            ends, nodes = self._run.graph(self._level, border, self._run.again(self._parents))
            if self.constants is not None and not _are_close(_constants(nodes), self.constants):
                raise RuntimeError(_DIFFERENT)
            return ends, nodes
        finally:
            for node, flag in flags:
                node.requires_grad = flag

    def _entries(self, nodes: list[Node]) -> dict[int, Node]:
        """Where a new graph meets each parent, by its position."""
        start = min((node.number for node in nodes), default=0)
        found = {x.parents[0]: x for x in nodes if x.op is bundles.ENTRY and x.number == start}
        if self._run.values is not None and not found.keys() >= set(self._parents):
            raise RuntimeError(_DIFFERENT)
        return {k: found[parent] for k, parent in enumerate(self._parents) if parent in found}

    def pull(self, given: Parcel) -> dict[int, Array]:
        ends, nodes = self.reopened()
        entries = self._entries(nodes)
        seeds = [(ends[k], g) for k, g in given.results.items() if needs_gradient(ends[k])]
        reached = bundles.behind([node for node, _ in seeds], set(nodes), entries.values())
        grads = bundles.gradients(bundles.newest_first(reached), seeds) if seeds else {}
        return {k: grads[entry] for k, entry in entries.items() if entry in grads}

    def push(self, moved: dict[int, Array]) -> Parcel:
        ends, nodes = self.reopened()
        known = {entry: moved[k] for k, entry in self._entries(nodes).items() if k in moved}
        on_tensors = any(isinstance(change, Tensor) for change in moved.values())
        changes = bundles.changes(nodes, known, on_tensors)
        return Parcel({k: changes[node] for k, node in enumerate(ends) if node in changes})


def _kept(argument: Any) -> Any:
    is_data = type(argument) is np.ndarray or hasattr(type(argument), "iloc")
    return argument.copy() if is_data else argument


def _constants(nodes: list[Node]) -> list[complex]:
    """Each number that a graph computes with, and the sum of squares of each constant array.

    Equal outputs do not show that these are the same: 0 * k is 0 for any k, but has the slope k.
    """
    found: list[Any] = []
    for node in nodes:
        if node.op.copies_or_sums:  # a view or a draft may need these in only one of the runs
            continue
        for x, parent, _ in zip(node.inputs, node.parents, node.op.rules, strict=False):
            if parent is None and isinstance(x := views.array_in(x), _DATA):
                found.append(np.vdot(x, x) if isinstance(x, np.ndarray) and x.ndim else x)
    return found


def _are_close(now: list[complex], before: list[complex]) -> bool:
    if len(now) != len(before):
        return False
    return now == before or np.allclose(np.array(now, complex), before, 1e-5, 0, equal_nan=True)


def _tensors(tree: Any) -> list[Tensor]:
    return [x for x in trees.leaves(tree) if isinstance(x, Tensor)]


def _all_agree(outputs: list[Tensor], values: list[Array]) -> bool:
    return len(outputs) == len(values) and all(map(_agree, outputs, values))


def _agree(output: Tensor, before: Array) -> bool:
    """Whether a value is what it was. A matrix product may round in another way."""
    now = views.array_in(output)
    if now.shape != before.shape or now.dtype != before.dtype:
        return False
    if np.array_equal(now, before) or now.dtype.kind not in "fc":
        return np.array_equal(now, before)
    slack = 64 * np.finfo(now.dtype).eps * np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.allclose(now, before, 0, slack, equal_nan=True)
