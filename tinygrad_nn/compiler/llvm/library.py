"""LLVM IR as machine code in memory. Several modules can be compiled at the same time."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
import weakref
from typing import Any

from llvmlite import binding

from ..errors import JitError, refusal
from ..machine import Machine, host, thread_count

# What LLVM holds for a module, as measured: a fixed part, and a part for each character of its IR.
_BYTES_PER_MODULE, _BYTES_PER_CHARACTER = 800_000, 12
_DECLARED = re.compile(r"^declare .* @([\w.]+)\(", re.MULTILINE)
# A processor that has no instruction for one of these calls the C library.
_ROUNDING = re.compile(r"llvm\.(floor|ceil|trunc|rint)\.\w*f(32|64)")
_EAGER = "Call the function without tn.jit"

# llvmlite has one lock round all its calls, for modules that share a context. None of ours do, and
# LLVM lets threads work on separate contexts, so the one slow call is made without that lock.
_LOCKED = binding.ffi.lib.LLVMPY_FinalizeObject
_finalize = getattr(_LOCKED, "_cfn", _LOCKED)
_started: weakref.WeakSet[Library] = weakref.WeakSet()


def target_for(machine: Machine) -> Any:
    """LLVM's code generator for a machine."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(machine.triple)
    # The IR already has its vectors and its registers, so no optimisation pass is run on it.
    return target.create_target_machine(machine.cpu, machine.features, opt=1, jit=True)


class Library:
    """A module's machine code, which is made when first asked for, and lasts as long as this."""

    def __init__(self, text: str, machine: Machine) -> None:
        try:
            binding.check_jit_execution()
        except OSError as error:
            what = f"on this host, which denies executable memory ({error.strerror})"
            raise JitError(refusal(what, _EAGER)) from None
        self.size = _BYTES_PER_MODULE + _BYTES_PER_CHARACTER * len(text)
        context = binding.create_context()  # so that its types and constants are freed with it
        module = binding.parse_assembly(text, context)
        module.triple = machine.triple
        module.verify()
        self._engine = binding.create_mcjit_compiler(module, target_for(machine))
        # Left to the garbage collector, the context might go first, and the engine would crash.
        weakref.finalize(self, _close_in_order, self._engine, context).atexit = False
        for name in _c_functions(text):
            if not binding.address_of_symbol(name):  # LLVM would call address 0
                raise JitError(
                    refusal(f"a call of {name}, which this host's C library lacks", _EAGER)
                )
        self._lock, self._is_compiled = threading.RLock(), False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Begin to compile on another core, if there is one."""
        if thread_count() > 1:
            _started.add(self)
            self._thread = threading.Thread(target=self._compile, name="tn.jit")
            with contextlib.suppress(RuntimeError):  # no thread is to be had, so `finish` does it
                self._thread.start()

    def finish(self) -> None:
        """Compile, or wait for the thread that is doing so."""
        self._compile()
        if (thread := self._thread) is not None and thread.is_alive():
            thread.join()
        self._thread = None

    def _compile(self) -> None:
        if not self._is_compiled:
            with self._lock: self._compile_alone()  # noqa: E701 # fmt: skip

    def _compile_alone(self) -> None:
        if not self._is_compiled:
            _finalize(self._engine)
            self._is_compiled = True

    def function(self, name: str) -> int:
        """The address of a function."""
        self.finish()
        return self._engine.get_function_address(name)  # type: ignore[no-any-return]

    def variable(self, name: str) -> int:
        """The address of a global variable."""
        self.finish()
        return self._engine.get_global_value_address(name)  # type: ignore[no-any-return]


@functools.cache
def started(text: str) -> Library:
    """The one library of this text. Ask early, and another core compiles it in the meantime."""
    library = Library(text, host())
    library.start()
    return library


def _c_functions(text: str) -> list[str]:
    """The functions of the C library that a module may call."""
    called = {name for name in _DECLARED.findall(text) if not name.startswith("llvm.")}
    return sorted(called | {name + "f" * (bits == "32") for name, bits in _ROUNDING.findall(text)})


def _close_in_order(*resources: Any) -> None:
    for resource in resources:
        resource.close()


def _finish_all() -> None:
    """A forked process would wait for ever for a thread that it does not have."""
    for library in list(_started):
        library.finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_all)
