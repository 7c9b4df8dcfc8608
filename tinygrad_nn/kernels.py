"""Joins the engine to the compiler's kernels for large arrays, which load on first use."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .autograd.fast import large


@functools.cache
def _runner() -> Callable[..., Any] | None:
    if "free-threading" in sys.version:  # native code counts on that lock
        return None
    try:
        from .compiler.eager.calls import run
    except ImportError:  # without the jit extra, NumPy does it all
        return None
    return run


def _kernels(formula: Callable[..., Any], operands: Sequence[Any], settings: Any) -> Any:
    run = _runner()
    return run and run(formula, operands, settings)


large.kernels = _kernels
