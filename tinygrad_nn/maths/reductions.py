"""Functions that combine elements along axes."""

from __future__ import annotations

import builtins
import math
from typing import Never

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.ops import Op, count
from ..autograd.safety.hints import refuse
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import Axes, as_float, as_inexact, as_real, one_axis, some_axes


def _reduce(op: Op, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return apply(op, x, some_axes(axis, x._value.ndim), bool(keepdims))


def sum(
    x: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    **unknown: Never,
) -> Tensor:
    """Add up the elements along some axes, or all."""
    if unknown:
        refuse("sum", unknown)
    total = _reduce(ops.sum, as_tensor(x, dtype), axis, keepdims)
    return total if dtype is None else as_tensor(total, dtype)


def mean(
    x: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    **unknown: Never,
) -> Tensor:
    """The average along some axes, or all."""
    if unknown:
        refuse("mean", unknown)
    x = as_inexact(as_tensor(x, dtype))
    if x._value.itemsize == 2:  # a sum of float16 would overflow
        return _reduce(ops.mean, x.astype(np.float32), axis, keepdims).astype(np.float16)
    return _reduce(ops.mean, x, axis, keepdims)


def max(x: TensorLike, axis: Axes = None, *, keepdims: bool = False, **unknown: Never) -> Tensor:
    """The largest element. Ties share the gradient equally."""
    if unknown:
        refuse("max", unknown)
    return _reduce(ops.max, as_tensor(x), axis, keepdims)


def min(x: TensorLike, axis: Axes = None, *, keepdims: bool = False, **unknown: Never) -> Tensor:
    """The smallest element. Ties share the gradient equally."""
    if unknown:
        refuse("min", unknown)
    return _reduce(ops.min, as_tensor(x), axis, keepdims)


def _widened(x: Tensor) -> Tensor:
    """Small integers as NumPy multiplies them."""
    word = np.uint if x.dtype.kind == "u" else np.int_
    return x if x.dtype.kind in "fc" else x.astype(np.promote_types(x.dtype, word))


def prod(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Multiply the elements. Every derivative is right when some of them are 0."""
    out = _widened(as_tensor(x))
    axes = some_axes(axis, out.ndim)
    for k in axes:
        out = apply(ops.prod, out, (k,))
    return (out if keepdims else out.squeeze(axes)).copy()


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: the sum of squared deviations over (count - ddof)."""
    x = as_inexact(x)
    axes = some_axes(axis, x.ndim)
    if x._value.dtype in ops.COMPLEX:
        a, b = (var(part(x), axes, ddof=ddof, keepdims=keepdims) for part in (ops.real, ops.imag))
        return a + b
    if x._value.itemsize == 2:  # as for the mean
        return var(x.astype(np.float32), axes, ddof=ddof, keepdims=keepdims).astype(np.float16)
    divisor = builtins.max(count(x.shape, axes) - float(ddof), 0)
    return apply(ops.var, x, axes, bool(keepdims), divisor)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation. Its gradient is 0 where all the values are equal."""
    x = as_tensor(x)
    variance = var(x, axis, ddof=ddof, keepdims=keepdims)
    # The deviation of a lone value is always 0, so it has no kink.
    return variance if variance._value.size == x._value.size else apply(ops.root, variance)


def _flat_if_none(x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    x = as_tensor(x)
    if axis is None or x.ndim == 0:
        x = x.ravel()
    return x, one_axis(axis or 0, x.ndim)


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    """Running totals along an axis, or over the flattened tensor."""
    return apply(ops.cumsum, *_flat_if_none(x, axis))


def cumprod(x: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running products along an axis, or over the flattened tensor. Zeros are safe."""
    x, axis = _flat_if_none(_widened(as_tensor(x)) if dtype is None else as_tensor(x, dtype), axis)
    return apply(ops.cumprod, x, (axis,))


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    x = as_float(x)
    axes = some_axes(axis, x.ndim)
    if x._value.size == 0:
        return sum(x, axes, keepdims=keepdims) - math.inf
    out = apply(ops.logsumexp, x, axes)
    return out if keepdims else out.squeeze(axes)


def softmax(x: TensorLike, axis: Axes = -1, **unknown: Never) -> Tensor:
    """exp(x), scaled to add up to 1 along an axis."""
    if unknown:
        refuse("softmax", unknown)
    x = as_float(x)
    return apply(ops.softmax, x, some_axes(axis, x.ndim)) if x._value.size else x.copy()


def log_softmax(x: TensorLike, axis: Axes = -1, **unknown: Never) -> Tensor:
    """log(softmax(x)), without overflow."""
    if unknown:
        refuse("log_softmax", unknown)
    x = as_float(x)
    return apply(ops.log_softmax, x, some_axes(axis, x.ndim)) if x._value.size else x.copy()


def argmax(
    x: TensorLike, axis: int | None = None, *, keepdims: bool = False, **unknown: Never
) -> Tensor:
    """The index of the first largest element."""
    if unknown:
        refuse("argmax", unknown)
    return apply(ops.argmax, as_real(x, "argmax"), axis, keepdims)


def argmin(
    x: TensorLike, axis: int | None = None, *, keepdims: bool = False, **unknown: Never
) -> Tensor:
    """The index of the first smallest element."""
    if unknown:
        refuse("argmin", unknown)
    return apply(ops.argmin, as_real(x, "argmin"), axis, keepdims)


def any(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is non-zero."""
    return sum(as_tensor(x, bool), axis, keepdims=keepdims) > 0


def all(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is non-zero."""
    return ~any(~as_tensor(x, bool), axis, keepdims=keepdims)
