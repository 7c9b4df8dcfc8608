"""`tn.jit`: a function's tensor ops, recorded once and replayed as machine code.

capture/  runs the function and records a trace, with guards on the Python state that it read
lower/    turns ops into statements on strided views (ir.py)
passes/   fuses, splits and tiles the statements, and gives them memory
llvm/     writes a kernel for each template of statement
runtime/  checks the guards and runs the kernels
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..extras import require
from .collecting import uncollected
from .errors import JitError, RetraceWarning

if TYPE_CHECKING:
    from .function import Compiled

__all__ = ["JitError", "RetraceWarning", "jit"]


def jit(function: Callable[..., Any]) -> Compiled:
    """Compile a function of tensors, such as a whole training step, to machine code.

    The result gives what `function` gives, or raises `JitError`. It is traced again whenever a
    shape, or any Python value that it reads, has changed. Its results can be differentiated.
    `.repeat(n, *args)` makes n calls natively, and `.inspect(*args)` shows the program.
    """
    uncollected(_load)
    from .function import Compiled

    if not callable(function):
        raise TypeError(f"tn.jit takes a function, not a {type(function).__name__}")
    return function if isinstance(function, Compiled) else Compiled(function)


def _load() -> None:
    """Import the compiler, while another core compiles the native code that every call needs."""
    require("llvmlite.binding", "jit", "tn.jit")
    if "free-threading" in sys.version:
        raise JitError("tn.jit needs the standard build of Python, not the free-threaded one")
    from . import stamps
    from .llvm.library import started

    with contextlib.suppress(JitError):  # the first call says why this host cannot compile
        started(stamps.TEXT)
    importlib.import_module(".function", __name__)
