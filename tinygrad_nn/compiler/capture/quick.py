"""Shortcuts for long traces: the commonest ops in one go, and the engine's own code unwatched."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...autograd import ops
from ...autograd.op import Op
from ...autograd.tensor import Tensor, record
from ...autograd.writes.views import Element, now
from ...nn.parameter import Parameter
from ...transforms.trace import Step, Var, has_effect
from .tracer import MOST_STEPS, Tracer

_Result = TypeVar("_Result")
_thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_suspend_hooks, _resume_hooks = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((f"PyThreadState_{name}Tracing", ctypes.pythonapi))
    for name in ("Enter", "Leave")
)
# These cannot fail on some values and not on others, and the tracer has nothing to say about them.
_ORDINARY = frozenset(
    op
    for op in (*(op for op in ops.OPS.values() if op.elementwise), ops.matmul, ops.sum)
    if not (op.composite or has_effect(op) or op in (ops.identity, ops.detach, ops.astype))
)
_PLAIN = frozenset((Tensor, Element, Parameter))  # neither views nor drafts
_SETTINGS = frozenset((float, int, bool, tuple))
_WIDE = frozenset(map(np.dtype, "fd?l"))


class QuickTracer(Tracer):
    """Only for a call that no debugger can stop, since Python's hooks are off for a while."""

    def __init__(self, is_eager: bool = False) -> None:
        super().__init__(is_eager)
        self.is_unwatched = False
        self._thread = _thread()

    def built_in(self, function: Callable[..., _Result], *args: Any) -> _Result:
        if self.is_unwatched or _thread() != self._thread:
            return function(*args)
        try:
            self.is_unwatched = True
            _suspend_hooks(self._thread)
            return function(*args)
        finally:
            self.is_unwatched = False
            _resume_hooks(self._thread)

    def take(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        if op in _ORDINARY:
            return (
                self._take(op, args) if self.is_unwatched else self.built_in(self._take, op, args)
            )
        return self.built_in(super().take, op, args) if op.is_built_in else super().take(op, args)

    def _take(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        nesting, names = self.nesting, self._vars
        if self.is_guessing or not self.replayed or nesting.count >= MOST_STEPS:
            return super().take(op, args)
        inputs, parents, arguments, key = list(args), [None] * len(args), list(args), [op, None]
        is_constant = True
        for k, x in enumerate(args):
            if type(x) in _SETTINGS:
                if x is ops.NO_BIAS:
                    return super().take(op, args)
                key.append(repr(x))  # type: ignore[arg-type]
                continue
            if type(x) not in _PLAIN:
                if not isinstance(x, Tensor):
                    return super().take(op, args)
                self.touch(x)
                x = now(x)
            name = names.get(id(x._value))
            if name is None or name[0]() is not x._value:
                return super().take(op, args)
            inputs[k], parents[k], arguments[k] = x._value, x._node, name[1]
            key.append(name[1])  # type: ignore[arg-type]
            is_constant = is_constant and name[1].constant is not None
        value = self._products(*inputs) if op is ops.matmul else None
        value = np.asarray(op.forward(*inputs) if value is None else value).view()
        if is_constant or not value.size or value.dtype not in _WIDE:
            var = self.step(op, tuple(arguments), value)
        else:
            var = nesting.known.setdefault(tuple(key), new := Var(value.shape, value.dtype))
            if var is new:
                nesting.count += 1
                self.steps.append(Step(op, tuple(arguments), var))
        names[id(value)] = weakref.ref(value), var
        return record(op, inputs, parents, value)
