"""A row of a parameter that acts as a parameter itself, for the neurons of a layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from ..autograd.modes import current_mode, no_grad
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from .parameter import UpdatedInPlace


class Row(UpdatedInPlace):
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
        return self._whole[self._index].data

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

    def _update(self, operation: Callable[[Any, Any], Tensor], other: TensorLike) -> Self:
        if current_mode().recording and self._whole.requires_grad:
            raise ValueError(
                "to update a neuron's parameter, write `p.data -= ...` or use "
                "`with tn.no_grad():`; to compute with it, write `y = p - ...`"
            )
        return super()._update(operation, other)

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
