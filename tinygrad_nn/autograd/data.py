"""The border between users' data and the engine's values: copy in, and hand out read-only."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .op import Array, Operand
from .ops import astype


class HiddenValueError(TypeError):
    """A tensor's value was taken out where the engine could not follow it."""


def tensor_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype` as a NumPy dtype, if tensors can have it."""
    if isinstance(dtype, int):  # as in PyTorch's x.sum(1, True)
        hint = f". To keep the axes, write keepdims={dtype}" * isinstance(dtype, bool)
        raise TypeError(f"a dtype such as float32 is expected here, but got {dtype}{hint}")
    resolved = np.dtype(dtype)
    if resolved.kind not in "fciub":
        raise TypeError(f"a tensor holds numbers or booleans, not {resolved}")
    return resolved


def copy_in(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A private copy of `data`: an array, or a NumPy scalar if it has no axes."""
    if type(data) is not np.ndarray and hasattr(data, "_mask") and np.ma.is_masked(data):
        raise ValueError("the data has masked elements; fill them first with .filled(value)")
    try:
        array = np.asarray(_in_one_dtype(data) if hasattr(data, "iloc") else data)
    except ValueError as error:
        raise ValueError(f"the data is ragged: its rows differ in length ({error})") from None
    if array.dtype.kind not in "fciub" or not array.dtype.isnative:
        array = _as_numbers(array)
    if dtype is not None:
        dtype = tensor_dtype(dtype)
        array = (astype(array, dtype) if array.dtype.kind == "c" else array).astype(dtype)
    elif array.ndim and type(data) is not list:
        array = array.copy()
    return array if array.ndim else array[()]


def beside(other: Any, data: Any) -> Any:
    """`data`, but a Python complex number in the precision of the operand that it meets."""
    if type(data) is not complex:
        return data
    return np.result_type(getattr(other, "dtype", float), data).type(data)


def is_foreign(kind: type, protocol: str = "__array_ufunc__") -> bool:
    """Whether this is another library's type, which has its own say in NumPy's functions.

    pandas gives way to tensors, and so its types are data here, as are NumPy's own.
    """
    usual = getattr(np.ndarray, protocol)
    return (
        getattr(kind, protocol, usual) is not usual
        and not issubclass(kind, Operand)
        and not hasattr(kind, "__pandas_priority__")
        and not hasattr(kind, "_is_internal")
    )


def hand_over(ufunc: str, tensor: Any, other: Any, swapped: bool) -> Any:
    """What an operator gives beside a foreign type, by NumPy's rules (NEP 13)."""
    if type(other).__array_ufunc__ is None:
        return NotImplemented
    return getattr(np, ufunc)(*((other, tensor) if swapped else (tensor, other)))


def _in_one_dtype(table: Any) -> Any:
    """pandas would make an object of each cell, if one column is of bools or is nullable."""
    columns = set(table.dtypes) if table.ndim == 2 else ()
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in columns]
    if not dtypes or not all(isinstance(d, np.dtype) and d.kind in "fciub" for d in dtypes):
        return table
    is_nullable = not all(isinstance(dtype, np.dtype) for dtype in columns)
    if is_nullable and table.isna().any(axis=None):
        return table
    return table.to_numpy(np.result_type(*dtypes))


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "fciub":
        return array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "O":  # as from a DataFrame whose columns differ in type
        for item in array.flat:
            if isinstance(item, Operand):
                raise HiddenValueError("an array of tensors has to be stacked")
            if not isinstance(item, Number | np.bool_) or isinstance(item, np.timedelta64):
                raise TypeError(f"a tensor holds numbers, but the data has {item!r:.60}")
        numbers = np.array(array.tolist()).reshape(array.shape)
        if numbers.dtype.kind != "O":
            return numbers
        return numbers.astype(complex if any(map(np.iscomplexobj, numbers.flat)) else float)
    found = {"U": "strings", "S": "bytes"}.get(array.dtype.kind)
    raise TypeError(f"a tensor holds numbers, but the data has {found or array.dtype}")


def read_only(value: Array) -> Array:
    """`value` in a form that cannot be written to."""
    if not isinstance(value, np.ndarray):
        return value
    view = value.view()
    view.setflags(write=False)
    return view
