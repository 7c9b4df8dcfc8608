"""Watching the Python code of a traced call: what it enters, and what it does to the world."""

from __future__ import annotations

import builtins
import datetime
import gc
import importlib
import io
import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from ...autograd import ops
from ...autograd.primitive import _on_arrays
from ..errors import JitError, refusal
from ..origins import Origin, nearest_users_line, origin_of
from .guards import Guard
from .state import StateFinder

_OUTSIDE = "Do it outside the function, and pass values in as arguments and out as results"
_CLOCKS = [f for f in vars(time).values() if callable(f) and not isinstance(f, type)]
_REFUSED_CALLS = {print, input, open, builtins.globals, datetime.datetime.now, *_CLOCKS}
_REFUSED_CODE = {
    id(ops.seed.__code__): "tn.seed",
    id(logging.Logger.handle.__code__): "logging",
    id(threading.Thread.start.__code__): "a new thread",
    id(ThreadPoolExecutor.submit.__code__): "work on another thread",
}
# Importing, or showing a warning, is no part of the step. A user's op runs again on every call.
_UNWATCHED = {
    id(importlib._bootstrap._find_and_load.__code__),  # type: ignore[attr-defined]
    id(warnings._showwarnmsg.__code__),  # type: ignore[attr-defined]
    id(_on_arrays.__code__),
}


class Observer:
    """Makes a call in which each function that is entered is shown to a `StateFinder`.

    `suspects` are guards, by what they are about, that an earlier call broke. They are checked
    after each line of the user's code, so that `culprit` can name the line.
    """

    def __init__(self, finder: StateFinder, suspects: Collection[str]) -> None:
        self.culprit: str | None = None
        self._finder = finder
        self._suspects = suspects
        self._origins: dict[int, tuple[Any, Origin]] = {}
        self._unwatched: FrameType | None = None
        self._error: JitError | None = None
        self._last_line: str | None = None
        self._watched: list[Guard] = []  # the suspects among the first `_sifted` guards
        self._sifted = 0

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # The hooks are swapped and put back in one frame, so a profiler's stack stays in step.
        profile, trace, was_collecting = sys.getprofile(), sys.gettrace(), gc.isenabled()
        gc.disable()  # the finalizers and callbacks that it runs are no part of the call
        try:
            if self._suspects:
                sys.settrace(self._on_line)
            sys.setprofile(self._on_call)
            return function(*args, **kwargs)
        finally:
            sys.setprofile(profile if callable(profile) else None)
            if profile is not None and not callable(profile):
                profile.enable()  # cProfile's hook is not a function
            if self._suspects:
                sys.settrace(trace)
            if was_collecting:
                gc.enable()
            if self._error is not None:  # the function may have caught it
                raise self._error

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if self._unwatched is not None:
            if event == "return" and frame is self._unwatched:
                self._unwatched = None
        elif event == "call":
            if id(frame.f_code) not in self._origins:
                self._enter(frame)
        elif event == "c_call":
            if function is os.urandom:
                self._refuse("a random generator of its own", "Draw with tn.rand or tn.randn")
            _, origin = self._origins.get(id(frame.f_code), (None, None))
            if origin is Origin.USER and _reaches_outside(function):
                self._refuse(f"a call of {function.__name__}(), which would run once", _OUTSIDE)

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        if id(code) in _UNWATCHED:
            self._unwatched = frame
            return
        if id(code) in _REFUSED_CODE:
            self._refuse(f"{_REFUSED_CODE[id(code)]}, which would run once", _OUTSIDE)
        origin = origin_of(frame.f_globals)
        self._origins[id(code)] = code, origin
        if origin in (Origin.USER, Origin.LIBRARY):
            try:
                self._finder.enter(code, frame.f_globals, origin)
            except JitError as error:
                self._error = error
                raise

    def _refuse(self, what: str, cure: str) -> None:
        self._error = JitError(refusal(what, cure))
        raise self._error

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if self.culprit is not None or origin_of(frame.f_globals) is not Origin.USER:
            return None
        guards = self._finder.guards
        self._watched += [g for g in guards.all[self._sifted :] if g.about in self._suspects]
        self._sifted = len(guards.all)
        if guards.broken(self._watched):
            self.culprit = self._last_line
        self._last_line = nearest_users_line(frame.f_back if event == "return" else frame)
        return self._on_line


def _reaches_outside(function: Any) -> bool:
    return isinstance(getattr(function, "__self__", None), io.IOBase) or function in _REFUSED_CALLS
