"""Long traces, such as a Python loop leaves. A stretch that recurs is planned only once.

The trace is cut where the last few ops say so, and so each turn of a loop is cut in the same way.
Stretches with the same ops, on arrays of the same layout, differ only in their addresses.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...autograd import ops
from ...transforms.trace import END, Step, Structural, Trace, Var, all_steps
from ..ir import Call, Plan, Repeat, Statement, views_of
from ..machine import CACHE_LINE
from ..passes.fuse import fuse
from ..passes.split import cycles
from ..passes.tiling import tile
from ..views import Buffer, View, dense
from .loops import LowerSteps
from .scope import Scope

LONG = 2000  # steps
_SMALL = 1024  # elements; where larger arrays are usual, fusing across stretches is worth its time
_SHORTEST, _CONTEXT = 48, 24  # steps in a stretch, and those that decide a cut
_MOST_CYCLES = 50_000  # a larger statement is worth threads, and its planning costs little
_VIEWS = frozenset((ops.getitem, ops.reshape, ops.transpose, ops.broadcast_to))
# The code for these is the same whatever numbers they are given.
_ARITHMETIC = frozenset((ops.add, ops.subtract, ops.multiply, ops.divide))


def is_long(steps: Sequence[Step]) -> bool:
    """Whether planning each of these steps would take far longer than running them eagerly."""
    sample = steps[:: len(steps) // 211 + 1]
    return len(steps) > LONG and sum(step.out.size for step in sample) <= _SMALL * len(sample)


def _cuts(steps: Sequence[Step]) -> Iterator[int]:
    kinds: dict[Any, int] = {}
    codes = [kinds.setdefault((op, out.shape), len(kinds)) for op, _, out in steps]
    weights = np.random.default_rng(0).integers(2**31, size=(2, max(len(kinds), _CONTEXT)))
    marks = np.convolve(weights[0, codes], weights[1, :_CONTEXT])
    cut, least = 0, max(len(steps) // 500, _SHORTEST)  # longer ones run quicker, and compile slower
    while cut + 5 * least < len(steps):
        yield cut
        cut += least + int(marks[cut + least : cut + 5 * least].argmin())
    yield from (cut, len(steps))


class Repeats:
    def __init__(self, scope: Scope, trace: Trace, lower_steps: LowerSteps) -> None:
        self._scope, self._trace, self._lower_steps = scope, trace, lower_steps
        self._plans: dict[Any, _Stretch | None] = {}
        self._numbers: dict[Any, Var] = {}

    def lower(self, steps: Sequence[Step]) -> None:
        """Lower some of the trace's steps, which follow each other."""
        last_use = {x: k for k, step in enumerate(steps) for x in step[1] if type(x) is Var}
        ours = set(map(id, steps))
        others = [step for step in self._trace.steps if step.op is END or id(step) not in ours]
        later = [var for step in all_steps(others) for var in step.inputs]
        last_use.update(dict.fromkeys(later, len(steps)))
        last_use.update((x.after, len(steps)) for x in self._trace.call_arrays if x.after)
        for start, end in itertools.pairwise(_cuts(steps)):
            self._lower_stretch(steps[start:end], last_use, end)

    def _number(self, value: float, dtype: np.dtype[Any]) -> Var:
        if (value, dtype) not in self._numbers:
            self._numbers[value, dtype] = Var((), dtype, np.asarray(value, dtype))
        return self._numbers[value, dtype]

    def _lower_stretch(self, steps: Sequence[Step], last_use: dict[Var, int], end: int) -> None:
        scope, views = self._scope, self._scope.views
        own: list[Step] = []
        places: dict[Var, int] = {}
        given: dict[Var, View] = {}
        needed: list[Var] = []
        form: list[Any] = []
        for step in steps:
            op, arguments, out = step
            if type(op) is Structural or len(arguments) > _SHORTEST:
                return self._lower_steps(scope, steps)
            if op in _VIEWS and arguments[0] not in places and len(step.inputs) == 1:
                self._lower_steps(scope, [step])  # such as x[k], which differs only in its address
                continue
            form.append(op)
            is_arithmetic = op in _ARITHMETIC
            for k, x in enumerate(arguments):
                if type(x) is not Var:
                    if not (is_arithmetic and type(x) is float and x):
                        form.append(repr(x))
                        continue
                    x = self._number(x, out.dtype)
                    step = Step(op, (*arguments[:k], x, *arguments[k + 1 :]), out)
                if x in places:
                    form.append(places[x])
                elif x.constant is not None and not is_arithmetic:
                    form.append(x)
                else:
                    places[x] = -len(given) - 1
                    buffer, shape, strides, _ = given[x] = views.get(x) or scope.view_of(x)
                    form.append((shape, strides, buffer.dtype, buffer.call_array is None))
            own.append(step)
            for var in out.parts or (out,):
                places[var] = len(places)
                if last_use.get(var, 0) >= end:
                    form.append(places[var] + 0.5)
                    needed.append(var)
        if (key := tuple(form)) not in self._plans:
            self._plans[key] = _planned(scope, own, given, needed, self._lower_steps)
        if stretch := self._plans[key]:
            views.update(zip(needed, stretch.emit(scope, list(given.values())), strict=True))
        else:
            self._lower_steps(scope, own)
        return None


def _planned(
    outer: Scope, steps: list[Step], given: dict[Var, View], needed: list[Var], lower: LowerSteps
) -> _Stretch | None:
    scope = Scope(outer.machine, Trace([], steps))
    for var, (buffer, shape, strides, _) in given.items():
        stand_in = Buffer(buffer.dtype, buffer.size, call_array=buffer.call_array)
        scope.views[var] = View(stand_in, shape, strides)
    lower(scope, steps)
    if any(isinstance(statement, Call) for statement in scope.statements):
        return None
    inputs, outputs = ([scope.views[var] for var in each] for each in (given, needed))
    statements = fuse(scope.statements, {view.buffer for view in inputs + outputs})
    if any(cycles(statement, outer.machine) > _MOST_CYCLES for statement in statements):
        return None
    return _Stretch(tile(statements, outer.machine), inputs, outputs)


class _Stretch:
    """A plan, and where its results are. Those of one dtype are packed into one buffer."""

    def __init__(self, statements: list[Statement], inputs: list[View], outputs: list[View]):
        places = {view.buffer: (k, 0) for k, view in enumerate(inputs)}
        self._sizes: dict[np.dtype[Any], int] = {}
        for buffer in (view.buffer for view in outputs):
            if buffer not in places and buffer.constant is None:
                start = self._sizes.setdefault(buffer.dtype, 0)
                line = CACHE_LINE // buffer.dtype.itemsize
                start += -start % line if buffer.size >= line else 0
                places[buffer] = len(inputs) + list(self._sizes).index(buffer.dtype), start
                self._sizes[buffer.dtype] = start + buffer.size
        self._outputs: list[Any] = [(*places.get(view.buffer, (None, 0)), view) for view in outputs]
        used = {view.buffer for statement in statements for view in views_of(statement)}
        own = [buffer for buffer in used if buffer not in places and not buffer.in_registers]
        self._plan = Plan(statements, places, own)

    def emit(self, scope: Scope, operands: list[View]) -> list[View]:
        """Run the plan on these inputs, and give its results."""
        operands += [dense(Buffer(dtype, size), (size,)) for dtype, size in self._sizes.items()]
        scope.statements.append(Repeat(self._plan, tuple(operands)))
        return [
            view
            if k is None
            else View(operands[k][0], view[1], view[2], operands[k][3] + start + view[3])
            for k, start, view in self._outputs
        ]
