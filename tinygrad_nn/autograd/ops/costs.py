"""Costs that are single ops, so that their gradients are exact at the extremes."""

import numpy as np

from ..op import Array, declare, elementwise
from .activations import relu, sigmoid, softplus
from .reductions import log_softmax, softmax

# scale * Σ (a - y)². Its first rule is the ∇ₐC of BP1.
squared_error = declare(
    "squared_error",
    lambda a, y, scale: ((a - y) ** 2).sum() * scale,
    lambda g, out, a, y, scale: (a - y) * (g * (2 * scale)),
    lambda g, out, a, y, scale: (y - a) * (g * (2 * scale)),
    composite=True,
)


def _cross_entropy_rule(g: Array, out: Array, logits: Array, labels: Array) -> Array:
    """δ = a - y, where y is 1 at the label and 0 elsewhere."""
    y = labels[:, None] == np.arange(logits.shape[1])
    return g[:, None] * (softmax(logits, (1,)) - y)


# -log softmax(logits)[label] for each row.
cross_entropy = declare(
    "cross_entropy",
    lambda logits, labels: -log_softmax(logits, (1,))[np.arange(len(labels)), labels],
    _cross_entropy_rule,
    None,
    along_axes=True,  # always along axis 1
    composite=True,
)

# -y log σ(z) - (1 - y) log(1 - σ(z)). The σ' of BP1 cancels, which leaves δ = σ(z) - y.
logistic_loss = elementwise(
    "logistic_loss",
    lambda z, y: softplus(-abs(z)) + (relu(z) - z * y),
    lambda g, out, z, y: g * (sigmoid(z) - y),
    lambda g, out, z, y: -g * z,
    composite=True,
)


def _logarithms(a: Array) -> tuple[Array, Array]:
    """ln a and ln(1 - a). Where one would be infinite its factor is 0, so it is taken as 0."""
    return np.log(a + (a == 0)), np.log1p((a == 1) - a)


def _log_loss(a: Array, y: Array) -> Array:
    yes, no = _logarithms(a)
    return (y - 1) * no - y * yes


# The same cost, from the probability a = σ(z).
log_loss = elementwise(
    "log_loss",
    _log_loss,
    lambda g, out, a, y: g * ((1 - y) / (1 - a + (a == 1)) - y / (a + (a == 0))),
    lambda g, out, a, y: -g * np.subtract(*_logarithms(a)),
    composite=True,
)


def _within(error: Array, delta: float) -> Array:
    return np.minimum(np.maximum(error, -delta), delta)


def _huber(error: Array, delta: float) -> Array:
    near = _within(error, delta)
    return near * (error - near * 0.5)


huber = elementwise(
    "huber", _huber, lambda g, out, error, delta: g * _within(error, delta), composite=True
)
