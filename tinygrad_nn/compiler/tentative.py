"""Compiling that nobody asked for, and that therefore must not show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..autograd.modes import Mode
from .capture.recording import Recording
from .errors import JitError
from .function import Compiled, _interface_of

_FREE_TRACES = 2  # for a full batch and a short one


class Tentative(Compiled):
    """Compiles only what has no effect but on tensors.

    A call that raises `JitError` has changed nothing, and can be made again in plain Python.
    """

    def __init__(self, function: Callable[..., Any], may_trace_again: Callable[[], bool]) -> None:
        super().__init__(function)
        self._may_trace_again, self._has_effects = may_trace_again, False

    def _trace(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        if self._has_effects or (self._traces >= _FREE_TRACES and not self._may_trace_again()):
            raise JitError("the function is not to be traced again")
        try:
            return super()._trace(args, kwargs, mode)
        except Exception as error:  # if the error is the function's own, Python raises it again
            raise JitError("the function cannot be compiled") from error

    def _record(self, recording: Recording, suspects: set[str]) -> Any:
        # A user's op may have effects that no guard sees.
        changes = recording.run(self._function, takes_users_ops=False).effects.broken
        if recording.can_be_replayed and not changes:
            return _interface_of(recording)
        if all(change.undo for change in changes):
            raise JitError("the function has side effects")
        self._has_effects = True
        return recording.keep()  # making the call again would repeat what cannot be undone

    def _warn(self, call: dict[str, Any]) -> None:
        pass
