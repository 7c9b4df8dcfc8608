"""Which rows each step of a run trains on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..autograd import ops
from ..nn.checks import whole
from .dataset import samples

LastBatch: TypeAlias = Literal["short", "drop", "fill"]
# A generator, or a function that gives the next epoch's order.
Shuffler: TypeAlias = "np.random.Generator | Callable[[], NDArray[np.intp]] | None"
# A native shuffle repays its compiling after so many rows, and its calls for epochs so long.
_MANY_ROWS, _LONG_EPOCH = 2**19, 256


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
        self._shuffled = 0
        self._queue = np.empty((0, self.size), np.intp)

    def shares(self) -> NDArray[np.float64]:
        """Each batch's share of the rows of an epoch."""
        sizes = np.full(self.per_epoch, self.size, float)
        sizes[-1] = self.last_size
        sizes /= sizes.sum()
        return sizes

    def peek(self, count: int, may_compile: bool = False) -> NDArray[np.intp]:
        """The next `count` batches. They are the same whether or not it `may_compile`."""
        missing = count - len(self._queue)
        if missing > 0:
            drawn = self._draw(-(-missing // self.per_epoch), may_compile)
            self._queue = np.concatenate([self._queue, drawn]) if len(self._queue) else drawn
        return self._queue[:count]

    def advance(self, count: int) -> None:
        """Move past `count` batches."""
        self._queue = self._queue[count:]

    def _draw(self, epochs: int, may_compile: bool) -> NDArray[np.intp]:
        used = self.per_epoch * self.size
        drawn = np.empty((epochs, max(used, self.rows)), np.intp)
        orders, gap = drawn[:, : self.rows], drawn[:, self.rows :]
        orders[:] = np.arange(self.rows)
        is_long = self._shuffled > _MANY_ROWS and _LONG_EPOCH < self.rows <= 2**32
        if callable(self.shuffler):
            for order in orders:
                order[:] = self.shuffler()
        elif self.shuffler is not None and may_compile and is_long:
            from ..compiler.runtime.shuffling import shuffle_rows

            shuffle_rows(orders, self.shuffler)
        elif self.shuffler is not None:
            # Row by row, so several epochs at once get the orders that they would get singly.
            self.shuffler.permuted(orders, axis=1, out=orders)
        gap[:] = orders[:, -1:] - self.rows if self.has_short else orders[:, : gap.shape[1]]
        self._shuffled += orders.size
        return drawn[:, :used].reshape(-1, self.size)


def as_asked(
    rows: int, batch_size: int | None, shuffle: bool | np.random.Generator, last_batch: LastBatch
) -> Batches:
    """The batches that these arguments of `fit` stand for."""
    size = rows if batch_size is None else whole("batch_size", batch_size)
    if isinstance(shuffle, np.random.Generator):
        return Batches(rows, size, last_batch, shuffle)
    if not isinstance(shuffle, bool | np.bool_):
        raise TypeError(f"shuffle is True, False or a numpy.random.Generator, not {shuffle!r:.60}")
    return Batches(rows, size, last_batch, ops.generator() if shuffle else None)


class batches:
    """The batches that `fit` would take, for a loop of your own. Each loop over them is an epoch.

        for x_batch, y_batch in tn.batches(x, y, batch_size=64):

    `data` is one or more arrays, lists, DataFrames or tensors, with one sample per row. A batch is
    a tensor for each, with its dtype; for only one, it is that tensor. The rest is as for `fit`.
    """

    def __init__(
        self,
        *data: Any,
        batch_size: int | None = 32,
        shuffle: bool | np.random.Generator = True,
        last_batch: LastBatch = "short",
    ) -> None:
        if not data or isinstance(data[-1], int | np.integer):
            raise TypeError("give the data, and name the size: tn.batches(x, y, batch_size=32)")
        self._data = [samples(part, f"argument {i}") for i, part in enumerate(data, 1)]
        lengths = [len(part) for part in self._data]
        if len(set(lengths)) > 1:
            raise ValueError(f"the arguments have {lengths} rows. Give one sample per row in each")
        self._settings = lengths[0], batch_size, shuffle, last_batch
        self._count = as_asked(*self._settings).per_epoch

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        for rows in as_asked(*self._settings).peek(self._count):
            batch = tuple(part[rows if rows[-1] >= 0 else rows[rows >= 0]] for part in self._data)
            yield batch if len(batch) > 1 else batch[0]
