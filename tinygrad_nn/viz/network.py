"""A stack of dense layers as plain numbers: its weights, and what one sample does in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .. import nn
from ..autograd.modes import no_grad
from ..autograd.ops import Array
from ..autograd.tensor import Tensor, as_tensor
from ..nn import functional as F
from ..nn.functional.activations import ACTIVATIONS, activation_function
from ..transforms import value_and_grad, vjp
from .models import activation_name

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
    slope: Array = None  # φ′(z), if φ acts on each neuron alone
    by_a: Array = None  # ∂C/∂a
    delta: Array = None

    def phi(self, z: Tensor) -> Tensor:
        """The activation."""
        return functools.reduce(lambda a, f: activation_function(f)(a), self.activations, z)

    @property
    def phi_name(self) -> str:
        """What to call the activation."""
        return "∘".join(map(activation_name, reversed(self.activations))) or "identity"


@dataclass
class Network:
    """The layers, and the sample, target and cost if they were given."""

    layers: list[Dense]
    x: Array = None
    y: Array = None
    cost: Array = None

    @property
    def widths(self) -> list[int]:
        """The number of inputs, and then of neurons in each layer."""
        return [self.layers[0].weight.shape[1], *(len(layer.weight) for layer in self.layers)]


def read_network(model: nn.Module, x: Any, y: Any, cost: Cost | None) -> Network | None:
    """`model` as a `Network`, or None if it computes anything but a plain stack of layers."""
    layers: list[Dense] = []
    if not _gather(model, "", layers) or not layers:
        return None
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
    if y is not None:
        _backward(network, as_tensor(y).numpy(), cost or F.quadratic_cost)
    return network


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
        network.y, network.cost = y.ravel(), value.item()
        for layer, (delta, by_a) in zip(network.layers, gradients, strict=True):
            layer.delta, layer.by_a = delta.numpy(), by_a.numpy()
            slope = vjp(layer.phi, layer.z[None])[1](np.ones_like(layer.z)[None])[0].numpy()[0]
            if np.allclose(layer.by_a * slope, layer.delta, rtol=1e-4, atol=0):
                layer.slope = slope
