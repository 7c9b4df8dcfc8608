"""Keeping the garbage collector out of the way."""

import gc
from collections.abc import Callable
from typing import Any


def uncollected(function: Callable[..., Any], *args: Any) -> Any:
    """Compiling makes many objects and few cycles. Searching them would take much of its time."""
    restore = gc.enable if gc.isenabled() else gc.disable
    try:
        try:
            gc.disable()
            return function(*args)
        finally:
            restore()
    except KeyboardInterrupt:  # it may have come just before that
        restore()
        raise
