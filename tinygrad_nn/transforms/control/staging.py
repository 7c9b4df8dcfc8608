"""Users' loops and branches under `tn.jit`, where the Python of a body runs once for all turns."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import operator
import random
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.graph import Node
from ...autograd.modes import current_mode
from ...autograd.safety.undo import Snapshot
from ...autograd.tensor import Tensor, apply, as_tensor, wrap
from ..trace import ROW, STACKED, SUMMED, Loop, UnstagedError
from . import turns
from .layouts import Layout
from .masking import any_element
from .turns import Output, Turn
from .watching import Watcher

_MOST_WATCHED = 10_000  # objects, or elements of an array
_ENGINE = ("tinygrad_nn.autograd", "tinygrad_nn.transforms")
_HOLDERS = (list, tuple, set, deque, dict, Iterator, types.MethodType, functools.partial)


def scan(
    turn: Callable[..., Any], f: Any, carry: Layout, xs: list[Tensor], count: int, reverse: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """The last carry and the stacked ys."""
    xs = list(map(turns.own, xs))

    def body(loop: Loop, state: list[Tensor]) -> Turn:
        state, ys = turn(state, [apply(ROW, x, loop, 0) for x in xs])
        return Turn(state, [Output(STACKED, y) for y in ys])

    results = _run(Loop(count, reverse), lambda: carry.first, body, [f])
    return results[: len(carry.first)], results[len(carry.first) :]


def while_loop(turn: Callable[..., Any], functions: Any, carry: Layout, first: Tensor) -> Any:
    """The last carry. The loop's own first carry says whether it goes on."""

    def body(loop: Loop, state: list[Tensor]) -> Turn:
        _, active, steps, *rest = state
        rest, active = turn(rest, active, steps)
        return Turn([any_element(active), active, steps + 1, *rest])

    own = [any_element(first), first, as_tensor(0)]
    return _run(Loop(None), lambda: own + carry.first, body, functions)[len(own) :]


def when(pred: Tensor, branch: Callable[[], list[Tensor]], function: Any) -> list[Tensor]:
    """What a branch gives, or zeros: a loop of one turn, or of none."""

    def body(loop: Loop, state: list[Tensor]) -> Turn:
        return Turn([], [Output(SUMMED, x) for x in branch()])

    return _run(Loop(1), list, body, [function], pred)


def empty_stacks(turn: Callable[..., Any], state: list[Tensor], xs: list[Tensor]) -> list[Tensor]:
    """The ys of a scan with no turns. A trial turn, which leaves no mark, finds their shapes."""
    watcher, before = Watcher(), Snapshot()
    try:
        with np.errstate(all="ignore"):
            rows = [as_tensor(np.zeros(x.shape[1:], x.dtype)) for x in xs]
            _, ys = watcher.call(turn, state, rows)
    finally:
        before.restore()
        for found in watcher.found():
            found.restore()
    return [apply(ops.broadcast_to, y, (0, *y.shape)) for y in ys]


class _Look(tuple[Any, ...]):
    """Facts about an object, which are compared by value."""


class _StartAgainError(Exception):
    """A run of the body has shown that the carry must be another."""


class _BodyWatcher(Watcher):
    def touch_grad(self, node: Node, reading: bool) -> None:
        if node.number < self.start:
            raise UnstagedError(
                "a use of .grad or backward() inside a loop or a branch",
                "Take the gradient with tn.grad there, or repeat a compiled step with .repeat",
            )
        super().touch_grad(node, reading)


def _run(
    plan: Loop, init: Callable[[], list[Tensor]], body: turns.Body, functions: Sequence[Any],
    pred: Tensor | None = None,
) -> list[Tensor]:  # fmt: skip
    """Run a user's body. The tensors from outside that it writes to are carried too."""
    written: dict[Tensor, bool] = {}  # and whether the write gives it another node
    before = list(_variables(functions))

    def carrying(loop: Loop, carry: list[Tensor]) -> Turn:
        count = len(carry) - len(written)
        kept, watcher = Snapshot(written, random_state=False), _BodyWatcher()
        try:
            _assign(written, carry[count:], kept)
            turn = watcher.call(body, loop, carry[:count])
            changes = {x.tensor: x.tensor._node is not x.node for x in watcher.written()}
            turn = turn._replace(carry=[*turn.carry, *_values(written)])
        finally:
            for found in watcher.found():
                found.restore()
            kept.restore()
        _refuse_changes(before, functions)
        news = {x: moves for x, moves in changes.items() if x not in written or moves > written[x]}
        written.update(news)
        if news or [x.dtype for x in carry] != [x.dtype for x in turn.carry]:
            raise _StartAgainError
        return turn

    while True:
        first = init() if current_mode().recording else [x.detach() for x in init()]
        with contextlib.suppress(_StartAgainError):
            results = turns.run(plan, first + _values(written), carrying, pred)
            break
    if any(written.values()) and not current_mode().recording:
        what = "a write to a tensor that has a graph, in a loop or a branch under no_grad"
        raise UnstagedError(what, ".detach() that tensor first")
    end = len(first) + len(written)
    _assign(written, results[len(first) : end])
    return results[: len(first)] + results[end:]


def _values(written: dict[Tensor, bool]) -> list[Tensor]:
    return [wrap(x._value, x._node if moves else None) for x, moves in written.items()]


def _assign(written: dict[Tensor, bool], values: list[Tensor], kept: Any = None) -> None:
    for (tensor, moves), value in zip(written.items(), values, strict=True):
        if kept is not None:
            kept.keep(tensor, with_node=True)
        tensor._value, tensor._node = value._value, value._node if moves else tensor._node


def _refuse_changes(before: list[tuple[str, Any]], functions: Sequence[Any]) -> None:
    for (name, old), (_, new) in zip(before, _variables(functions), strict=False):
        if old is not new and not (type(old) is _Look and old == new):
            raise UnstagedError(
                f"a loop or a branch that changes `{name}`, since its Python runs only once",
                "Put the value in the carry, or return it",
            )


def _variables(functions: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """What functions can reach through their closures, each with the variable that leads to it.

    The guards of `tn.jit` watch what is older than the call. This sees what the call has made.
    """
    waiting, seen = deque(("the function", x) for x in functions), set[int]()
    while waiting and len(seen) < _MOST_WATCHED:
        name, value = waiting.popleft()
        if id(value) in seen or isinstance(value, Tensor | type | types.ModuleType):
            continue
        seen.add(id(value))
        held = list(_held(name, value))
        yield name, _Look((len(held), _content(value)))
        yield from held
        waiting.extend(held)


def _held(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    held: Iterable[Any] = ()
    if isinstance(value, types.FunctionType):
        for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield variable, None if cell == types.CellType() else cell.cell_contents
    elif isinstance(value, types.GeneratorType):
        held = value.gi_frame.f_locals.values() if value.gi_frame else ()
    elif isinstance(value, _HOLDERS):
        held = gc.get_referents(value)
    elif hasattr(type(value), "__array__"):  # a table fills caches as it is read
        pass
    elif hasattr(value, "__wrapped__"):  # a compiled function's own state is no concern
        held = [value.__wrapped__]
    elif not type(value).__module__.startswith(_ENGINE):
        slots = getattr(type(value), "__slots__", ())
        held = [*getattr(value, "__dict__", {}).values(), *(getattr(value, x, 0) for x in slots)]
    yield from ((name, x) for x in held)


def _content(value: Any) -> Any:
    """What tells whether an array, a random generator or an iterator has changed."""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= _MOST_WATCHED else None
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return hash(value.get_state()[1].tobytes()), value.get_state()[2]  # type: ignore[index]
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, itertools.count):
        return repr(value)
    return operator.length_hint(value) if isinstance(value, Iterator) else None
