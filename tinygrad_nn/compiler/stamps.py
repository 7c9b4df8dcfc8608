"""A number that changes whenever any of many dicts does, and that costs little to read.

From 3.12, Python calls back on each write to a watched dict. In 3.11 each dict has a version, and
all draw these from one counter: if that has stood still, the versions need not be added up again.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from .cpython import HEAD, builtin, c_function, constant, keep_forever
from .llvm.codegen import Library
from .machine import host

_MOST_DICTS = 2**14
_HAS_VERSIONS = sys.version_info < (3, 12)
_VERSION = HEAD + 8
_PROBE: dict[None, bool] = {None: True}

_BY_CALLBACKS = """
define i32 @on_write(i32 %event, ptr %dict, ptr %key, ptr %value) {
  atomicrmw add ptr @total, i64 1 monotonic
  ret i32 0
}

define i64 @stamp() {
  %total = load i64, ptr @total
  ret i64 %total
}
"""
_BY_VERSIONS = f"""
@count = global i64 0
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
  %left = phi i64 [%count, %start], [%next, %each]
  %sum = phi i64 [0, %start], [%more, %each]
  %place.at = getelementptr ptr, ptr @versions, i64 %left
  %place = load ptr, ptr %place.at
  %version = load i64, ptr %place
  %more = add i64 %sum, %version
  %next = sub i64 %left, 1
  %is_over = icmp eq i64 %next, 0
  br i1 %is_over, label %done, label %each
done:
  %total = phi i64 [%known, %start], [%more, %each]
  store i64 %total, ptr @total
  ret i64 %total
}}
"""
_IS_AS_SEEN = f"""
@total = global i64 0
@seen = global i64 -1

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


class Stamp:
    """`is_as_seen()` says whether `read()` would give `seen.value`. It needs a dict to watch."""

    def __init__(self) -> None:
        text = _IS_AS_SEEN + (_BY_VERSIONS if _HAS_VERSIONS else _BY_CALLBACKS)
        self._library = library = Library(text, host())
        self._dicts: list[dict[Any, Any]] = []
        self.read = ctypes.PYFUNCTYPE(ctypes.c_int64)(library.function("stamp"))
        self.seen = ctypes.c_int64.from_address(library.variable("seen"))
        self.address = library.function("is_as_seen")
        self.is_as_seen = builtin(library.function("for_python"), None)
        keep_forever(self)
        if not _HAS_VERSIONS:
            callback = ctypes.c_void_p(library.function("on_write"))
            self._watcher = ctypes.pythonapi.PyDict_AddWatcher(callback)

    def watch(self, namespace: dict[Any, Any]) -> None:
        self._dicts.append(namespace)
        self.seen.value = -1
        if not _HAS_VERSIONS:
            ctypes.pythonapi.PyDict_Watch(self._watcher, ctypes.py_object(namespace))
            return
        count = ctypes.c_int64.from_address(self._library.variable("count"))
        places = (ctypes.c_int64 * _MOST_DICTS).from_address(self._library.variable("versions"))
        places[count.value + 1] = id(namespace) + _VERSION
        count.value += 1
        _PROBE.copy()  # this moves the counter on
