"""Compiling for a run that may be stopped and resumed, and that must then round as before.

A new process has empty caches, and a call that fills one runs in Python. So such a call is made
again, compiled, once it is known that filling the cache was all that set it apart.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..autograd import ops, trees
from ..autograd.modes import Mode
from ..autograd.safety.undo import Snapshot
from ..autograd.tensor import Tensor
from ..transforms.trace import Trace, Var, all_steps
from .capture.guards import own_node
from .capture.recording import Interface, Recording
from .errors import JitError
from .function import Compiled, _interface_of
from .runtime.program import LOCK

_UNMADE = object()


class _NeedsPythonError(Exception):
    """No program has made the call. Its arguments are the recording, and any result that stands."""


class Repeatable(Compiled):
    """As `tn.jit`, but its results do not depend on which of its calls fill a cache.

    `state` lists tensors that a call is expected to change.
    """

    _takes_users_ops = True

    def __init__(self, function: Callable[..., Any], state: Callable[[], list[Tensor]]) -> None:
        super().__init__(function)
        self._state = state
        self._uncompiled: list[Recording] = []  # the latest call's, if it gave no program

    def __call__(self, *args: Any) -> Any:
        try:
            return super().__call__(*args)
        except _NeedsPythonError as error:
            recording, result = error.args
        tracer, call = recording._tracer, functools.partial(self._function, *args)
        written = [tracer.cells[key].tensor for key in tracer.written]
        tensors = [*self._state(), *_tensors_in(args), *written]
        before = _snapshot(tensors, tracer.grads)
        if result is _UNMADE:
            result = call()
        elif all(x.undo or x.about.startswith("the cache of") for x in recording.effects.broken):
            before = _rewound(before, tracer.before)
            call = functools.partial(self._explain, args, {})  # traced, to round as the first did
        else:  # another call would repeat what cannot be undone
            return self._in_python(result)
        after, outcome = _snapshot(tensors, before.grads), _outcome(tensors, result)
        try:
            before.restore()
            if self._is_steady(args, before) and _outcome(tensors, call()) == outcome:
                before.restore()
                return super().__call__(*args)
        except (JitError, _NeedsPythonError):
            pass
        after.restore()
        return self._in_python(result)

    def _in_python(self, result: Any) -> Any:
        """Give the result of a call that could not be compiled."""
        return result

    def _is_steady(self, args: Any, kept: Snapshot) -> bool:
        """Whether a call could now be compiled, and would change nothing but what is `kept`."""
        recording = Recording(args, {})

        def attempt() -> bool:
            tracer = recording.run(self._function, self._takes_users_ops)._tracer
            recording.undo()
            is_kept = tracer.written <= kept.tensors.keys() and tracer.grads.keys() <= {*kept.grads}
            return is_kept and recording.can_be_replayed and not recording.effects.broken

        try:
            with LOCK: return bool(recording.protect(attempt))  # noqa: E701 # fmt: skip
        except Exception:
            return False

    def _trace(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        self._uncompiled.clear()
        result = super()._trace(args, kwargs, mode)
        if self._uncompiled:
            raise _NeedsPythonError(self._uncompiled.pop(), result)
        return result

    def _record(self, recording: Recording, suspects: set[str]) -> Any:
        result = super()._record(recording, suspects)
        if not isinstance(result, Interface):
            self._uncompiled.append(recording)
        return result


class Tentative(Repeatable):
    """Compiling that nobody asked for, and that must not show: only what has no side effects.

    A call that raises `JitError` has changed nothing. `admits` is asked about each program, by a
    number that is the same in every process. `give_up` is told of a call that ran in Python.
    """

    _takes_users_ops = False  # one may have effects that no guard sees

    def __init__(
        self,
        function: Callable[..., Any],
        state: Callable[[], list[Tensor]],
        admits: Callable[[int], bool],
        give_up: Callable[[], None],
    ) -> None:
        super().__init__(function, state)
        self._admits, self._give_up, self._has_given_up = admits, give_up, False

    def _in_python(self, result: Any) -> Any:
        self._has_given_up = True
        self._variants.clear()
        self._give_up()
        return result

    def _trace(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        if self._has_given_up:
            raise JitError("the function is not to be traced again")
        try:
            return super()._trace(args, kwargs, mode)
        except _NeedsPythonError:
            raise
        except Exception as error:  # if the error is the function's own, Python raises it again
            if self._uncompiled:
                raise _NeedsPythonError(self._uncompiled.pop(), _UNMADE) from None
            raise JitError("the function cannot be compiled") from error

    def _record(self, recording: Recording, suspects: set[str]) -> Any:
        self._uncompiled.append(recording)
        changes = recording.run(self._function, self._takes_users_ops).effects.broken
        if not all(change.undo for change in changes):
            return recording.keep()
        if changes or not recording.can_be_replayed:
            raise JitError("the function has side effects")
        interface = _interface_of(self._uncompiled.pop())
        if not self._admits(_fingerprint(interface.trace)):
            raise JitError("the function has been traced too often")
        return interface

    def _warn(self, call: dict[str, Any]) -> None:
        pass


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in trees.leaves(tree) if isinstance(leaf, Tensor)]


def _snapshot(tensors: list[Tensor], leaves: Iterable[Any]) -> Snapshot:
    """Of these tensors with their gradients, and of the gradients of other leaves."""
    snapshot = Snapshot(tensors)
    for node in (*leaves, *(own_node(tensor._node) for tensor in tensors if tensor._node)):
        snapshot.keep_grad(node)
    return snapshot


def _rewound(now: Snapshot, earlier: Snapshot) -> Snapshot:
    """`earlier`, for the tensors of `now` alone: another thread may be changing the others."""
    earlier.tensors = {key: earlier.tensors.get(key, kept) for key, kept in now.tensors.items()}
    earlier.grads = now.grads | earlier.grads
    return earlier


def _outcome(tensors: list[Tensor], result: Any) -> list[Any]:
    values = (np.asarray(tensor._value) for tensor in tensors + _tensors_in(result))
    return [ops.generator_state(), *((value.shape, value.tobytes()) for value in values)]


def _fingerprint(trace: Trace) -> int:
    """Of a trace's ops and constants. Shapes are left out, as a chunk's length is among them."""
    total = 0
    for op, arguments, _ in all_steps(trace.steps):
        numbers = [x for x in arguments if isinstance(x, int | float | complex | np.number)]
        total = zlib.crc32(repr((op.name, numbers)).encode(), total)
        for x in arguments:
            if type(x) is Var and x.constant is not None:
                total = zlib.crc32(x.constant.tobytes(), total)
    return total
