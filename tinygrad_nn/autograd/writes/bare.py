"""`t.data`: a tensor's present value with no gradient. It is read-only, but for `data -= x`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import trees
from ..data import read_only
from ..modes import is_tracing
from ..tensor import Tensor
from .assignment import set_data

_READ_ONLY = (
    "a tensor's .data is read-only; write `t[i] = value` (under tn.no_grad() for a parameter), or "
    "assign a whole array with `t.data = array`"
)


def get_data(tensor: Tensor) -> Any:
    """Carry out `tensor.data`."""
    data: Any
    if is_tracing():
        data = object.__new__(_TracedData)
        data._value, data._node = tensor.detach()._value, None
    elif not (value := tensor._reveal(".data")).ndim:
        return value[()]
    else:
        data = read_only(value).view(FrozenArray)
    data._source = tensor, tensor._value
    return data


def assign_data(tensor: Tensor, data: Any) -> None:
    """Carry out `tensor.data = data`. At the end of `tensor.data -= x` it has that already."""
    source = data._source if isinstance(data, FrozenArray | _TracedData) else None
    if source is None or source[0] is not tensor or source[1] is not tensor._value:
        set_data(tensor, data)


def _augmented(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if self._source is None:  # a part of the data, or a copy: NumPy refuses or writes
            return getattr(np.ndarray, f"__i{name}__")(self, other)
        result = getattr(operator, f"__{name}__")(self, other)
        if not self.ndim:
            return result
        owner, seen = self._source
        if seen is not owner._value:
            raise ValueError(
                "this array is a tensor's .data from before the tensor changed, so a write to it "
                "would be lost. Write `t.data -= x` to change the tensor, or `d = d - x`"
            )
        set_data(owner, result)
        return get_data(owner)

    return method


class _Data:
    """`+=` and its relatives give the owner a new value, and return its new data."""

    __slots__ = ()
    __iadd__, __isub__, __imul__, __ipow__ = map(_augmented, ("add", "sub", "mul", "pow"))
    __itruediv__, __ifloordiv__, __imod__ = map(_augmented, ("truediv", "floordiv", "mod"))
    __iand__, __ior__, __ixor__, __imatmul__ = map(_augmented, ("and", "or", "xor", "matmul"))


class _TracedData(_Data, Tensor):  # type: ignore[misc]
    __slots__ = ()
    _is_internal = True
    _why_read_only = _READ_ONLY


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, FrozenArray) else value


class FrozenArray(_Data, np.ndarray[Any, Any]):
    """A tensor's `.data`, in eager code."""

    _is_internal = True
    _source: tuple[Tensor, Any] | None = None

    def _check_writable(self) -> None:
        if not self.flags.writeable:
            raise ValueError(_READ_ONLY)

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
