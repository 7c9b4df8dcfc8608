"""Training and eval mode. A thread can evaluate a model while others use it in its own mode."""

from __future__ import annotations

import functools
from contextvars import ContextVar
from typing import Any

from ..autograd.blocks import Setting
from .mode_threads import EVALUATIONS, check_thread_has_a_mode

# None, unless this thread is evaluating. Then it has the ids of the modules switched on since.
SWITCHED_ON: ContextVar[frozenset[int] | None] = ContextVar("switched_on", default=None)


@functools.lru_cache(256)
def _one_copy(ids: frozenset[int]) -> frozenset[int]:
    """Equal sets become one object, so that a compiled part is not traced again for each."""
    return ids


class TrainingFlag:
    """`module.training`. It reads `SWITCHED_ON` through the module, where `tn.jit` watches it."""

    def __get__(self, module: Any, kind: Any = None) -> bool:
        if module is None:
            return bool(kind._is_training)
        on = module._switched_on.get()
        if on is not None:
            return id(module) in on
        if not module._is_training:
            return False
        if EVALUATIONS:
            check_thread_has_a_mode(module)
        return True

    def __set__(self, module: Any, mode: bool | None) -> None:
        on = module._switched_on.get()
        if on is None:
            module._is_training = mode
        elif bool(mode) != (id(module) in on):
            SWITCHED_ON.set(_one_copy(on ^ {id(module)}))


def follow(module: Any, mode: bool) -> None:
    """Switch a hidden module with its holder, unless it was itself put in eval mode."""
    if module._is_training or module._is_training is None:
        module.training = mode or None  # None is eval mode for the holder's sake


def thread_modes(evaluating: bool) -> Setting:
    """For a block, on this thread, every module is in eval mode, or else in its own."""
    return Setting(SWITCHED_ON, lambda _: _one_copy(frozenset()) if evaluating else None)
