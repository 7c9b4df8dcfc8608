"""What the running thread is doing: recording or not, inside which module, watched by whom."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeAlias, TypeVar

from .blocks import Setting

_Result = TypeVar("_Result")
# One call of a module: a weak reference to it, its class, and the call that it was made from.
Scope: TypeAlias = "tuple[Callable[[], Any], type, Scope | None]"


class Mode:
    """The engine's settings. A change makes a new one."""

    __slots__ = ("interpreter", "recording", "transforming", "trim")

    def __init__(
        self, recording: bool, interpreter: Any, transforming: int, trim: Any = None
    ) -> None:
        self.recording = recording
        self.interpreter = interpreter  # the innermost `Interpreter`, or None
        self.transforming = transforming  # 0, or the number at which the innermost derivative began
        self.trim = trim  # None, or a function that takes from a new node what no rule will read

    def changed(self, changes: dict[str, Any]) -> Mode:
        """These settings, with some replaced."""
        new = Mode(self.recording, self.interpreter, self.transforming, self.trim)
        for setting, value in changes.items():
            setattr(new, setting, value)
        return new


MODE = ContextVar("mode", default=Mode(True, None, 0))  # noqa: B039 (never mutated)
current_mode = MODE.get
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope, set_scope = SCOPE.get, SCOPE.set


def call_in_mode(function: Callable[..., _Result], *args: Any, **changes: Any) -> _Result:
    """Call a function with some settings changed. Not even Ctrl-C can leave them so."""
    context = copy_context()
    context.run(MODE.set, current_mode().changed(changes))
    return context.run(function, *args)


def changed_mode(**changes: Any) -> Setting:
    """Change some settings until the block, or each call of the decorated function, ends."""
    return Setting(MODE, lambda mode: mode.changed(changes))


def no_grad() -> Setting:
    """Record no graph in this block, or decorated function, on this thread."""
    return changed_mode(recording=False)


def is_tracing() -> bool:
    """Whether tensors stand for more than their present values, as under `jit` and `vmap`."""
    interpreter = current_mode().interpreter
    return interpreter is not None and interpreter.tracing


def is_replayed() -> bool:
    """Whether the ops will run again without the Python that calls them, as under `jit`."""
    return current_mode().interpreter is not None and any(x.replayed for x in interpreters())


def interpreters() -> list[Any]:
    """Those that are running, from the innermost."""
    found, interpreter = [], current_mode().interpreter
    while interpreter is not None:
        found.append(interpreter)
        interpreter = interpreter.outer
    return found
