"""Ops along axes. `axes` is always a tuple of non-negative numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .analytic import on_cone
from .arithmetic import astype, where
from .layout import broadcast_to
from .op import Array, Shape, declare


def _keep_axes(reduced: Array, a: Array, axes: Shape) -> Array:
    """Put back the reduced axes, with length 1, so that a result broadcasts against its input."""
    if reduced.ndim in (0, a.ndim):
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(a.shape)])


def _reversed(a: Array, axis: int) -> Array:
    return a[*(slice(None),) * axis, ::-1]


def _count(a: Array, axes: Shape) -> int:
    return math.prod(map(a.shape.__getitem__, axes))


def spread(reduced: Array, a: Array, axes: Shape) -> Array:
    """For each element of `a`, the element of `reduced` that it went into."""
    return broadcast_to(_keep_axes(reduced, a, axes), a.shape)


def _reduction(ufunc: Any) -> Callable[[Array, Shape, bool], Array]:
    return lambda a, axes, keepdims: ufunc.reduce(a, axes, None, None, keepdims)


def _extreme_rule(g: Array, out: Array, a: Array, axes: Shape, keepdims: bool) -> Array:
    winners = astype(a == _keep_axes(out, a, axes), g.dtype)
    return winners * (_keep_axes(g, a, axes) / winners.sum(axes, keepdims=True))


sum = declare(
    "sum",
    _reduction(np.add),
    lambda g, out, a, axes, keepdims: spread(g, a, axes),
    by_lane=True,
    moves=True,
)
mean = declare(
    "mean",
    lambda a, axes, keepdims: sum(a, axes, keepdims) / _count(a, axes),
    lambda g, out, a, axes, keepdims: spread(g / _count(a, axes), a, axes),
    by_lane=True,
    moves=True,
    composite=True,
)
max = declare("max", _reduction(np.maximum), _extreme_rule, by_lane=True)
min = declare("min", _reduction(np.minimum), _extreme_rule, by_lane=True)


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
    by_lane=True,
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
    by_lane=True,
    composite=True,
)
argmax = declare("argmax", lambda a, axis, keepdims: a.argmax(axis, keepdims=keepdims), None)
argmin = declare("argmin", lambda a, axis, keepdims: a.argmin(axis, keepdims=keepdims), None)
cumsum = declare(
    "cumsum",
    lambda a, axis: a.cumsum(axis),
    lambda g, out, a, axis: _reversed(_reversed(g, axis).cumsum(axis), axis),
    moves=True,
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


logsumexp = declare("logsumexp", _logsumexp, _logsumexp_rule, by_lane=True, composite=True)
softmax = declare(
    "softmax",
    _softmax,
    lambda g, out, a, axes: out * (g - sum(g * out, axes, True)),
    by_lane=True,
    composite=True,
)
log_softmax = declare(
    "log_softmax",
    _log_softmax,
    lambda g, out, a, axes: g - np.exp(out) * sum(g, axes, True),
    by_lane=True,
    composite=True,
)
