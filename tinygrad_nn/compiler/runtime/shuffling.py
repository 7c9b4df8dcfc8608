"""NumPy's shuffle in native code, since it would take a quarter of a small net's compiled epoch.

It draws the same numbers and makes the same swaps. NumPy branches on whether a draw is in range,
which the processor cannot predict; here a draw that is out of range swaps an item with itself.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cpython import keep_forever
from ..llvm.library import Library
from ..machine import host

_TEXT = """
; Shuffles `count` items, which is at least 2. `mask` has the bits of a draw that can reach `last`.
define void @shuffle(ptr %items, i64 %count, i64 %first_mask, ptr %draw, ptr %state) {
start:
  %top = sub i64 %count, 1
  br label %turn
turn:
  %last = phi i64 [%top, %start], [%next, %turn], [%next, %narrow]
  %mask = phi i64 [%first_mask, %start], [%mask, %turn], [%half, %narrow]
  %bits = call i32 %draw(ptr %state)
  %wide = zext i32 %bits to i64
  %drawn = and i64 %wide, %mask
  %spare = sub i64 %last, %drawn
  %refused = ashr i64 %spare, 63
  %excess = and i64 %spare, %refused
  %other = add i64 %drawn, %excess
  %here = getelementptr i64, ptr %items, i64 %last
  %there = getelementptr i64, ptr %items, i64 %other
  %ours = load i64, ptr %here
  %theirs = load i64, ptr %there
  store i64 %theirs, ptr %here
  store i64 %ours, ptr %there
  %below = sub i64 %last, 1
  %next = sub i64 %below, %refused
  %half = lshr i64 %mask, 1
  %needs_mask = icmp ugt i64 %next, %half
  br i1 %needs_mask, label %turn, label %narrow
narrow:
  %is_done = icmp eq i64 %next, 0
  br i1 %is_done, label %end, label %turn
end:
  ret void
}
"""


@functools.cache
def _native() -> Any:
    library, word, pointer = Library(_TEXT, host()), ctypes.c_int64, ctypes.c_void_p
    keep_forever(library)
    signature = ctypes.PYFUNCTYPE(None, pointer, word, word, pointer, pointer)
    return signature(library.function("shuffle"))


def shuffle_rows(orders: NDArray[np.intp], generator: np.random.Generator) -> None:
    """`generator.permuted(orders, axis=1, out=orders)`, for rows of 2 to 2**32 adjacent int64s."""
    bits, count, shuffle = generator.bit_generator, orders.shape[1], _native()
    first, mask = orders.ctypes.data, (1 << (count - 1).bit_length()) - 1
    with bits.lock:
        for start in range(first, first + len(orders) * orders.strides[0], orders.strides[0]):
            shuffle(start, count, mask, bits.ctypes.next_uint32, bits.ctypes.state)
