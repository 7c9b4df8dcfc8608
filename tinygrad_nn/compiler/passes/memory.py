"""Giving each temporary buffer memory, which the next one reuses once it is dead."""

from __future__ import annotations

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ...autograd.ops import Shape
from ..ir import Statement, views_of
from ..views import Buffer

Memory: TypeAlias = dict[Buffer, NDArray[Any]]
_CACHE_LINE = 64
_shared_blocks: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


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


def allocate(statements: Sequence[Statement], is_private: bool = False) -> Memory:
    """The array behind each constant and temporary buffer.

    Programs take turns, and no temporary outlasts a run, so those of about one size share their
    memory. All that is shared is then under four times what the largest program needs.
    """
    uses = [dict.fromkeys(view.buffer for view in views_of(s)) for s in statements]
    last_use = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
    offsets, size = _offsets(uses, last_use)
    size = size if is_private else 1 << max(size - 1, 0).bit_length()
    block = None if is_private else _shared_blocks.get(size)
    if block is None:
        block = np.empty(size + _CACHE_LINE, np.uint8)  # pages that are never used cost nothing
        if not is_private:
            _shared_blocks[size] = block
    start = -block.ctypes.data % _CACHE_LINE
    memory = {b: block[start + offset :][: _size_of(b)] for b, offset in offsets.items()}
    return memory | {buffer: buffer.constant for buffer in last_use if buffer.constant is not None}


def _size_of(buffer: Buffer) -> int:
    return size_class(buffer.size * buffer.dtype.itemsize)


def _offsets(
    uses: Sequence[Iterable[Buffer]], last_use: dict[Buffer, int]
) -> tuple[dict[Buffer, int], int]:
    """Where each temporary starts in one block of bytes, and the size of that block."""
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for number, buffers in enumerate(uses):
        temporaries = {b: _size_of(b) for b in buffers if b.is_temporary and not b.in_registers}
        for buffer, size in temporaries.items():
            if buffer not in offsets:
                offsets[buffer], end = (free[size].pop(), end) if free[size] else (end, end + size)
        for buffer, size in temporaries.items():
            if last_use[buffer] == number:
                free[size].append(offsets[buffer])
    return offsets, end
