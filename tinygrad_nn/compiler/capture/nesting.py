"""Where each step of a trace goes: in which loop, if any.

A step goes outside every loop whose turns would all give the same result. A value of a loop that
has ended can be read only in a later loop of its family, and is then saved on a tape.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...autograd import ops
from ...autograd.op import Op, Shape
from ...transforms.trace import (
    END,
    FINAL,
    ROW,
    STACKED,
    SUMMED,
    Loop,
    Step,
    Var,
    escaped,
    has_effect,
    may_raise,
)  # fmt: skip

_INDEX = np.dtype(np.int64)
_VIEWS = (ops.reshape, ops.transpose, ops.broadcast_to, ops.getitem)
_SLOW, _FEW = (ops.sin, ops.cos, ops.exp, ops.log, ops.tanh, ops.sigmoid), 2
_MOST_STACKED_BYTES = 2**25  # that are kept so that the products of all turns can be one


class Tape(NamedTuple):
    """In place of a row's axis, where the count of turns is not known: the stack that it is of.

    Such a stack grows. As a value, it is the place on its tape where the loop's turns start.
    """

    stack: Var


class Nesting:
    def __init__(self, steps: list[Step]) -> None:
        self.loop: Loop | None = None  # the innermost that is open
        self.count = 0  # of steps
        self.known: dict[Any, Var] = {}
        self._steps = steps
        self._open: list[Loop] = []
        self._makers: dict[Var, Step] = {}  # of the variables in loops

    def add(self, op: Op, arguments: tuple[Any, ...], out: Var, loop: Loop | None) -> Var:
        """Write down a step in a loop, or outside them all."""
        step = Step(op, arguments, out)
        self.count += 1
        if loop is None:
            self._steps.append(step)
        else:
            loop.steps.append(step)
            for var in (out, *out.parts):
                var.loop, self._makers[var] = loop, step
        return out

    def once(self, op: Op, arguments: tuple[Any, ...], out: Var, loop: Loop | None) -> Var:
        """The same, unless it is there already."""
        key = (op, loop, *[x if type(x) in (Var, Loop, Tape) else repr(x) for x in arguments])
        if key not in self.known:
            self.known[key] = self.add(op, arguments, out, loop)
        return self.known[key]

    def place_for(self, op: Op, inputs: Sequence[Var]) -> Loop | None:
        """The outermost loop in which a step has its effect, and does not run for nothing."""
        loop = self.loop
        if loop is None or (has_effect(op) and op is not ops.require):
            return loop
        homes, can_fail = {var.loop for var in inputs}, may_raise(op, inputs)
        while loop is not None and loop not in homes:
            is_sure = loop.count is None and loop.length
            if not is_sure and (can_fail or (loop.is_branch and op not in _VIEWS)):
                break
            loop = loop.parent
        return loop

    def begin(self, loop: Loop, pred: Var | None) -> None:
        count = loop.family[0].count if loop.family else pred
        if loop.family and loop.length is None:
            count = self.known[loop.family[0]]
        loop.parent, loop.count = self.loop, count and self.visible(count)
        self._open.append(loop)
        self.loop = loop

    def end(self, loop: Loop, is_kept: bool) -> None:
        self._open.pop()
        self.loop = loop.parent
        if is_kept:
            self.known[loop] = self.add(END, (loop, loop.count), Var((), _INDEX), loop.parent)
            if loop.parent is not None:
                loop.parent.children.append(loop)

    def drop_graphs(self) -> None:
        """A loop's graph holds the values of the traced call, which no program needs."""
        for key in self.known:
            if isinstance(key, Loop):
                key.pieces.clear()

    def forget(self) -> None:
        """Reuse no result of an ordinary op from before."""
        for key in [key for key in self.known if type(key) is tuple]:
            if isinstance(key[0], Op) and key[0] not in (ROW, STACKED):
                del self.known[key]

    def visible(self, var: Var) -> Var:
        """The variable by which the open loops know a value."""
        home = var.loop
        if home is None or home in self._open:
            return var
        reader = next((x for x in reversed(self._open) if x.family is home.family), None)
        if reader is None:
            escaped()
        op, arguments, _ = step = self._makers[var]
        if op in _VIEWS and len(step.inputs) == 1:  # its source may be on the tape anyway
            arguments = self.visible(arguments[0]), *arguments[1:]
        else:
            stack = arguments[0] if op is ROW else self.stacked(var, home, 0)
            axis = arguments[2] if op is ROW else 0 if home.length is not None else Tape(stack)
            op, arguments = ROW, (self.visible(stack), reader, axis)
        return self.once(op, arguments, Var(var.shape, var.dtype), reader)

    def ahead(self, op: Op, arguments: tuple[Any, ...], out: Var, loop: Loop) -> Var | None:
        """A slow function of a few numbers that need no earlier turn, for all turns in vectors."""
        if op not in _SLOW or out.size > _FEW or loop.count is not None or not loop.length:
            return None
        stack = self._for_all_turns(Step(op, arguments, out), loop, depth=6)
        return stack and self.once(ROW, (stack, loop, 0), out, loop)

    def _for_all_turns(self, step: Step, loop: Loop, depth: int) -> Var | None:
        op, arguments, out = step
        if op is ROW and arguments[2] == 0:
            return arguments[0]  # type: ignore[no-any-return]
        if not (depth and op.elementwise) or has_effect(op):
            return None
        stacks = {
            x: self._for_all_turns(self._makers[x], loop, depth - 1)
            if x.shape == out.shape
            else None
            for x in step.inputs
            if x.loop is loop
        }
        if not stacks or None in stacks.values():
            return None
        arguments = tuple(stacks.get(x, x) if type(x) is Var else x for x in arguments)
        return self.once(op, arguments, Var((loop.length or 0, *out.shape), out.dtype), loop.parent)

    def _result(self, op: Op, arguments: tuple[Any, ...], shape: Shape, dtype: Any) -> Var:
        loop, count = arguments[1], self.count
        var = self.once(op, arguments, Var(shape, dtype), loop.parent)
        if self.count > count:
            loop.results.append(Step(op, arguments, var))
        return var

    def _after(self, loop: Loop, op: Op, shape: Shape, *arguments: Any) -> Var:
        return self.once(op, arguments, Var(shape, arguments[0].dtype), loop.parent)

    def final(self, old: Var, loop: Loop, new: Var) -> Var:
        return self._result(FINAL, (old, loop, new), old.shape, old.dtype)

    def stacked(self, var: Var, loop: Loop, axis: int) -> Var:
        """A variable's values in all the turns."""
        if loop.length is None:
            return self._result(STACKED, (var, loop), (), _INDEX)
        shape = (*var.shape[:axis], loop.length, *var.shape[axis:])
        if axis:
            order = (*range(1, axis + 1), 0, *range(axis + 1, len(shape)))
            return self._after(loop, ops.transpose, shape, self.stacked(var, loop, 0), order)
        op, arguments, _ = self._makers[var] if var.loop is loop else (None, (), None)
        if op is ROW and arguments[2] == 0:
            return arguments[0]  # type: ignore[no-any-return]
        if op is ops.transpose:
            order = (0, *(k + 1 for k in arguments[1]))
            return self._after(loop, op, shape, self.stacked(arguments[0], loop, 0), order)
        return self._result(STACKED, (var, loop), shape, var.dtype)

    def summed(self, var: Var, loop: Loop, axis: int = 0) -> Var:
        """The sum of a variable's values in all the turns."""
        op, arguments, _ = self._makers[var] if var.loop is loop else (None, (), None)
        if op is ops.transpose or op is ops.reshape:
            return self._after(loop, op, var.shape, self.summed(arguments[0], loop), arguments[1])
        if self._has_better_sum(var, loop):
            if op is ops.add:
                return self._after(loop, op, var.shape, *(self.summed(x, loop) for x in arguments))
            if op is ops.matmul:  # Σ aᵢ bᵢ is [a₁ a₂ ...] times the bᵢ one above another
                a, b = self.stacked(arguments[0], loop, 1), self.stacked(arguments[1], loop, 0)
                shapes = (a.shape[0], math.prod(a.shape[1:])), (math.prod(b.shape[:2]), b.shape[2])
                a, b = (
                    self._after(loop, ops.reshape, s, x, s)
                    for x, s in zip((a, b), shapes, strict=True)
                )
                return self._after(loop, op, var.shape, a, b)
        return self._result(SUMMED, (var, loop), var.shape, var.dtype)

    def _has_better_sum(self, var: Var, loop: Loop, depth: int = 0) -> bool:
        """Whether there is a quicker way to a sum than adding each turn's whole value."""
        if var.loop is not loop or depth > 32:
            return False
        op, arguments, _ = step = self._makers[var]
        is_plain = len(step.inputs) == 2 and all(x.dtype == var.dtype for x in step.inputs)
        if op is ops.add and is_plain and all(x.shape == var.shape for x in arguments):
            return any(self._has_better_sum(x, loop, depth + 1) for x in arguments)
        if op is ops.matmul and is_plain and loop.count is None and loop.length:
            size = sum(x.size for x in arguments) * loop.length * var.dtype.itemsize
            return size <= _MOST_STACKED_BYTES and all(len(x.shape) == 2 for x in arguments)
        if op is ops.transpose or op is ops.reshape:
            return self._has_better_sum(arguments[0], loop, depth + 1)
        return op is ops.scatter
