"""A trace: the ops of one call as a program, with no values and no Python."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..autograd import ops
from ..autograd.ops import Array, Op, Shape
from ..autograd.safety.anomaly import users_line


@dataclass(eq=False, slots=True)
class Var:
    """An array in a trace. `constant` is its value, if every call has the same."""

    shape: Shape
    dtype: np.dtype[Any]
    constant: NDArray[Any] | None = None
    parts: tuple[Var, ...] = ()  # if it stands for all the results of an op that has several
    loop: Loop | None = None  # the innermost loop whose turns each have their own
    density: float | None = None  # the share of it that is not 0, if batches are drawn from it

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Step(NamedTuple):
    """out = op(*arguments). An argument is a `Var`, a Python number or a setting."""

    op: Op
    arguments: tuple[Any, ...]
    out: Var

    @property
    def inputs(self) -> list[Var]:
        return [argument for argument in self.arguments if isinstance(argument, Var)]


@dataclass(eq=False, repr=False)
class Loop:
    """Steps that are repeated. A branch is a loop of one turn, or of none.

    With no `length`, a loop goes on while its first carry is true. The loops of its derivatives
    are its family: they take the same turns, and in each they can read that turn's earlier values.
    """

    length: int | None
    reverse: bool = False
    family: list[Loop] = field(default_factory=list)  # those with a graph, the first one first
    pieces: dict[Any, Any] = field(default_factory=dict)  # its graph at each level of vmap
    # The tracer fills in the rest.
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    count: Var | None = None  # how many turns it takes, if that is not `length`
    steps: list[Step] = field(default_factory=list)
    results: list[Step] = field(default_factory=list)  # FINAL, STACKED and SUMMED

    def another(self, backwards: bool = False) -> Loop:
        """A new loop with the same turns."""
        return Loop(self.length, self.reverse != backwards, self.family)

    @property
    def is_branch(self) -> bool:
        return self.length is not None and self.count is not None


class UnstagedError(Exception):
    """A body does what a compiled loop cannot. `tn.jit` makes a `JitError` of this."""

    def __init__(self, what: str, cure: str) -> None:
        super().__init__(what, cure, users_line())


class Structural(Op):
    """An op that gives a trace or a graph its structure, and does no mathematics."""

    is_built_in = True


def escaped(*_: Any) -> NoReturn:
    raise UnstagedError(
        "a use, after a loop or a branch, of a tensor that was made inside it",
        "Return the tensor from the body",
    )


def _first_row(x: Array, loop: Loop, axis: int) -> Array:
    return x.take(0, axis) if x.shape[axis] else x.sum(axis, x.dtype)


def _repeated(y: Array, loop: Loop, axis: int) -> Array:
    shape = (*y.shape[:axis], loop.length or 0, *y.shape[axis:])
    return np.broadcast_to(np.expand_dims(y, axis), shape)


# While a loop is traced, the values of its first turn stand in for all the others.
BEGIN = Structural("begin", lambda loop, pred: np.True_)
END = Structural("loop", lambda loop, is_kept: np.True_)
CARRIED = Structural("carried", lambda init, loop, anchor: init, escaped, None, escaped)
ROW = Structural("row", _first_row, escaped)
FINAL = Structural("final", lambda old, loop, new: new)
STACKED = Structural("stacked", _repeated)
SUMMED = Structural("summed", lambda y, loop, axis: y)
AFRESH = Structural("afresh", lambda: np.True_)  # from here, no earlier result is to be reused


class CallArray(NamedTuple):
    """An array that each call brings. The program reads `before` from it and leaves `after`."""

    before: Var | None
    after: Var | None
    is_state: bool = False

    @property
    def var(self) -> Var:
        """A value of the call array's shape and dtype."""
        return self.before or self.after  # type: ignore[return-value]


class Trace(NamedTuple):
    call_arrays: list[CallArray]
    steps: list[Step]


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Some steps, and those of their loops."""
    for step in steps:
        if step.op is END:
            yield from all_steps(step.arguments[0].steps)
        yield step


def has_effect(op: Op) -> bool:
    """Whether an op must run on every call. Nothing is known of a user's op, so it must."""
    return op.effect or not op.is_built_in


def may_raise(op: Op, inputs: Sequence[Var]) -> bool:
    """Whether the values of its inputs can make an op fail."""
    if op is ops.getitem or op is ops.setitem:
        return len(inputs) > 1
    return (op.on_matrices and op not in (ops.det, ops.slogdet)) or has_effect(op)


def needed_by(trace: Trace) -> set[Any]:
    """The variables that a result, a new state or an error depends on."""
    needed: set[Any] = {call_array.after for call_array in trace.call_arrays}
    _mark(trace.steps, needed)
    return needed


def _mark(steps: Sequence[Step], needed: set[Any]) -> bool:
    """Add what the needed steps need, and say whether there are any."""
    is_any = False
    for step in reversed(steps):
        op, arguments, out = step
        inputs = [x for x in arguments if type(x) is Var]
        if op is END:
            is_needed = _mark_loop(arguments[0], needed, out in needed)
        else:
            is_needed = out in needed or not needed.isdisjoint(out.parts) or may_raise(op, inputs)
        if is_needed:
            needed.add(out)
            needed.update(inputs)
            is_any = True
    return is_any


def _mark_loop(loop: Loop, needed: set[Any], is_counted: bool) -> bool:
    is_needed = is_counted or any(step.out in needed for step in loop.results)
    finals = [step for step in loop.results if step.op is FINAL]
    while True:
        size = len(needed)
        is_needed |= _mark(loop.steps, needed)
        for step in finals:  # one turn's carry comes from the turn before
            is_condition = loop.length is None and loop.count is None and step is finals[0]
            if step.arguments[0] in needed or (is_needed and is_condition):
                needed.update((step.out, *step.inputs))
        if len(needed) == size:
            return is_needed


def without_dead_steps(trace: Trace) -> Trace:
    """The trace with only the steps that are needed. Its loops are copies."""
    needed = needed_by(trace)

    def kept(steps: Sequence[Step]) -> list[Step]:
        return [pruned(x) if x.op is END else x for x in steps if x.out in needed]

    def pruned(step: Step) -> Step:
        loop, *count = step.arguments
        copy = replace(loop, steps=kept(loop.steps), results=kept(loop.results))
        return Step(END, (copy, *count), step.out)

    return Trace(trace.call_arrays, kept(trace.steps))
