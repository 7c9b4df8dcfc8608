"""The native code for a call that needs little or no Python. `shortcuts.py` makes its tables.

From the check of the words to the end of the program it keeps the GIL, so nothing can change in
between. Whatever it does not expect, it leaves untouched for the Python that it stands in for.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...autograd.graph import Node, next_number
from ...autograd.modes import MODE, SCOPE, Mode
from ...autograd.safety.values import without_graph
from ...autograd.tensor import Tensor
from ..capture.recording import NO_GRAPH
from ..cpython import HEAD, TYPE, c_function, constant, keep_forever, load
from ..llvm.library import Library
from ..machine import host
from ..patches import patches
from .native import runtime
from .words import offset_of

WORDS_AT_ONCE = 8
_TUPLE_ITEMS, _BYTES_DATA = tuple.__basicsize__, bytes.__basicsize__ - 1
_LOST = without_graph(0.0, NO_GRAPH)._node  # a step's result has a node like this


class Checks(NamedTuple):
    """What `@is_unchanged` reads. Each field is the address of a list of rows that ends with 0."""

    words: int  # an address, and what should be there
    absent: int  # a dict, and a name


class Table(NamedTuple):
    """What `@call` reads."""

    words: int
    absent: int
    recording: int
    prepare: int  # Python that checks the arguments and gives a tuple of arrays, or else 0
    length: int  # of that tuple's items, or else of the arguments
    given: int  # for each: where it goes, its class, and the offset of its value if it is a tensor
    captured: int  # tensors that no argument may be
    state: int  # where an array goes, where it is, and how many references it may have
    program: int
    arrays: int  # laid out as a list is
    build: int  # Python that makes the result from the tuple and the arguments, or else 0
    kind: int  # the class of the one number that is the result, or 0 for None
    number: int  # its address
    has_node: int


def _field(name: str, kind: str = "ptr") -> str:
    return load(name, "table", 8 * Table._fields.index(name), kind)


def _store(value: str, owner: str, offset: int) -> str:
    place = f"%{owner}.{offset}"
    return (
        f"{place} = getelementptr i8, ptr %{owner}, i64 {offset}\n  store ptr {value}, ptr {place}"
    )


def _unless(name: str, comparison: str, otherwise: str) -> str:
    """Go on if a comparison is true, and jump if it is not."""
    jump = f"br i1 %{name}, label %{name}.yes, label %{otherwise}"
    return f"%{name} = icmp {comparison}\n  {jump}\n{name}.yes:"


def _object(value: Any) -> str:
    return constant(id(value))


def _new(name: str, kind: str) -> str:
    made = f"%{name} = call ptr {c_function('PyType_GenericAlloc')}(ptr {kind}, i64 0)"
    return f"{made}\n  {_unless(f'has_{name}_memory', f'ne ptr %{name}, null', 'failed')}"


def _variable(name: str, variable: Any) -> str:
    get = f"call i32 {c_function('PyContextVar_Get')}(ptr {_object(variable)}, ptr null, ptr %room)"
    return f"{get}\n  %{name} = load ptr, ptr %room"


def _keep(value: str) -> str:
    return f"call void {c_function('Py_IncRef')}(ptr {value})"


def _drop(value: str) -> str:
    return f"call void {c_function('Py_DecRef')}(ptr {value})"


def _checking() -> str:
    comparisons = "\n  ".join(
        f"{load(f'place{k}', 'row', 16 * k)}\n  {load(f'wanted{k}', 'row', 16 * k + 8, 'i64')}\n"
        f"  %found{k} = load volatile i64, ptr %place{k}, align 4\n"
        f"  {_unless(f'same{k}', f'eq i64 %found{k}, %wanted{k}', 'changed')}"
        for k in range(WORDS_AT_ONCE)
    )
    return f"""
define internal i1 @is_unchanged(ptr %table) {{
start:
  {_field("words")}
  {_field("absent")}
  br label %each_word
each_word:
  %row = phi ptr [%words, %start], [%next_row, %same{WORDS_AT_ONCE - 1}.yes]
  {comparisons}
  %next_row = getelementptr i64, ptr %row, i64 {2 * WORDS_AT_ONCE}
  %next_place = load ptr, ptr %next_row
  %is_more = icmp ne ptr %next_place, null
  br i1 %is_more, label %each_word, label %each_name
each_name:
  %pair = phi ptr [%absent, %same{WORDS_AT_ONCE - 1}.yes], [%next_pair, %is_name.yes]
  %dict = load ptr, ptr %pair
  {_unless("is_name", "ne ptr %dict, null", "patches")}
  {load("name", "pair", 8)}
  %next_pair = getelementptr i64, ptr %pair, i64 2
  %found = call i32 {c_function("PyDict_Contains")}(ptr %dict, ptr %name)
  %is_absent = icmp eq i32 %found, 0
  br i1 %is_absent, label %each_name, label %changed
patches:
  %is_as_seen = call i1 {constant(patches().stamp.address)}()
  ret i1 %is_as_seen
changed:
  ret i1 false
}}

define ptr @is_unchanged_for_python(ptr %bytes, ptr %nothing) {{
  %table = getelementptr i8, ptr %bytes, i64 {_BYTES_DATA}
  %is_same = call i1 @is_unchanged(ptr %table)
  %answer = select i1 %is_same, ptr {_object(True)}, ptr {_object(False)}
  {_keep("%answer")}
  ret ptr %answer
}}
"""


def _running() -> str:
    return f"""
; Runs the program on some given arrays or tensors and on its state, if all is as it was.
define internal i1 @run(ptr %table, ptr %items) {{
start:
  %is_same = call i1 @is_unchanged(ptr %table)
  {_field("length", "i64")}
  {_field("given")}
  {_field("state")}
  br i1 %is_same, label %each_given, label %unfit
each_given:
  %k = phi i64 [0, %start], [%next_k, %put]
  %row = phi ptr [%given, %start], [%next_row, %put]
  {_unless("is_left", "slt i64 %k, %length", "each_state")}
  %item.at = getelementptr ptr, ptr %items, i64 %k
  %item = load ptr, ptr %item.at
  {load("type", "item", TYPE)}
  {load("wanted_type", "row", 8)}
  {load("offset", "row", 16, "i64")}
  {_unless("is_alike", "eq ptr %type, %wanted_type", "unfit")}
  {_unless("is_tensor", "ne i64 %offset, 0", "put")}
  {load("node", "item", offset_of(Tensor, "_node"))}
  %value.at = getelementptr i8, ptr %item, i64 %offset
  %value = load ptr, ptr %value.at
  {_field("captured")}
  {_unless("has_value", "ne ptr %value, null", "unfit")}
  %is_constant = icmp eq ptr %node, {_object(None)}
  br i1 %is_constant, label %each_earlier, label %unfit
each_earlier:
  %earlier.at = phi ptr [%items, %has_value.yes], [%next_earlier, %is_earlier.yes]
  {_unless("is_earlier", "ne ptr %earlier.at, %item.at", "each_captured")}
  %earlier = load ptr, ptr %earlier.at
  %next_earlier = getelementptr ptr, ptr %earlier.at, i64 1
  %is_twice = icmp eq ptr %earlier, %item
  br i1 %is_twice, label %unfit, label %each_earlier
each_captured:
  %other.at = phi ptr [%captured, %each_earlier], [%next_other, %is_apart.yes]
  %other = load ptr, ptr %other.at
  {_unless("is_apart", "ne ptr %other, %item", "unfit")}
  %next_other = getelementptr ptr, ptr %other.at, i64 1
  %is_last = icmp eq ptr %other, null
  br i1 %is_last, label %put, label %each_captured
put:
  %array = phi ptr [%item, %is_alike.yes], [%value, %is_apart.yes]
  %target = load ptr, ptr %row
  store ptr %array, ptr %target
  %next_k = add i64 %k, 1
  %next_row = getelementptr i64, ptr %row, i64 3
  br label %each_given
each_state:
  %move = phi ptr [%state, %each_given], [%next_move, %is_private.yes]
  %destination = load ptr, ptr %move
  {_unless("is_move", "ne ptr %destination, null", "execute")}
  {load("source", "move", 8)}
  {load("most", "move", 16, "i32")}
  %held = load ptr, ptr %source
  {_unless("is_set", "ne ptr %held, null", "unfit")}
  %references = load i32, ptr %held
  {_unless("is_private", "ule i32 %references, %most", "unfit")}
  store ptr %held, ptr %destination
  %next_move = getelementptr i64, ptr %move, i64 3
  br label %each_state
execute:
  {_field("program")}
  {_field("arrays")}
  %status = call i64 {constant(ctypes.cast(runtime().execute, ctypes.c_void_p).value)}(
    ptr %program, ptr %arrays, i64 0, i64 1)
  %is_done = icmp eq i64 %status, 0
  ret i1 %is_done
unfit:
  ret i1 false
}}
"""


def _finishing() -> str:
    made = {"value": "%scalar", "inputs": "%inputs", "number": "%serial", "scope": "%scope"}
    shared = {k: _object(getattr(_LOST, k)) for k in Node.__slots__ if hasattr(_LOST, k)}
    kept = [_keep(value) for name, value in shared.items() if name not in made]
    stores = [_store(value, "node", offset_of(Node, k)) for k, value in (shared | made).items()]
    node = "\n  ".join(kept + stores)
    return f"""
; None, or a tensor of one number, as `wrap` or `without_graph` would make it.
define internal ptr @result(ptr %table) {{
start:
  %room = alloca ptr
  {_field("kind")}
  {_unless("is_number", "ne ptr %kind, null", "nothing")}
  {_field("number")}
  {_field("has_node", "i64")}
  %bits = load ptr, ptr %number
  {_new("scalar", "%kind")}
  {_store("%bits", "scalar", HEAD)}
  {_unless("needs_node", "ne i64 %has_node, 0", "constant")}
  %serial = call ptr {c_function("PyObject_CallNoArgs")}(ptr {_object(next_number)})
  {_unless("has_serial", "ne ptr %serial, null", "failed")}
  {_variable("scope", SCOPE)}
  %inputs = call ptr {c_function("PyTuple_New")}(i64 2)
  {_unless("has_inputs", "ne ptr %inputs, null", "failed")}
  {_keep("%scalar")}
  {_keep("%scalar")}
  {_keep(_object(NO_GRAPH))}
  {_store("%scalar", "inputs", _TUPLE_ITEMS)}
  {_store(_object(NO_GRAPH), "inputs", _TUPLE_ITEMS + 8)}
  {_new("node", _object(Node))}
  {node}
  br label %wrap
constant:
  {_keep(_object(None))}
  br label %wrap
wrap:
  %own = phi ptr [%node, %has_node_memory.yes], [{_object(None)}, %constant]
  {_new("tensor", _object(Tensor))}
  {_store("%scalar", "tensor", offset_of(Tensor, "_value"))}
  {_store("%own", "tensor", offset_of(Tensor, "_node"))}
  ret ptr %tensor
nothing:
  {_keep(_object(None))}
  ret ptr {_object(None)}
failed:
  ret ptr null
}}
"""


def _calling(kind: type, slower: Any) -> str:
    vectorcall = c_function("PyObject_Vectorcall")
    return f"""
define internal ptr @call_bound(ptr %function, ptr %first, ptr %args, i64 %n, ptr %names) {{
start:
  %bound = call ptr {c_function("PyMethod_New")}(ptr %function, ptr %first)
  {_unless("is_bound", "ne ptr %bound, null", "failed")}
  %result = call ptr {vectorcall}(ptr %bound, ptr %args, i64 %n, ptr %names)
  {_drop("%bound")}
  ret ptr %result
failed:
  ret ptr null
}}

; The `__call__` of a compiled function. Its `_shortcut` is None, or a tuple led by a table.
define ptr @call(ptr %self, ptr %args, i64 %n, ptr %names) {{
start:
  %room = alloca ptr
  {load("type", "self", TYPE)}
  %is_derived = call i32 {c_function("PyType_IsSubtype")}(ptr %type, ptr {_object(kind)})
  {_unless("is_compiled", "ne i32 %is_derived, 0", "slow")}
  {load("shortcut", "self", offset_of(kind, "_shortcut"))}
  {_unless("is_made", "ne ptr %shortcut, null", "slow")}
  {_unless("has_shortcut", f"ne ptr %shortcut, {_object(None)}", "slow")}
  {load("bytes", "shortcut", _TUPLE_ITEMS)}
  %table = getelementptr i8, ptr %bytes, i64 {_BYTES_DATA}
  {_variable("mode", MODE)}
  {load("is_on", "mode", offset_of(Mode, "recording"))}
  {load("interpreter", "mode", offset_of(Mode, "interpreter"))}
  {load("transforming", "mode", offset_of(Mode, "transforming"))}
  {_drop("%mode")}
  {_field("recording")}
  {_unless("records_alike", "eq ptr %is_on, %recording", "slow")}
  {_unless("is_unwatched", f"eq ptr %interpreter, {_object(None)}", "slow")}
  {_unless("is_outermost", f"eq ptr %transforming, {_object(0)}", "slow")}
  {_field("prepare")}
  {_unless("is_direct", "eq ptr %prepare, null", "in_python")}
  {_field("length", "i64")}
  {_unless("is_positional", "eq ptr %names, null", "slow")}
  {_unless("are_all", "eq i64 %n, %length", "slow")}
  %has_run = call i1 @run(ptr %table, ptr %args)
  br i1 %has_run, label %finish, label %slow
finish:
  %result = call ptr @result(ptr %table)
  ret ptr %result
in_python:
  {_keep("%shortcut")}
  %tuple = call ptr {vectorcall}(ptr %prepare, ptr %args, i64 %n, ptr %names)
  {_unless("is_prepared", "ne ptr %tuple, null", "over")}
  {_unless("fits", f"ne ptr %tuple, {_object(None)}", "missed")}
  %items = getelementptr i8, ptr %tuple, i64 {_TUPLE_ITEMS}
  %has_run_too = call i1 @run(ptr %table, ptr %items)
  {_field("build")}
  br i1 %has_run_too, label %choose, label %missed
choose:
  {_unless("is_simple", "eq ptr %build, null", "by_python")}
  %simple = call ptr @result(ptr %table)
  br label %over
by_python:
  %built = call ptr @call_bound(ptr %build, ptr %tuple, ptr %args, i64 %n, ptr %names)
  br label %over
over:
  %out = phi ptr [null, %in_python], [%simple, %is_simple.yes], [%built, %by_python]
  {_drop("%tuple")}
  {_drop("%shortcut")}
  ret ptr %out
missed:
  {_drop("%tuple")}
  {_drop("%shortcut")}
  br label %slow
slow:
  %slowly = call ptr @call_bound(ptr {_object(slower)}, ptr %self, ptr %args, i64 %n, ptr %names)
  ret ptr %slowly
}}
"""


@functools.cache
def direct(kind: type, slower: Callable[..., Any]) -> Library:
    """The code above, for the class of compiled functions and the Python form of its call."""
    keep_forever((_LOST, next_number, NO_GRAPH, slower, kind, MODE, SCOPE))
    library = Library(_checking() + _running() + _finishing() + _calling(kind, slower), host())
    keep_forever(library)
    return library
