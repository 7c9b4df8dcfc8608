"""Joins the engine to the compiler's kernels for large arrays, which load on first use."""

import importlib
import sys
from typing import Any

from .autograd.fast.large import compiler


def _without_kernels(*_: Any) -> None:
    """NumPy does it all."""


def _loaded(module: str, name: str) -> Any:
    if "free-threading" in sys.version:  # native code counts on that lock
        return _without_kernels
    try:
        return getattr(importlib.import_module(f".compiler.eager.{module}", __package__), name)
    except ImportError:  # of the jit extra
        return _without_kernels


def _join(hook: str, module: str, name: str) -> None:
    def first_call(*args: Any) -> Any:
        run = _loaded(module, name)
        if getattr(compiler, hook) is first_call:
            setattr(compiler, hook, run)
        return run(*args)

    setattr(compiler, hook, first_call)


_join("kernels", "calls", "run")
_join("prepare", "calls", "prepare")
_join("fuse", "fused", "run")
_join("multiply", "products", "run")
