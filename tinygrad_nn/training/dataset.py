"""Turning users' samples into checked tensors of the model's dtype."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import nn
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor
from ..nn.columns import Columns, order

_BLOCK = 2**18  # elements of the user's data that are converted at a time


class Dataset(NamedTuple):
    """Inputs and targets, one sample per row. Users' code is only ever given copies."""

    x: Tensor
    y: Tensor


class Reader:
    """Reads samples for a model. A table's columns are matched by name to those in `columns`.

    Errors put `prefix` before the names x and y.
    """

    def __init__(self, model: nn.Module, columns: Columns | None = None, prefix: str = "") -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"the model must be an nn.Module, not {type(model).__name__}")
        dtypes = {parameter.dtype for parameter in model.parameters()}
        self._precision = np.finfo(np.result_type(*dtypes) if dtypes else float).dtype
        self._model, self._prefix = model, prefix
        self._columns = Columns.of(model) if columns is None else columns

    def dataset(self, x: Any, y: Any) -> Dataset:
        """`x` and `y`, checked."""
        inputs = self._inputs(x)
        return Dataset(inputs, self.targets(y, len(inputs)))

    def targets(self, y: Any, rows: int) -> Tensor:
        """`y`, checked."""
        targets = self._read(y, "y", self._columns.y)
        if len(targets) != rows:
            raise ValueError(
                f"{self._prefix}x has {rows} rows, but {self._prefix}y has {len(targets)} (its "
                f"shape is {targets.shape}). Give one sample per row in both"
            )
        return targets

    def batches(self, x: Any, size: int) -> tuple[int, Iterator[Tensor]]:
        """The number of rows in `x`, and its batches, checked. A large array is not copied."""
        is_table = hasattr(x, "iloc")
        if not ((is_table or isinstance(x, np.ndarray | Tensor)) and x.size > _BLOCK):
            whole = self._inputs(x)
            return len(whole), batches_of(whole, size)

        def in_blocks() -> Iterator[Tensor]:
            step = size * max(_BLOCK * len(x) // (x.size * size), 1)
            for start in range(0, len(x), step):
                try:
                    block = self._inputs((x.iloc if is_table else x)[start : start + step])
                except (TypeError, ValueError):
                    break
                yield from batches_of(block, size)
            else:
                return
            # Reading the whole gives the error its true row and count.
            yield from batches_of(self._inputs(x)[start:], size)

        return len(x), in_blocks()

    def _inputs(self, x: Any) -> Tensor:
        """A flat vector is one feature per sample, unless it holds token ids."""
        rows = self._read(x, "x", self._columns.x)
        if rows.ndim > 1:
            return rows
        embeds = any(isinstance(module, nn.Embedding) for module in self._model.modules())
        return rows if embeds and rows.dtype.kind in "iu" else rows.reshape(-1, 1)

    def _read(self, data: Any, name: str, columns: tuple[str, ...]) -> Tensor:
        places = order(data, columns, self._prefix + name)
        rows = _rows(data, self._prefix + name, self._precision)
        return rows if places is None else rows[:, places]


def batches_of(rows: Tensor, size: int) -> Iterator[Tensor]:
    """Copies of `rows`, `size` at a time."""
    return (rows[start : start + size].detach() for start in range(0, len(rows), size))


def with_validation(
    model: nn.Module, columns: Columns, x: Any, y: Any, validation: Any
) -> tuple[Dataset, Dataset | None]:
    """The rows to train on and those to validate on, given a pair, a fraction or None."""
    data = Reader(model, columns).dataset(x, y)
    if validation is None:
        return data, None
    if isinstance(validation, numbers.Real):
        return _hold_out(data, float(validation))
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation is a pair (x, y), or the fraction of the rows to hold out")
    return data, Reader(model, columns, "validation ").dataset(*validation)


def _hold_out(data: Dataset, fraction: float) -> tuple[Dataset, Dataset]:
    total = len(data.x)
    count = round(total * fraction) if 0 < fraction < 1 else 0
    if not 0 < count < total:
        raise ValueError(
            f"validation={fraction} of {total} rows leaves none to train on or none to validate "
            "on. Give a fraction between 0 and 1, or a pair (x, y)"
        )
    # Always the same rows, so that a resumed run never trains on those held out before.
    shuffled = np.random.default_rng(0).permutation(total)
    kept, held = np.sort(shuffled[count:]), np.sort(shuffled[:count])
    return Dataset(data.x[kept], data.y[kept]), Dataset(data.x[held], data.y[held])


def samples(data: Any, name: str) -> Tensor:
    """`data` as a tensor that has rows."""
    try:
        given = as_tensor(data)
    except (TypeError, ValueError) as error:
        raise type(error)(_first_non_number(data, name) or f"{name}: {error}") from None
    if not given.ndim or not given.size:
        raise ValueError(f"{name} needs one sample per row, but has shape {given.shape}")
    return given


def _rows(data: Any, name: str, precision: np.dtype[Any]) -> Tensor:
    with no_grad():
        given = samples(data, name).detach()
    if given.dtype.kind not in "fc":
        return given  # labels and token ids stay integers; layers and losses cast the rest
    if given.dtype.kind == "c":
        precision = np.result_type(precision, np.complex64)
    with np.errstate(over="ignore"):
        rows = as_tensor(given, precision)
    finite = np.isfinite(rows.data)
    if not finite.all():
        at = tuple(int(i) for i in np.unravel_index(finite.argmin(), finite.shape))
        value = given.data[at]
        if np.isfinite(value):
            raise ValueError(
                f"{name} has {value} in {_place(data, at)}, too large for the model's "
                f"{precision}. Scale the data"
            )
        count = np.count_nonzero(~finite.reshape(len(finite), -1).all(axis=1))
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(value) else value} in {_place(data, at)}. Drop or "
            f"fill the rows that are not finite ({count} of {len(finite)})"
        )
    return rows


def _first_non_number(data: Any, name: str) -> str | None:
    """Where a table has a missing value or text, if that is what is wrong with it."""
    try:
        cells = np.array(data, dtype=object)
    except (TypeError, ValueError):
        return None
    if not cells.ndim:
        return f"{name} must be an array, a list or a DataFrame, not {type(data).__name__}"
    for at, cell in np.ndenumerate(cells):
        if hasattr(cell, "__len__") and not isinstance(cell, str | bytes):
            return None  # ragged
        if not isinstance(cell, numbers.Complex | np.bool_):
            return (
                f"{name} has {cell!r:.60} in {_place(data, at)}, where a number is needed. "
                "Fill missing values, and encode text as numbers"
            )
    return None


def _place(data: Any, at: tuple[int, ...]) -> str:
    place = f"row {at[0]}"
    if hasattr(data, "iloc") and (label := str(data.index[at[0]])) != str(at[0]):
        place += f" (index {label})"
    if len(at) == 2:
        place += f", column {list(getattr(data, 'columns', range(at[1] + 1)))[at[1]]!r}"
    return place
