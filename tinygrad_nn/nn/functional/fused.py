"""Parts of layers and losses that are single ops, since composing them would be slow."""

import numpy as np

from ...autograd.ops import Array, Op, Shape, relu, where
from ...autograd.ops.reductions import count
from ...autograd.ops.shortcuts import filled, is_plainly_within, total


def _elu_rule(g: Array, out: Array, x: Array, alpha: float) -> Array:
    slope = np.exp(np.minimum(x, 0))  # which is 1 on the right
    if alpha == 1:
        return g * slope
    # At 0 the slopes are alpha and 1, and the gradient is the smaller.
    return g * where(x > 0 if alpha < 1 else x >= 0, 1, slope * alpha)


elu = Op(
    "elu",
    lambda x, alpha: relu(x) + np.expm1(np.minimum(x, 0)) * alpha,
    _elu_rule,
    elementwise=True,
    composite=True,
)


def _within(error: Array, delta: float) -> Array:
    if type(error) is np.ndarray:
        return error.clip(-delta, delta)  # one quick pass in place of two slow ones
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


def is_plainly_inside(a: Array) -> bool:
    """True only for plain probabilities of which none is near enough 0 or 1 to need care."""
    return a.dtype.itemsize >= 4 and is_plainly_within(a, 1e-30, 1 - 2**-53)


def _logarithms(a: Array) -> tuple[Array, Array]:
    """ln a and ln(1 - a). Where one would be infinite its factor is 0, so it is taken as 0."""
    if is_plainly_inside(a):
        return np.log(a), np.log1p(-a)
    return np.log(a + (a == 0)), np.log1p((a == 1) - a)


def _log_loss(a: Array, y: Array) -> Array:
    yes, no = _logarithms(a)
    return (y - 1) * no - y * yes


def _log_loss_rule(g: Array, out: Array, a: Array, y: Array) -> Array:
    if is_plainly_inside(a):
        return g * ((a - y) / (a * (1 - a)))
    return g * ((1 - y) / (1 - a + (a == 1)) - y / (a + (a == 0)))


log_loss = Op(
    "log_loss",
    _log_loss,
    _log_loss_rule,
    lambda g, out, a, y: -g * np.subtract(*_logarithms(a)),
    elementwise=True,
    composite=True,
)


def _mean(a: Array, axes: Shape) -> Array:
    return total(a, axes) / filled(count(a.shape, axes), (), a.dtype)


def moments(a: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """The mean, the deviations from it, and the variance."""
    centre = _mean(a, axes)
    deviations = a - centre
    return centre, deviations, _mean(deviations * deviations, axes)


def _standardize(x: Array, axes: Shape, eps: float) -> Array:
    _, deviations, variance = moments(x, axes)
    deviations *= (variance + eps) ** -0.5
    return deviations


def _standardize_rule(g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    """No change to x can move the result's mean or variance, so those parts of g are lost."""
    kept = g - _mean(g, axes) - out * _mean(g * out, axes)
    return kept * (moments(x, axes)[2] + eps) ** -0.5


standardize = Op("standardize", _standardize, _standardize_rule, by_lane=True, composite=True)
