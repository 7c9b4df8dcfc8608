"""Giving each temporary buffer memory, which the next one reuses once it is dead."""

from __future__ import annotations

import ctypes
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ...autograd.ops import Shape
from ..ir import Parallel, Repeat, Statement, Turn, views_of
from ..machine import CACHE_LINE
from ..views import Buffer

Memory: TypeAlias = dict[Buffer, NDArray[Any]]
_SURELY_AVAILABLE = 2**26
_CACHED_BYTES = 2**21  # a larger buffer has left the caches by the time that it is reused
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_shared_blocks: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


def aligned_array(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A new array that starts on a cache line.

    Its base is a bytearray, which marks it as the compiler's. NumPy then makes every view of it
    hold the array itself, so its reference count tells whether anything else can see it.
    """
    block = bytearray(math.prod(shape) * dtype.itemsize + CACHE_LINE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(block)) % CACHE_LINE
    return np.ndarray(shape, dtype, block, start)


def size_class(size: int) -> int:
    """`size` rounded up by at most a quarter, so that similar buffers can share a block."""
    unit = max(1 << max(size.bit_length() - 3, 0), CACHE_LINE)
    return -(-size // unit) * unit


def allocate(statements: Sequence[Statement], is_private: bool = False) -> Memory:
    """The array behind each constant and temporary buffer.

    Programs take turns, and no temporary outlasts a run, so those of about one size share their
    memory. All that is shared is then under four times what the largest program needs.
    """
    uses = [dict.fromkeys(view.buffer for view in views_of(s)) for s in statements]
    _keep_through_loops(statements, uses)
    plans = dict.fromkeys(s.plan for s in statements if isinstance(s, Repeat))
    own = dict.fromkeys(buffer for plan in plans for buffer in plan.own)
    uses = [own, *uses, own]
    last_use = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
    offsets, size = _offsets(uses, last_use, _homes(statements))
    check_room(size, "a compiled function")
    size = size if is_private else 1 << max(size - 1, 0).bit_length()
    block = None if is_private else _shared_blocks.get(size)
    if block is None:
        block = np.empty(size + CACHE_LINE, np.uint8)  # pages that are never used cost nothing
        if not is_private:
            _shared_blocks[size] = block
    start = -block.ctypes.data % CACHE_LINE
    memory = {b: block[start + offset :][: _size_of(b)] for b, offset in offsets.items()}
    return memory | {buffer: buffer.constant for buffer in last_use if buffer.constant is not None}


def _keep_through_loops(statements: Sequence[Statement], uses: list[dict[Buffer, None]]) -> None:
    """A buffer that a loop finds filled is needed again by the next turn."""
    turns = [(k, x.is_first) for k, x in enumerate(statements) if isinstance(x, Turn)]
    first_use = {b: k for k in reversed(range(len(uses) if turns else 0)) for b in uses[k]}
    starts = []
    for number, is_first in turns:
        if is_first:
            starts.append(number)
        else:
            start = starts.pop()
            older = [b for body in uses[start:number] for b in body if first_use[b] < start]
            uses[number].update(dict.fromkeys(older))


def is_cached(buffer: Buffer) -> bool:
    """Whether it is small enough that it matters which core has used it."""
    return _size_of(buffer) <= _CACHED_BYTES


def _homes(statements: Sequence[Statement]) -> dict[Buffer, frozenset[int]]:
    """The threads that use each small buffer.

    Only buffers that are alike in this share memory, or lie side by side, as a write must first
    take each line from the caches of other cores.
    """
    homes: dict[Buffer, frozenset[int]] = defaultdict(frozenset)
    for statement in statements:
        for thread, run in enumerate(statement.runs if isinstance(statement, Parallel) else ()):
            for buffer in filter(is_cached, {x.buffer for piece in run for x in views_of(piece)}):
                homes[buffer] |= {thread}
    return homes


def check_room(size: int, what: str) -> None:
    """Raise if so many bytes cannot be had. The system would promise them, and then kill us."""
    if size > _SURELY_AVAILABLE and size > (limit := _memory_size()) * 0.75:
        raise MemoryError(
            f"{what} needs {size / 2**30:.1f} GB, but the machine has {limit / 2**30:.1f} GB. To "
            "keep less for the gradient, wrap the loop's body in tn.recompute"
        )


def _memory_size() -> float:
    if not hasattr(os, "sysconf"):  # Windows refuses what it cannot give
        return math.inf
    container = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, math.inf if container == "max" else int(container))


def _size_of(buffer: Buffer) -> int:
    return size_class(buffer.size * buffer.dtype.itemsize)


def _offsets(
    uses: Sequence[Iterable[Buffer]],
    last_use: dict[Buffer, int],
    homes: dict[Buffer, frozenset[int]],
) -> tuple[dict[Buffer, int], int]:
    """Where each temporary starts in one block of bytes, and the size of that block."""
    offsets: dict[Buffer, int] = {}  # within its home
    free: dict[tuple[int, frozenset[int]], list[int]] = defaultdict(list)
    ends: dict[frozenset[int], int] = defaultdict(int)
    for number, buffers in enumerate(uses):
        kinds = {
            b: (_size_of(b), homes[b]) for b in buffers if b.is_temporary and not b.in_registers
        }
        for buffer, (size, home) in kinds.items():
            if buffer not in offsets and free[size, home]:
                offsets[buffer] = free[size, home].pop()
            elif buffer not in offsets:
                offsets[buffer] = ends[home]
                ends[home] += size
        for buffer, kind in kinds.items():
            if last_use[buffer] == number:
                free[kind].append(offsets[buffer])
    starts = dict(zip(ends, itertools.accumulate(ends.values(), initial=0), strict=False))
    return {b: starts[homes[b]] + offset for b, offset in offsets.items()}, sum(ends.values())
