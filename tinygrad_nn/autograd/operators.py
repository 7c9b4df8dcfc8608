"""Python's operators and NumPy's hooks on tensors."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Number
from typing import TYPE_CHECKING, Any

import tinygrad_nn

from .. import autograd
from . import ops

if TYPE_CHECKING:
    from .tensor import Tensor, TensorLike


def _is_data(value: Any) -> bool:
    """Whether a tensor can be compared with `value` element by element."""
    return isinstance(value, Number | list | tuple | range) or hasattr(value, "__array__")


class Operators(ops.Operand):
    """Each operator hands over to the function that carries it out."""

    __slots__ = ()
    __hash__ = object.__hash__  # by identity, although == compares values
    __pandas_priority__ = 5000  # so that `series * tensor` comes here

    def __pow__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.power(self, other)

    def __rpow__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.power(other, self)

    def __mod__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.mod(self, other)

    def __rmod__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.mod(other, self)

    def __floordiv__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.floor_divide(self, other)

    def __rfloordiv__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.floor_divide(other, self)

    def __matmul__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.matmul(self, other)

    def __rmatmul__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.matmul(other, self)

    def __and__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.bitwise_and(self, other)

    __rand__ = __and__

    def __or__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.bitwise_or(self, other)

    __ror__ = __or__

    def __xor__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.bitwise_xor(self, other)

    __rxor__ = __xor__

    def __lt__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.less(self, other)

    def __le__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.less_equal(self, other)

    def __gt__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.greater(self, other)

    def __ge__(self: Any, other: TensorLike) -> Tensor:
        return tinygrad_nn.maths.greater_equal(self, other)

    def __eq__(self: Any, other: Any) -> Any:
        return tinygrad_nn.maths.equal(self, other) if _is_data(other) else NotImplemented

    def __ne__(self: Any, other: Any) -> Any:
        return tinygrad_nn.maths.not_equal(self, other) if _is_data(other) else NotImplemented

    def __abs__(self: Any) -> Tensor:
        return tinygrad_nn.maths.abs(self)

    def __invert__(self: Any) -> Tensor:
        return tinygrad_nn.maths.invert(self)

    def __pos__(self: Any) -> Tensor:
        return tinygrad_nn.maths.copy(self)

    def __round__(self: Any, decimals: int = 0) -> Tensor:
        return tinygrad_nn.maths.round(self, decimals)

    def __iadd__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.add, self, other)

    def __isub__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.subtract, self, other)

    def __imul__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.multiply, self, other)

    def __itruediv__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.divide, self, other)

    def __ipow__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.power, self, other)

    def __ifloordiv__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.floor_divide, self, other)

    def __imod__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.mod, self, other)

    def __imatmul__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.matmul, self, other)

    def __iand__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.bitwise_and, self, other)

    def __ior__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.bitwise_or, self, other)

    def __ixor__(self: Any, other: TensorLike) -> Tensor:
        return autograd.assignment.augmented(ops.bitwise_xor, self, other)

    def __getitem__(self: Any, index: Any) -> Tensor:
        return tinygrad_nn.maths.getitem(self, index)

    def __setitem__(self: Any, index: Any, value: TensorLike) -> None:
        autograd.assignment.set_item(self, tinygrad_nn.maths.index_parts(index)[0], value)

    def __iter__(self: Any) -> Iterator[Tensor]:
        return autograd.assignment.rows(self, len(self))

    def __contains__(self: Any, value: TensorLike) -> bool:
        return bool(tinygrad_nn.maths.any(self == value))

    def __array_ufunc__(self: Any, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return tinygrad_nn.maths.numpy_protocol.call_function(ufunc, args, kwargs)
        return tinygrad_nn.maths.numpy_protocol.call_ufunc_method(ufunc, method, args, kwargs)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return tinygrad_nn.maths.numpy_protocol.call_function(function, args, kwargs)
