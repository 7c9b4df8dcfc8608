"""Recurrent layers, which run a cell of `recurrent.py` along whole sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from .. import maths
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..transforms import scan
from . import functional as F
from .checks import caller, number, whole
from .describe import unusual
from .functional.activations import Activation, activation_function
from .module import Module
from .recurrent import gate_parameters, gru_step, lstm_state, lstm_step, state_or_zeros

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size = whole("input_size", input_size)
        self.hidden_size = whole("hidden_size", hidden_size)
        self.num_layers = whole("num_layers", num_layers)
        self.batch_first, self.bidirectional = batch_first, bool(bidirectional)
        self.dropout = number("dropout", dropout, most=1)
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            nin = hidden_size * len(suffixes) if layer else input_size
            for suffix in suffixes:
                parameters = gate_parameters(self.gates, nin, hidden_size, bias, dtype)
                for name, parameter in zip(_NAMES, parameters, strict=True):
                    if parameter is not None:
                        setattr(self, name + suffix, parameter)

    def _suffixes(self, layer: int) -> list[str]:
        """What ends the names of a layer's parameters, for each direction."""
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _step(self, from_input: Tensor, from_state: Tensor, *state: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def forward(self, input: TensorLike, hx: Any = None) -> tuple[Tensor, Any]:
        """The top layer's state at every time, and the last state of each layer and direction.

        `input` is (length, features), or a batch: (length, batch, features) unless `batch_first`
        is set. `hx` is the first state, shaped as the last; it is zeros unless it is given.
        """
        output, (h,) = self._run(input, [hx])
        return output, h

    def _run(self, input: TensorLike, given: Sequence[Any]) -> tuple[Tensor, tuple[Tensor, ...]]:
        x = as_tensor(input, vars(self)["weight_ih_l0"].dtype)
        if x.ndim not in (2, 3) or not x._value.size:
            raise ValueError(
                f"{caller('a recurrent layer')} takes a sequence (length, features) or a batch of "
                f"them, none empty, but got shape {x.shape}"
            )
        is_swapped = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if is_swapped else x
        shape = (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], self.hidden_size)
        first = zip(*(state_or_zeros(part, shape, x) for part in given), strict=True)
        last = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer and self.dropout else x
            outputs = []
            for suffix in self._suffixes(layer):
                output, state = self._sweep(x, suffix, next(first))
                outputs.append(output)
                last.append(state)
            x = maths.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        parts = tuple(maths.stack(part) for part in zip(*last, strict=True))
        return x.swapaxes(0, 1) if is_swapped else x, parts

    def _sweep(
        self, x: Tensor, suffix: str, state: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Run one layer in one direction."""
        found: list[Any] = [vars(self).get(name + suffix) for name in _NAMES]
        weight_ih, weight_hh, bias_ih, bias_hh = found

        def step(state: Sequence[Tensor], from_input: Tensor) -> tuple[Sequence[Tensor], Tensor]:
            state = self._step(from_input, F.linear(state[0], weight_hh, bias_hh), *state)
            return state, state[0]

        from_inputs = F.linear(x, weight_ih, bias_ih)  # one product for all the steps
        state, outputs = scan(step, state, from_inputs, reverse=suffix.endswith("reverse"))
        return outputs, state

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "batch_first": False, "dropout": 0, "bidirectional": False}
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *unusual(self, usual)])


class RNN(_Recurrent):
    """Layers of `RNNCell`. `dropout` acts between layers."""

    gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: Activation = "tanh",
        *settings: Any,
        **named_settings: Any,
    ) -> None:
        activation_function(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *settings, **named_settings)
        self.nonlinearity = nonlinearity

    def _step(self, from_input: Tensor, from_state: Tensor, *state: Tensor) -> Sequence[Tensor]:
        return [activation_function(self.nonlinearity)(from_input + from_state)]


class GRU(_Recurrent):
    """Layers of `GRUCell`. `dropout` acts between layers."""

    gates = 3

    def _step(self, from_input: Tensor, from_state: Tensor, *state: Tensor) -> Sequence[Tensor]:
        return [gru_step(from_input, from_state, *state)]


class LSTM(_Recurrent):
    """Layers of `LSTMCell`. `dropout` acts between layers."""

    gates = 4

    def _step(self, from_input: Tensor, from_state: Tensor, *state: Tensor) -> Sequence[Tensor]:
        return lstm_step(from_input + from_state, state[1])

    def forward(self, input: TensorLike, hx: Any = None) -> tuple[Tensor, Any]:
        """As for `RNN`, but a state is the pair (h, c)."""
        return self._run(input, lstm_state(hx))
