"""The interpreter that writes down each op that runs, and so makes a `Trace`."""

from __future__ import annotations

import copy
import weakref
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.interpreter import Interpreter
from ..autograd.op import Array, Op
from ..autograd.safety.undo import Snapshot
from ..autograd.tensor import Tensor
from ..autograd.writes import views
from .trace import Step, Var


class Tracer(Interpreter):
    """Values are real, so the code runs as it would untraced. Each is known by its identity.

    An older tensor becomes an input when it is first used. `before` can undo the call.
    """

    tracing = replayed = True

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[int, Var] = {}  # by the id of a tensor in `before`
        self.before = Snapshot()
        self._vars: dict[int, tuple[weakref.ref[Any], Var]] = {}

    def var_of(self, value: Array) -> Var | None:
        """The trace's name for a value, if it has one."""
        reference, var = self._vars.get(id(value), (None, None))
        return var if reference is not None and reference() is value else None

    def named(self, value: Array, var: Var) -> Array:
        """`value` as an object of its own, which stands for `var`."""
        is_array = isinstance(value, np.ndarray | np.generic)
        own = np.asarray(value).view() if is_array else copy.copy(value)
        self._vars[id(own)] = weakref.ref(own), var
        return own

    def new_var(self, value: Array) -> Var:
        if type(value) is ops.Results:
            return Var((), np.dtype(object), parts=tuple(map(self.new_var, value)))
        return Var(value.shape, value.dtype)

    def unknown(self, value: Array) -> tuple[Array, Var]:
        """An input: a value that another run may bring another of."""
        var = self.new_var(value)
        return self.named(value, var), var

    def created(self, value: Array) -> Array:
        var = self.new_var(value)
        var.constant = np.asarray(value)
        return self.named(value, var)

    def touch(self, tensor: Tensor) -> None:
        owner = views.owner(tensor)
        if owner is not None and self.var_of(owner._value) is None:
            self.before.keep(owner)
            owner._value, self.inputs[id(owner)] = self.unknown(owner._value)

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        arguments = tuple(self.var_of(x._value) if isinstance(x, Tensor) else x for x in args)
        out = self.compute(op, args)
        out._value = self.named(out._value, self.step(op, arguments, out._value))
        if out._node is not None:
            out._node.value = out._value
        return out

    def compute(self, op: Op, args: list[Any]) -> Tensor:
        """What the op gives this time."""
        return super().apply(op, args)

    def step(self, op: Op, arguments: tuple[Any, ...], value: Array) -> Var:
        """Write down an op, and give the name of its result."""
        self.steps.append(Step(op, arguments, self.new_var(value)))
        return self.steps[-1].out
