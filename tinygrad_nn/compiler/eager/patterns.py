"""Compiling a formula once, for arrays of every size.

It is traced on stand-ins in which each distinct length is a different prime. Every length, stride
and count in the program is then a product of those primes, and its factors say how to find it for
real arrays. A second trace, at other lengths, tells the counts from the formula's own constants.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...autograd import ops
from ...autograd.fast.registry import IS_ON
from ...autograd.ops import Shape
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...transforms.trace import CallArray, Step, Trace, Var
from ..capture.tracer import Tracer
from ..errors import JitError
from ..ir import PUTS, Assign, Loop, Routine, views_of
from ..llvm.codegen import Template, long_strides, template_of
from ..llvm.functions import FUNCTIONS
from ..lower import lower
from ..machine import host
from ..passes.fuse import fuse
from ..passes.split import cycles
from ..runtime.native import runtime
from ..views import Buffer, View, dense

PRIMES = (5, 7, 11, 13, 17)
_OTHER_LENGTHS = dict(zip(PRIMES, (6, 8, 9, 10, 12), strict=True))
_MOST_PATTERNS = 128
_CYCLES_TO_ADD = 3.0  # for each element of a running total


class StandIn(NamedTuple):
    """An operand, as far as the code depends on it."""

    shape: Shape
    stored: Shape  # the same, with a length of 1 where one element is repeated
    dtype: np.dtype[Any]


class Count(NamedTuple):
    """A number of elements, or its reciprocal."""

    product: int
    power: int
    dtype: np.dtype[Any]


class Pass(NamedTuple):
    """One loop."""

    template: Template
    shape: Shape
    strides: list[int]  # those that it is given
    operands: list[View]
    free_axis: int | None  # one along which threads may share it
    cycles: float  # for each element
    summed: Shape  # the axes along which it adds up
    # A loop that reduces its rows can run in two halves. The second puts its results in spare
    # buffers, and one more loop merges those in.
    spares: dict[Buffer, Buffer]
    merge: Pass | None


class Pattern(NamedTuple):
    """Its call arrays are the operands that it uses, then its counts, its results and scratch."""

    used: list[int]
    counts: list[Count]
    results: list[Var]
    layout: Any  # of the results: a position, or a tuple of layouts
    passes: list[Pass]
    may_share: set[tuple[int, int]]  # an operand's call array, and a result's that may overwrite it


def real(number: int, lengths: Mapping[int, int]) -> int:
    """What a product of stand-in primes is, given the length that each stands for."""
    found = 1
    for prime, length in lengths.items():
        while number and number % prime == 0:
            number, found = number // prime, found * length
    return found * number


def stored_axes(rank: int, order: Shape) -> Shape:
    """An array's axes from the slowest to the fastest. `order` is that of the largest operand."""
    return order if rank == len(order) else tuple(range(rank))


@functools.lru_cache(_MOST_PATTERNS)
def pattern_for(
    formula: Callable[..., Any], operands: tuple[StandIn, ...], settings: Any, order: Shape
) -> Pattern | None:
    """The loops for `formula(*operands, *settings)`, or None if it needs more than loops."""
    others = tuple(StandIn(_other(x.shape), _other(x.stored), x.dtype) for x in operands)
    try:
        runtime()
        (inputs, steps, results), (_, again, _) = (
            contextvars.Context().run(_traced, formula, given, settings, order)
            for given in (operands, others)
        )
        counts: dict[Count, Var] = {}
        steps = [_with_counts(*pair, counts) for pair in zip(steps, again, strict=True)]
        return _compiled(inputs, counts, steps, results)
    except (JitError, ValueError):  # NumPy will say if the shapes do not fit, in their real lengths
        return None


def _values(x: Any) -> Any:
    return x if not isinstance(x, Var) else None if x.constant is None else {*x.constant.flat}


def _other(shape: Shape) -> Shape:
    return tuple(real(n, _OTHER_LENGTHS) for n in shape)


def _with_counts(step: Step, again: Step, counts: dict[Count, Var]) -> Step:
    """A number that differs between the traces, as in a mean, becomes one more operand."""

    def general(x: Any, other: Any) -> Any:
        if isinstance(x, Var) or isinstance(other, Var) or step.op is not again.op:
            if step.op is again.op and _values(x) == _values(other):
                return x
        elif not step.op.elementwise or x == other or x != x:
            return x
        else:
            count = Count(round(1 / x) if x < 1 else round(x), -1 if x < 1 else 1, step.out.dtype)
            if math.isclose(real(count.product, _OTHER_LENGTHS) ** count.power, other):
                return counts.setdefault(count, Var((), count.dtype))
        raise ValueError("the formula depends on the lengths in some other way")

    return step._replace(arguments=tuple(map(general, step.arguments, again.arguments)))


@np.errstate(all="ignore")
def _traced(
    formula: Callable[..., Any], operands: tuple[StandIn, ...], settings: Any, order: Shape
) -> tuple[list[Any], list[Step], Any]:
    IS_ON.set(False)
    tracer, inputs = Tracer(), []

    def given(operand: StandIn) -> Tensor:
        axes = stored_axes(len(operand.shape), order)
        x = wrap(np.ones([operand.stored[k] for k in axes], operand.dtype))
        tracer.touch(x)
        inputs.append(tracer.var_of(x._value))
        x = ops.transpose(x, tuple(map(axes.index, range(len(axes)))))
        return x if x.shape == operand.shape else ops.broadcast_to(x, operand.shape)  # type: ignore[no-any-return]

    def stored(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(stored, result))
        x = ops.transpose(as_tensor(result), stored_axes(result.ndim, order))
        return tracer.var_of(x._value)

    results = tracer.trace(lambda: stored(formula(*map(given, operands), *settings)))
    return inputs, tracer.steps, results


def _compiled(
    inputs: list[Var], counts: dict[Count, Var], steps: list[Step], results: Any
) -> Pattern | None:
    outputs: list[Var] = []
    layout = _numbered(results, outputs)
    arrays = [CallArray(var, None) for var in (*inputs, *counts.values())]
    arrays += [CallArray(None, var) for var in outputs]
    loops: list[Any] = fuse(lower(Trace(arrays, steps), host()))
    if not all(map(_takes_any_size, loops)):
        return None
    buffers = {view.buffer for loop in loops for view in views_of(loop)}
    used = sorted({b.call_array for b in buffers} & set(range(len(inputs))))  # type: ignore[type-var]
    places = [*used, *range(len(inputs), len(arrays)), None]
    for buffer in buffers:
        if buffer.constant is None and not buffer.in_registers:
            buffer.call_array = places.index(buffer.call_array)
    passes = [_pass(loop, scratch=len(places) - 1) for loop in loops]
    return Pattern(used, list(counts), outputs, layout, passes, _may_share(loops))  # type: ignore[arg-type]


def _may_share(loops: list[Any]) -> set[tuple[int, int]]:
    """Call arrays that are walked alike, where one is last read before the other is first set."""
    steps = [step for x in loops for step in (x.assigns if isinstance(x, Loop) else [x])]
    walks: dict[Any, set[Any]] = defaultdict(set)
    read: dict[Any, int] = {}
    written: dict[Any, int] = {}
    for position, step in enumerate(steps):
        for view in views_of(step):
            walks[view.buffer.call_array].add(view[1:] if isinstance(step, Assign) else view)
        read |= {view.buffer.call_array: position for view in step.operands}
        written.setdefault(step.target.buffer.call_array, position)
    return {
        (old, new)
        for old, new in itertools.product(read, written)
        if read[old] <= written[new] and len(walks[old] | walks[new]) == 1
    }


def _numbered(results: Any, found: list[Var]) -> Any:
    """Nested tuples of results, with each one's position in `found` in its place."""
    if isinstance(results, tuple):
        return tuple(_numbered(each, found) for each in results)
    found.append(results)
    return len(found) - 1


def _takes_any_size(statement: Any) -> bool:
    """Whether a statement only runs over its operands, with nothing fixed by the stand-ins."""
    if isinstance(statement, Loop):
        is_indexed = any(assign.function in ("take", *PUTS) for assign in statement.assigns)
        if is_indexed or any(abs(view.strides[-1]) > 1 for view in views_of(statement)):
            return False
    elif not (isinstance(statement, Routine) and statement.name in FUNCTIONS):  # running totals
        return False
    return all(
        view.offset == start_of(view.shape, view.strides)
        and (view.buffer.constant is None or view.buffer.size == 1)
        and all(abs(real(n, dict.fromkeys(PRIMES, 1))) <= 1 for n in (*view.shape, *view.strides))
        for view in views_of(statement)
    )


def start_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The offset of a view of a whole array, in which some axes may be reversed."""
    return sum((1 - n) * step for n, step in zip(shape, strides, strict=True) if step < 0)


def _pass(statement: Loop | Routine, scratch: int) -> Pass:
    template, operands = template_of(statement, takes_any_size=True)
    shape, folds = operands[0].shape, []
    if isinstance(statement, Routine):
        axis, cost = (0 if shape[0] > 1 else None), _CYCLES_TO_ADD
    else:
        kept = (k for k in range(len(shape)) if all(x.target.strides[k] for x in statement.assigns))
        axis, cost = next(kept, None), cycles(statement, host()) / math.prod(shape)
        folds = [x for x in statement.assigns if x.reduces]
    summed = tuple(k for k in range(len(shape)) if folds and not folds[0].target.strides[k])
    spares, merges = {}, []
    if 0 in summed and all(x.function != "multiply" for x in folds):  # whose order matters
        for function, (buffer, *_), *_ in folds:
            spares[buffer] = Buffer(buffer.dtype, buffer.size, call_array=scratch)
            total, rest = (dense(x, (buffer.size,)) for x in (buffer, spares[buffer]))
            merges.append(Assign(function, total, (total, rest)))
    merge = _pass(Loop(tuple(merges)), scratch) if merges else None
    return Pass(
        template, shape, long_strides(statement), operands, axis, cost, summed, spares, merge
    )
