"""Ops along axes. `axes` is always a tuple of non-negative numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .analytic import on_cone
from .arithmetic import astype, where
from .layout import broadcast_to
from .op import Array, Shape, declare
from .shortcuts import QUIET, is_plainly_finite, is_plainly_moderate, total


def _keep_axes(reduced: Array, a: Array, axes: Shape) -> Array:
    """Put back the reduced axes, with length 1, so that a result broadcasts against its input."""
    if reduced.ndim in (0, a.ndim):
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(a.shape)])


def _reversed(a: Array, axis: int) -> Array:
    return a[*(slice(None),) * axis, ::-1]


@functools.lru_cache(256)
def count(shape: Shape, axes: Shape) -> int:
    """How many elements go into each result."""
    return math.prod(shape[axis] for axis in axes)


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
    lambda a, axes, keepdims: sum(a, axes, keepdims) / count(a.shape, axes),
    lambda g, out, a, axes, keepdims: spread(g / count(a.shape, axes), a, axes),
    by_lane=True,
    moves=True,
    composite=True,
)
max = declare("max", _reduction(np.maximum), _extreme_rule, by_lane=True)
min = declare("min", _reduction(np.minimum), _extreme_rule, by_lane=True)


def _variance(a: Array, axes: Shape, keepdims: bool, divisor: float) -> Array:
    deviations = a - mean(a, axes, True)
    return sum(deviations * deviations, axes, keepdims) / divisor


def _variance_rule(g: Array, out: Array, a: Array, axes: Shape, _: bool, divisor: float) -> Array:
    deviations = a - mean(a, axes, True)
    # The mean's own share is 0 but for rounding, which the root in std would magnify.
    return (deviations - mean(deviations, axes, True)) * (_keep_axes(g, a, axes) * 2 / divisor)


var = declare("var", _variance, _variance_rule, by_lane=True, composite=True)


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
    lambda g, out, a, axes: g * (out / a if is_plainly_moderate(out) else _others(a, *axes)),
    by_lane=True,
)


def scale_of(a: Array, axes: Shape) -> Array:
    """What to divide by, so that powers of the elements neither overflow nor vanish."""
    largest = max(abs(a), axes, True)
    return where((largest > 0) & np.isfinite(largest), largest, 1)


def _sum_of_squares(a: Array, axes: Shape) -> Array:
    return sum(a * a, axes, True)


def _length(a: Array, axes: Shape) -> Array:
    if type(a) is np.ndarray:
        squares = QUIET.copy().run(_sum_of_squares, a, axes)
        if is_plainly_moderate(squares):
            return np.sqrt(squares)
    scale = scale_of(a, axes)
    return np.sqrt(_sum_of_squares(a / scale, axes)) * scale


length = declare(
    "length",
    _length,
    lambda g, out, a, axes: g * (a / out if is_plainly_moderate(out) else on_cone(a, out, out)),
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
    top = top if is_plainly_finite(top) else where(np.isfinite(top), top, 0)
    return np.log(total(np.exp(a - top), axes)) + top


def _logsumexp_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    if is_plainly_finite(out):
        return g * _softmax(a, axes)
    empty = out == -math.inf  # no element of such a row moves the result
    return where(empty, 0, g * softmax(where(empty, 0, a), axes))


def _softmax(a: Array, axes: Shape) -> Array:
    weights = np.exp(a - max(a, axes, True))
    weights /= total(weights, axes)
    return weights


def _log_softmax(a: Array, axes: Shape) -> Array:
    shifted = a - max(a, axes, True)
    return shifted - np.log(total(np.exp(shifted), axes))


logsumexp = declare("logsumexp", _logsumexp, _logsumexp_rule, by_lane=True, composite=True)
softmax = declare(
    "softmax",
    _softmax,
    lambda g, out, a, axes: out * (g - total(g * out, axes)),
    by_lane=True,
    composite=True,
)
log_softmax = declare(
    "log_softmax",
    _log_softmax,
    lambda g, out, a, axes: g - np.exp(out) * total(g, axes),
    by_lane=True,
    composite=True,
)
