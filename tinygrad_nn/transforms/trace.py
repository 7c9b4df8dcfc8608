"""A trace: the ops of one call as a flat program, with no values and no Python."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..autograd import ops
from ..autograd.ops import Op, Shape


@dataclass(eq=False, slots=True)
class Var:
    """An array in a trace. `constant` is its value, if every call has the same."""

    shape: Shape
    dtype: np.dtype[Any]
    constant: NDArray[Any] | None = None
    parts: tuple[Var, ...] = ()  # if it stands for all the results of an op that has several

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


def has_effect(op: Op) -> bool:
    """Whether an op must run on every call. Nothing is known of a user's op, so it must."""
    return op.effect or not op.is_built_in


def may_raise(op: Op, inputs: Sequence[Var]) -> bool:
    """Whether the values of its inputs can make an op fail."""
    is_indexed = op in (ops.getitem, ops.setitem) and len(inputs) > 1
    return is_indexed or op in (ops.inv, ops.solve, ops.cholesky) or has_effect(op)


def without_dead_steps(trace: Trace) -> Trace:
    """The trace with only the steps that a result, a new state or an error depends on."""
    needed = {call_array.after for call_array in trace.call_arrays}
    kept = []
    for step in reversed(trace.steps):
        if step.out in needed or may_raise(step.op, step.inputs):
            needed.update(step.inputs)
            kept.append(step)
    return Trace(trace.call_arrays, kept[::-1])
