"""Recurrent cells. Each takes one step; loop over time to run a sequence."""

from __future__ import annotations

from typing import Any, ClassVar

from numpy.typing import DTypeLike

from ..autograd import maths
from ..autograd.tensor import Tensor, TensorLike
from . import functional as F
from .checks import caller, parameter_dtype, shaped, whole
from .functional.activations import Activation, activation_function
from .init import fan_uniform
from .module import Module


class _Cell(Module):
    gates: ClassVar[int]  # their weights are stacked, so that one product serves them all

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size = whole("input_size", input_size)
        self.hidden_size = whole("hidden_size", hidden_size)
        rows, dtype = self.gates * hidden_size, parameter_dtype(dtype)
        self.weight_ih: Any = fan_uniform((rows, input_size), hidden_size, dtype)
        self.weight_hh: Any = fan_uniform((rows, hidden_size), hidden_size, dtype)
        self.bias_ih: Any = fan_uniform((rows,), hidden_size, dtype) if bias else None
        self.bias_hh: Any = fan_uniform((rows,), hidden_size, dtype) if bias else None

    def _state_for(self, z: Tensor, state: TensorLike | None) -> Tensor:
        """`state`, or zeros, with a row for each of `z`."""
        shape = (*z.shape[:-1], self.hidden_size)
        if state is None:
            return maths.zeros(shape, z.dtype)
        if isinstance(state, Tensor) and state.shape == shape and state.dtype == z.dtype:
            return state
        return shaped(f"the state of {caller('the cell')}", state, shape, z.dtype)

    def _sums(self, x: TensorLike, h: TensorLike | None) -> tuple[Tensor, Tensor, Tensor]:
        """The gates' weighted sums of the input and of the state, and the state itself."""
        from_input = F.linear(x, self.weight_ih, self.bias_ih)
        h = self._state_for(from_input, h)
        return from_input, F.linear(h, self.weight_hh, self.bias_hh), h

    def extra_repr(self) -> str:
        no_bias = ", bias=False" if self.bias_ih is None else ""
        return f"{self.input_size}, {self.hidden_size}{no_bias}"


class RNNCell(_Cell):
    """h' = φ(W_ih x + b_ih + W_hh h + b_hh), where φ is any activation."""

    gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Activation = "tanh",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        activation_function(nonlinearity)
        super().__init__(input_size, hidden_size, bias, dtype=dtype)
        self.nonlinearity = nonlinearity

    def forward(self, x: TensorLike, hx: TensorLike | None = None) -> Tensor:
        """The next state. The first is zeros unless it is given."""
        from_input, from_state, _ = self._sums(x, hx)
        return activation_function(self.nonlinearity)(from_input + from_state)


class GRUCell(_Cell):
    """A gated recurrent unit. The weights' rows are the reset, update and new gates, in turn."""

    gates = 3

    def forward(self, x: TensorLike, hx: TensorLike | None = None) -> Tensor:
        """The next state. The first is zeros unless it is given."""
        from_input, from_state, h = self._sums(x, hx)
        cut = 2 * self.hidden_size
        reset, keep = (from_input[..., :cut] + from_state[..., :cut]).sigmoid().split(2, -1)
        new = (from_input[..., cut:] + reset * from_state[..., cut:]).tanh()
        return new + keep * (h - new)


class LSTMCell(_Cell):
    """Long short-term memory. The rows are the input, forget, cell and output gates, in turn."""

    gates = 4

    def forward(
        self, x: TensorLike, hx: tuple[TensorLike, TensorLike] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The next pair (h, c). The first is zeros unless it is given."""
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError("an LSTMCell's state is the pair (h, c) that it returned")
        h, c = hx or (None, None)
        from_input, from_state, _ = self._sums(x, h)
        write, forget, new, read = (from_input + from_state).split(4, -1)
        cell = forget.sigmoid() * self._state_for(from_input, c) + write.sigmoid() * new.tanh()
        return read.sigmoid() * cell.tanh(), cell
