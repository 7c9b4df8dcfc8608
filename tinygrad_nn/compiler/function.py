"""A compiled function: its cache of programs, and what it does when none of them fits."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd.modes import Mode, current_mode
from ..maths.for_scipy import is_scipy
from ..nn.mode_threads import EVALUATIONS, may_serve_an_evaluation
from ..nn.modes import SWITCHED_ON
from ..nn.module import Module
from ..transforms.batching import is_only_batched
from . import cpython, machine
from .capture.effects import Effects
from .capture.recording import Interface, Recording
from .capture.state import GENERATOR
from .collecting import uncollected
from .errors import JitError, RetraceWarning, refusal
from .inspection import Inspection
from .mapping import EachElement, call_outside, on_batch
from .origins import Origin, origin_of
from .runtime.derivatives import derivatives_of
from .runtime.entry import Entry, Outcome
from .runtime.native import runtime
from .runtime.program import LOCK, Program

MOST_PROGRAMS = 32
MOST_BYTES = 2**27  # for the programs of one function, beyond the two that it used last
_TRACES_BEFORE_WARNING = 8
_MOST_VAIN_TRACES = 4
CALLS_BEFORE_SEAL = 1000  # making one takes about as long as so many calls save
_BURST_SECONDS = 0.02  # native code does not see Ctrl-C, so it comes back this often
_MISSED, _FAILED = Outcome.MISSED, Outcome.FAILED


class _NotCompiledError(Exception):
    """A call under a transform has to run as plain Python. It has changed nothing."""


class _Variant:
    """The program for one kind of call."""

    def __init__(self, interface: Interface, function: Callable[..., Any]) -> None:
        self.program = Program(interface.trace, machine.host(), machine.thread_count())
        guards = interface.guards
        self.modules: list[Module] = []  # those whose mode it may depend on
        if any(x is SWITCHED_ON for x in guards.namespace.values()):
            self.modules = [x for x in guards.namespace.values() if issubclass(type(x), Module)]
            # This always holds, but a seal is intact only while its first part does.
            guards.add(f"(not {guards.name(EVALUATIONS)} or True)", "eval mode")
        self._entry = Entry(interface, self.program, function, _for_derivatives)
        self.enter = self._enter_fully = self._entry.function(self._entry.tests)
        self.is_intact: Callable[[], bool] | None = None  # set while it has a seal
        self.shortcut: Any = None
        self.calls_before_seal = self._wait = CALLS_BEFORE_SEAL
        self.can_repeat = interface.is_steady and not (
            self.program.has_calls or self.program.has_loops
        )
        self.burst = 1  # how many steps fit in one native call
        self.sizes = self.program.sizes | {id(interface.guards): interface.guards.size}
        self._guards, self._sources = interface.guards, interface.sources
        self.check_state, self.captured = interface.guards.check_state, interface.captured()
        self.derivatives: dict[int, Callable[..., Any]] = {}  # of the functions that it maps

    def seal(self) -> None:
        """Have native code check the guards and, if it can, make the whole call."""
        from .runtime import direct, shortcuts, words  # most programs never get this far

        if words.is_layout_known():
            library = direct.direct(Compiled, Compiled._call)
            seal = shortcuts.Seal(self._entry, library.function("is_unchanged_for_python"))
            enter, shortcut = self._entry.function(seal.rest), seal.shortcut()
            self._seal, self.is_intact, self.enter = seal, seal.is_intact, enter
            self.shortcut = shortcut
            if shortcut and Compiled.__call__ is Compiled._call:
                Compiled.__call__ = cpython.method(library.function("call"))  # type: ignore[method-assign]

    def call(self, args: Any, kwargs: Any, mode: Mode, repeats: int) -> Any:
        """The result of the program, or an `Outcome`."""
        if (is_intact := self.is_intact) is None or is_intact():
            return self.enter(args, kwargs, mode, repeats)
        result = self._enter_fully(args, kwargs, mode, repeats)
        if result is not _MISSED and not is_intact():  # something has only moved
            self.shortcut, self.enter, self.is_intact = None, self._enter_fully, None
            self.calls_before_seal = self._wait = 2 * self._wait
        return result

    def difference(self, **call: Any) -> str:
        """What keeps a call from using this program."""
        guards = self._guards
        if broken := guards.broken((guard for guard in guards.all if guard.on_calls), **call):
            return broken[0].about
        for call_array, (owner, attribute, about) in zip(
            self.program.call_arrays, self._sources, strict=True
        ):
            value = (
                None
                if owner is None or attribute == "grad"
                else eval(owner, guards.namespace, call)
            )
            if value is not None and np.shape(value) != call_array.var.shape:
                return f"the shape of {about}"
        return "a dtype"


class Compiled:
    """What `tn.jit` returns. Call it as you would the function."""

    __slots__ = ("__dict__", "__weakref__", "_shortcut")

    def __init__(self, function: Callable[..., Any], is_pure: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._is_pure = is_pure  # it must be possible to make each call again, to no effect
        self._function = function
        self._shortcut: Any = None  # that of the latest program, for the native `__call__`
        self._binds = isinstance(function, types.FunctionType)  # a model does not become a method
        self._variants: list[_Variant] = []  # the most recently used first
        self._effects: Effects | None = None  # those of the last call, if it was traced
        self._traces = 0
        self._vain_traces = 0  # under transforms, since a program was last of use there

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        if EVALUATIONS and self._may_serve_an_evaluation():
            return self._function(*args, **kwargs)
        if mode.interpreter is not None or mode.transforming:
            return self._transformed(args, kwargs, mode)
        with LOCK: return self._run(args, kwargs, mode, self._trace)  # noqa: E701 # fmt: skip

    __call__ = _call

    def _may_serve_an_evaluation(self) -> bool:
        """Whether this thread's mode is in doubt, which no guard can see."""
        modules = [module for variant in self._variants for module in variant.modules]
        return SWITCHED_ON.get() is None and any(map(may_serve_an_evaluation, modules))

    def _run(self, args: Any, kwargs: Any, mode: Mode, trace: Callable[..., Any]) -> Any:
        for variant in self._variants:
            result = variant.call(args, kwargs, mode, 1)
            if result is _MISSED:
                continue
            variant.calls_before_seal -= 1
            if not variant.calls_before_seal:
                variant.seal()
            if variant is not self._variants[0] or self._effects:
                self._use(variant)
            self._shortcut = variant.shortcut
            return self._explain(args, kwargs) if result is _FAILED else result
        if args and type(args[0]) is float and is_scipy(sys._getframe(2)):
            return self(np.float64(args[0]), *args[1:], **kwargs)  # a time, which is data
        return uncollected(trace, args, kwargs, mode)

    def _transformed(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        """A call under a transform. What cannot be compiled there runs as plain Python."""
        if is_only_batched():
            with contextlib.suppress(_NotCompiledError):
                return self._compiled_only([], args, kwargs)
        return self._function(*args, **kwargs)

    @functools.cached_property
    def _on_batches(self) -> Compiled:
        return Compiled(functools.partial(on_batch, self._function), self._is_pure)

    @functools.cached_property
    def _pure(self) -> Compiled:
        return Compiled(self._function, is_pure=True)

    def _compiled_only(self, used: list[_Variant], args: Any, kwargs: Any) -> Any:
        """Make a call, or raise `_NotCompiledError`. The program that ran is added to `used`."""
        mode = current_mode()
        if mode.interpreter is None:
            with LOCK: return self._run_or_give_up(used, args, kwargs, mode)  # noqa: E701 # fmt: skip
        is_inside = mode.recording and mode.transforming > mode.interpreter.start
        whole = (self._pure if is_inside else self)._on_batches._compiled_only
        result = call_outside(mode.interpreter, lambda *all_: whole(used, all_, {}), args, kwargs)
        if not is_inside:
            return result
        (variant,), function = used, self._function  # each element has its own derivatives
        captured = [*variant.captured.values()]
        if id(function) not in variant.derivatives:
            variant.derivatives[id(function)] = derivatives_of(function, captured, _for_derivatives)
        derivatives = variant.derivatives[id(function)]
        each = EachElement(function, derivatives, (args, kwargs), captured, variant.check_state)
        return each.finish(result)

    def _run_or_give_up(self, used: list[_Variant], args: Any, kwargs: Any, mode: Mode) -> Any:
        vain = self._vain_traces
        result = self._run(args, kwargs, mode, self._try_tracing)
        self._vain_traces *= self._vain_traces > vain
        used += self._variants[:1]
        return result

    def _try_tracing(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        self._vain_traces += 1
        if self._vain_traces > _MOST_VAIN_TRACES:
            raise _NotCompiledError
        try:
            return self._trace(args, kwargs, mode)
        except Exception as error:  # the call is undone, and Python raises a real error again
            raise _NotCompiledError from error

    def _use(self, variant: _Variant) -> None:
        others = [other for other in self._variants if other is not variant]
        self._variants = [variant, *others]
        self._effects = None

    def _drop_oldest(self) -> None:
        sizes: dict[int, int] = {}
        for number, variant in enumerate(self._variants[2:], 2):
            sizes |= variant.sizes  # programs may share code
            if number == MOST_PROGRAMS or sum(sizes.values()) > MOST_BYTES:
                del self._variants[number:]
                break

    def _explain(self, args: Any, kwargs: Any) -> Any:
        """A native check has failed. The same call in Python raises the error behind that."""
        recording = Recording(args, kwargs, is_eager=True)
        return recording.protect(lambda: recording.run(self._function).keep())

    def _trace(self, args: Any, kwargs: Any, mode: Mode) -> Any:
        call = {"args": args, "kwargs": kwargs, "mode": mode}
        runtime()  # a host that cannot run machine code says so before the function has run
        self._traces, self._shortcut = self._traces + 1, None
        if self._traces == _TRACES_BEFORE_WARNING:
            self._warn(call)
        suspects = self._effects.standing(**call) if self._effects else set()
        recording = Recording(args, kwargs, suspects)
        result = recording.protect(lambda: self._record(recording, suspects))
        if isinstance(result, Interface):
            self._use(variant := _Variant(result, self._function))
            self._drop_oldest()
            result = variant.enter(args, kwargs, mode, 1)
        self._effects = recording.effects if recording.effects.broken else None
        return self._explain(args, kwargs) if isinstance(result, Outcome) else result

    def _record(self, recording: Recording, suspects: set[str]) -> Any:
        """Trace a call, and give its interface, or else its result if it has to stand as it is."""
        recording.run(self._function)
        if current_mode().transforming and not recording.is_differentiable:
            raise _NotCompiledError
        if self._is_pure and not recording.is_pure:
            raise _NotCompiledError
        # A change that is made once, such as `model.train()`, stands. One that recurs cannot.
        if self._effects and (recurring := recording.effects.recurring(self._effects, suspects)):
            cure = "Keep changing state in a Tensor, or change it outside the function"
            if recurring[0].about.startswith(GENERATOR):
                cure = "Draw with tn.rand or tn.randn, or pass the numbers as an argument"
            what = f"a function that changes {recurring[0].about} on every call"
            raise JitError(refusal(what, cure, recording.line))
        return _interface_of(recording) if recording.can_be_replayed else recording.keep()

    def _warn(self, call: dict[str, Any]) -> None:
        if self._effects:
            changed = self._effects.broken[0].about
        elif self._variants:
            changed = self._variants[0].difference(**call)
        else:
            return  # every call has failed
        message = (
            f"tn.jit has traced {getattr(self, '__name__', 'a function')} {self._traces} "
            f"times, now because {changed} changed. Keep shapes fixed, and hold a number that "
            "changes in a Tensor, or pass it as a NumPy scalar"
        )
        frame, level = sys._getframe(), 1
        while origin_of(frame.f_globals) is not Origin.USER and frame.f_back:
            frame, level = frame.f_back, level + 1
        warnings.warn(message, RetraceWarning, stacklevel=level)

    def repeat(self, count: int, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function `count` times, in native code, and give the last result."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"repeat needs a whole number of at least 1, not {count!r}")
        mode, left = current_mode(), int(count)
        is_watched = mode.interpreter is not None or mode.transforming
        while left:
            done, result = 0, None
            if not is_watched:
                with LOCK: done, result = self._burst(left, args, kwargs, mode)  # noqa: E701 # fmt: skip
            if not done:
                done, result = 1, self(*args, **kwargs)
            left -= done
        return result

    def _burst(self, most: int, args: Any, kwargs: Any, mode: Mode) -> tuple[int, Any]:
        """Take some steps in one native call, if the latest program fits. Say how many."""
        if not self._variants or not (variant := self._variants[0]).can_repeat:
            return 0, None
        count, start = min(most, variant.burst), time.perf_counter()
        result = variant.call(args, kwargs, mode, count)
        if isinstance(result, Outcome):
            return variant.program.repeats_done if result is _FAILED else 0, None
        seconds = max(time.perf_counter() - start, 1e-7)
        variant.burst = max(int(count * _BURST_SECONDS / seconds), 1)
        return count, result

    def inspect(self, /, *args: Any, **kwargs: Any) -> Inspection:
        """What a call with these arguments compiles to. No tensor is changed."""
        recording = Recording(args, kwargs)

        def trace() -> Interface:
            return _interface_of(recording.run(self._function))

        with LOCK: interface = recording.protect(trace)  # noqa: E701 # fmt: skip
        return Inspection(interface, machine.host(), machine.thread_count())

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return _Method(self, instance) if instance is not None and self._binds else self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Compiled, (self._function,))


class _Method(functools.partial[Any]):
    """A compiled method of one instance."""

    func: Compiled

    def repeat(self, count: int, /, *args: Any, **kwargs: Any) -> Any:
        return self.func.repeat(count, *self.args, *args, **kwargs)

    def inspect(self, /, *args: Any, **kwargs: Any) -> Inspection:
        return Compiled.inspect(self.func, *self.args, *args, **kwargs)


def _for_derivatives(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function compiled, unless it cannot be."""
    compiled = Compiled(function, is_pure=True)
    return lambda *args: compiled._transformed(args, {}, current_mode())


def _interface_of(recording: Recording) -> Interface:
    interface = recording.interface()
    recording.undo()
    return interface
