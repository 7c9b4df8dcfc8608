"""A kernel's access to memory: addresses, and loads and stores of whole or partial vectors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from ..machine import Machine
from ..views import Buffer, View, dense
from .builder import BOOL, BYTE, INT32, INT64, Builder, DType, Value, type_name

Index: TypeAlias = Value | int
Position: TypeAlias = Mapping[int, Index]  # the index along each axis; one left out is at 0
Carried: TypeAlias = Sequence[Value]
_LONG_LOOP = 24  # vectors; from here, a mask on each costs more than separate code for the last


class Parameter(NamedTuple):
    """Stands for a buffer and an offset, so that statements of one template share a kernel."""

    number: int
    dtype: DType
    in_registers: bool
    in_call_array: bool  # its address comes with each call


class Lanes(NamedTuple):
    """A vector of `width` elements along an axis. Only those in `mask`, if any, may be touched."""

    axis: int
    width: int
    mask: Value | None = None
    known: int = 0  # how many the mask has, all at the start, if that is fixed


class Kernel(Builder):
    """The function `i32 (ptr record, ptr call_arrays)`, which returns 0 unless a check fails.

    For each parameter in memory, the record has a call array's number and an offset into that
    array, or else the address itself.
    """

    def __init__(self, parameters: Sequence[Parameter], machine: Machine) -> None:
        super().__init__()
        self.machine = machine
        self.has_short_sums = False  # whatever lengths come with a call, they are such
        self.status = self.constant(0, INT32)
        self._load = "load"
        self._pointers: dict[object, str] = {}
        self._positions = positions = map(str, itertools.count(2))
        for parameter in (p for p in parameters if not p.in_registers):
            if parameter.in_call_array:
                call_array, offset = (
                    self._word("%record", next(positions), "i64") for _ in range(2)
                )
                start = self._word("%call_arrays", call_array, "ptr")
                pointer = self.emit(f"getelementptr i8, ptr {start}, i64 {offset}")
            else:
                pointer = self._word("%record", next(positions), "ptr")
            self._pointers[parameter] = pointer

    def _word(self, table: str, index: str, kind: str) -> str:
        place = self.emit(f"getelementptr i64, ptr {table}, i64 {index}")
        return self.emit(f"load {kind}, ptr {place}")

    def next_number(self) -> Value:
        """The next word of the record, after the operands."""
        return Value(self, self._word("%record", next(self._positions), "i64"), INT64, 1)

    def text(self, name: str) -> str:
        head = f"define i32 @{name}(ptr %record, ptr %call_arrays) #0 {{"
        return "\n".join([head, *self.lines, f"  ret {self.status}", "}"])

    def on_stack(self, dtype: DType, size: int) -> View:
        """A vector of the kernel's own, made outside any loop. On Windows it must be under 4 KB."""
        buffer = Buffer(dtype, size)
        self._pointers[buffer] = self.emit(f"alloca {type_name(dtype, 1)}, i32 {size}")
        return dense(buffer, (size,))

    def address(self, view: View, position: Position, *shifts: Index) -> str:
        """The address of an element, moved by further numbers of elements."""
        pointer, element = self._pointers[view.buffer], type_name(_in_memory(view.dtype), 1)
        moves = [(index, view.strides[axis]) for axis, index in position.items()]
        terms = [k if stride == 1 else k * stride for k, stride in moves if stride and k]
        fixed = sum(term for term in (*terms, *shifts) if isinstance(term, int))
        for term in (*(t for t in (*terms, *shifts) if isinstance(t, Value)), fixed):
            if term:
                step = term if isinstance(term, Value) else f"i64 {term}"
                pointer = self.once(f"getelementptr {element}, ptr {pointer}, {step}")
        return pointer

    def load(self, view: View, address: str, lanes: Lanes, offsets: Value | None = None) -> Value:
        """The vector that starts at `address`, or whose elements are at `offsets` from it."""
        stride, dtype = view.strides[lanes.axis], _in_memory(view.dtype)
        is_scalar = lanes.width == 1 or (stride == 0 and offsets is None)
        value = self.constant(0, dtype, 1 if is_scalar else lanes.width)
        if is_scalar or (stride == 1 and lanes.mask is None and offsets is None):
            text = f"{self._load} {value.type}, ptr {address}, align {dtype.alignment}"
        else:
            names = ("load", "gather")
            function, arguments, types = self._masked(names, view, address, lanes, offsets)
            text = self.call_text(
                value.type, function, [*arguments, str(value)], [*types, value.type]
            )
        loaded = Value(self, self.emit(text), dtype, value.lanes).cast(view.dtype)
        return loaded.splat(lanes.width) if is_scalar else loaded

    @contextmanager
    def loads_in_order(self) -> Iterator[None]:
        """A block whose loads LLVM may not move past each other."""
        self._load = "load volatile"
        yield
        self._load = "load"

    def store(self, view: View, address: str, lanes: Lanes, value: Value) -> None:
        """Write a vector that starts at `address`."""
        value = value.cast(_in_memory(view.dtype))
        if lanes.known and view.strides[lanes.axis] == 1 and not self.machine.has_free_masks:
            self._store_in_parts(view, address, lanes, value)
            return
        if lanes.width == 1 or (view.strides[lanes.axis] == 1 and lanes.mask is None):
            text = f"store {value}, ptr {address}, align {value.dtype.alignment}"
        else:
            function, arguments, types = self._masked(("store", "scatter"), view, address, lanes)
            text = self.call_text("void", function, [str(value), *arguments], [value.type, *types])
        self.lines.append(f"  {text}")

    def _store_in_parts(self, view: View, address: str, lanes: Lanes, value: Value) -> None:
        """Write a vector's first lanes as shorter vectors. AMD's masked stores are slow."""
        start = 0
        while start < lanes.known:
            width = 1 << (lanes.known - start).bit_length() - 1
            place = f"getelementptr {type_name(value.dtype, 1)}, ptr {address}, i64 {start}"
            part = value.shuffle(value, range(start, start + width))
            self.store(view, self.once(place), Lanes(lanes.axis, width), part)
            start += width

    def prefetch(self, address: str, is_for_writing: bool = False) -> None:
        """Start to fetch a cache line. Any address will do."""
        arguments = [f"ptr {address}", f"i32 {int(is_for_writing)}", "i32 3", "i32 1"]
        text = self.call_text("void", "llvm.prefetch.p0", arguments, ["ptr", *["i32"] * 3])
        self.lines.append(f"  {text}")

    def _masked(
        self, names: Sequence[str], view: View, address: str, lanes: Lanes,
        offsets: Value | None = None,
    ) -> tuple[str, list[str], list[str]]:  # fmt: skip
        """A masked intrinsic, contiguous or not, with the arguments that say where it acts."""
        stride, dtype, count = view.strides[lanes.axis], _in_memory(view.dtype), lanes.width
        name, pointer, suffix = names[0], "ptr", "p0"
        if stride != 1 or offsets is not None:
            steps = self.vector([k * stride for k in range(count)], INT64)
            steps = steps if offsets is None else steps + offsets
            address = self.once(f"getelementptr {type_name(dtype, 1)}, ptr {address}, {steps}")
            name, pointer, suffix = names[1], f"<{count} x ptr>", f"v{count}p0"
        mask = lanes.mask or self.constant(1, BOOL, count)
        function = f"llvm.masked.{name}.{self.constant(0, dtype, count).suffix}.{suffix}"
        arguments = [f"{pointer} {address}", f"i32 {dtype.alignment}", str(mask)]
        return function, arguments, [pointer, "i32", mask.type]

    def first(self, axis: int, count: int, wanted: Index) -> Lanes:
        """A vector of which only the first `wanted` elements may be touched."""
        if isinstance(wanted, int):
            mask = self.vector([k < wanted for k in range(count)], BOOL)
            return Lanes(axis, count, mask, wanted) if wanted < count else Lanes(axis, count)
        limit = wanted.intrinsic("smin", count).cast(INT32).splat(count)
        return Lanes(axis, count, self.vector(range(count), INT32) < limit)

    def over_vectors(
        self, lanes: Lanes, size: Index, body: Callable[[Index, Lanes, Carried], Carried],
        carried: Carried = (),
    ) -> Carried:  # fmt: skip
        """Loop over an axis of `size` elements a vector at a time. The last may be partial."""
        axis, count = lanes.axis, lanes.width

        def full(start: Index, current: Carried) -> Carried:
            return body(start, lanes, current)

        def partial(start: Index, current: Carried) -> Carried:
            return body(start, self.first(axis, count, size - start), current)

        if count == 1:
            return self.loop(size, 1, full, carried)
        is_short = not isinstance(size, Value) and size % count and size < _LONG_LOOP * count
        if is_short and self.machine.has_free_masks:
            return self.loop(size, count, partial, carried)
        whole = size - size % count
        before = self.only_if(whole > 0, carried, lambda: self.loop(whole, count, full, carried))
        return self.only_if(whole < size, before, lambda: partial(whole, before))

    def over_axes(
        self, shape: Sequence[int], axes: Sequence[int], position: Position,
        body: Callable[[Position, Carried], Carried], carried: Carried = (),
    ) -> Carried:  # fmt: skip
        """Loop over some axes, one element at a time."""
        if not axes:
            return body(position, carried)

        def inner(index: Index, current: Carried) -> Carried:
            return self.over_axes(shape, axes[1:], {**position, axes[0]: index}, body, current)

        return self.loop(shape[axes[0]], 1, inner, carried)

    def over_blocks(self, size: Index, width: int, body: Callable[[Index, Index], None]) -> None:
        """Call `body(start, overlap)` for blocks that cover `size` elements.

        A last block that would be short moves back instead, and overlaps the one before. So a
        size that comes with each call must be at least `width`.
        """

        def block(index: Index, carried: Carried) -> Carried:
            if isinstance(index, int) or (isinstance(size, int) and size % width == 0):
                body(index, 0)
            else:
                start = index.intrinsic("smin", size - width)
                body(start, index - start)
            return carried

        self.loop(size, width, block, ())


def at_most(length: Index) -> int:
    """A bound on a length. One that comes with each call may be any."""
    return 2**31 if isinstance(length, Value) else length


def _in_memory(dtype: DType) -> DType:
    return BYTE if dtype == np.bool_ else dtype
