"""The mode of a module on a thread that was given none, while another thread evaluates it.

Python does not say for whom a thread works: `forward` may have handed it a part of the model, or it
may be training the model for itself. Either guess could be wrong, so both threads get an error.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from .hidden import hidden_modules

WORKS_FOR_ITSELF = ContextVar("works_for_itself", default=False)  # as in `fit` and `predict`
EVALUATIONS: dict[int, tuple[_Evaluation, ...]] = {}  # by thread, from the outermost


class _Evaluation:
    """One use of a model in eval mode."""

    def __init__(self, model: Any) -> None:
        self._subject = model
        self.error: str | None = None

    @functools.cached_property
    def members(self) -> set[int]:
        own = self._subject.modules()
        return set(map(id, own + hidden_modules(own)))


class _Claims(threading.local):
    """The modules that this thread has itself put in training mode, by id."""

    def __init__(self) -> None:
        self.modules: WeakValueDictionary[int, Any] = WeakValueDictionary()


_claims = _Claims()


def claim(modules: Iterable[Any]) -> None:
    """Note that this thread uses these modules for itself."""
    if not _works_for_itself():
        _claims.modules.update({id(module): module for module in modules})


@contextmanager
def announced(model: Any) -> Iterator[None]:
    """For a block, a thread that was given no mode may not run the model in training mode."""
    thread, evaluation = threading.get_ident(), _Evaluation(model)
    outer = EVALUATIONS.get(thread, ())
    try:
        EVALUATIONS[thread] = (*outer, evaluation)
        yield
    finally:
        if outer:
            EVALUATIONS[thread] = outer
        else:
            EVALUATIONS.pop(thread, None)
        if evaluation.error is not None:  # an error on a plain thread goes no further
            raise RuntimeError(evaluation.error)


def may_serve_an_evaluation(module: Any) -> bool:
    """Whether this thread could be running `module` for one that is evaluating it."""
    return bool(_evaluations_of(module))


def check_thread_has_a_mode(module: Any) -> None:
    """Refuse to say that `module` is training, to a thread that may serve an evaluation."""
    if evaluations := _evaluations_of(module):
        error = (
            f"the thread {threading.current_thread().name!r} needs the mode of a "
            f"{type(module).__name__} that another thread is evaluating. If forward hands it the "
            "work, write pool.submit(contextvars.copy_context().run, part, x); if it trains the "
            "model for itself, call model.train() on that thread first"
        )
        for evaluation in evaluations:
            evaluation.error = error
        raise RuntimeError(error)


def _evaluations_of(module: Any) -> list[_Evaluation]:
    if _works_for_itself() or id(module) in _claims.modules:
        return []
    others = EVALUATIONS.copy()
    others.pop(threading.get_ident(), None)
    return [each for nested in others.values() for each in nested if id(module) in each.members]


def _works_for_itself() -> bool:
    return WORKS_FOR_ITSELF.get() or threading.current_thread() is threading.main_thread()
