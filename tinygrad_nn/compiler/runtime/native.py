"""The native code that every program shares. It checks a call's arrays, and runs the kernels.

A program is a table of 64-bit words:

    call array count, position of the first record, repeats done, position of the dtypes
    0, then room for each call array's address, and for each of the loops' slots
    for each call array: its dtype, how it is used, its number of axes, their lengths
    records: function, length in words, then each operand's address, or (call_array + 1, offset)

A record with no function goes back to Python: for NumPy to run an op, or at the end. That of a
loop's turn ends with where it may jump to, and the cycles that the turn took. Every few
milliseconds a loop goes back to Python too, so that Ctrl-C and other threads are seen.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cpython import (
    HEAD,
    LIST_ITEMS,
    ONE_ARGUMENT,
    TYPE,
    builtin,
    c_function,
    keep_forever,
    load,
    word,
)
from ..errors import JitError, refusal
from ..llvm.library import started
from ..llvm.turns import JUMP

REPEATS_DONE, HEADER = 2, 4
_CYCLES_BETWEEN_RESTS = 20_000_000
_ALIGNED, _CONTIGUOUS_AND_ALIGNED = 0x100, 0x101
READ, OVERWRITTEN, STRIDED = range(3)  # how a call array is used. The caller checks any strides


def _word(name: str, owner: str, index: int | str) -> str:
    return load(name, owner, index, "i64", "i64")


# An array's fields, in order, are part of NumPy's binary interface.
_DATA, _NDIM, _SHAPE, _, _BASE, _DTYPE, _FLAGS = range(HEAD, HEAD + 56, 8)

_TEXT = f"""
; The address of an array's data, or 0 if the array is not as `wanted` says.
define internal i64 @data_of(ptr %array, ptr %wanted) {{
start:
  {load("type", "array", TYPE, "i64")}
  %is_array = icmp eq i64 %type, {id(np.ndarray)}
  br i1 %is_array, label %fields, label %unfit
fields:
  {load("dtype", "array", _DTYPE, "i64")}
  {load("ndim", "array", _NDIM, "i32")}
  {load("flags", "array", _FLAGS, "i32")}
  {load("shape", "array", _SHAPE)}
  {_word("wanted_dtype", "wanted", 0)}
  {_word("usage", "wanted", 1)}
  {_word("wanted_ndim", "wanted", 2)}
  %rank = sext i32 %ndim to i64
  %is_strided = icmp eq i64 %usage, {STRIDED}
  %needed = select i1 %is_strided, i32 {_ALIGNED}, i32 {_CONTIGUOUS_AND_ALIGNED}
  %layout = and i32 %flags, %needed
  %same_dtype = icmp eq i64 %dtype, %wanted_dtype
  %same_rank = icmp eq i64 %rank, %wanted_ndim
  %is_laid_out = icmp eq i32 %layout, %needed
  %same_kind = and i1 %same_dtype, %same_rank
  %may_fit = and i1 %same_kind, %is_laid_out
  %wanted_shape = getelementptr i64, ptr %wanted, i64 3
  br i1 %may_fit, label %axes, label %unfit
axes:
  %axis = phi i64 [0, %fields], [%next_axis, %compare]
  %is_left = icmp slt i64 %axis, %rank
  br i1 %is_left, label %compare, label %use
compare:
  {_word("length", "shape", "%axis")}
  {_word("wanted_length", "wanted_shape", "%axis")}
  %next_axis = add i64 %axis, 1
  %same_length = icmp eq i64 %length, %wanted_length
  br i1 %same_length, label %axes, label %unfit
use:
  %is_only_read = icmp ne i64 %usage, {OVERWRITTEN}
  br i1 %is_only_read, label %fit, label %holders
holders:
  ; Only the compiler's own array is overwritten, if its tensor and this call alone hold it.
  {load("references", "array", 0, "i32")}
  {load("base", "array", _BASE)}
  %is_private = icmp ule i32 %references, 2
  %has_base = icmp ne ptr %base, null
  %may_be_ours = and i1 %is_private, %has_base
  br i1 %may_be_ours, label %owner, label %unfit
owner:
  {load("base_type", "base", TYPE, "i64")}
  %is_ours = icmp eq i64 %base_type, {id(bytearray)}
  br i1 %is_ours, label %fit, label %unfit
fit:
  {load("data", "array", _DATA, "i64")}
  ret i64 %data
unfit:
  ret i64 0
}}

; Runs a program on a list of arrays, from the record at `resume` if that is not 0.
; Returns 0 at the end, ~n if call array n is unfit, or else where the record that stopped is.
define i64 @execute(ptr %table, ptr %list, i64 %resume, i64 %repeats) {{
start:
  {_word("count", "table", 0)}
  {_word("first", "table", 1)}
  {load("items", "list", LIST_ITEMS)}
  %done.at = getelementptr i64, ptr %table, i64 {REPEATS_DONE}
  %call_arrays = getelementptr i64, ptr %table, i64 {HEADER}
  {_word("dtypes", "table", 3)}
  %first_wanted = getelementptr i64, ptr %table, i64 %dtypes
  %is_resumed = icmp ne i64 %resume, 0
  %from = select i1 %is_resumed, i64 %resume, i64 %first
  store i64 0, ptr %done.at
  br label %each_call_array
each_call_array:
  %call_array = phi i64 [0, %start], [%next_call_array, %bind]
  %wanted = phi ptr [%first_wanted, %start], [%next_wanted, %bind]
  %is_left = icmp slt i64 %call_array, %count
  br i1 %is_left, label %bind, label %each_record
bind:
  %array.at = getelementptr ptr, ptr %items, i64 %call_array
  %array = load ptr, ptr %array.at
  %data = call i64 @data_of(ptr %array, ptr %wanted)
  %next_call_array = add i64 %call_array, 1
  %data.at = getelementptr i64, ptr %call_arrays, i64 %next_call_array
  store i64 %data, ptr %data.at
  {_word("rank", "wanted", 2)}
  %words = add i64 %rank, 3
  %next_wanted = getelementptr i64, ptr %wanted, i64 %words
  %is_unfit = icmp eq i64 %data, 0
  br i1 %is_unfit, label %refuse, label %each_call_array
refuse:
  %complaint = xor i64 %call_array, -1
  ret i64 %complaint
each_record:
  %position = phi i64 [%from, %each_call_array], [%next_position, %run], [%first, %again],
    [%destination, %jump]
  %cycles = phi i64 [0, %each_call_array], [%cycles, %run], [0, %again], [%more_cycles, %jump]
  %record = getelementptr i64, ptr %table, i64 %position
  %kernel = load ptr, ptr %record
  {_word("length", "record", 1)}
  %is_native = icmp ne ptr %kernel, null
  br i1 %is_native, label %run, label %pause
run:
  %status = call i32 %kernel(ptr %record, ptr %call_arrays)
  %next_position = add i64 %position, %length
  %is_fine = icmp eq i32 %status, 0
  br i1 %is_fine, label %each_record, label %unusual
unusual:
  %is_jump = icmp eq i32 %status, {JUMP}
  br i1 %is_jump, label %jump, label %stop
jump:
  %end = getelementptr i64, ptr %record, i64 %length
  {_word("destination", "end", -2)}
  {_word("cost", "end", -1)}
  %more_cycles = add i64 %cycles, %cost
  %is_fresh = icmp slt i64 %more_cycles, {_CYCLES_BETWEEN_RESTS}
  br i1 %is_fresh, label %each_record, label %stop
pause:
  %is_end = icmp eq i64 %length, 0
  br i1 %is_end, label %again, label %stop
again:
  %done = load i64, ptr %done.at
  %now_done = add i64 %done, 1
  store i64 %now_done, ptr %done.at
  %is_more = icmp slt i64 %now_done, %repeats
  br i1 %is_more, label %each_record, label %finish
stop:
  ret i64 %position
finish:
  ret i64 0
}}

; One whole run, as a method of the table. It is a fifth of the cost of a call through ctypes.
define ptr @execute_once(ptr %self, ptr %list) {{
  {load("table", "self", _DATA)}
  %status = call i64 @execute(ptr %table, ptr %list, i64 0, i64 1)
  %boxed = call ptr {c_function("PyLong_FromLongLong")}(i64 %status)
  ret ptr %boxed
}}
"""


def _is_laid_out_as_expected() -> bool:
    """Whether each field that the code above reads is where it looks, in some known objects."""

    def half(address: int) -> int:
        return ctypes.c_int32.from_address(address).value

    memory = bytearray(128)
    dense = np.ndarray((2, 3, 5), np.float32, memory)
    arrays = [dense, dense.T, np.ndarray((7,), np.float64, memory, offset=1)]
    holders = half(id(memory))
    more = [memory] * 3
    # A pointer is followed only once the fields round it have proved right.
    return (
        half(id(memory)) == holders + len(more)
        and word(id(memory) + TYPE) == id(bytearray)
        and all(
            word(id(array) + _DATA) == array.ctypes.data
            and half(id(array) + _NDIM) == array.ndim
            and word(id(array) + _BASE) == id(array.base)
            and word(id(array) + _DTYPE) == id(array.dtype)
            and (half(id(array) + _FLAGS) & _CONTIGUOUS_AND_ALIGNED == _CONTIGUOUS_AND_ALIGNED)
            == (array is dense)
            and all(word(word(id(array) + _SHAPE) + 8 * i) == n for i, n in enumerate(array.shape))
            for array in arrays
        )
        and word(id(arrays) + LIST_ITEMS - 8) == len(arrays)
        and all(word(word(id(arrays) + LIST_ITEMS) + 8 * i) == id(x) for i, x in enumerate(arrays))
    )


class Runtime:
    """The compiled form of the code above. It holds the GIL, so no array changes under it."""

    def __init__(self) -> None:
        if not _is_laid_out_as_expected():
            what = (
                f"with NumPy {np.__version__} on Python {sys.version.split()[0]}, whose arrays or "
                "lists are not laid out in memory as its machine code expects"
            )
            cure = "Use NumPy 2 on a standard 64-bit CPython, or call the function without tn.jit"
            raise JitError(refusal(what, cure))
        self._library = started(_TEXT)
        keep_forever(self)

    @functools.cached_property
    def execute(self) -> Any:
        """The function of that name above."""
        int64 = ctypes.c_int64
        signature = ctypes.PYFUNCTYPE(int64, int64, ctypes.py_object, int64, int64)
        return signature(self._library.function("execute"))

    def bound_to(self, table: NDArray[np.int64]) -> Callable[[list[Any]], int]:
        """`execute` for one whole run of one program."""
        return builtin(self._library.function("execute_once"), table, ONE_ARGUMENT)


runtime = functools.cache(Runtime)
