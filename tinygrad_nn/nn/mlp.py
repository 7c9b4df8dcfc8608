"""A neuron, a layer of neurons, and a stack of layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from .. import maths
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from .checks import check_width, parameter_dtype, whole
from .functional.activations import Activation, activation_function
from .functional.dense import linear
from .init import Init, dense
from .module import Module
from .parameter import Parameter
from .rows import Row

_NO_BIAS = "the layer was made with bias=False; to add one, set layer.bias to an nn.Parameter"


def _shown(activation: Activation) -> str:
    return f"activation={getattr(activation, '__name__', None) or repr(activation)}"


class Neuron(Module):
    """y = φ(w · x + b). It gives a scalar for one sample, and a vector for a batch."""

    def __init__(
        self,
        nin: int,
        activation: Activation = "relu",
        *,
        init: Init = "scaled",
        dtype: DTypeLike | None = None,
    ) -> None:
        row = Layer(nin, 1, activation, init=init, dtype=dtype).neurons[0]
        self.weight: Any = Parameter(row.weight)
        self.bias: Any = Parameter(row.bias)
        self.activation = activation

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return len(self.weight)

    def forward(self, x: TensorLike) -> Tensor:
        """The output for each sample in `x`."""
        x = maths.atleast_1d(as_tensor(x, self.weight.dtype))
        check_width(x, self.nin, "Neuron")
        z = x @ self.weight
        return activation_function(self.activation)(z if self.bias is None else z + self.bias)

    def extra_repr(self) -> str:
        return f"{self.nin}, {_shown(self.activation)}"


class Layer(Module):
    """a = φ(Wx + b): `nout` neurons on the same inputs. Row j of `weight` is neuron j's.

    `activation` is a name from `F.ACTIVATIONS`, a callable, or None. `init` is one of:

    - "scaled": weights and biases from N(0, 1 / nin)
    - "normal": both from N(0, 1), as in Nielsen's book
    - "uniform": both uniform within ±1 / √nin, as in PyTorch
    - "xavier" or "he": those weights, and biases of 0
    - a function that fills the weight it is given or returns its values; biases are 0
    """

    def __init__(
        self,
        nin: int,
        nout: int,
        activation: Activation = "relu",
        *,
        bias: bool = True,
        init: Init = "scaled",
        dtype: DTypeLike | None = None,
    ) -> None:
        activation_function(activation)  # a wrong name is refused now, not at the first call
        weight, biases = dense(whole("nin", nin), whole("nout", nout), init, parameter_dtype(dtype))
        self.weight: Any = weight
        self.bias: Any = biases if bias else None
        self.activation = activation

    def __setattr__(self, name: str, value: Any) -> None:
        lacks_bias = name == "bias" and vars(self).get(name, 0) is None
        if lacks_bias and not isinstance(value, Parameter | None):  # it would never be saved
            raise ValueError(_NO_BIAS)
        super().__setattr__(name, value)

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return int(self.weight.shape[1])

    @property
    def nout(self) -> int:
        """The number of neurons."""
        return len(self.weight)

    @property
    def neurons(self) -> Sequence[Neuron]:
        """Live views of the neurons: they read and write the layer's own weights."""
        return _Neurons(self)

    def forward(self, x: TensorLike) -> Tensor:
        """The activations for one sample, or for a batch with one sample per row."""
        z, activation = linear(x, self.weight, self.bias), self.activation
        return z if activation is None else activation_function(activation)(z)

    def extra_repr(self) -> str:
        no_bias = ", bias=False" if self.bias is None else ""
        return f"{self.nin}, {self.nout}, {_shown(self.activation)}{no_bias}"


class MLP(Module):
    """A feed-forward net with `nin` inputs and a layer for each width in `nouts`.

    `activation` serves every hidden layer, and `output_activation` the last. Or `activation`
    is a list, with one for each layer or for each hidden layer. See `Layer` for `init`.
    """

    def __init__(
        self,
        nin: int,
        nouts: Iterable[int],
        activation: Activation | Sequence[Activation] = "relu",
        output_activation: Activation = None,
        *,
        bias: bool = True,
        init: Init = "scaled",
        dtype: DTypeLike | None = None,
    ) -> None:
        widths = list(nouts) if isinstance(nouts, Iterable) else []
        if not widths:
            raise ValueError(f"nouts lists the layers' widths, such as [16, 1], but is {nouts!r}")
        activations = _one_each(len(widths), activation, output_activation)
        self.layers = [
            Layer(*shape, function, bias=bias, init=init, dtype=dtype)
            for shape, function in zip(itertools.pairwise([nin, *widths]), activations, strict=True)
        ]

    def forward(self, x: TensorLike) -> Tensor:
        """The last layer's activations, for one sample or a batch."""
        a: Any = x
        for layer in self.layers:
            a = layer(a)
        return a  # type: ignore[no-any-return]


def _one_each(depth: int, hidden: Any, output: Activation) -> list[Activation]:
    if not isinstance(hidden, list | tuple):
        activation_function(hidden)
        return [hidden] * (depth - 1) + [output]
    if len(hidden) == depth - 1:
        return [*hidden, output]
    if len(hidden) == depth and output is None:
        return list(hidden)
    raise ValueError(
        f"{len(hidden)} activations were listed for {depth} layers. List one for each layer, or "
        "one for each hidden layer and give the last as output_activation"
    )


class _Neurons(Sequence[Neuron]):
    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    def __len__(self) -> int:
        return self.layer.nout

    def __getitem__(self, index: Any) -> Any:
        try:
            rows = range(len(self))[index]
        except IndexError:
            raise IndexError(f"there is no neuron {index} in a layer of {len(self)}") from None
        if isinstance(rows, range):
            return [LayerNeuron(self.layer, row) for row in rows]
        return LayerNeuron(self.layer, rows)

    def __repr__(self) -> str:
        return repr(list(self))


class LayerNeuron(Neuron):
    """Neuron `index` of a layer. Its weights, and their gradients, are a row of the layer's."""

    def __init__(self, layer: Layer, index: int) -> None:
        self.layer = layer
        self.index = index

    @property
    def weight(self) -> Any:
        """Row `index` of the layer's weight."""
        return Row(self.layer.weight, self.index)

    @weight.setter
    def weight(self, values: TensorLike) -> None:
        self.weight.data = values

    @property
    def bias(self) -> Any:
        """Element `index` of the layer's bias, if it has one."""
        return None if self.layer.bias is None else Row(self.layer.bias, self.index)

    @bias.setter
    def bias(self, value: TensorLike) -> None:
        if self.layer.bias is None:
            raise ValueError(_NO_BIAS)
        self.bias.data = value

    @property
    def activation(self) -> Activation:
        """The layer's activation."""
        return self.layer.activation

    @activation.setter
    def activation(self, activation: Activation) -> None:
        raise AttributeError("the neurons of a layer share one activation; set layer.activation")

    def forward(self, x: TensorLike) -> Tensor:
        """Column `index` of the layer's output."""
        if self.activation == "softmax" or callable(self.activation):  # it may mix the neurons
            return self.layer.forward(maths.atleast_1d(x))[..., self.index]
        return super().forward(x)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """This neuron's rows. To train them with an optimizer, give it the layer's parameters."""
        rows = [("weight", self.weight), ("bias", self.bias)]
        return [(name, row) for name, row in rows if row is not None]

    def __repr__(self) -> str:
        return f"Neuron({self.extra_repr()})"
