"""What generated code needs to know in order to call Python, and to be called by it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

HEAD = object.__basicsize__  # a reference count and a type
TYPE, LIST_ITEMS = HEAD - 8, list.__basicsize__ - 16
NO_ARGUMENTS, ONE_ARGUMENT, ANY_ARGUMENTS = 0x4, 0x8, 0x82  # the last is FASTCALL | KEYWORDS
MANAGED_DICT, IMMUTABLE_TYPE, HEAP_TYPE = 1 << 4, 1 << 8, 1 << 9  # among a class's `__flags__`


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def load(name: str, owner: str, offset: int | str, kind: str = "ptr", unit: str = "i8") -> str:
    """LLVM that reads `%name` from so many units past `%owner`."""
    place = f"%{name}.at = getelementptr {unit}, ptr %{owner}, i64 {offset}"
    return f"{place}\n  %{name} = load {kind}, ptr %{name}.at"


def constant(address: int | None) -> str:
    """An address, as an LLVM constant."""
    return f"inttoptr (i64 {address} to ptr)"


def c_function(name: str) -> str:
    """A function of Python's C interface, as an LLVM constant."""
    return constant(ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)


def keep_forever(owner: object) -> None:
    """Native code may still be running while the interpreter shuts down, so it is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


@functools.cache
def _definition(function: int, flags: int) -> int:
    keep_forever(definition := _MethodDefinition(b"native", function, flags, None))
    return ctypes.addressof(definition)


def _make(name: str, *addresses: int) -> Callable[..., Any]:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * len(addresses))
    return signature((name, ctypes.pythonapi))(*addresses)  # type: ignore[no-any-return]


def builtin(function: int, owner: Any, flags: int = NO_ARGUMENTS) -> Callable[..., Any]:
    """The native function at an address, as a method of `owner`."""
    return _make("PyCFunction_NewEx", _definition(function, flags), id(owner), 0)


def method(function: int) -> Callable[..., Any]:
    """The native function at an address, as a method for any class."""
    return _make("PyDescr_NewMethod", id(object), _definition(function, ANY_ARGUMENTS))
