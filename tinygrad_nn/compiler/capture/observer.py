"""Watching the Python code of a traced call: what it enters, and what it does to the world."""

from __future__ import annotations

import contextvars
import ctypes
import enum
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Collection
from types import FrameType, MappingProxyType, ModuleType
from typing import Any

from ...autograd import fast, ops
from ...autograd.modes import MODE, SCOPE
from ...autograd.op import Op
from ...autograd.primitive import _on_arrays
from ...autograd.safety.undo import collect_cycles
from ..errors import OUTSIDE, JitError, refusal
from ..origins import NUMERICAL, Origin, nearest_users_line, origin_of, origin_of_frame
from ..patches import Patch, patches, used_by
from . import loans, natives
from .computed import isinstance_as_eager
from .guards import Guard
from .kinds import PYTHONS_GENERATOR
from .reader import Reader
from .tracer import Tracer

_REFUSED_CODE = {  # by name, since some of these modules are slow to import
    (ops.seed.__module__, "seed"): "tn.seed",
    ("logging", "Logger._log"): "logging",
    ("threading", "Thread.start"): "a new thread",
    ("concurrent.futures.thread", "ThreadPoolExecutor.submit"): "work on another thread",
    ("ctypes", "cast"): "a use of raw memory",
    ("ctypes", "string_at"): "a use of raw memory",
}
# Importing, or showing a warning, is no part of the step. A user's op runs again on every call.
_UNWATCHED = {
    id(importlib._bootstrap._find_and_load.__code__),  # type: ignore[attr-defined]
    id(warnings._showwarnmsg.__code__),  # type: ignore[attr-defined]
    id(_on_arrays.__code__),
    id(collect_cycles.__code__),
}
_APPLYING = {id(Op.__call__.__code__), id(Tracer.take.__code__)}
# These pass their arguments on, and read only the attributes of their own objects.
_FORWARDING = {"abc", "collections.abc", "contextlib", "enum", "functools", "logging", "typing"}
# Python's own code finds these in tables that are not guarded.
_LOOKED_UP = (ModuleType, enum.Enum, MappingProxyType)
_ABOUT_LEVELS = ("Logger.isEnabledFor", "Logger.getEffectiveLevel")
_OF_OPS = (ops.__name__, fast.__name__)  # the code that kernels take the place of
_USER, _LIBRARY, _ENGINE, _TRUSTED = Origin.USER, Origin.LIBRARY, Origin.ENGINE, Origin.TRUSTED
_set_native_profile = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyEval_SetProfile", ctypes.pythonapi)
)
_thread_state = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p))(
    ("PyThreadState_Get", ctypes.pythonapi)
)


class Observer:
    """Makes a call in which each function that is entered is shown to a `Reader`.

    `suspects` are guards, by what they are about, that an earlier call broke. They are checked
    after each line of the user's code, so that `culprit` can name the line.
    """

    def __init__(self, reader: Reader, suspects: Collection[str]) -> None:
        self.culprit: str | None = None
        self.saw_all = True  # if not, the guards are incomplete
        self.patches: list[Patch] = []
        self._reader = reader
        self._suspects = suspects
        self._origins: dict[int, Origin] = {}
        self._codes: list[Any] = []  # kept, so that their ids are not reused
        self._asked: set[tuple[type, type]] = set()
        self._unwatched: FrameType | None = None
        self._error: JitError | None = None
        self._last_line: str | None = None
        self._watched: list[Guard] = []  # the suspects among the first `_sifted` guards
        self._sifted = 0
        self._has_answered = False
        self._profile, self._trace = sys.getprofile(), sys.gettrace()
        self._native_profile = _native_hook(self._profile)
        self._was_collecting = gc.isenabled()
        self._hook: Any = None

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call the function. If this raises, even in its own cleaning up, call `stop`."""
        # The hooks are swapped and put back in one frame, so a profiler's stack stays in step.
        self._hook = self._on_event
        gc.disable()  # the finalizers and callbacks that it runs are no part of the call
        try:
            if self._suspects:
                sys.settrace(self._on_line)
            if self._native_profile:
                _set_native_profile(None, None)
            sys.setprofile(self._hook)
            self.check_watching()
            return function(*args, **kwargs)
        finally:
            self.saw_all &= sys.getprofile() is self._hook
            sys.setprofile(None if self._native_profile else self._profile)
            if self._native_profile:
                _set_native_profile(self._native_profile, id(self._profile))
            if self._suspects:
                sys.settrace(self._trace)
            self.stop()
            if self._error is not None:  # the function may have caught it
                raise self._error

    def stop(self) -> None:
        """Put back whatever `call` has still not."""
        if self._hook is None:
            return
        if sys.getprofile() is not self._profile:
            if self._native_profile:
                _set_native_profile(self._native_profile, id(self._profile))
            else:
                sys.setprofile(self._profile)
        if sys.gettrace() == self._on_line:
            sys.settrace(self._trace)
        self._reader.finder.loans.give_back()
        if self._was_collecting:
            gc.enable()
        self._hook = None

    def check_watching(self) -> bool:
        """Whether the hook runs. It does not in another hook, and so not at a debugger's prompt."""
        self._has_answered = False
        _probe()
        is_watching = self._has_answered or self._hook is None
        self.saw_all &= is_watching
        return is_watching

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        if self._unwatched is not None:
            self._has_answered = True
            if event == "return" and frame is self._unwatched:
                self._unwatched = None
            else:
                return
        try:
            if event == "call":
                origin = self._origins.get(id(frame.f_code))
                if origin is not _ENGINE and origin is not _LIBRARY:
                    self._enter(frame, origin)
            elif event == "c_call":
                origin = self._origins.get(id(frame.f_code), _ENGINE)
                if origin is not _ENGINE or value is os.urandom:
                    self._call_c(frame, value, origin)
            elif event == "return" and issubclass(type(value), _LOOKED_UP):
                self._hand_over(value, frame.f_back)
        except JitError as error:
            self._error = error
            raise

    def _hand_over(self, value: Any, caller: FrameType | None) -> None:
        if caller is not None and origin_of(caller.f_globals) is _USER:
            name = getattr(value, "__dict__", {}).get("__name__", f"a {type(value).__name__}")
            self._reader.let_go(value, name)

    def _enter(self, frame: FrameType, origin: Origin | None) -> None:
        code = frame.f_code
        if origin is None:
            if code is _probe.__code__:
                self._has_answered = True
                return
            if self.patches and id(code) in _APPLYING:  # it gets no origin, so each call comes here
                self._check_op(frame.f_locals.get("op", frame.f_locals["self"]))
                return
            if id(code) in _UNWATCHED:
                self._unwatched = frame
                return
            if code is loans.call_seen.__code__:
                _refuse(f"a call of {natives.title(frame.f_locals['function'])}()")
            if code is loans.read_seen.__code__:
                name, owner = frame.f_locals["name"], frame.f_locals["owner"]
                if id(owner) in self._reader.finder.reached:
                    self._reader.let_go(vars(owner).get(name), f"{type(owner).__name__}.{name}")
                return
            if what := _REFUSED_CODE.get((frame.f_globals.get("__name__", ""), code.co_qualname)):
                _refuse(what)
            origin = self._origins[id(code)] = origin_of_frame(frame)
            self._codes.append(code)
            if origin is _LIBRARY or origin is _TRUSTED:
                patches().watch_around(frame)
        if self.patches and origin is not _LIBRARY:
            self._check_patches(frame)
        if origin is _USER:
            self._reader.enter_users(frame)
        elif origin is _LIBRARY:
            self._reader.enter_library(code)
        elif origin is _TRUSTED:
            self._enter_trusted(frame)

    def _check_patches(self, frame: FrameType) -> None:
        if (patch := used_by(frame, self.patches)) and _is_part_of_an_op(frame):
            _refuse_patch(patch)

    def _check_op(self, op: Op) -> None:
        """A trace follows an op's rules, but native code takes the place of all the rest."""
        for patch in self.patches:
            if patch.op is op and patch.name not in ("rules", "differentiable"):
                _refuse_patch(patch)

    def _enter_trusted(self, frame: FrameType) -> None:
        name, caller = frame.f_globals.get("__name__"), frame.f_back
        self._reader.finder.has_drawn |= name == "random"  # every other gauss() makes no call of C
        if name in ("pdb", "bdb"):  # breakpoint()
            self._unwatched, self.saw_all = frame, False
        elif name == "logging" and frame.f_code.co_qualname in _ABOUT_LEVELS:
            code, guards = frame.f_code, self._reader.finder.guards
            logger, *rest = (frame.f_locals[x] for x in code.co_varnames[: code.co_argcount])
            place = f"{guards.name(logger)}.{code.co_name}({', '.join(map(guards.name, rest))})"
            answer = getattr(logger, code.co_name)(*rest)
            guards.expect(place, answer, f"the level of {logger.name}")
        elif name == "random" and frame.f_code.co_name == "getstate":  # as for a copy of one
            self._reader.finder.uses_generator_state = True
        elif name == "abc" and frame.f_code.co_name in ("__instancecheck__", "__subclasscheck__"):
            while caller is not None and caller.f_globals is isinstance_as_eager.__globals__:
                caller = caller.f_back
            if self._is_users(caller):
                self._guard_registration(frame.f_locals)
        elif name not in _FORWARDING:
            if (
                name == "dataclasses"
                and frame.f_code.co_name == "fields"
                and self._is_users(caller)
            ):
                (given,) = frame.f_locals.values()
                self._reader.let_go(getattr(given, "__dataclass_fields__", None), "the fields")
            while caller is not None and caller.f_globals.get("__name__") in _FORWARDING:
                caller = caller.f_back
            if self._is_users(caller):
                self._reader.enter_other(frame)

    def _guard_registration(self, given: dict[str, Any]) -> None:
        """A class may be registered with an abstract one at any time, but never taken off."""
        kind = given["subclass"] if "subclass" in given else type(given["instance"])
        abstract, guards = given["cls"], self._reader.finder.guards
        if (kind, abstract) not in self._asked and isinstance(kind, type):
            self._asked.add((kind, abstract))
            guard = Guard(
                f"not issubclass({guards.name(kind)}, {guards.name(abstract)})",
                f"the subclasses of {abstract.__name__}",
            )
            if guards.holds(guard):
                guards.all.append(guard)

    def _is_users(self, frame: FrameType | None) -> bool:
        return frame is not None and self._origins.get(id(frame.f_code)) is _USER

    def _call_c(self, frame: FrameType, function: Any, origin: Origin) -> None:
        owner = getattr(function, "__self__", None)
        if function is os.urandom:
            cure = "Draw with tn.rand or tn.randn"
            raise JitError(refusal("a random generator of its own", cure))
        self._reader.finder.has_drawn |= owner is PYTHONS_GENERATOR
        if origin is _LIBRARY:
            if type(owner) is contextvars.ContextVar and owner not in (MODE, SCOPE):
                self._reader.let_go(owner, owner.name)
        elif function is sys.setprofile:
            self.saw_all = False
        elif origin is _USER or self._is_under_user(frame):
            if origin is _TRUSTED and _is_scratch(owner, self._reader.finder.reached):
                return
            if natives.conduct_of(function) is natives.Conduct.OUTSIDE:
                _refuse(f"a call of {natives.title(function)}()")

    def _is_under_user(self, frame: FrameType | None) -> bool:
        while frame is not None and self._origins.get(id(frame.f_code)) is _TRUSTED:
            frame = frame.f_back
        return self._is_users(frame)

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if self.culprit is not None or origin_of(frame.f_globals) is not _USER:
            return None
        guards = self._reader.finder.guards
        self._watched += [g for g in guards.all[self._sifted :] if g.about in self._suspects]
        self._sifted = len(guards.all)
        if guards.broken(self._watched):
            self.culprit = self._last_line
        self._last_line = nearest_users_line(frame.f_back if event == "return" else frame)
        return self._on_line


def may_be_debugged() -> bool:
    """Whether something is installed that could stop this thread and run code in it."""
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))


def _probe() -> None:
    """A call that the hook answers."""


def _refuse(what: str) -> None:
    raise JitError(refusal(f"{what}, which would run once", OUTSIDE))


def _refuse_patch(patch: Patch) -> None:
    what = f"an op that uses the patched {patch.title}, which native code would not call"
    raise JitError(refusal(what, "Undo the patch, or call the function without tn.jit"))


def _is_part_of_an_op(frame: Any) -> bool:
    """Whether this is an op's code, or else NumPy's that runs as the forward of one."""
    while (name := frame.f_globals.get("__name__", "")).partition(".")[0] in NUMERICAL:
        if (frame := frame.f_back) is None:
            return False
        if "forward" in frame.f_code.co_names and origin_of(frame.f_globals) is _ENGINE:
            return True
    return name.startswith(_OF_OPS)  # type: ignore[no-any-return]


def _is_scratch(stream: Any, reached: Collection[int]) -> bool:
    """Whether this is a stream in memory that the call has made for itself."""
    is_older = stream is sys.stdout or stream is sys.stderr or id(stream) in reached
    return isinstance(stream, io.StringIO | io.BytesIO) and not is_older


def _native_hook(profile: Any) -> int | None:
    """The C function of a profiler such as cProfile or pyinstrument, which Python does not show.

    A thread's state holds the profiler's function, the debugger's, and then the profiler itself.
    """
    if profile is None or callable(profile):
        return None
    words = _thread_state()
    return next(words[k - 2] for k in range(2, 32) if words[k] == id(profile))  # type: ignore[no-any-return]
