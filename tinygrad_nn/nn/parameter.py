"""The two kinds of tensor that make up a module's state."""

from __future__ import annotations

from collections.abc import Iterable

from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..autograd.writes.assignment import State
from ..transforms.calls import Borrowed


class Parameter(State):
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


class Buffer(State):
    """State that has no gradient, such as a running mean. If `persistent`, it is saved."""

    def __init__(
        self, data: TensorLike, *, persistent: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(as_tensor(data).detach(), dtype=dtype)
        self.persistent = persistent


def is_parameter(value: object) -> bool:
    """Whether a module that holds `value` trains it. A `Value` counts, as in micrograd."""
    return isinstance(value, Parameter) or (
        isinstance(value, Tensor)
        and value.requires_grad
        and (value.is_leaf or type(value._node) is Borrowed)
    )


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Forget the gradients, or set those that exist to 0."""
    for p in parameters:
        p.grad = None if set_to_none or p.grad is None else 0
