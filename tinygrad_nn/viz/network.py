"""A stack of dense layers as plain numbers: its weights, and what one sample does in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .. import nn
from ..autograd.modes import no_grad
from ..autograd.ops import Array
from ..autograd.tensor import Tensor, as_tensor
from ..nn import functional as F
from ..nn.columns import Columns
from ..nn.functional.activations import ACTIVATIONS, activation_function
from ..transforms import value_and_grad, vjp
from .models import activation_name, which
from .text import printable

Cost: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Dense:
    """One layer. What follows `activations` is known once there is a sample, or a target."""

    path: str
    weight: Array
    bias: Array  # None if it has none
    activations: list[Any] = field(default_factory=list)
    z: Array = None
    a: Array = None
    slope: Array = None  # φ′(z); it means nothing unless `is_elementwise`
    by_a: Array = None  # ∂C/∂a
    delta: Array = None

    def phi(self, z: Tensor) -> Tensor:
        """The activation."""
        return functools.reduce(lambda a, f: activation_function(f)(a), self.activations, z)

    @property
    def phi_name(self) -> str:
        """What to call the activation."""
        return "∘".join(map(activation_name, reversed(self.activations))) or "identity"

    @property
    def kind(self) -> str | None:
        """The activation's name in `ACTIVATIONS`, if it is just one of those."""
        kinds = [which(activation_function(f), ACTIVATIONS) for f in self.activations]
        kinds = [kind for kind in kinds if kind != "identity"] or ["identity"]
        return kinds[0] if len(kinds) == 1 else None

    @property
    def threshold(self) -> Array:
        """θ = −b, if these are step units."""
        if self.kind != "step":
            return None
        return np.zeros(len(self.weight)) if self.bias is None else -self.bias

    def pulled(self, z: Array, g: Array) -> Array:
        """The gradient at `z`, given the gradient `g` at φ(z)."""
        with no_grad():
            return vjp(self.phi, z[None])[1](g[None])[0].numpy()[0]

    def is_elementwise(self) -> bool:
        """Whether φ acts on each neuron alone, as softmax does not."""
        z = np.linspace(0.2, 0.9, len(self.weight), dtype=self.weight.dtype)
        both = self.pulled(z, z), z * self.pulled(z, np.ones_like(z))
        return np.allclose(*both, rtol=1e-2, atol=0, equal_nan=True)


@dataclass
class Network:
    """The layers, and the sample, target and cost if they were given."""

    layers: list[Dense]
    inputs: list[str] | None = None  # their names
    x: Array = None
    y: Array = None  # a class label is held as a row of zeros with a one
    cost: Array = None
    loss: Any = None  # the function that gave the cost

    @property
    def widths(self) -> list[int]:
        """The number of inputs, and then of neurons in each layer."""
        return [self.layers[0].weight.shape[1], *(len(layer.weight) for layer in self.layers)]

    @property
    def about(self) -> str:
        """Such as "a 2-3-1 network"."""
        return f"a {'-'.join(map(str, self.widths))} network"


def read_network(
    model: nn.Module, x: Any, y: Any, cost: Cost | None, inputs: Any = None
) -> Network | None:
    """`model` as a `Network`, or None if it computes anything but a plain stack of layers."""
    layers: list[Dense] = []
    if not _gather(model, "", layers) or not layers:
        return None
    if any(np.iscomplexobj(layer.weight) for layer in layers):
        return None  # an edge shows a sign, and BP1-BP4 are for real numbers
    for before, layer in itertools.pairwise(layers):
        if layer.weight.shape[1] != len(before.weight):
            raise ValueError(
                f"{layer.path} takes {layer.weight.shape[1]} inputs, but {before.path} has "
                f"{len(before.weight)} neurons"
            )
    network = Network(layers)
    if x is not None:
        sample = as_tensor(x, layers[0].weight.dtype).numpy()
        if sample.size != network.widths[0]:
            raise ValueError(
                f"the diagram shows one sample of {network.widths[0]} inputs, but x has shape "
                f"{sample.shape}. Pass one row, as in x[0], or draw the graph: tn.draw(model(x))"
            )
        network.x = sample.ravel()
        with no_grad():
            _forward(network, [(0.0, 0.0)] * len(layers))
    network.inputs = _names(inputs, x, network.widths[0])
    trained = list(map(printable, Columns.of(model).x))
    if network.inputs and sorted(network.inputs) == sorted(trained):
        network.inputs = trained  # in whatever order they were given
    if y is not None:
        _backward(network, as_tensor(y).numpy(), cost or F.quadratic_cost)
    return network


def _names(given: Any, x: Any, width: int) -> list[str] | None:
    """The names that were given, or else those that the sample has as a DataFrame or a Series."""
    if given is None:
        for labels in (getattr(x, "columns", None), getattr(x, "index", None)):
            is_whole = isinstance(labels, Iterable) and len(names := list(labels)) == width
            if is_whole and any(isinstance(name, str) for name in names):
                return list(map(printable, names))
        return None
    given = getattr(given, "columns", given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"inputs is a list of names or a DataFrame, not {given!r}")
    if len(names := list(given)) != width:
        raise ValueError(f"the net has {width} inputs, but inputs= gives {len(names)} names")
    return list(map(printable, names))


def _gather(part: Any, path: str, layers: list[Dense]) -> bool:
    """Add what `part` does to `layers`, if the diagram can show it.

    It goes by `forward`, not by class: a subclass that has its own may compute anything.
    """
    forward = getattr(type(part), "forward", None)
    prefix = path and f"{path}."
    if forward is nn.MLP.forward:
        return all(_gather(p, f"{prefix}layers.{k}", layers) for k, p in enumerate(part.layers))
    if forward is nn.Sequential.forward:
        return all(_gather(p, prefix + key, layers) for key, p in part._items.items())
    if forward in (nn.Layer.forward, nn.Neuron.forward):
        bias = None if part.bias is None else np.atleast_1d(part.bias.numpy())
        own = [] if part.activation is None else [part.activation]
        name = path or type(part).__name__
        layers.append(Dense(name, np.atleast_2d(part.weight.numpy()), bias, own))
        return True
    if type(part).__module__ == nn.ReLU.__module__ or part in ACTIVATIONS.values():
        if layers:
            layers[-1].activations.append(part)
        return bool(layers)
    return forward in (nn.Dropout.forward, nn.Flatten.forward)  # one sample passes unchanged


def _forward(network: Network, nudges: list[tuple[Any, Any]]) -> Tensor:
    """Run the sample as a batch of one, with a nudge added to each z and each a."""
    a = as_tensor(network.x[None])
    for layer, (to_z, to_a) in zip(network.layers, nudges, strict=True):
        z = F.linear(a, layer.weight, layer.bias) + to_z
        a = layer.phi(z) + to_a
        if a.shape != z.shape:
            raise ValueError(
                f"the activation of {layer.path} turns shape {z.shape} into {a.shape}, so its "
                "neurons have no activations of their own. Draw the graph: tn.draw(model(x))"
            )
        layer.z, layer.a = z.numpy()[0], a.numpy()[0]
    return a


def _backward(network: Network, y: Array, cost: Cost) -> None:
    """δ is the gradient with respect to a nudge of 0. That leaves every `.grad` alone."""
    width = network.widths[-1]
    if y.size != width and (y.size != 1 or cost is F.quadratic_cost):
        raise ValueError(
            f"the net has {width} outputs, but y has shape {y.shape}. Give one sample's target; "
            "for a class label, also pass cost=F.cross_entropy"
        )
    target = as_tensor(y.reshape((1, width) if y.size == width else (1,)))
    zeros = [(np.zeros_like(layer.z), np.zeros_like(layer.z)) for layer in network.layers]
    with no_grad():
        value, gradients = value_and_grad(lambda n: cost(_forward(network, n), target))(zeros)
    network.y, network.cost, network.loss = y.ravel(), value.item(), cost
    if y.size != width and which(cost, ["cross_entropy", "nll_loss"]):
        network.y = (np.arange(width) == y.item()).astype(float)
    for layer, (delta, by_a) in zip(network.layers, gradients, strict=True):
        layer.delta, layer.by_a = delta.numpy(), by_a.numpy()
        layer.slope = layer.pulled(layer.z, np.ones_like(layer.z))
