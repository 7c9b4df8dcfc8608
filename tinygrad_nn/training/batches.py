"""Which rows each step of a run trains on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

LastBatch: TypeAlias = Literal["short", "drop", "fill"]
# A generator, or a function that gives the next epoch's order.
Shuffler: TypeAlias = "np.random.Generator | Callable[[], NDArray[np.intp]] | None"


class Batches:
    """An endless queue of batches, epoch after epoch. An epoch's order is drawn when first needed.

    Every batch has `size` row numbers, but a short one uses only the first `last_size`. The rest
    name its last row again, counting from the end: being negative marks them as padding.
    """

    def __init__(self, rows: int, size: int, last: LastBatch, shuffler: Shuffler) -> None:
        if last not in ("short", "drop", "fill"):
            raise ValueError(f"last_batch is 'short', 'drop' or 'fill', not {last!r}")
        self.rows = rows
        self.size = min(size, rows)
        self.whole = self.size == rows  # then there is nothing to shuffle or to gather
        self.shuffler = None if self.whole else shuffler
        self.per_epoch = rows // self.size if last == "drop" else -(-rows // self.size)
        self.last_size = (rows % self.size if last == "short" else 0) or self.size
        self.has_short = self.last_size < self.size
        self._queue = np.empty((0, self.size), np.intp)

    def shares(self) -> NDArray[np.float64]:
        """Each batch's share of the rows of an epoch."""
        sizes = np.full(self.per_epoch, self.size, float)
        sizes[-1] = self.last_size
        sizes /= sizes.sum()
        return sizes

    def peek(self, count: int) -> NDArray[np.intp]:
        """The next `count` batches."""
        missing = count - len(self._queue)
        if missing > 0:
            self._queue = np.concatenate([self._queue, self._draw(-(-missing // self.per_epoch))])
        return self._queue[:count]

    def advance(self, count: int) -> None:
        """Move past `count` batches."""
        self._queue = self._queue[count:]

    def _draw(self, epochs: int) -> NDArray[np.intp]:
        orders = np.tile(np.arange(self.rows), (epochs, 1))
        if callable(self.shuffler):
            orders[:] = [self.shuffler() for _ in range(epochs)]
        elif self.shuffler is not None:
            # Row by row, so several epochs at once get the orders that they would get singly.
            self.shuffler.permuted(orders, axis=1, out=orders)
        used = self.per_epoch * self.size
        if (gap := used - self.rows) > 0:
            last = orders[:, -1:] - self.rows
            orders = np.hstack([orders, last.repeat(gap, 1) if self.has_short else orders[:, :gap]])
        return orders[:, :used].reshape(-1, self.size)
