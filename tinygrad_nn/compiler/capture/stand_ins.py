"""Tensors that stand in for arrays, lists and tables. Each does as its original would, or refuses.

The library takes any data for a tensor, so only what the user's own code does can differ.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...autograd import trees
from ...autograd.modes import interpreters
from ...autograd.ops import Array
from ...autograd.tensor import Tensor
from ...autograd.writes.bare import FrozenArray
from ..errors import JitError, refusal
from ..origins import Origin, origin_of

_PLAIN_ARRAYS = (np.ndarray, np.memmap, FrozenArray)
_SIDED = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OPERATORS = (
    *(f"__{side}{name}__" for name in _SIDED for side in ("", "r")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")),
)


def _is_asked_by_user() -> bool:
    """Whether the user's code called the caller, if only through NumPy's or Python's."""
    frame: Any = sys._getframe(2)
    while frame is not None and origin_of(frame.f_globals) is Origin.TRUSTED:
        frame = frame.f_back
    return frame is not None and origin_of(frame.f_globals) is Origin.USER


class ArrayArgument(Tensor):
    """Stands in for an array argument. The caller's array would not see a write, so none works."""

    __slots__ = ("_original",)
    _original: type
    _is_internal = True
    _why_not_compiled = "a write into an argument that is not a Tensor"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `case np.ndarray()` matches. The library must still see a tensor."""
        asker = sys._getframe(1 + (type(self) is OtherArgument))  # past its __getattribute__
        return self._original if origin_of(asker.f_globals) is Origin.USER else type(self)


class OtherArgument(ArrayArgument):
    """Stands in for data that is not a plain array: a list joins, and a table pairs by label."""

    __slots__ = ()
    _is_internal = True

    def __getattribute__(self, name: str) -> Any:
        is_own = name.startswith("_") or name in ("shape", "ndim", "size", "dtype")
        if is_own or not _is_asked_by_user():
            return super().__getattribute__(name)
        if _is_table(self) and name in ("values", "to_numpy"):
            array = stand_in(self._value, np.ndarray)
            return (
                array if name == "values" else lambda dtype=None: array.astype(dtype or self.dtype)
            )
        if _is_table(self) and name == "astype":
            return lambda dtype: _like(self, Tensor.astype(self, dtype))
        _refuse(self, f".{name}")

    def __getitem__(self, index: Any) -> Any:
        if not _is_asked_by_user():
            return super().__getitem__(index)
        if self._original is not list:
            _refuse(self, "indexing")
        return _like(self, super().__getitem__(index))

    def __iter__(self) -> Any:
        if not _is_asked_by_user():
            return super().__iter__()
        if self._original is not list:
            _refuse(self, "a loop")
        return iter([_like(self, row) for row in super().__iter__()])

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        result = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        if self._original is list or not _is_asked_by_user():
            return result
        is_elementwise = method == "__call__" and not ufunc.signature
        return _checked(self, f"np.{ufunc.__name__}", args, result, is_elementwise)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if self._original is not list and name not in ("shape", "ndim") and _is_asked_by_user():
            _checked(self, f"np.{name}", trees.leaves(args), None, is_elementwise=False)
        return super().__array_function__(function, types, args, kwargs)


def _operator(name: str) -> Callable[..., Any]:
    def method(self: OtherArgument, *others: Any) -> Any:
        result = getattr(Tensor, name)(self, *others)
        if result is NotImplemented or not _is_asked_by_user():
            return result
        if self._original is list and any(map(_is_array, others)):
            return result
        return _checked(self, name, (self, *others), result, "matmul" not in name)

    return method


for _name in _OPERATORS:
    if hasattr(Tensor, _name):
        setattr(OtherArgument, _name, _operator(_name))


def _checked(
    data: OtherArgument, what: str, operands: Any, result: Any, is_elementwise: bool
) -> Any:
    """The result of an op on a table, unless a tensor's way of doing that op may be another."""
    others = [x for x in operands if x is not data]
    if any(isinstance(x, Tensor) and not _may_be_data(x) for x in others):
        return result  # eagerly too, the tensor does it
    has_labels = any(isinstance(x, OtherArgument) or hasattr(x, "iloc") for x in others)
    if has_labels or not (is_elementwise and _is_table(data)):
        _refuse(data, what)
    return _like(data, result)


def noted_array(tensor: Tensor) -> Any:
    """What `computed.py` has noted, if the eager call may have an array in this tensor's place."""
    known = [each.arrays for each in interpreters() if hasattr(each, "arrays")]
    return known[0].get(id(tensor._value)) if known else None


def _may_be_data(tensor: Tensor) -> bool:
    return isinstance(tensor, ArrayArgument) or noted_array(tensor) is not None


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and not isinstance(value, OtherArgument)


def _is_table(data: ArrayArgument) -> bool:
    return hasattr(data._original, "iloc")


def _like(data: ArrayArgument, result: Tensor) -> Tensor:
    return stand_in(result._value, data._original) if result.ndim else result


def _refuse(data: ArrayArgument, what: str) -> NoReturn:
    kind = data._original.__name__
    cause = f"{what} on a {kind} argument, which an array does differently"
    raise JitError(refusal(cause, "Pass an array, or start with `x = Tensor(x)`"))


def stand_in(value: Array, original: type) -> Tensor:
    """A tensor on `value`, for data of this type."""
    is_array = original in _PLAIN_ARRAYS or issubclass(original, np.generic)
    tensor = object.__new__(ArrayArgument if is_array else OtherArgument)
    tensor._value, tensor._node, tensor._original = value, None, original
    return tensor
