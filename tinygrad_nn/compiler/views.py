"""Buffers, and strided views of them. Transposing, slicing and broadcasting cost nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..autograd.ops import Shape


@dataclass(eq=False, slots=True)
class Buffer:
    """Room for `size` elements: a constant, an array that each call brings, or a temporary."""

    dtype: np.dtype[Any]
    size: int
    constant: NDArray[Any] | None = None
    call_array: int | None = None  # its position among the call's arrays, or a later slot
    is_state: bool = False  # users can see it, so it is written only after the last check
    in_registers: bool = False  # fusion has left it no need for memory

    @property
    def is_temporary(self) -> bool:
        return self.constant is None and self.call_array is None


class View(NamedTuple):
    """Element `index` is at `offset + index · strides` in the buffer."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def literal(self) -> Any:
        """The value of every element, if they are one known number, or else None."""
        constant = self.buffer.constant
        return None if constant is None or any(self.strides) else constant.flat[self.offset]

    @property
    def ends(self) -> tuple[int, int]:
        """The first and the last of the buffer's elements that it shows."""
        reaches = [(size - 1) * stride for size, stride in zip(*self[1:3], strict=True)]
        back = sum(reach for reach in reaches if reach < 0)
        return self.offset + back, self.offset + sum(reaches) - back

    def on(self, memory: NDArray[Any]) -> NDArray[Any]:
        """The view as a NumPy array, given its buffer's memory."""
        size = self.dtype.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.offset * size, strides)

    def axes(self, order: Sequence[int | None]) -> View:
        """The view with these axes, in this order. None makes an axis of length 1."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in order)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in order)
        return View(self.buffer, shape, strides, self.offset)

    def long_axes(self, order: Iterable[int]) -> Sequence[int | None]:
        """Those of `order` that are worth a loop. A scalar gets one new axis."""
        return [axis for axis in order if self.shape[axis] > 1] or (None,)

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        kept = [step if size > 1 else 0 for size, step in zip(*self[1:3], strict=True)]
        return View(self.buffer, shape, (0,) * (len(shape) - len(kept)) + (*kept,), self.offset)

    def unbroadcast(self) -> View:
        """The view with each repeated axis cut to length 1."""
        return self._replace(shape=tuple(n if s else 1 for n, s in zip(*self[1:3], strict=True)))

    def sliced(self, axis: int, part: slice) -> View:
        picked = range(self.shape[axis])[part]
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(picked), strides[axis] * picked.step
        offset = self.offset + picked.start * self.strides[axis]
        return View(self.buffer, tuple(shape), tuple(strides), offset)

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in another shape, if strides can say that."""
        (merged,) = collapsed([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides: list[int] = []
        left, step = 1, 0
        for size in reversed(shape):
            if size > 1 and left == 1:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step if size > 1 else 0)
            left, step = left // size, step * size
        return View(self.buffer, shape, tuple(reversed(strides)), self.offset)

    def storage_order(self) -> Shape:
        """The axes from the slowest in memory to the fastest. Repeated ones come first."""
        steps = [abs(s) if n > 1 and s else math.inf for n, s in zip(*self[1:3], strict=True)]
        return tuple(sorted(range(len(steps)), key=steps.__getitem__, reverse=True))


def dense(buffer: Buffer, shape: Shape, order: Sequence[int] | None = None) -> View:
    """A view that fills `buffer`, with the last axis of `order` the fastest."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return View(buffer, shape, tuple(strides))


def temporary(shape: Shape, dtype: np.dtype[Any], order: Sequence[int] | None = None) -> View:
    """A dense view of a new buffer."""
    return dense(Buffer(dtype, math.prod(shape)), shape, order)


def constant(value: NDArray[Any]) -> View:
    """A view of known values. One that is the same throughout takes a single element."""
    bits = value.view(f"{'u' if value.itemsize <= 8 else 'V'}{value.itemsize}")
    stored = np.array(value.flat[0] if value.size and (bits == bits.flat[0]).all() else value)
    stored = np.asarray(stored, order="C")
    return dense(Buffer(value.dtype, stored.size, stored), stored.shape).broadcast(value.shape)


def collapsed(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as all of them allow, but at least one."""
    sizes: list[int] = []
    columns: list[Shape] = []
    all_strides = zip(*(view.strides for view in views), strict=True)
    for size, strides in zip(views[0].shape, all_strides, strict=True):
        if size == 1:
            continue
        if columns and columns[-1] == tuple(stride * size for stride in strides):
            sizes[-1] *= size
            columns[-1] = strides
        else:
            sizes.append(size)
            columns.append(strides)
    shape = tuple(sizes) or (1,)
    rows = zip(*(columns or [(0,) * len(views)]), strict=True)
    return [View(v.buffer, shape, row, v.offset) for v, row in zip(views, rows, strict=True)]
