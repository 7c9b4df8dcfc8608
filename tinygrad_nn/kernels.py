"""Joins the engine to the compiler's kernels for large arrays, which load on first use."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from .autograd.fast import large


@functools.cache
def _runner(module: str, name: str) -> Callable[..., Any] | None:
    if "free-threading" in sys.version:  # native code counts on that lock
        return None
    try:
        return getattr(importlib.import_module(f".compiler.eager.{module}", __package__), name)  # type: ignore[no-any-return]
    except ImportError:  # without the jit extra, NumPy does it all
        return None


def _run(module: str, name: str, *args: Any) -> Any:
    run = _runner(module, name)
    return run and run(*args)


large.kernels = functools.partial(_run, "calls", "run")
large.prepare = functools.partial(_run, "calls", "prepare")
large.fuse = functools.partial(_run, "fused", "run")
large.multiply = functools.partial(_run, "products", "run")
