"""The one way to watch or rewrite ops.

While an interpreter runs, `apply` hands it each op. It does its own part, and then applies ops
itself, with the interpreter that was running before it in charge. The last one's ops are really
computed. So tracing, batching, forward mode and the checks nest in any order, and none of them
knows of the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .blocks import Setting
from .graph import Node, Pull
from .modes import MODE, Mode, call_in_mode, changed_mode, current_mode
from .op import Array, Op
from .tensor import Tensor, apply, record
from .writes import drafts, views

_Result = TypeVar("_Result")


class Interpreter:
    """Hands everything on. A subclass overrides what it cares about, and calls `super()`."""

    outer: Interpreter | None = None
    tracing = False  # values stand for others too, so all arithmetic must be done on tensors
    inspects = False  # it looks at each node, so no graph may be dropped
    replayed = False  # the ops will run again, without the Python that called them
    ignores_passes = False  # to it, a backward pass is only more ops

    def call(self, function: Callable[..., _Result], *args: Any, **changes: Any) -> _Result:
        """Call a function with this as the innermost interpreter, and other changes of mode."""
        self.nest()
        try:
            return call_in_mode(function, *args, interpreter=self, trim=None, **changes)
        finally:
            drafts.finish_all(self.drafts)

    def running(self, **changes: Any) -> Setting:
        """The same for a block, if this interpreter need not see the end of every write."""
        self.nest()
        return changed_mode(interpreter=self, trim=None, **changes)

    def nest(self) -> None:
        """Get ready to run inside the present interpreter."""
        self.outer = outer = current_mode().interpreter
        self.drafts = drafts.Unfinished()  # their writes are ops that this has yet to see
        if outer is not None:
            self.tracing |= outer.tracing

    def outside(
        self, function: Callable[..., _Result], *args: Any, recording: bool | None = None
    ) -> _Result:
        """Call a function with the next interpreter in charge."""
        mode = current_mode()
        recording = mode.recording if recording is None else recording
        token = MODE.set(Mode(recording, self.outer, mode.transforming, mode.trim))
        try:
            return function(*args)
        finally:
            MODE.reset(token)

    def take(self, op: Op, args: tuple[Any, ...]) -> Tensor:
        """Where `apply` hands over. Views are brought up to date first, which may take ops."""
        for arg in args:
            if isinstance(arg, Tensor):
                self.touch(arg)
        return self.apply(op, [views.now(x) if isinstance(x, Tensor) else x for x in args])

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        """The result of an op."""
        return self.outside(apply, op, *args)

    def with_value(self, op: Op, args: list[Any], value: Array) -> Tensor:
        """The result of an op whose value this interpreter has found in a way of its own."""
        inputs = list(args)
        parents: list[Node | None] = [None] * len(args)
        for position, arg in enumerate(args):
            if isinstance(arg, Tensor):
                inputs[position], parents[position] = arg._value, arg._node
        return record(op, inputs, parents, value)

    def built_in(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Call a function that runs none of the user's code."""
        return function(*args) if self.outer is None else self.outer.built_in(function, *args)

    def around(self, pull: Pull) -> Pull:
        """The function that a backward pass should call in place of `pull`."""
        return pull if self.outer is None else self.outer.around(pull)

    def created(self, value: Array) -> Array:
        """The value for a tensor that is being made from plain data."""
        return value if self.outer is None else self.outer.created(value)

    def touch(self, tensor: Tensor) -> None:
        """A tensor's value is about to be used or replaced."""
        if self.outer is not None:
            self.outer.touch(tensor)

    def overwriting(self, tensor: Tensor) -> None:
        """A tensor that has been touched is about to be written to."""
        if self.outer is not None:
            self.outer.overwriting(tensor)

    def touch_grad(self, node: Node, reading: bool) -> None:
        """A node's gradient is about to be used or replaced."""
        if self.outer is not None:
            self.outer.touch_grad(node, reading)

    def reveal(self, tensor: Tensor, how: str) -> None:
        """A tensor's value is about to leave the engine."""
        if self.outer is not None:
            self.outer.reveal(tensor, how)

    def let_go(self) -> None:
        """Drop anything that keeps the tensors of finished calls alive."""
