"""Costs that are single ops, so that their gradients are exact at the extremes."""

import numpy as np

from ..op import Array, declare, elementwise
from .activations import sigmoid
from .arithmetic import where
from .precision import within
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


def _logistic_loss(z: Array, y: Array) -> Array:
    miss = (z > 0) - y  # the slope far from 0. Where it is 0, even an infinite z costs nothing.
    return np.log1p(np.exp(-abs(z))) + where(miss == 0, 0, z) * miss


# -y log σ(z) - (1 - y) log(1 - σ(z)). The σ' of BP1 cancels, which leaves δ = σ(z) - y.
logistic_loss = elementwise(
    "logistic_loss",
    _logistic_loss,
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


def _huber(error: Array, delta: float) -> Array:
    near = within(error, delta)
    return near * (error - near * 0.5)


huber = elementwise(
    "huber", _huber, lambda g, out, error, delta: g * within(error, delta), composite=True
)
