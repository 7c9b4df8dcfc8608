"""Turning users' samples into checked tensors of the model's dtype."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from .. import nn
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor


class Dataset(NamedTuple):
    """Inputs and targets, one sample per row."""

    x: Tensor
    y: Tensor


def dataset(model: nn.Module, x: Any, y: Any, prefix: str = "") -> Dataset:
    """`x` and `y`, checked. Errors put `prefix` before their names."""
    data = Dataset(inputs(model, x, f"{prefix}x"), _rows(y, f"{prefix}y", _precision(model)))
    if len(data.x) != len(data.y):
        raise ValueError(
            f"{prefix}x has {len(data.x)} rows, but {prefix}y has {len(data.y)} (shapes "
            f"{data.x.shape} and {data.y.shape}). Give one sample per row in both"
        )
    return data


def inputs(model: nn.Module, x: Any, name: str = "x") -> Tensor:
    """`x`, checked. A flat vector is one feature per sample, unless it holds token ids."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be an nn.Module, not {type(model).__name__}")
    rows = _rows(x, name, _precision(model))
    if rows.ndim > 1:
        return rows
    if rows.dtype.kind in "iu" and any(isinstance(m, nn.Embedding) for m in model.modules()):
        return rows
    return rows.reshape(-1, 1)


def with_validation(
    model: nn.Module, x: Any, y: Any, validation: Any
) -> tuple[Dataset, Dataset | None]:
    """The rows to train on and those to validate on, given a pair, a fraction or None."""
    data = dataset(model, x, y)
    if validation is None:
        return data, None
    if isinstance(validation, numbers.Real):
        return _hold_out(data, float(validation))
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation is a pair (x, y), or the fraction of the rows to hold out")
    held = dataset(model, validation[0], validation[1], "validation ")
    for name, given, other in zip("xy", (x, y), validation, strict=True):
        columns = [list(table.columns) for table in (given, other) if hasattr(table, "columns")]
        if len(columns) == 2 and columns[0] != columns[1]:
            raise ValueError(
                f"validation {name} has the columns {columns[1]}, but {name} has {columns[0]}. "
                "Give the same columns in the same order"
            )
    return data, held


def _hold_out(data: Dataset, fraction: float) -> tuple[Dataset, Dataset]:
    total = len(data.x)
    count = round(total * fraction) if 0 < fraction < 1 else 0
    if not 0 < count < total:
        raise ValueError(
            f"validation={fraction} of {total} rows leaves none to train on or none to validate "
            "on. Give a fraction between 0 and 1, or a pair (x, y)"
        )
    # Always the same rows, so that a resumed run never trains on those held out before.
    order = np.random.default_rng(0).permutation(total)
    kept, held = np.sort(order[count:]), np.sort(order[:count])
    return Dataset(data.x[kept], data.y[kept]), Dataset(data.x[held], data.y[held])


def _precision(model: nn.Module) -> np.dtype[Any]:
    dtypes = {parameter.dtype for parameter in model.parameters()}
    return np.result_type(*dtypes) if dtypes else np.dtype(float)


def _rows(data: Any, name: str, precision: np.dtype[Any]) -> Tensor:
    try:
        with no_grad():
            given = as_tensor(data).detach()
    except (TypeError, ValueError) as error:
        raise type(error)(_first_non_number(data, name) or f"{name}: {error}") from None
    if not given.ndim or not given.size:
        raise ValueError(f"{name} needs one sample per row, but has shape {given.shape}")
    if given.dtype.kind != "f":
        return given  # labels and token ids stay integers; layers and losses cast the rest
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
        if not isinstance(cell, numbers.Real | np.bool_):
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
