"""Ops along axes. `axes` is always a tuple of non-negative numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..op import Array, Shape, declare
from .analytic import on_cone
from .arithmetic import astype, where
from .broadcasting import count, keep_axes, spread, sum


def _reversed(a: Array, axis: int) -> Array:
    return a[*(slice(None),) * axis, ::-1]


def _reduction(ufunc: Any) -> Callable[[Array, Shape, bool], Array]:
    return lambda a, axes, keepdims: ufunc.reduce(a, axes, None, None, keepdims)


def _extreme_rule(g: Array, out: Array, a: Array, axes: Shape, keepdims: bool) -> Array:
    winners = astype(a == keep_axes(out, a, axes), g.dtype)
    return winners * (keep_axes(g, a, axes) / sum(winners, axes, True))


mean = declare(
    "mean",
    lambda a, axes, keepdims: sum(a, axes, keepdims) / count(a.shape, axes),
    lambda g, out, a, axes, keepdims: spread(g / count(a.shape, axes), a, axes),
    along_axes=True,
    copies_or_sums=True,
    composite=True,
)
max = declare("max", _reduction(np.maximum), _extreme_rule, along_axes=True)
min = declare("min", _reduction(np.minimum), _extreme_rule, along_axes=True)


def _variance(a: Array, axes: Shape, keepdims: bool, divisor: float) -> Array:
    deviations = a - mean(a, axes, True)
    return sum(deviations * deviations, axes, keepdims) / divisor


def _variance_rule(g: Array, out: Array, a: Array, axes: Shape, _: bool, divisor: float) -> Array:
    deviations = a - mean(a, axes, True)
    # The mean's own share is 0 but for rounding, which the root in std would magnify.
    return (deviations - mean(deviations, axes, True)) * (keep_axes(g, a, axes) * 2 / divisor)


var = declare("var", _variance, _variance_rule, along_axes=True, composite=True)


def _others(a: Array, axis: int) -> Array:
    """The product of all the other elements along an axis. It divides nothing, so 0 is safe."""
    before, (half, odd) = (slice(None),) * axis, divmod(a.shape[axis], 2)
    if not half:
        return np.ones(a.shape, a.dtype)
    left, right = a[*before, :half], a[*before, half : 2 * half]
    pairs = left * right
    rest = _others(np.concatenate([pairs, a[*before, -1:]], axis) if odd else pairs, axis)
    outside = rest[*before, :half]  # for each pair, the product of all but that pair
    return np.concatenate([outside * right, outside * left, rest[*before, half:]], axis)


# Along one axis at a time.
prod = declare(
    "prod",
    lambda a, axes: np.multiply.reduce(a, axes, keepdims=True),
    lambda g, out, a, axes: g * _others(a, *axes),
    along_axes=True,
)


def scale_of(a: Array, axes: Shape) -> Array:
    """What to divide by, so that powers of the elements neither overflow nor vanish."""
    largest = max(abs(a), axes, True)
    return where((largest > 0) & np.isfinite(largest), largest, 1)


def _length(a: Array, axes: Shape) -> Array:
    scale = scale_of(a, axes)
    scaled = a / scale
    return np.sqrt(sum(scaled * scaled, axes, True)) * scale


length = declare(
    "length",
    _length,
    lambda g, out, a, axes: g * on_cone(a, out, out),
    along_axes=True,
    composite=True,
)
argmax = declare("argmax", lambda a, axis, keepdims: a.argmax(axis, keepdims=keepdims), None)
argmin = declare("argmin", lambda a, axis, keepdims: a.argmin(axis, keepdims=keepdims), None)
cumsum = declare(
    "cumsum",
    lambda a, axis: a.cumsum(axis),
    lambda g, out, a, axis: _reversed(_reversed(g, axis).cumsum(axis), axis),
    copies_or_sums=True,
)


@np.errstate(divide="ignore")  # a row of -inf has the logarithm of 0, which is -inf
def _logsumexp(a: Array, axes: Shape) -> Array:
    # Subtracting the largest element keeps exp from overflowing.
    top = max(a, axes, True)
    top = where(np.isfinite(top), top, 0)
    return np.log(sum(np.exp(a - top), axes, True)) + top


def _logsumexp_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    empty = out == -math.inf  # no element of such a row moves the result
    return where(empty, 0, g * softmax(where(empty, 0, a), axes))


def _softmax(a: Array, axes: Shape) -> Array:
    weights = np.exp(a - max(a, axes, True))
    return weights / sum(weights, axes, True)


def _log_softmax(a: Array, axes: Shape) -> Array:
    shifted = a - max(a, axes, True)
    return shifted - np.log(sum(np.exp(shifted), axes, True))


logsumexp = declare("logsumexp", _logsumexp, _logsumexp_rule, along_axes=True, composite=True)
softmax = declare(
    "softmax",
    _softmax,
    lambda g, out, a, axes: out * (g - sum(g * out, axes, True)),
    along_axes=True,
    composite=True,
)
log_softmax = declare(
    "log_softmax",
    _log_softmax,
    lambda g, out, a, axes: g - np.exp(out) * sum(g, axes, True),
    along_axes=True,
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


standardize = declare(
    "standardize", _standardize, _standardize_rule, along_axes=True, composite=True
)
