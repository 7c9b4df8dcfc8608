"""A row of a parameter that acts as a parameter itself, for the neurons of a layer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..autograd.modes import current_mode, no_grad
from ..autograd.tensor import Tensor, TensorLike, as_tensor


def _augmented(operation: Callable[[Any, Any], Any]) -> Any:
    def method(row: Row, other: TensorLike) -> Row:
        if current_mode().recording and row._whole.requires_grad:
            raise ValueError(
                "to update a neuron's parameter, write `p.data -= ...` or use "
                "`with tn.no_grad():`; to compute with it, write `y = p - ...`"
            )
        row.data = operation(row.data, other)
        return row

    return method


class Row(Tensor):
    """`whole[index]`, whose `.data` and `.grad` are that part of the whole's."""

    def __init__(self, whole: Tensor, index: int) -> None:
        self._whole, self._index = whole, index
        self._read()

    def _read(self) -> None:
        row = self._whole[self._index]
        self._value, self._node, self._view_of = row._value, row._node, row._view_of

    @property
    def data(self) -> Any:
        """The row's present value. Assigning to it changes the whole."""
        return self._whole.data[self._index]

    @data.setter
    def data(self, data: TensorLike) -> None:
        values = as_tensor(data)
        if values.ndim and values.shape != self.shape:
            raise ValueError(f"this needs shape {self.shape}, but was given shape {values.shape}")
        self[...] = values

    def __setitem__(self, index: Any, values: TensorLike) -> None:
        with no_grad():
            self._whole[self._index, *(index if isinstance(index, tuple) else (index,))] = values
        self._read()

    __iadd__ = _augmented(operator.add)
    __isub__ = _augmented(operator.sub)
    __imul__ = _augmented(operator.mul)
    __itruediv__ = _augmented(operator.truediv)
    __ipow__ = _augmented(operator.pow)

    @property
    def grad(self) -> Tensor | None:
        """The row's part of the whole's gradient."""
        gradient = self._whole.grad
        return None if gradient is None else Row(gradient, self._index)

    @grad.setter
    def grad(self, gradient: TensorLike | None) -> None:
        if self._whole.grad is None:
            if gradient is None:
                return
            self._whole.grad = 0
        Row(as_tensor(self._whole.grad), self._index).data = 0 if gradient is None else gradient

    def zero_grad(self) -> None:
        """Set the row's part of the gradient to 0."""
        self.grad = None

    def __repr__(self) -> str:
        return repr(self._whole[self._index])

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (self._whole, self._index)
