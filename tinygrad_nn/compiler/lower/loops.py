"""Loops. The carry has buffers of its own, and a row is a buffer whose address moves each turn."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ...autograd import ops
from ...transforms.trace import CARRIED, FINAL, ROW, STACKED, SUMMED, Loop, Step, Var, all_steps
from ..capture.nesting import Tape
from ..ir import Assign, Call, Grow, Lowered, Move, Transpose, Turn, turns_in, views_of
from ..views import Buffer, View, temporary
from . import indexing
from .context import INDEX, UnsupportedError
from .scope import Scope

LowerSteps = Callable[[Scope, Sequence[Step]], None]


def lower_loop(scope: Scope, step: Step, lower_steps: LowerSteps) -> None:
    """Emit a loop, and give views to its results."""
    scope.views[step.out] = _LoopLowering(scope, step.arguments[0], lower_steps).emit()


def _scalar(view: View) -> View:
    return view.axes([None])


class _LoopLowering:
    def __init__(self, scope: Scope, loop: Loop, lower_steps: LowerSteps) -> None:
        self.outside, self.inside, self.loop = scope, scope.nested(turns_in(loop.length)), loop
        self.lower = functools.partial(lower_steps, self.inside)
        self.views = scope.views
        self.counter = temporary((), INDEX)
        self.start = temporary((), INDEX)  # where this run of the loop starts on its tapes
        self.carries: dict[Var, View] = {}
        self.rows: dict[tuple[Buffer, int, View | None], Buffer] = {}  # by source, step and start
        self.stacks: dict[Buffer, Buffer] = {}  # by the buffer of one row
        self.in_place = _changes_in_place(loop)

    def emit(self) -> View:
        """Gives the count of turns."""
        outside, loop = self.outside, self.loop
        finals, stacks, sums = (
            [step for step in loop.results if step.op is op] for op in (FINAL, STACKED, SUMMED)
        )
        for op, arguments, out in loop.steps:
            if op is CARRIED:
                self.carries[out] = self.views[out] = outside.copy(outside.view_of(arguments[0]))
            elif op is ROW:
                self.views[out] = self._row_of(arguments[0], arguments[2])
        self.inside.varying.update(self.rows.values(), (x.buffer for x in self.carries.values()))
        for _, (old, _, new), _ in finals:
            outside.orders.settle(new, self.carries[old])
        self.lower(
            [x for x in loop.steps if x.out not in self.views and x.out not in self.in_place]
        )
        totals = [self._sum(step.arguments[0]) for step in sums]
        movable = self._movable()
        for _, (var, _), out in stacks:
            self.views[out] = self._stack(self.inside.view_of(var), movable)
            if loop.length is None:
                outside.tapes[out], self.views[out] = self.views[out], self.start
        self._carry_on(finals)
        self._hoist_copies()
        self._repeat()
        for step, total in zip(sums, totals, strict=True):
            self.views[step.out] = outside.cast(total, step.out.dtype)
        return self.counter

    def _moving(self, source: Buffer, step: int, start: View | None) -> Buffer:
        """A buffer that is `step` elements further into `source` on each turn."""
        if (source, step, start) not in self.rows:
            row = Buffer(source.dtype, source.size, call_array=self.outside.new_slot())
            self.rows[source, step, start] = row
        return self.rows[source, step, start]

    def _row_of(self, source: Var, axis: int | Tape) -> View:
        view, start = self.outside.view_of(source), None
        if isinstance(axis, Tape):
            view, start, axis = self.outside.tapes[axis.stack], view, 0
        elif view.buffer in self.outside.overwritten:  # it may be swapped while the loop rests
            view = self.outside.copy(view)
        row: View = view.axes([k for k in range(len(view.shape)) if k != axis])
        if not view.size:
            return temporary(row.shape, row.dtype)
        if view.shape[axis] == 1 or not view.strides[axis]:
            return row
        return row._replace(buffer=self._moving(view.buffer, view.strides[axis], start))

    def _movable(self) -> set[Buffer]:
        """The buffers that each turn fills anew, apart from those that Python looks at."""
        calls = (x for x in self.inside.statements if isinstance(x, Call))
        return self.inside.filled() - {view.buffer for x in calls for view in views_of(x)}

    def _stack(self, view: View, movable: set[Buffer]) -> View:
        """Have each turn leave a value in a stack. If it can, it computes the value just there."""
        length, buffer = self.loop.length, view.buffer
        if buffer not in self.stacks:
            if not (buffer in movable and buffer.is_temporary and buffer.size <= view.size):
                room = temporary(view.shape, view.dtype, view.storage_order())
                view, buffer = self.inside.copy(view, room), room.buffer
            stack = self.stacks[buffer] = Buffer(view.dtype, buffer.size * (length or 0))
            stack.call_array = self.outside.new_slot() if length is None else None
            start = self.start if length is None else None
            buffer.call_array = self._moving(stack, buffer.size, start).call_array
            self.outside.stacks.add(stack)
        shape = (2 if length is None else length, *view.shape)
        strides = (buffer.size if shape[0] > 1 else 0, *view.strides)
        return View(self.stacks[buffer], shape, strides, view.offset)

    def _sum(self, var: Var) -> View:
        outside, inside, length = self.outside, self.inside, self.loop.length
        dtype = ops.for_totals(
            var.dtype, sys.maxsize if length is None else length * bool(var.size)
        )
        total = outside.copy(outside.cast(0, dtype), temporary(var.shape, dtype))
        if step := self.in_place.get(var):
            with contextlib.suppress(UnsupportedError):
                indexing.add_pieces(inside, total, *map(inside.view_of, step.arguments[1:]))
                return total
            self.lower([step])
        if length == 1:
            inside.copy(inside.view_of(var), total)
        elif var.size and ops.is_complex(var):
            pairs = zip(
                *(inside.parts(z, dtype) for z in (total, inside.view_of(var))), strict=True
            )
            inside.copy(inside.joined(*(inside.map("add", x.dtype, x, y) for x, y in pairs)), total)
        elif var.size:
            inside.assign("add", total, total, inside.cast(inside.view_of(var), dtype))
        return total

    def _carry_on(self, finals: list[Step]) -> None:
        """Give each carry its next value. One that is read for that is copied first."""
        inside, buffers = self.inside, {view.buffer for view in self.carries.values()}

        def safe(argument: Any) -> Any:
            view = inside.view_of(argument)
            return inside.copy(view) if isinstance(view, View) and view.buffer in buffers else view

        writes: list[Callable[[], Any]] = []
        for _, (old, _, new), out in finals:
            carry = self.views[out] = self.carries[old]
            if step := self.in_place.get(new):
                with contextlib.suppress(UnsupportedError):
                    arguments = map(safe, step.arguments[1:])
                    writes.append(indexing.prepare_put(inside, step, carry, *arguments))
                    continue
                self.lower([step])
            if inside.view_of(new) != carry:
                writes.append(functools.partial(inside.copy, safe(new), carry))
        for write in writes:
            write()

    def _hoist_copies(self) -> None:
        """Rearrange what no turn changes, such as a weight, before the loop."""
        body, copies = self.inside.statements, self.inside.copies()
        varying = self.inside.filled() | self.inside.varying
        varying.update(x.operands[0].buffer for x in body if isinstance(x, Turn))
        left: list[Lowered] = []
        depth = int(self.loop.is_branch)
        for statement in body:
            depth += (1 if statement.is_first else -1) if isinstance(statement, Turn) else 0
            is_copy = isinstance(statement, Transpose) or (
                isinstance(statement, Assign) and statement.function == "copy"
            )
            *sources, target = (view.buffer for view in views_of(statement))
            if is_copy and not depth and target in copies and varying.isdisjoint(sources):
                self.outside.statements.append(statement)
                varying.discard(target)
            else:
                left.append(statement)
        self.inside.statements = left

    def _repeat(self) -> None:
        """Put the body between the statements that start it and repeat it."""
        outside, inside, loop = self.outside, self.inside, self.loop
        is_open_ended = loop.length is None and loop.count is None
        if is_open_ended:
            limit = next(iter(self.carries.values()))
        else:
            limit = outside.cast(outside.view_of(loop.count or loop.length), INDEX)
        has_tapes = loop.length is None and self.stacks
        if has_tapes:
            used = outside.running_total()
            outside.copy(used, self.start)
            reserve = functools.partial(self._reserve, outside.new_slot())
            reserve(outside, 1 if is_open_ended else limit)
            if is_open_ended:
                reserve(inside, self.counter, 2)
        operands, moves = [_scalar(self.counter), _scalar(limit)], []
        for (source, step, start), row in self.rows.items():
            moves.append(Move(row.call_array or 0, step, start is not None))
            operands += [View(source, (1,), (0,)), *([_scalar(start)] if start else [])]
        first = Turn(tuple(operands), tuple(moves), loop.reverse, is_open_ended, loop.length)
        outside.statements += [first, *inside.statements, first._replace(is_first=False)]
        if has_tapes:
            outside.assign("add", used, used, self.counter)

    def _reserve(self, capacity: int, scope: Scope, *counts: Any) -> None:
        """Have the tapes hold so many more rows."""
        end = self.start
        for count in counts:
            end = scope.map("add", INDEX, end, scope.cast(count, INDEX))
        tapes = [
            (tape.call_array or 0, row.size * row.dtype.itemsize)
            for row, tape in self.stacks.items()
        ]
        scope.statements.append(Grow((_scalar(end),), capacity, tuple(tapes)))


def _changes_in_place(loop: Loop) -> dict[Var, Step]:
    """The steps that change a little of a carry or a sum, where nothing else needs their result."""
    steps = [*all_steps(loop.steps), *loop.results]
    uses = Counter(var for step in steps for var in step.inputs)
    makers = {step.out: step for step in loop.steps if uses[step.out] == 1}
    found = {}
    for op, (first, _, *new), _ in loop.results:
        step = makers.get(new[0] if new else first)
        if step is not None and all(var.size for var in (*step.inputs, step.out)):
            is_write = op is FINAL and step.op is ops.setitem and step.arguments[0] is first
            is_sum = op is SUMMED and step.op is ops.scatter
            if is_write or (is_sum and not ops.is_complex(step.out)):
                found[step.out] = step
    return found
