"""The mode of a module on a thread that was given none, while another thread evaluates it.

Python does not say for whom a thread works: `forward` may have handed it a part of the model, or it
may be training the model for itself. So it waits and sees. If the evaluation moves on without it,
it was no part of that. If the evaluation stops to wait for other threads, it is.
"""

from __future__ import annotations

import functools
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from ..autograd.modes import is_replayed

WORKS_FOR_ITSELF = ContextVar("works_for_itself", default=False)  # as in `fit` and `predict`
EVALUATIONS: dict[int, Evaluation] = {}  # by thread

_POLL_SECONDS, _MOST_POLLS = 0.001, 3000
_WAITING = ("threading", "joblib")  # futures, pools and queues wait in the first
_COMPUTING = ("numpy", "scipy", "llvmlite", "importlib", "tinygrad_nn")


class Evaluation:
    """One use of a model in eval mode, such as for a batch."""

    def __init__(self, model: Any, frame: FrameType) -> None:
        self.subject, self.caller = model, frame
        self.confusion: RuntimeError | None = None

    @functools.cached_property
    def members(self) -> set[int]:
        return set(map(id, self.subject.modules()))


@contextmanager
def announced(model: Any, depth: int = 2) -> Iterator[None]:
    """For a block, the threads that this one waits for see the model in eval mode.

    The frame that runs the block is `depth` calls up: 2 more for each context manager between.
    """
    thread, evaluation = threading.get_ident(), Evaluation(model, sys._getframe(depth))
    outer = EVALUATIONS.pop(thread, None)
    try:
        EVALUATIONS[thread] = evaluation
        yield
    finally:
        EVALUATIONS.pop(thread, None)
        if outer is not None:
            EVALUATIONS[thread] = outer
        if evaluation.confusion is not None:  # an error on a plain thread goes no further
            raise evaluation.confusion


def serves_an_evaluation(module: Any) -> bool:
    """Whether this thread runs `module` on behalf of one that is evaluating it."""
    if WORKS_FOR_ITSELF.get() or threading.current_thread() is threading.main_thread():
        return False
    others = [pair for pair in EVALUATIONS.copy().items() if pair[0] != threading.get_ident()]
    return any(_waits_for_us(*pair) for pair in others if id(module) in pair[1].members)


def _waits_for_us(thread: int, evaluation: Evaluation) -> bool:
    polls = 0
    while evaluation.confusion is None:
        frames = sys._current_frames()
        top = frames.get(thread)
        # Ctrl-C can leave an entry behind, so its frame must still be running too.
        if EVALUATIONS.get(thread) is not evaluation or evaluation.caller not in _stack(top):
            return False
        users = {
            other
            for other, frame in frames.items()
            if other not in EVALUATIONS and _is_in(evaluation.subject, frame)
        }
        if is_replayed() and threading.get_ident() in users:
            return False  # it holds the compiler's lock, and so cannot wait
        place = top.f_globals.get("__name__", __name__) if top else ""  # generated code has none
        if place.startswith(_WAITING) and not users and not is_replayed():
            return True
        polls += is_replayed() or not place.startswith(_COMPUTING)
        if polls > _MOST_POLLS:
            evaluation.confusion = RuntimeError(
                "a thread is running a part of a model that another is evaluating, and it is "
                "unclear if it should be in eval mode too. If forward hands it the work, pass "
                "contextvars.copy_context().run as the function, and the work as its arguments"
            )
        time.sleep(_POLL_SECONDS)
    raise evaluation.confusion


def _stack(top: FrameType | None) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(top)] if top else []


def _is_in(model: Any, top: FrameType) -> bool:
    """Whether a thread is in a call of the whole model."""
    calls = (frame for frame in _stack(top) if frame.f_code.co_qualname == "Module.__call__")
    return any(frame.f_locals.get("self") is model for frame in calls)
