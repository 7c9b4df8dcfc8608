"""A number that changes whenever any of many dicts does, and that costs little to read.

From 3.12, Python calls back on each write to a watched dict. In 3.11 each dict has a version, and
all draw these from one counter: if that has stood still, the versions need not be added up again.

Giving a function other code or defaults writes to no dict, so a listener makes a write. From 3.12
it is a function watcher. In 3.11 it wraps the setters, as an audit hook would slow every `id()`.
"""

from __future__ import annotations

import ctypes
import sys
import types
from collections.abc import Callable
from typing import Any

from .cpython import HEAD, builtin, c_function, constant, keep_forever
from .llvm.library import started

FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
_MOST_DICTS, _AT_ONCE = 2**14, 4
_HAS_VERSIONS = sys.version_info < (3, 12)
_VERSION, _DEFINITION = HEAD + 8, HEAD + 24  # in a dict, and in a descriptor
_PROBE: dict[None, bool] = {None: True}
_REWRITES: dict[None, object] = {None: None}
_MODIFY_CODE = 2  # a PyFunction_EVENT. The next two are for the defaults

_BY_CALLBACKS = f"""
define i32 @on_write(i32 %event, ptr %dict, ptr %key, ptr %value) {{
  atomicrmw add ptr @total, i64 1 monotonic
  ret i32 0
}}

define i64 @stamp() {{
  %total = load i64, ptr @total
  ret i64 %total
}}

define i32 @listen(i32 %event, ptr %function, ptr %value) {{
  %part = sub i32 %event, {_MODIFY_CODE}
  %is_change = icmp ule i32 %part, 2
  br i1 %is_change, label %change, label %done
change:
  %status = call i32 @on_rewrite(ptr %function)
  ret i32 %status
done:
  ret i32 0
}}
"""
_ADDING = "\n  ".join(
    f"%place{k}.at = getelementptr ptr, ptr %places, i64 {k}\n"
    f"  %place{k} = load ptr, ptr %place{k}.at\n"
    f"  %version{k} = load i64, ptr %place{k}\n"
    f"  %sum{k + 1} = add i64 %sum{k}, %version{k}"
    for k in range(_AT_ONCE)
)
_BY_VERSIONS = f"""
@count = global i64 0
@zero = global i64 0
@versions = global [{_MOST_DICTS} x ptr] zeroinitializer

define i64 @stamp() {{
start:
  %before = load i64, ptr {constant(id(_PROBE) + _VERSION)}
  %is_odd = trunc i64 %before to i1
  %other = select i1 %is_odd, ptr {constant(id(True))}, ptr {constant(id(False))}
  call i32 {c_function("PyDict_SetItem")}(ptr {constant(id(_PROBE))}, ptr {constant(id(None))},
    ptr %other)
  %now = load i64, ptr {constant(id(_PROBE) + _VERSION)}
  %writes = sub i64 %now, %before
  %is_still = icmp eq i64 %writes, 1
  %known = load i64, ptr @total
  %count = load i64, ptr @count
  br i1 %is_still, label %done, label %each
each:
  %first = phi i64 [0, %start], [%next, %each]
  %sum0 = phi i64 [0, %start], [%sum{_AT_ONCE}, %each]
  %places = getelementptr ptr, ptr @versions, i64 %first
  {_ADDING}
  %next = add i64 %first, {_AT_ONCE}
  %is_over = icmp sge i64 %next, %count
  br i1 %is_over, label %done, label %each
done:
  %total = phi i64 [%known, %start], [%sum{_AT_ONCE}, %each]
  store i64 %total, ptr @total
  ret i64 %total
}}

; A setter for one of a function's parts. Its closure is Python's own setter.
define i32 @listen(ptr %function, ptr %value, ptr %setter) {{
  %status = call i32 @on_rewrite(ptr %function)
  %is_noted = icmp eq i32 %status, 0
  br i1 %is_noted, label %set, label %failed
set:
  %outcome = call i32 %setter(ptr %function, ptr %value, ptr null)
  ret i32 %outcome
failed:
  ret i32 -1
}}
"""
_IS_AS_SEEN = f"""
@total = global i64 0
@seen = global i64 0
@callback = global ptr null

; The write comes after the callback, so that no other thread runs between it and the change.
define internal i32 @on_rewrite(ptr %function) {{
  %callback = load ptr, ptr @callback
  %token = call ptr {c_function("PyObject_CallOneArg")}(ptr %callback, ptr %function)
  %has_failed = icmp eq ptr %token, null
  br i1 %has_failed, label %failed, label %write
write:
  %status = call i32 {c_function("PyDict_SetItem")}(ptr {constant(id(_REWRITES))},
    ptr {constant(id(None))}, ptr %token)
  call void {c_function("Py_DecRef")}(ptr %token)
  ret i32 %status
failed:
  ret i32 -1
}}

define i1 @is_as_seen() {{
  %stamp = call i64 @stamp()
  %seen = load i64, ptr @seen
  %is_same = icmp eq i64 %stamp, %seen
  ret i1 %is_same
}}

define ptr @for_python(ptr %self, ptr %nothing) {{
  %is_same = call i1 @is_as_seen()
  %answer = zext i1 %is_same to i64
  %boxed = call ptr {c_function("PyLong_FromLongLong")}(i64 %answer)
  ret ptr %boxed
}}
"""
TEXT = _IS_AS_SEEN + (_BY_VERSIONS if _HAS_VERSIONS else _BY_CALLBACKS)


class Stamp:
    """`is_as_seen()` says whether `read()` would give `seen.value`.

    `before_rewrite` is shown each function whose code or defaults are about to be replaced. It
    returns None, or else a new object to change the stamp.
    """

    def __init__(self, before_rewrite: Callable[[types.FunctionType], object]) -> None:
        self._library = library = started(TEXT)
        self._dicts: list[dict[Any, Any]] = []
        self.read = ctypes.PYFUNCTYPE(ctypes.c_int64)(library.function("stamp"))
        self.seen = ctypes.c_int64.from_address(library.variable("seen"))
        self.address = library.function("is_as_seen")
        self.is_as_seen = builtin(library.function("for_python"), None)
        keep_forever((self, before_rewrite, _PROBE, _REWRITES))
        ctypes.c_void_p.from_address(library.variable("callback")).value = id(before_rewrite)
        listener = ctypes.c_void_p(library.function("listen"))
        if _HAS_VERSIONS:
            self._count = ctypes.c_int64.from_address(library.variable("count"))
            self._places = (ctypes.c_int64 * _MOST_DICTS).from_address(library.variable("versions"))
            self._padding = [library.variable("zero")] * (_AT_ONCE - 1)
            for part in FUNCTION_PARTS:
                _wrap_setter(vars(types.FunctionType)[part], listener.value)
        else:
            callback = ctypes.c_void_p(library.function("on_write"))
            self._watcher = ctypes.pythonapi.PyDict_AddWatcher(callback)
            ctypes.pythonapi.PyFunction_AddWatcher(listener)
        self.watch(_REWRITES)

    def watch(self, namespace: dict[Any, Any]) -> None:
        """Take in a dict as it is now. That is no change."""
        self._dicts.append(namespace)
        if not _HAS_VERSIONS:
            ctypes.pythonapi.PyDict_Watch(self._watcher, ctypes.py_object(namespace))
            return
        count, place = self._count.value, id(namespace) + _VERSION
        self._places[count : count + _AT_ONCE] = [place, *self._padding]
        self._count.value = count + 1
        self.seen.value += ctypes.c_int64.from_address(place).value
        _PROBE.copy()  # this moves the counter on


def _wrap_setter(descriptor: Any, wrapper: int | None) -> None:
    place = ctypes.c_void_p.from_address(id(descriptor) + _DEFINITION)
    fields = ctypes.c_void_p * 5  # a PyGetSetDef
    name, getter, setter, doc, _ = fields.from_address(place.value or 0)
    keep_forever(definition := fields(name, getter, wrapper, doc, setter))
    place.value = ctypes.addressof(definition)
