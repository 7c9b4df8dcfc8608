"""A row of a parameter that acts as a parameter itself, for the neurons of a layer."""

from __future__ import annotations

from typing import Any

from ..autograd import ops
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..autograd.writes.views import Source, View


class Row(View):
    """A view of `whole[index]`, even if that is one number. Its `.grad` is a row of the whole's."""

    _is_internal = True

    def __init__(self, whole: Tensor, index: int) -> None:
        self._whole, self._index = whole, index
        self._source = Source(whole, (None, ops.getitem, (index,)), is_constant=False)

    def __setitem__(self, index: Any, values: TensorLike) -> None:
        with no_grad():
            super().__setitem__(index, values)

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

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (self._whole, self._index)
