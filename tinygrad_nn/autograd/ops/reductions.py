"""Ops along axes. `axes` is always a tuple of non-negative numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..op import Array, Op, Shape, declare
from .analytic import on_cone, root
from .arithmetic import astype, detach, where
from .broadcasting import count, keep_axes, spread, sum
from .complex_numbers import COMPLEX, refuse_complex
from .precision import finite, for_totals, widened


def _reversed(a: Array, axis: int) -> Array:
    return a[*(slice(None),) * axis, ::-1]


def _extreme(ufunc: Any) -> Callable[[Array, Shape, bool], Array]:
    def forward(a: Array, axes: Shape, keepdims: bool) -> Array:
        if a.dtype in COMPLEX:
            refuse_complex(f"a {ufunc.__name__}")
        return ufunc.reduce(a, axes, None, None, keepdims)

    return forward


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
max = declare("max", _extreme(np.maximum), _extreme_rule, along_axes=True)
min = declare("min", _extreme(np.minimum), _extreme_rule, along_axes=True)


def _deviations(a: Array, axes: Shape) -> Array:
    rough = a - mean(a, axes, True)
    return rough - mean(rough, axes, True)  # which is 0 but for the rounding of the first mean


def _variance(a: Array, axes: Shape, keepdims: bool, divisor: float) -> Array:
    deviations = _deviations(a, axes)
    return sum(deviations * deviations, axes, keepdims) / divisor


def _variance_rule(g: Array, out: Array, a: Array, axes: Shape, _: bool, divisor: float) -> Array:
    return _deviations(a, axes) * (keep_axes(g, a, axes) * 2 / divisor)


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


def in_scale(a: Array, axes: Shape) -> tuple[Array, Array]:
    """`a` over its largest size, and that size. An infinity becomes 1."""
    largest = max(abs(detach(a)), axes, True)
    return finite(a) / where(largest == 0, 1, finite(largest)), largest


@widened
def _length(a: Array, axes: Shape) -> Array:
    scaled, scale = in_scale(a, axes)
    return root(sum(scaled * scaled, axes, True)) * scale


@widened
def _length_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    scaled, _ = in_scale(a, axes)  # a / out would be lost where the length overflows
    size = root(sum(scaled * scaled, axes, True))
    return g * on_cone(scaled, size, size)


length = declare("length", _length, _length_rule, along_axes=True, composite=True)


@np.errstate(all="ignore")
def _in_proportion(sizes: Array, axes: Shape, p: float) -> tuple[Array, Array, Array]:
    """The sizes over the one that counts most, the p-norm of those, and that size."""
    scale = (max if p > 0 else min)(detach(sizes), axes, True)
    # Where the scale is 0 or infinite, the sizes that equal it go there together.
    is_limit = (sizes == scale) & ((scale == 0) | np.isinf(scale))
    scaled = where(is_limit, 1, sizes / scale)
    return scaled, sum(scaled**p, axes, True) ** (1 / p), scale


@widened
def _p_norm(sizes: Array, axes: Shape, p: float) -> Array:
    _, norm, scale = _in_proportion(sizes, axes, p)
    return norm * scale


@widened
def _p_norm_rule(g: Array, out: Array, sizes: Array, axes: Shape, p: float) -> Array:
    scaled, norm, _ = _in_proportion(sizes, axes, p)
    slopes = (scaled / norm) ** (p - 1)
    return g * (where(sizes == 0, 0, slopes) if p < 1 else slopes)


p_norm = declare("p_norm", _p_norm, _p_norm_rule, along_axes=True, composite=True)
argmax = declare("argmax", lambda a, axis, keepdims: a.argmax(axis, keepdims=keepdims), None)
argmin = declare("argmin", lambda a, axis, keepdims: a.argmin(axis, keepdims=keepdims), None)


def _cumsum(a: Array, axis: int) -> Array:
    wide = for_totals(a.dtype, a.shape[axis])
    return a.cumsum(axis) if wide == a.dtype else a.cumsum(axis, wide).astype(a.dtype)


cumsum: Op = declare(
    "cumsum",
    _cumsum,
    lambda g, out, a, axis: _reversed(cumsum(_reversed(g, axis), axis), axis),
    copies_or_sums=True,
)


@widened
@np.errstate(divide="ignore", over="ignore")  # a row of -inf has the logarithm of 0, which is -inf
def _logsumexp(a: Array, axes: Shape) -> Array:
    # Subtracting the largest element keeps exp from overflowing.
    top = max(a, axes, True)
    top = where(np.isfinite(top), top, 0)
    return np.log(sum(np.exp(a - top), axes, True)) + top


def _logsumexp_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    empty = out == -math.inf  # no element of such a row moves the result
    return where(empty, 0, g * softmax(where(empty, 0, a), axes))


@np.errstate(over="ignore", invalid="ignore")
def _below_top(a: Array, axes: Shape) -> Array:
    """Each element less the largest, which leaves 0 even if that is infinite."""
    return where(a == math.inf, 0, a - max(a, axes, True))


@widened
def _softmax(a: Array, axes: Shape) -> Array:
    weights = np.exp(_below_top(a, axes))
    return weights / sum(weights, axes, True)


@widened
def _log_softmax(a: Array, axes: Shape) -> Array:
    shifted = _below_top(a, axes)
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


class Moments(NamedTuple):
    """The mean, and then the deviations from it and their variance, both measured in `unit`."""

    mean: Array
    deviations: Array
    variance: Array
    unit: Array


def moments(a: Array, axes: Shape, eps: float) -> Moments:
    """The moments at any offset and scale. The unit is half the range, but at least √eps."""
    half = finite(a) * 0.5  # so that no difference overflows
    fixed = detach(half)  # the origin and the unit are free choices, so they need no gradient
    least, most = min(fixed, axes, True), max(fixed, axes, True)
    rough = sum(fixed * (1 / count(a.shape, axes)), axes, True)
    span = most - least
    origin = least + np.minimum(np.maximum(rough - least, 0), span)  # exact if all are equal
    unit = np.maximum(span, math.sqrt(eps) + np.finfo(a.dtype).tiny.item())
    moved = (half - origin) * (2 / unit)
    rest = mean(moved, axes, True)  # what rounding took from the rough mean
    variance = mean(moved * moved, axes, True) - rest * rest
    return Moments(origin * 2 + rest * unit, moved - rest, variance, unit)


def _over_spread(found: Moments, eps: float) -> Array:
    """1 / √(variance + eps), in the moments' unit."""
    return (found.variance + (math.sqrt(eps) / found.unit) ** 2) ** -0.5


@widened
def _standardize(x: Array, axes: Shape, eps: float) -> Array:
    if not x.size:
        return x
    found = moments(x, axes, eps)
    return found.deviations * _over_spread(found, eps)


def kept_by_standardizing(g: Array, out: Array, axes: Shape) -> Array:
    """No change to x can move the result's mean or variance, so those parts of g are lost."""
    return g - mean(g, axes, True) - out * mean(g * out, axes, True)


@widened
def _standardize_rule(g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    if not x.size:
        return g
    found = moments(x, axes, eps)
    return kept_by_standardizing(g, out, axes) * (_over_spread(found, eps) / found.unit)


standardize = declare(
    "standardize", _standardize, _standardize_rule, along_axes=True, composite=True
)
