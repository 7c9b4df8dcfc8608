"""The border between users' data and the engine's values: copy in, and hand out read-only."""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import trees
from .ops import Array, Operand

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
        array = array.copy("K")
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


def _augmented(plain: Callable[[Any, Any], Any], in_place: Callable[[Any, Any], Any]) -> Any:
    def method(self: FrozenArray, other: Any) -> Any:
        # No tensor is given the result for a part, as in `for row in p.data`: NumPy refuses that.
        is_whole_data = not (self.flags.writeable or isinstance(self.base, FrozenArray))
        return (plain if is_whole_data else in_place)(self, other)

    return method


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, FrozenArray) else value


class FrozenArray(np.ndarray[Any, Any]):
    """A tensor's `.data`. `p.data -= x` makes a new array, which `p` is then given."""

    __iadd__ = _augmented(operator.add, np.ndarray.__iadd__)
    __isub__ = _augmented(operator.sub, np.ndarray.__isub__)
    __imul__ = _augmented(operator.mul, np.ndarray.__imul__)
    __itruediv__ = _augmented(operator.truediv, np.ndarray.__itruediv__)
    __ipow__ = _augmented(operator.pow, np.ndarray.__ipow__)

    def _check_writable(self) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "a tensor's .data is read-only; write `t[i] = value` (under tn.no_grad() for a "
                "parameter), or assign a whole array with `t.data = array`"
            )

    def __setitem__(self, index: Any, value: Any) -> None:
        self._check_writable()
        super().__setitem__(index, value)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        # np.add.at would write even to a read-only array.
        for target in args[:1] if method == "at" else kwargs.get("out", ()):
            if isinstance(target, FrozenArray):
                target._check_writable()
        if kwargs:
            kwargs = trees.map_leaves(_plain, kwargs)
        return getattr(ufunc, method)(*map(_plain, args), **kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False, /) -> Any:
        return array[()] if scalar else array

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: Any, /) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
