"""What the running thread is doing: recording or not, inside which module, watched by whom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, TypeAlias

from .ops import Array, Op

if TYPE_CHECKING:
    from .graph import Node, Pull
    from .tensor import Tensor

# One call of a module: a weak reference to it, its class, and the call that it was made from.
Scope: TypeAlias = "tuple[Callable[[], Any], type, Scope | None]"


class Interpreter:
    """Sees what the engine does. `detect_anomaly` and the compiler's tracer override these."""

    tracing = False  # if set, all arithmetic must be done on tensors, where it can be seen

    def run(self, op: Op, inputs: Sequence[Any]) -> Array:
        """Compute an op's value."""
        return op.forward(*inputs)

    def recorded(self, node: Node) -> None:
        """An op has left a node."""

    def around(self, pull: Pull) -> Pull:
        """The function that a backward pass should call in place of `pull`."""
        return pull

    def created(self, value: Array) -> Array:
        """The value for a tensor that is being made from plain data."""
        return value

    def touch(self, tensor: Tensor) -> None:
        """A tensor's value is about to be used or replaced."""

    def touch_grad(self, node: Node, reading: bool) -> None:
        """A node's gradient is about to be used or replaced."""

    def reveal(self, tensor: Tensor, how: str) -> None:
        """A tensor's value is about to leave the engine."""


class Mode:
    """The engine's settings. A change makes a new one."""

    __slots__ = ("in_rule", "interpreter", "recording", "transforming", "updating")

    def __init__(
        self,
        recording: bool,
        interpreter: Interpreter | None,
        transforming: bool,
        updating: bool = False,
        in_rule: bool = False,
    ) -> None:
        self.recording = recording
        self.interpreter = interpreter
        self.transforming = transforming  # inside the function given to grad or its relatives
        # Whether `t += x` changes t. The call of a module leaves this out, so that its forward
        # means the same under no_grad as in training.
        self.updating = updating
        self.in_rule = in_rule  # inside a user's rule that is itself being differentiated


MODE = ContextVar("mode", default=Mode(True, None, False))  # noqa: B039 (never mutated)
current_mode = MODE.get
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope = SCOPE.get


class changed_mode(ContextDecorator):
    """Change some settings until the block, or each call of the decorated function, ends."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._tokens: list[Token[Mode]] = []

    def _recreate_cm(self) -> changed_mode:
        return changed_mode(**self._changes)  # calls may run on several threads

    def __enter__(self) -> None:
        old = current_mode()
        new = Mode(old.recording, old.interpreter, old.transforming, old.updating, old.in_rule)
        for setting, value in self._changes.items():
            setattr(new, setting, value)
        self._tokens.append(MODE.set(new))

    def __exit__(self, *_: object) -> None:
        MODE.reset(self._tokens.pop())


def no_grad() -> changed_mode:
    """Record no graph in this block, or decorated function, on this thread."""
    return changed_mode(recording=False, updating=True)


def is_tracing() -> bool:
    """Whether `tn.jit` is recording the running code."""
    interpreter = current_mode().interpreter
    return interpreter is not None and interpreter.tracing
