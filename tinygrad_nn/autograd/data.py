"""The border between users' data and the engine's values: copy in, and hand out read-only."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .op import Array, Operand

_UNREAL = (complex, np.complexfloating, np.timedelta64)


class HiddenValueError(TypeError):
    """A tensor's value was taken out where the engine could not follow it."""


def real_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype` as a NumPy dtype, if tensors can have it."""
    resolved = np.dtype(dtype)
    if resolved.kind not in "fiub":
        raise TypeError(f"a tensor holds real numbers or booleans, not {resolved}")
    return resolved


def copy_in(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A private copy of `data`: an array, or a NumPy scalar if it has no axes."""
    if type(data) is not np.ndarray and hasattr(data, "_mask") and np.ma.is_masked(data):
        raise ValueError("the data has masked elements; fill them first with .filled(value)")
    try:
        array = np.asarray(_in_one_dtype(data) if hasattr(data, "iloc") else data)
    except ValueError as error:
        raise ValueError(f"the data is ragged: its rows differ in length ({error})") from None
    if array.dtype.kind not in "fiub" or not array.dtype.isnative:
        array = _as_numbers(array)
    if dtype is not None:
        array = array.astype(real_dtype(dtype))
    elif array.ndim and type(data) is not list:
        array = array.copy()
    return array if array.ndim else array[()]


def _in_one_dtype(table: Any) -> Any:
    """pandas would make an object of each cell, if one column is of bools or is nullable."""
    columns = set(table.dtypes) if table.ndim == 2 else ()
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in columns]
    if not dtypes or not all(isinstance(d, np.dtype) and d.kind in "fiub" for d in dtypes):
        return table
    is_nullable = not all(isinstance(dtype, np.dtype) for dtype in columns)
    if is_nullable and table.isna().any(axis=None):
        return table
    return table.to_numpy(np.result_type(*dtypes))


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "fiub":
        return array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "O":  # as from a DataFrame whose columns differ in type
        for item in array.flat:
            if isinstance(item, Operand):
                raise HiddenValueError("an array of tensors has to be stacked")
            if not isinstance(item, Number | np.bool_) or isinstance(item, _UNREAL):
                raise TypeError(f"a tensor holds real numbers, but the data has {item!r:.60}")
        numbers = np.array(array.tolist()).reshape(array.shape)
        return numbers.astype(float) if numbers.dtype.kind == "O" else numbers
    found = {"U": "strings", "S": "bytes", "c": "complex numbers"}.get(array.dtype.kind)
    raise TypeError(f"a tensor holds real numbers, but the data has {found or array.dtype}")


def read_only(value: Array) -> Array:
    """`value` in a form that cannot be written to."""
    if not isinstance(value, np.ndarray):
        return value
    view = value.view()
    view.setflags(write=False)
    return view
