"""Recurrent cells. Each takes one step; `sequences.py` has the layers that loop over time."""

from __future__ import annotations

from typing import Any, ClassVar

from numpy.typing import DTypeLike

from .. import maths
from ..autograd.tensor import Tensor, TensorLike
from ..maths import split
from . import functional as F
from .checks import caller, parameter_dtype, shaped, whole
from .functional.activations import Activation, activation_function
from .init import fan_uniform
from .module import Module


def gru_step(from_input: Tensor, from_state: Tensor, h: Tensor) -> Tensor:
    """The next state, given the gates' weighted sums of the input and of the state."""
    cut = 2 * h.shape[-1]
    reset, keep = split((from_input[..., :cut] + from_state[..., :cut]).sigmoid(), 2, -1)
    new = (from_input[..., cut:] + reset * from_state[..., cut:]).tanh()
    return new + keep * (h - new)


def lstm_step(sums: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The next pair (h, c), given the gates' weighted sums."""
    write, forget, new, read = split(sums, 4, -1)
    c = forget.sigmoid() * c + write.sigmoid() * new.tanh()
    return read.sigmoid() * c.tanh(), c


def lstm_state(hx: Any) -> Any:
    """The pair (h, c), each None if no state is given."""
    if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
        raise TypeError(f"the state of {caller('an LSTM')} is the pair (h, c) that it returned")
    return hx or (None, None)


def state_or_zeros(state: TensorLike | None, shape: tuple[int, ...], like: Tensor) -> Tensor:
    """`state`, or zeros, in `shape` and in the dtype of `like`."""
    dtype = like._value.dtype
    if state is None:
        return maths.zeros(shape, dtype)
    if isinstance(state, Tensor) and state._value.shape == shape and state._value.dtype == dtype:
        return state
    return shaped("the state", state, shape, dtype)


def gate_parameters(
    gates: int, nin: int, hidden: int, bias: bool, dtype: DTypeLike | None
) -> list[Any]:
    """weight_ih, weight_hh, bias_ih and bias_hh, stacked so that one product serves all gates."""
    rows = gates * hidden
    shapes = [(rows, nin), (rows, hidden), (rows,), (rows,)][: 4 if bias else 2]
    made = [fan_uniform(shape, hidden, parameter_dtype(dtype)) for shape in shapes]
    return made if bias else [*made, None, None]


class _Cell(Module):
    gates: ClassVar[int]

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
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = gate_parameters(
            self.gates, input_size, hidden_size, bias, dtype
        )

    def _sums(self, x: TensorLike, h: TensorLike | None) -> tuple[Tensor, Tensor, Tensor]:
        """The gates' weighted sums of the input and of the state, and the state itself."""
        from_input = F.linear(x, self.weight_ih, self.bias_ih)
        h = state_or_zeros(h, (*from_input._value.shape[:-1], self.hidden_size), from_input)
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
        return gru_step(*self._sums(x, hx))


class LSTMCell(_Cell):
    """Long short-term memory. The rows are the input, forget, cell and output gates, in turn."""

    gates = 4

    def forward(
        self, x: TensorLike, hx: tuple[TensorLike, TensorLike] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The next pair (h, c). The first is zeros unless it is given."""
        h, c = lstm_state(hx)
        from_input, from_state, h = self._sums(x, h)
        return lstm_step(from_input + from_state, state_or_zeros(c, h.shape, h))
