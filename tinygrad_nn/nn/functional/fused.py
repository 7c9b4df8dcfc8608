"""Parts of layers and losses that are single ops, since composing them would be slow."""

import numpy as np

from ...autograd.ops import Array, Op, Shape, mean, where


def _elu_rule(g: Array, out: Array, x: Array, alpha: float) -> Array:
    slope = np.exp(np.minimum(x, 0))  # which is 1 on the right
    if alpha == 1:
        return g * slope
    # At 0 the slopes are alpha and 1, and the gradient is the smaller.
    return g * where(x > 0 if alpha < 1 else x >= 0, 1, slope * alpha)


elu = Op(
    "elu",
    lambda x, alpha: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)) * alpha,
    _elu_rule,
    elementwise=True,
    composite=True,
)


def _within(error: Array, delta: float) -> Array:
    return np.minimum(np.maximum(error, -delta), delta)


def _huber(error: Array, delta: float) -> Array:
    near = _within(error, delta)
    return near * (error - near * 0.5)


huber = Op(
    "huber",
    _huber,
    lambda g, out, error, delta: g * _within(error, delta),
    elementwise=True,
    composite=True,
)


def _logarithms(a: Array) -> tuple[Array, Array]:
    """ln a and ln(1 - a). Where one would be infinite its factor is 0, so it is taken as 0."""
    return np.log(a + (a == 0)), np.log1p((a == 1) - a)


def _log_loss(a: Array, y: Array) -> Array:
    yes, no = _logarithms(a)
    return (y - 1) * no - y * yes


log_loss = Op(
    "log_loss",
    _log_loss,
    lambda g, out, a, y: g * ((1 - y) / (1 - a + (a == 1)) - y / (a + (a == 0))),
    lambda g, out, a, y: -g * np.subtract(*_logarithms(a)),
    elementwise=True,
    composite=True,
)


def moments(a: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """The mean, the deviations from it, and the variance."""
    centre = mean(a, axes, True)
    deviations = a - centre
    return centre, deviations, mean(deviations * deviations, axes, True)


def _standardize(x: Array, axes: Shape, eps: float) -> Array:
    _, deviations, variance = moments(x, axes)
    return deviations * (variance + eps) ** -0.5


def _standardize_rule(g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    """No change to x can move the result's mean or variance, so those parts of g are lost."""
    kept = g - mean(g, axes, True) - out * mean(g * out, axes, True)
    return kept * (moments(x, axes)[2] + eps) ** -0.5


standardize = Op("standardize", _standardize, _standardize_rule, by_lane=True, composite=True)
