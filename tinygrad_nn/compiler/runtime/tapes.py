"""The tapes of loops whose turns cannot be counted in advance. They grow as the loops need."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ir import Grow
from ..passes.memory import check_room

_KEPT_BYTES = 2**20  # tapes start at this size, and larger ones are given back after a run


class Tapes:
    """`slots` is where a program finds each tape's address, and each loop's capacity."""

    def __init__(self, slots: NDArray[np.int64]) -> None:
        self._slots = slots
        self._arrays: dict[int, NDArray[Any]] = {}
        self._capacities: set[int] = set()

    def grow(self, request: Grow, rows: int) -> None:
        """Make room for at least so many rows."""
        width = sum(size for _, size in request.tapes)
        rows = max(rows, 2 * int(self._slots[request.capacity]), _KEPT_BYTES // max(width, 1))
        check_room(rows * width + self._size(), "a loop's tape")
        self._capacities.add(request.capacity)
        for slot, size in request.tapes:
            larger, old = np.empty(rows * size, np.uint8), self._arrays.get(slot, ())
            larger[: len(old)] = old[: len(larger)]
            self._arrays[slot], self._slots[slot] = larger, larger.ctypes.data
        self._slots[request.capacity] = rows

    def _size(self) -> int:
        return sum(map(len, self._arrays.values()))

    def release(self) -> None:
        """Give back the memory, unless it is little."""
        if self._size() > _KEPT_BYTES * len(self._capacities):
            self._slots[list(self._capacities)] = 0
            self._arrays.clear()
