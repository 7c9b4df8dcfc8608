"""Functions and classes written in C, which no hook can look into. What is not listed is feared."""

from __future__ import annotations

import contextvars
import enum
import functools
import io
import operator
import re
import sys
import threading
import types
import typing
import weakref
from typing import Any

from ..cpython import HEAP_TYPE
from ..origins import NUMERICAL, Origin, origin_of_class


class Conduct(enum.Enum):
    BLIND = enum.auto()  # uses its arguments' items and special methods, but not their attributes
    PRYING = enum.auto()  # may read or write anything that its arguments hold
    OUTSIDE = enum.auto()  # may use state that its arguments do not hold: a file, a clock, its own


# Every object has these, and they give access to all its attributes.
REFLECTIVE = frozenset({
    "__dict__", "__getattribute__", "__setattr__", "__delattr__", "__dir__", "__reduce__",
    "__reduce_ex__", "__getstate__",
})  # fmt: skip
FORMATTING = ("format", "format_map")
_FIELD_WITH_ATTRIBUTE = re.compile(r"\{[^{}:!]*\.")
_BLIND_BUILTINS = {
    "abs", "all", "any", "ascii", "bin", "callable", "chr", "divmod", "format", "hash", "hex", "id",
    "isinstance", "issubclass", "iter", "len", "max", "min", "next", "oct", "ord", "pow", "repr",
    "round", "sorted", "sum", "__build_class__", "breakpoint",
}  # fmt: skip
_OUTSIDE_BUILTINS = {"print", "input", "globals", "__import__"}
_BLIND_PACKAGES = {
    "abc", "array", "bisect", "cmath", "collections", "contextvars", "datetime", "functools",
    "heapq", "itertools", "math", "operator", "random", "re", "sre", "statistics", "thread",
    "types", "typing", "warnings", "weakref", *NUMERICAL,
}  # fmt: skip
_COMPUTING_PACKAGES = {
    "ast", "binascii", "blake2", "codecs", "hashlib", "imp", "json", "locale", "opcode", "pickle",
    "stat", "string", "struct", "sys", "unicodedata", "zlib",
}  # fmt: skip
_SYSTEM_QUERIES = ("fspath", "getcwd", "getpid", "stat", "lstat", "cpu_count", "_path_")
_CLOCKS = ("now", "utcnow", "today")
_UNWATCHABLE = ("from_address", "__subclasses__", "locked")  # methods that read what no guard can
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)
_WRAPPERS = (
    types.FunctionType, types.MethodType, functools.partial, staticmethod, weakref.ref,
    type(functools.cache(abs)), *weakref.ProxyTypes,
)  # fmt: skip
# These keep nothing in C that could change a result.
_TRANSPARENT = {
    object, type, types.ModuleType, types.SimpleNamespace, threading.local, typing.Generic,
    type(threading.Lock()), type(threading.RLock()), type(...), type(NotImplemented),
    types.MemberDescriptorType, types.GetSetDescriptorType, contextvars.Token,
}  # fmt: skip


def is_native_class(kind: type) -> bool:
    members = vars(kind).values()
    return not kind.__flags__ & HEAP_TYPE or any(
        type(member) in _NATIVE_METHODS and member.__objclass__ is kind for member in members
    )


def hides_state(value: Any) -> bool:
    """Whether it may keep changing state where no attribute shows it."""
    bases = (base for base in type(value).__mro__ if base not in _TRANSPARENT)
    native: Any = next(filter(is_native_class, bases), None)
    if native is None or origin_of_class(native) is not Origin.TRUSTED:
        return native is not None
    try:  # what hashes by value, as a date or a pattern does, never changes
        return native.__hash__(value) == object.__hash__(value) and not hasattr(native, "__get__")
    except TypeError:
        return True


def is_native(value: Any) -> bool:
    """Whether calling this runs C code, other than to pass the call on."""
    kind = type(value)
    if not callable(value) or issubclass(kind, _WRAPPERS):
        return False
    if issubclass(kind, type):
        return is_native_class(value)
    return is_native_class(next(base for base in kind.__mro__ if "__call__" in vars(base)))


def conduct_of(function: Any) -> Conduct:
    """What a native function or class may do when it is called."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    home = getattr(function, "__objclass__", None)
    module = getattr(function, "__module__", None)
    if home is None and module is None:  # a method, or an object such as a ufunc
        holder = function if owner is None else owner
        kind = holder if isinstance(holder, type) else type(holder)
        home = next(filter(is_native_class, kind.__mro__))
    package = str(module if home is None else home.__module__).partition(".")[0]
    if package not in sys.stdlib_module_names and package not in NUMERICAL:
        return Conduct.OUTSIDE
    package = package.lstrip("_")
    if package == "io" or isinstance(owner, io.IOBase):
        is_in_memory = function in (io.StringIO, io.BytesIO)
        return Conduct.BLIND if is_in_memory else Conduct.OUTSIDE
    if (package == "datetime" and name in _CLOCKS) or name in _UNWATCHABLE:
        return Conduct.OUTSIDE
    if name in REFLECTIVE or _is_getter(function):
        return Conduct.PRYING
    if package == "builtins":
        if home is str and name in FORMATTING:
            pries = not isinstance(owner, str) or _FIELD_WITH_ATTRIBUTE.search(owner)
            return Conduct.PRYING if pries else Conduct.BLIND
        if home is not None or isinstance(function, type) or name in _BLIND_BUILTINS:
            return Conduct.BLIND
        return Conduct.OUTSIDE if name in _OUTSIDE_BUILTINS else Conduct.PRYING
    if package in _BLIND_PACKAGES or (
        package in ("posix", "nt") and name.startswith(_SYSTEM_QUERIES)
    ):
        return Conduct.BLIND
    is_of_an_object = home is not None or isinstance(function, type)
    computes = package in _COMPUTING_PACKAGES or (is_of_an_object and package != "socket")
    return Conduct.PRYING if computes else Conduct.OUTSIDE


def _is_getter(function: Any) -> bool:
    getters = (operator.attrgetter, operator.methodcaller)
    return any(function is getter or type(function) is getter for getter in getters)


def title(function: Any) -> str:
    """A native function's name, for an error."""
    return str(getattr(function, "__name__", type(function).__name__))
