"""Giving each temporary buffer memory, which the next one reuses once it is dead."""

from __future__ import annotations

import ctypes
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...autograd.ops import Shape
from ..ir import Statement, views_of
from ..views import Buffer

Memory: TypeAlias = dict[Buffer, NDArray[Any]]
_CACHE_LINE = 64


def aligned_array(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A new array that starts on a cache line.

    Its base is a bytearray, which marks it as the compiler's. NumPy then makes every view of it
    hold the array itself, so its reference count tells whether anything else can see it.
    """
    block = bytearray(math.prod(shape) * dtype.itemsize + _CACHE_LINE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(block)) % _CACHE_LINE
    return np.ndarray(shape, dtype, block, start)


def size_class(size: int) -> int:
    """`size` rounded up by at most a quarter, so that similar buffers can share a block."""
    unit = max(1 << max(size.bit_length() - 3, 0), _CACHE_LINE)
    return -(-size // unit) * unit


def allocate(statements: Sequence[Statement]) -> Memory:
    """The array behind each constant and temporary buffer."""
    uses = [dict.fromkeys(view.buffer for view in views_of(s)) for s in statements]
    last_use = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
    memory: Memory = {}
    free: dict[int, list[NDArray[Any]]] = defaultdict(list)
    for number, buffers in enumerate(uses):
        temporaries = [b for b in buffers if b.is_temporary and not b.in_registers]
        for buffer in temporaries:
            if buffer not in memory:
                size = size_class(buffer.size * buffer.dtype.itemsize)
                blocks = free[size]
                memory[buffer] = blocks.pop() if blocks else aligned_array((size,), np.dtype("u1"))
        for buffer in temporaries:
            if last_use[buffer] == number:
                free[len(memory[buffer])].append(memory[buffer])
    return memory | {buffer: buffer.constant for buffer in last_use if buffer.constant is not None}
