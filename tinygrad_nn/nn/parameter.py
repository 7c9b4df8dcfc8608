"""The two kinds of tensor that make up a module's state."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor


class Parameter(Tensor):
    """A leaf that a module owns and an optimizer trains. `requires_grad=False` freezes it."""

    def __init__(
        self,
        data: TensorLike,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(as_tensor(data).detach(), True, dtype, name)
        self.requires_grad = requires_grad


class UpdatedInPlace(Tensor):
    """A tensor that others hold too, so `+=` must change it, not just the name on the left."""

    def _update(self, operation: Callable[[Any, Any], Tensor], other: TensorLike) -> Self:
        result = operation(self.data, other)
        if isinstance(result, Tensor) and result.requires_grad:
            raise TypeError("an update in place would drop the operand's gradient; .detach() it")
        self.data = result
        return self

    def __iadd__(self, other: TensorLike) -> Self:
        return self._update(operator.add, other)

    def __isub__(self, other: TensorLike) -> Self:
        return self._update(operator.sub, other)

    def __imul__(self, other: TensorLike) -> Self:
        return self._update(operator.mul, other)

    def __itruediv__(self, other: TensorLike) -> Self:
        return self._update(operator.truediv, other)

    def __ipow__(self, other: TensorLike) -> Self:
        return self._update(operator.pow, other)


class Buffer(UpdatedInPlace):
    """State that has no gradient, such as a running mean. If `persistent`, it is saved."""

    def __init__(
        self, data: TensorLike, *, persistent: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(as_tensor(data).detach(), dtype=dtype)
        self.persistent = persistent


def is_parameter(value: object) -> bool:
    """Whether a module that holds `value` trains it. A `Value` counts, as in micrograd."""
    return isinstance(value, Parameter) or (
        isinstance(value, Tensor) and value.requires_grad and value.is_leaf
    )


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Forget the gradients, or set those that exist to 0."""
    for p in parameters:
        p.grad = None if set_to_none or p.grad is None else 0
