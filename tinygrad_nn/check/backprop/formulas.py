"""Activations and costs with their derivatives, in plain NumPy. None comes from the engine."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]


class Activation(NamedTuple):
    """φ and φ'. Softmax mixes a layer's neurons, so its `slope` is None."""

    name: str
    value: Callable[[Floats], Any]
    slope: Callable[[Floats], Any] | None

    def through(self, by_a: Floats, z: Floats) -> Any:
        """∂C/∂z from ∂C/∂a: the "⊙ φ'(z)" of BP1 and BP2."""
        if self.slope is not None:
            return by_a * self.slope(z)
        a = self.value(z)  # ∂aⱼ/∂zₖ = aⱼ([j = k] - aₖ)
        return a * (by_a - (by_a * a).sum(-1, keepdims=True))


def _sigmoid(z: Floats) -> Any:
    return np.exp(-np.logaddexp(0, -z))


def _log_softmax(z: Floats) -> Any:
    shifted = z - z.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _normal_cdf(z: Floats) -> Any:
    return np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2)) / 2


def _piecewise_slope(z: Floats, left: Any, left_at_zero: float) -> Any:
    """1 on the right and `left` on the left. At the kink, the slope between them nearest to 0."""
    return np.select([z > 0, z < 0], [1.0, left], np.clip(left_at_zero, 0, 1))


def leaky_relu(negative_slope: float = 0.01) -> Activation:
    """z, or `negative_slope` · z below 0."""
    return Activation(
        "leaky_relu",
        lambda z: np.where(z > 0, z, negative_slope * z),
        lambda z: _piecewise_slope(z, negative_slope, negative_slope),
    )


def elu(alpha: float = 1.0) -> Activation:
    """z, or alpha · (exp(z) - 1) below 0."""
    return Activation(
        "elu",
        lambda z: np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0))),
        lambda z: _piecewise_slope(z, alpha * np.exp(np.minimum(z, 0)), alpha),
    )


def softplus(beta: float = 1.0) -> Activation:
    """ln(1 + exp(beta · z)) / beta."""
    return Activation(
        "softplus", lambda z: np.logaddexp(0, beta * z) / beta, lambda z: _sigmoid(beta * z)
    )


def gelu(approximate: str = "none") -> Activation:
    """z · Φ(z), or the same with Φ(z) ≈ (1 + tanh(u)) / 2."""
    if approximate == "none":
        return Activation(
            "gelu",
            lambda z: z * _normal_cdf(z),
            lambda z: _normal_cdf(z) + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi),
        )
    c, k = math.sqrt(2 / math.pi), 0.044715

    def slope(z: Floats) -> Any:
        t = np.tanh(c * (z + k * z**3))
        return (1 + t) / 2 + z * (1 - t * t) * c * (1 + 3 * k * z * z) / 2

    return Activation("gelu", lambda z: z * (1 + np.tanh(c * (z + k * z**3))) / 2, slope)


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("step", lambda z: np.heaviside(z, 1), np.zeros_like),
        Activation("sigmoid", _sigmoid, lambda z: _sigmoid(z) * (1 - _sigmoid(z))),
        Activation("tanh", np.tanh, lambda z: 1 - np.tanh(z) ** 2),
        Activation("relu", lambda z: np.maximum(z, 0), lambda z: np.heaviside(z, 0)),
        Activation("identity", lambda z: z, np.ones_like),
        Activation(
            "silu", lambda z: z * _sigmoid(z), lambda z: _sigmoid(z) * (1 + z * _sigmoid(-z))
        ),
        Activation("softmax", lambda z: np.exp(_log_softmax(z)), None),
        leaky_relu(),
        elu(),
        softplus(),
        gelu(),
    )
}


class Cost(NamedTuple):
    """A cost summed over all elements, and its gradient.

    The cross-entropies are written for logits. If the net itself ends in the activation that
    such a cost `absorbs`, the cost is taken from z, and BP1's φ' has already cancelled.
    """

    name: str
    total: Callable[[Floats, Floats], Any]
    gradient: Callable[[Floats, Floats], Any]
    absorbs: str | None = None
    weight: float = 1.0


COSTS = {
    cost.name: cost
    for cost in (
        Cost("quadratic", lambda a, y: ((a - y) ** 2).sum() / 2, lambda a, y: a - y),
        Cost(
            "binary_cross_entropy",
            lambda z, y: (y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)).sum(),
            lambda z, y: _sigmoid(z) - y,
            absorbs="sigmoid",
        ),
        Cost(
            "cross_entropy",
            lambda z, y: -(y * _log_softmax(z)).sum(),
            lambda z, y: np.exp(_log_softmax(z)) * y.sum(-1, keepdims=True) - y,
            absorbs="softmax",
        ),
    )
}
