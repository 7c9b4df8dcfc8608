"""The four equations of backpropagation, in plain NumPy.

A batch has one sample per row, so a column's `Wᵀδ` is written `delta @ W`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .formulas import Activation, Cost, Floats


class LayerPass(NamedTuple):
    """One layer's weighted input, activation, error δ = ∂C/∂z, ∂C/∂W and ∂C/∂b."""

    z: Floats
    a: Floats
    delta: Floats
    grad_weight: Floats
    grad_bias: Floats


class Pass(NamedTuple):
    """The cost C, and what the two passes found in each layer, from the input to the output."""

    cost: float
    layers: list[LayerPass]


class Problem(NamedTuple):
    """A net, a batch and a cost."""

    weights: Sequence[Floats]
    biases: Sequence[Floats]
    activations: Sequence[Activation]
    x: Floats
    y: Floats
    cost: Cost

    @property
    def cost_reads_z(self) -> bool:
        """Whether the cost includes the last activation."""
        return self.activations[-1].name == self.cost.absorbs

    @property
    def share(self) -> float:
        """The weight of one sample in C, which is their mean."""
        return self.cost.weight / len(self.x)

    def first_sample(self) -> Problem:
        """The same net, with a batch of one."""
        return self._replace(x=self.x[:1], y=self.y[:1])


def forward(net: Problem, a: Floats, start: int = 0) -> list[tuple[Floats, Floats]]:
    """z and a of each layer from `start` on, given the activations that feed it."""
    found = []
    for k in range(start, len(net.weights)):
        z = a @ net.weights[k].T + net.biases[k]
        a = net.activations[k].value(z)
        found.append((z, a))
    return found


def cost_of(net: Problem, z: Floats, a: Floats) -> float:
    """C, from the last layer."""
    return float(net.cost.total(z if net.cost_reads_z else a, net.y) * net.share)


def bp1(net: Problem, z: Floats, a: Floats) -> Any:
    """δ^[L] = ∂C/∂a^[L] ⊙ φ'(z^[L])."""
    if net.cost_reads_z:
        return net.cost.gradient(z, net.y) * net.share
    return net.activations[-1].through(net.cost.gradient(a, net.y) * net.share, z)


def bp2(next_weight: Floats, next_delta: Floats, activation: Activation, z: Floats) -> Any:
    """δ^[l] = ((W^[l+1])ᵀ δ^[l+1]) ⊙ φ'(z^[l])."""
    return activation.through(next_delta @ next_weight, z)


def bp3(delta: Floats) -> Any:
    """∂C/∂b^[l] = δ^[l], summed over the samples."""
    return delta.sum(0)


def bp4(delta: Floats, previous_a: Floats) -> Any:
    """∂C/∂W^[l] = δ^[l] (a^[l-1])ᵀ, summed over the samples."""
    return delta.T @ previous_a


def backpropagate(net: Problem) -> Pass:
    """Go forward once, then carry δ from the last layer to the first."""
    values = forward(net, net.x)
    inputs = [net.x, *(a for _, a in values)]
    layers: list[LayerPass] = []
    for k, (z, a) in reversed(list(enumerate(values))):
        if layers:
            delta = bp2(net.weights[k + 1], layers[-1].delta, net.activations[k], z)
        else:
            delta = bp1(net, z, a)
        layers.append(LayerPass(z, a, delta, bp4(delta, inputs[k]), bp3(delta)))
    return Pass(cost_of(net, *values[-1]), layers[::-1])
