"""Costs that are single ops, for speed and for a gradient that is exact at the extremes."""

import numpy as np
from numpy import ndarray

from .activations import relu, sigmoid, softplus
from .op import Array, declare, elementwise
from .reductions import max, softmax
from .shortcuts import SMALL, total


def _squared_error(a: Array, y: Array, scale: float) -> Array:
    error = a - y
    if type(error) is ndarray and error.size <= SMALL and error.itemsize > 2:
        return np.vdot(error, error) * scale  # one quick call in place of two
    return (error * error).sum() * scale


# scale * Σ (a - y)². Its first rule is the ∇ₐC of BP1.
squared_error = declare(
    "squared_error",
    _squared_error,
    lambda g, out, a, y, scale: (a - y) * (g * (2 * scale)),
    lambda g, out, a, y, scale: (y - a) * (g * (2 * scale)),
    composite=True,
    exact=(0, 1),
)


def _cross_entropy(logits: Array, labels: Array) -> Array:
    """-log softmax(logits)[label] for each row."""
    shifted = logits - max(logits, (1,), True)
    return np.log(total(np.exp(shifted), (1,)))[:, 0] - shifted[np.arange(len(labels)), labels]


def _cross_entropy_rule(g: Array, out: Array, logits: Array, labels: Array) -> Array:
    """δ = a - y, where y is 1 at the label and 0 elsewhere."""
    a = softmax(logits, (1,))
    if type(a) is not ndarray:
        return g[:, None] * (a - (labels[:, None] == np.arange(logits.shape[1])))
    a[np.arange(len(labels)), labels] -= 1
    return g[:, None] * a


cross_entropy = declare(
    "cross_entropy",
    _cross_entropy,
    _cross_entropy_rule,
    None,
    by_lane=True,  # its lanes are always the rows
    composite=True,
    exact=(0,),
)

# -y log σ(z) - (1 - y) log(1 - σ(z)). The σ' of BP1 cancels, which leaves δ = σ(z) - y.
logistic_loss = elementwise(
    "logistic_loss",
    lambda z, y: softplus(-abs(z)) + (relu(z) - z * y),
    lambda g, out, z, y: g * (sigmoid(z) - y),
    lambda g, out, z, y: -g * z,
    composite=True,
)
