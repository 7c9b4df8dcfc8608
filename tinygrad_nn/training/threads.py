"""Keeping one thread's use of a model from showing in another's."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from ..autograd.tensor import Tensor
from ..nn.mode_threads import EVALUATIONS, WORKS_FOR_ITSELF

P = ParamSpec("P")
R = TypeVar("R")

# It is taken in one line, so that no interrupt comes between a block and the release.
_lock = threading.RLock()
_changed = threading.Condition(_lock)
_turns: dict[object, tuple[int, set[int], bool]] = {}  # thread, parameters, alone; oldest first


def in_own_context(function: Callable[P, R]) -> Callable[P, R]:
    """No mode or turn that `function` enters can outlast it, wherever Ctrl-C lands."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        earlier, context = set(_turns), contextvars.copy_context()
        is_evaluating = threading.get_ident() in EVALUATIONS
        context.run(WORKS_FOR_ITSELF.set, True)
        try:
            return context.run(function, *args, **kwargs)
        except BaseException:
            _end(key for key in _own_turns() if key not in earlier)
            if not is_evaluating:
                EVALUATIONS.pop(threading.get_ident(), None)
            raise

    return wrapper


@contextmanager
def taking_turns(parameters: Iterable[Tensor], alone: bool = False) -> Iterator[None]:
    """Use these parameters for a block. Code that gives them trial values must be `alone`."""
    key, ids = object(), set(map(id, parameters))
    try:
        with _lock: _wait_for_turn(key, ids, alone)  # noqa: E701 # fmt: skip
        yield
    finally:
        _end([key])


def _wait_for_turn(key: object, ids: set[int], alone: bool) -> None:
    is_nested = bool(_own_turns())
    earlier = [
        other
        for other, (_, used, is_alone) in _turns.items()
        if (alone or is_alone) and not is_nested and not ids.isdisjoint(used)
    ]
    _turns[key] = threading.get_ident(), ids, alone
    _changed.wait_for(lambda: _turns.keys().isdisjoint(earlier))


def _own_turns() -> list[object]:
    return [key for key, turn in _turns.copy().items() if turn[0] == threading.get_ident()]


def _end(keys: Iterable[object]) -> None:
    def drop() -> None:
        for key in keys:
            _turns.pop(key, None)
        _changed.notify_all()

    with _lock: drop()  # noqa: E701 # fmt: skip


def _forget_other_threads() -> None:
    global _lock, _changed
    _lock = threading.RLock()
    _changed = threading.Condition(_lock)
    _turns.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
